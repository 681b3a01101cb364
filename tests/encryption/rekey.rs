//! Turning encryption on, and rotating.

use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use chatsnap::{Copied, Force, RecentOptions, Sealing::*, Selection::All};

use super::*;
use crate::support::{Action, Gate, Server, on_servers, results};

on_servers!(
    plain_text_under_a_delete_marker_is_reported,
    only_the_versions_that_are_not_under_the_current_key_are_erased,
    a_save_or_a_deletion_during_a_rekey_stands,
    a_save_whose_reply_was_lost_is_recognised_after_a_rekey,
    no_version_is_erased_that_a_save_could_take_the_place_of,
);

#[tokio::test]
async fn rekey_seals_every_chat_once_and_changes_nothing_else() {
    let (folder, old, new) = (Folder::new(), Key::generate(), Key::generate());
    let storage = folder.with(&[&new, &old]);
    folder.put("d", r#"{"version":1,"savedAt":5,"messages":[{"id":"u1"}]}"#);
    say(&folder.with(&[&old]), "b", "u1").await;
    say(&storage, "c", "u1").await;
    say(&folder.with(&[]), "a", "u1").await;
    say(&storage, "gone", "u1").await;
    storage.delete(&"gone".into(), Force::No).await.unwrap();
    let mut live = open(&storage, "b").await.unwrap();
    let recent = async || storage.recent(None, &RecentOptions::default()).await.unwrap();
    let document = async || storage.export(&"a".into()).await.unwrap().to_v2();
    let before = (recent().await, document().await, folder.get("c"));

    let found = [Plain, OlderKey, CurrentKey, Plain].map(Ok);
    assert_eq!(results(storage.sealing(&All)).await, found);
    assert_eq!(results(storage.rekey(&All)).await, found);
    assert_eq!(results(storage.rekey(&All)).await, [Ok(CurrentKey); 4]);
    assert!((recent().await, document().await, folder.get("c")) == before);
    assert_eq!(results(storage.erase_stale_versions(&All)).await, [Ok(0); 4]);

    live.append(user("u2"));
    live.save().await.unwrap();
    assert_eq!(results(folder.with(&[&new]).verify_all(&All)).await, [1, 2, 1, 1].map(Ok));
    assert_eq!(results(folder.with(&[&old]).rekey(&All)).await, [Err(ErrorKind::NoKey); 4]);
}

#[tokio::test]
async fn a_backup_follows_a_rekey_and_can_have_one_of_its_own() {
    let (from, to, old, new) = (Folder::new(), Folder::new(), Key::generate(), Key::generate());
    let copy = async |keys: &[&Key]| {
        results(from.with(keys).copy_to(&to.with(keys), &All, Force::No)).await[0]
    };
    say(&from.with(&[]), "c", "u1").await;
    assert_eq!(copy(&[]).await, Ok(Copied::Written));
    assert_eq!(results(to.with(&[&old]).rekey(&All)).await, [Ok(Plain)]);
    assert_eq!(copy(&[&old]).await, Ok(Copied::Unchanged));

    assert_eq!(results(from.with(&[&new]).rekey(&All)).await, [Ok(Plain)]);
    assert_eq!(copy(&[&new, &old]).await, Ok(Copied::Written));
    assert_eq!(ids(&to.with(&[&new]), "c").await.unwrap(), "u1");
}

async fn only_the_versions_that_are_not_under_the_current_key_are_erased(server: Server) {
    let (bucket, old, new) = (server.versioned_bucket().await, Key::generate(), Key::generate());
    let storage = with(in_bucket(&bucket), &[&new, &old]);
    let lagging = with(in_bucket(&bucket), &[&old, &new]);
    let versions = async || bucket.versions("chats/c.json.zst").await;
    say(&with(in_bucket(&bucket), &[]), "c", "u1").await;
    fill(&storage, "c", 20).await;
    say(&lagging, "c", "u2").await;
    let kept = versions().await[1].clone();
    assert_eq!(results(storage.erase_stale_versions(&All)).await, [Err(ErrorKind::Conflict)]);

    assert_eq!(results(storage.rekey(&All)).await, [Ok(OlderKey)]);
    assert_eq!(results(storage.stale_versions(&All)).await, [Ok(2)]);
    let current = versions().await[0].clone();
    assert_eq!(results(storage.erase_stale_versions(&All)).await, [Ok(2)]);
    assert_eq!(versions().await, [current, kept]);

    // The only good copies of a damaged chat may be those under the old key.
    let mut damaged = bucket.get("chats/c.json.zst").await.unwrap();
    say(&lagging, "c", "u3").await;
    damaged[5000] ^= 1;
    bucket.put("chats/c.json.zst", damaged).await;
    assert_eq!(results(storage.erase_stale_versions(&All)).await, [Err(ErrorKind::Damaged)]);
    assert_eq!(versions().await.len(), 4);
}

async fn a_save_or_a_deletion_during_a_rekey_stands(server: Server) {
    let (bucket, key) = (server.versioned_bucket().await, Key::generate());
    let (proxy, plain) = (bucket.proxy().await, with(in_bucket(&bucket), &[]));
    let storage = with(in_bucket(&bucket).client(proxy.client()), &[&key]);
    for (tenant, expected) in [("saved", "u1 u2"), ("deleted", "")] {
        let (scope, gate) = (Scope::new("c").with_tenant(tenant), Gate::new());
        say(&plain, scope.clone(), "u1").await;
        proxy.next("PUT", 1, Action::HoldRequest(gate.clone()));
        let meanwhile = async {
            gate.reached().await;
            match tenant {
                "saved" => drop(say(&plain, scope.clone(), "u2").await),
                _ => drop(plain.delete(&scope, Force::No).await.unwrap()),
            }
            gate.release();
        };
        let selection = Some(tenant.to_owned()).into();
        let (rekeyed, ()) = tokio::join!(results(storage.rekey(&selection)), meanwhile);
        assert!(rekeyed.iter().all(Result::is_ok));
        assert_eq!(ids(&storage, scope).await.unwrap(), expected);
    }
    assert_eq!(results(storage.sealing(&All)).await, [Ok(CurrentKey)]);
}

async fn a_save_whose_reply_was_lost_is_recognised_after_a_rekey(server: Server) {
    let (bucket, old, new) = (server.versioned_bucket().await, Key::generate(), Key::generate());
    let (proxy, gate) = (bucket.proxy().await, Gate::new());
    let writer = with(in_bucket(&bucket).client(proxy.client()), &[&old, &new]);
    let storage = with(in_bucket(&bucket), &[&new, &old]);
    let mut chat = say(&writer, "c", "u1").await;
    chat.append(user("u2"));
    proxy.next("PUT", 1, Action::HoldReply(gate.clone()));
    tokio::select! {
        _ = chat.save() => panic!("the reply is held"),
        () = gate.reached() => gate.release(),
    }
    assert_eq!(results(storage.rekey(&All)).await, [Ok(OlderKey)]);

    // Only a writer that knows `u2` for its own may remove it.
    chat.pop();
    chat.save().await.unwrap();
    assert_eq!(ids(&storage, "c").await.unwrap(), "u1");
}

async fn no_version_is_erased_that_a_save_could_take_the_place_of(server: Server) {
    let (bucket, key) = (server.versioned_bucket().await, Key::generate());
    let turn = async |status| {
        let setting = VersioningConfiguration::builder().status(status).build();
        let request = bucket.client().put_bucket_versioning().bucket(bucket.name());
        request.versioning_configuration(setting).send().await.unwrap();
    };
    let storage = with(in_bucket(&bucket), &[&key]);
    turn(BucketVersioningStatus::Suspended).await;
    bucket.put("chats/c.json.zst", r#"{"version":1,"savedAt":5,"messages":[{"id":"u1"}]}"#).await;
    turn(BucketVersioningStatus::Enabled).await;
    assert_eq!(results(storage.rekey(&All)).await, [Ok(Plain)]);

    turn(BucketVersioningStatus::Suspended).await;
    assert_eq!(results(storage.erase_stale_versions(&All)).await, [Err(ErrorKind::Unsupported)]);
    turn(BucketVersioningStatus::Enabled).await;
    assert_eq!(results(storage.erase_stale_versions(&All)).await, [Ok(1)]);
    assert_eq!(bucket.versions("chats/c.json.zst").await.len(), 1);
    assert_eq!(ids(&storage, "c").await.unwrap(), "u1");
}

async fn plain_text_under_a_delete_marker_is_reported(server: Server) {
    let bucket = server.versioned_bucket().await;
    let storage = with(in_bucket(&bucket), &[&Key::generate()]);
    say(&with(in_bucket(&bucket), &[]), "c", "u1").await;
    bucket.delete("chats/c.json.zst").await;
    assert_eq!(results(storage.stale_versions(&All)).await, [Ok(1)]);
    assert_eq!(results(storage.erase_stale_versions(&All)).await, [Err(ErrorKind::Conflict)]);
    storage.delete(&"c".into(), Force::No).await.unwrap();
    assert_eq!(results(storage.stale_versions(&All)).await, []);
}
