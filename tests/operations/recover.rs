use chatsnap::{DEFAULT_SIZE_LIMIT, Document, ErrorKind, Force, Scope, Selection};

use crate::{
    direct, folder, message_ids, proxied, results, say,
    support::{Action, Gate, Server, on_servers},
};

on_servers!(
    a_restore_is_a_new_write_that_can_be_undone,
    a_restore_repairs_a_damaged_chat_but_takes_no_damaged_version,
    an_import_never_replaces_a_chat_that_appears_meanwhile,
);

async fn a_restore_is_a_new_write_that_can_be_undone(server: Server) {
    let (storage, scope) = (direct(&server.versioned_bucket().await), Scope::new("a"));
    say(&storage, "a", "m1").await;
    say(&storage, "a", "m2").await;
    let history = storage.history(&scope).await.unwrap();
    assert_eq!(history.iter().map(|version| version.is_latest).collect::<Vec<_>>(), [true, false]);

    storage.restore(&scope, &history[1].id).await.unwrap();
    assert_eq!(message_ids(&storage, "a").await, ["m1"]);
    storage.restore(&scope, &history[0].id).await.unwrap();
    assert_eq!(message_ids(&storage, "a").await, ["m1", "m2"]);
    assert_eq!(storage.history(&scope).await.unwrap().len(), 4);
    assert_eq!(storage.restore(&scope, "unknown").await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn a_restore_repairs_a_damaged_chat_but_takes_no_damaged_version(server: Server) {
    let bucket = server.versioned_bucket().await;
    let (storage, scope) = (direct(&bucket), Scope::new("a"));
    say(&storage, "a", "m1").await;
    bucket.put("chats/a.json.zst", "garbage").await;
    let history = storage.history(&scope).await.unwrap();
    assert_eq!(
        storage.restore(&scope, &history[0].id).await.unwrap_err().kind(),
        ErrorKind::Damaged
    );
    storage.restore(&scope, &history[1].id).await.unwrap();
    assert_eq!(storage.verify(&scope).await.unwrap(), 1);
}

async fn an_import_never_replaces_a_chat_that_appears_meanwhile(server: Server) {
    let bucket = server.bucket().await;
    let (proxy, storage) = proxied(&bucket).await;
    say(&storage, "past-the-probe", "m1").await;
    let gate = Gate::new();
    proxy.next("PUT", 1, Action::HoldRequest(gate.clone()));
    let saving = async {
        gate.reached().await;
        say(&direct(&bucket), "a", "live").await;
        gate.release();
    };
    let (scope, empty) = (Scope::new("a"), Default::default());
    let (imported, ()) = tokio::join!(storage.import(&scope, &empty, Force::No), saving);
    assert_eq!(imported.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(message_ids(&storage, "a").await, ["live"]);
}

#[tokio::test]
async fn verify_finds_a_changed_byte_in_any_frame_or_in_the_index() {
    let (folder, storage) = folder();
    say(&storage, "a", "m1").await;
    let path = folder.path().join("a.json.zst");
    let blob = std::fs::read(&path).unwrap();
    // Without its closing magic a blob is a compressed document, which still reads in full.
    for at in 0..blob.len() - b"chatsnap".len() {
        let mut changed = blob.clone();
        changed[at] ^= 0xff;
        std::fs::write(&path, changed).unwrap();
        let verified = results(storage.verify_all(&Selection::All)).await;
        assert_eq!(verified, [Err(ErrorKind::Damaged)], "byte {at} of {}", blob.len());
    }
}

#[test]
fn reading_a_document_stops_at_the_size_limit() {
    let endless = Document::read(std::io::repeat(b' '), None, 1000);
    assert_eq!(endless.unwrap_err().kind(), ErrorKind::TooLarge);

    let mut unread = &b"[]"[..];
    let announced = Document::read(&mut unread, Some(1 << 40), DEFAULT_SIZE_LIMIT);
    assert_eq!((announced.unwrap_err().kind(), unread.len()), (ErrorKind::TooLarge, 2));
}
