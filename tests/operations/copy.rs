use chatsnap::{Copied, ErrorKind, Force, Selection, SnapshotStorage};

use crate::{
    acme, direct, folder, message_ids, proxied, results, say,
    support::{Action, Gate, Request, Server, on_servers},
};

async fn copy(
    from: &SnapshotStorage,
    to: &SnapshotStorage,
    force: Force,
) -> Vec<Result<Copied, ErrorKind>> {
    results(from.copy_to(to, &Selection::All, force)).await
}

on_servers!(
    a_second_copy_writes_only_what_failed_or_changed,
    a_copy_whose_reply_is_lost_is_written_once,
    a_chat_that_appears_during_a_first_copy_is_not_replaced,
);

async fn a_second_copy_writes_only_what_failed_or_changed(server: Server) {
    let (_folder, source) = folder();
    let (proxy, backup) = proxied(&server.bucket().await).await;
    say(&source, "A", "m1").await;
    say(&source, "b", "m1").await;
    say(&source, acme("c"), "m1").await;
    proxy.set_rule(|request| match request.method == "PUT" && request.path().contains("acme") {
        true => Action::Error(403, "AccessDenied"),
        false => Action::Pass,
    });
    let (written, unchanged) = (Ok(Copied::Written), Ok(Copied::Unchanged));
    assert_eq!(copy(&source, &backup, Force::No).await, [written, written, Err(ErrorKind::Denied)]);

    let is_read = |request: &Request| request.method == "GET" && request.path().ends_with(".zst");
    assert!(!proxy.requests().iter().any(is_read), "an empty destination needs no reads");

    say(&source, "b", "m2").await;
    proxy.always(Action::Pass);
    proxy.take_requests();
    assert_eq!(copy(&source, &backup, Force::No).await, [unchanged, written, written]);
    // The third write is the ledger's.
    assert_eq!((proxy.requests().into_iter().filter(is_read).count(), proxy.count("PUT")), (1, 3));
    for scope in ["A".into(), "b".into(), acme("c")] {
        assert_eq!(backup.export(&scope).await.unwrap(), source.export(&scope).await.unwrap());
    }
}

async fn a_copy_whose_reply_is_lost_is_written_once(server: Server) {
    let (_folder, source) = folder();
    let bucket = server.versioned_bucket().await;
    let (proxy, backup) = proxied(&bucket).await;
    say(&source, "a", "m1").await;
    say(&backup, "past-the-probe", "m1").await;
    proxy.next("PUT", 1, Action::DropReply);
    assert_eq!(copy(&source, &backup, Force::No).await, [Ok(Copied::Written)]);
    assert_eq!(direct(&bucket).history(&"a".into()).await.unwrap().len(), 1);
}

async fn a_chat_that_appears_during_a_first_copy_is_not_replaced(server: Server) {
    let (_folder, source) = folder();
    let bucket = server.bucket().await;
    let (proxy, backup) = proxied(&bucket).await;
    say(&source, "a", "ours").await;
    let gate = Gate::new();
    proxy.next("GET", 1, Action::HoldReply(gate.clone()));
    let saving = async {
        gate.reached().await;
        say(&direct(&bucket), "a", "theirs").await;
        gate.release();
    };
    let (copied, ()) = tokio::join!(copy(&source, &backup, Force::No), saving);
    assert_eq!(copied, [Err(ErrorKind::Conflict)]);
    assert_eq!(message_ids(&backup, "a").await, ["theirs"]);
}

#[tokio::test]
async fn what_the_destination_has_done_since_is_replaced_only_by_force() {
    let ((_from, source), (_to, backup)) = (folder(), folder());
    for id in ["both-saved", "deleted", "saved"] {
        say(&source, id, "m1").await;
    }
    copy(&source, &backup, Force::No).await;
    say(&source, "both-saved", "ours").await;
    say(&backup, "both-saved", "theirs").await;
    backup.delete(&"deleted".into(), Force::No).await.unwrap();
    say(&backup, "saved", "theirs").await;
    say(&source, "unrelated", "ours").await;
    say(&backup, "unrelated", "theirs").await;

    let (written, erased) = (Ok(Copied::Written), Ok(Copied::LeftErased));
    let (conflict, superseded) = (Err(ErrorKind::Conflict), Ok(Copied::Superseded));
    assert_eq!(copy(&source, &backup, Force::No).await, [conflict, erased, superseded, conflict]);
    assert_eq!(message_ids(&backup, "both-saved").await, ["m1", "theirs"]);
    assert_eq!(copy(&source, &backup, Force::Yes).await, [written, erased, written, written]);
    assert_eq!(message_ids(&backup, "both-saved").await, ["m1", "ours"]);
}

#[tokio::test]
async fn neither_a_deletion_nor_damage_reaches_the_backup() {
    let ((from, source), (_to, backup)) = (folder(), folder());
    say(&source, "a", "m1").await;
    say(&source, "b", "m1").await;
    copy(&source, &backup, Force::No).await;
    source.delete(&"a".into(), Force::No).await.unwrap();
    std::fs::write(from.path().join("b.json.zst"), "garbage").unwrap();
    assert_eq!(
        copy(&source, &backup, Force::Yes).await,
        [Ok(Copied::ErasedAtSource), Err(ErrorKind::Damaged)]
    );
    for id in ["a", "b"] {
        assert_eq!(message_ids(&backup, id).await, ["m1"]);
    }
}

#[tokio::test]
async fn a_chat_in_a_plain_format_is_copied_again_only_when_it_changes() {
    let ((from, source), (_to, backup)) = (folder(), folder());
    for (id, expected) in
        [("m1", Copied::Written), ("m1", Copied::Unchanged), ("m2", Copied::Written)]
    {
        let document = format!(r#"{{"version":1,"savedAt":1,"messages":[{{"id":"{id}"}}]}}"#);
        std::fs::write(from.path().join("a.json.zst"), document).unwrap();
        assert_eq!(copy(&source, &backup, Force::No).await, [Ok(expected)]);
        assert_eq!(message_ids(&backup, "a").await, [id]);
    }
}

#[tokio::test]
async fn a_repaired_chat_is_backed_up_again() {
    let ((from, source), (_to, backup)) = (folder(), folder());
    for id in ["repaired", "replaced"] {
        say(&source, id, "m1").await;
    }
    copy(&source, &backup, Force::No).await;
    std::fs::write(from.path().join("repaired.json.zst"), "garbage").unwrap();
    let saved = backup.export(&"repaired".into()).await.unwrap();
    source.import(&"repaired".into(), &saved.snapshot, Force::Yes).await.unwrap();
    // A plain format has no epoch either, but nothing says that it is the same chat.
    std::fs::write(from.path().join("replaced.json.zst"), r#"{"version":1,"messages":[]}"#)
        .unwrap();
    for id in ["repaired", "replaced"] {
        say(&source, id, "m2").await;
    }
    assert_eq!(
        copy(&source, &backup, Force::No).await,
        [Ok(Copied::Written), Err(ErrorKind::Conflict)]
    );
    assert_eq!(message_ids(&backup, "repaired").await, ["m1", "m2"]);
}
