//! What works in plain works sealed, at the same cost.

use chatsnap::{Copied, Cursors, Erasure, Force, Mode, RecentOptions, Selection};
use futures_util::TryStreamExt;

use super::*;
use crate::support::{Proxy, Server, next_second, on_servers, results};

on_servers!(a_save_is_one_put_and_a_page_is_one_ranged_get, erasing_needs_no_key_in_a_bucket);

fn methods(proxy: &Proxy) -> String {
    let requests = proxy.take_requests().into_iter().filter(|request| !request.is_probe());
    let word = |request: support::Request| match request.header("range") {
        Some(_) => "RANGE".to_owned(),
        None => request.method,
    };
    requests.map(word).collect::<Vec<_>>().join(" ")
}

async fn a_save_is_one_put_and_a_page_is_one_ranged_get(server: Server) {
    let (bucket, key) = (server.bucket().await, Key::generate());
    let proxy = bucket.proxy().await;
    let storage = || with(in_bucket(&bucket).client(proxy.client()), &[&key]);
    let mut chat = fill(&storage(), "c", 1200).await;
    proxy.take_requests();

    chat.append(user("last"));
    chat.save().await.unwrap();
    assert_eq!(methods(&proxy), "PUT");
    assert_eq!(newest(&storage(), "c").await.unwrap(), "m1199 last");
    assert_eq!(methods(&proxy), "RANGE");
    let early = PageOptions { before: Some("m2".into()), ..PageOptions::newest(2) };
    assert_eq!(joined(&storage().load_page(&"c".into(), &early).await.unwrap().entries), "m0 m1");
    assert_eq!(methods(&proxy), "RANGE RANGE");

    // As a tool would that copies the bytes and drops the metadata.
    let object = bucket.get("chats/c.json.zst").await.unwrap();
    assert!(is_sealed(&object) && object.len() > 1 << 20);
    bucket.put("chats/c.json.zst", object).await;
    assert_eq!(newest(&storage(), "c").await.unwrap(), "m1199 last");
    assert_eq!(methods(&proxy), "RANGE RANGE");
    let keyless = with(in_bucket(&bucket), &[]);
    assert_eq!(newest(&keyless, "c").await, Err(ErrorKind::NoKey));
    assert_eq!(keyless.delete(&"c".into(), Force::No).await.unwrap(), Erasure::Erased);
}

#[tokio::test]
async fn in_a_folder_a_save_and_a_page_are_one_request_each_and_every_page_reads() {
    let (folder, key) = (Folder::new(), Key::generate());
    let (sender, events) = std::sync::mpsc::channel();
    let builder = folder.builder().on_event(move |event| {
        sender.send((event.call, event.requests, event.bytes_received < 600_000)).unwrap();
    });
    let storage = with(builder, &[&key]);
    let chat = fill(&storage, "c", 1200).await;
    assert_eq!(newest(&storage, "c").await.unwrap(), "m1198 m1199");
    let events: Vec<_> = events.try_iter().collect();
    assert_eq!(events, [("load", 1, true), ("save", 1, true), ("load_page", 1, true)]);

    let (storage, mut entries) = (folder.with(&[&key]), Vec::new());
    let mut options = PageOptions::newest(170);
    while entries.is_empty() || options.before.is_some() {
        let page = storage.load_page(&"c".into(), &options).await.unwrap();
        entries.splice(..0, page.entries);
        options.before = page.next_cursor;
    }
    assert!(entries == chat.entries());
}

#[tokio::test]
async fn an_index_longer_than_the_first_read_is_read_again() {
    let (folder, key) = (Folder::new(), Key::generate());
    let mut chat = open(&folder.with(&[&key]), "c").await.unwrap();
    chat.set((0..45_000).map(|at| Message::new(&at.to_string(), Role::User, "")));
    chat.set_metadata(&title("Long")).unwrap();
    chat.save().await.unwrap();
    let recent = folder.with(&[&key]).recent(None, &RecentOptions::default()).await.unwrap();
    assert_eq!(recent.chats[0].metadata, title("Long"));
}

#[tokio::test]
async fn nothing_of_a_chat_can_be_read_from_its_object() {
    let (folder, key) = (Folder::new(), Key::generate());
    say(&folder.with(&[]), "plain", "u1").await;
    say(&folder.with(&[&key]), "sealed", "u1").await;
    let tells = |bytes: &[u8]| memchr::memmem::find(bytes, SECRET.as_bytes()).is_some();
    assert!(tells(&folder.get("plain")));

    let object = folder.get("sealed");
    let text = String::from_utf8_lossy(&object);
    let label = text.split_once("-> chatsnap\n").unwrap().1.split_once('-').unwrap().0;
    let label = label.replace('\n', "");
    let label = aws_smithy_types::base64::decode(&label[..label.len() / 4 * 4]).unwrap();
    assert!(memchr::memmem::find(&label, b"sealed").is_some());
    assert!(is_sealed(&object) && !tells(&object) && !tells(&label));
}

#[tokio::test]
async fn merges_forks_renames_and_history_work() {
    let key = Key::generate();
    let storage = with(SnapshotStorage::builder().url("memory://"), &[&key]);
    let mut first = say(&storage, acme("c"), "u1").await;
    say(&storage, acme("c"), "u2").await;
    first.append(user("u3"));
    first.save().await.unwrap();
    assert_eq!(ids(&storage, acme("c")).await.unwrap(), "u1 u2 u3");

    assert_eq!(storage.fork(&acme("c"), &acme("f"), Some("u2")).await.unwrap(), 2);
    assert!(storage.update(&acme("c"), &title("Soup")).await.unwrap());
    let recent = storage.recent(Some("acme"), &RecentOptions::default()).await.unwrap().chats;
    let rows: Vec<_> = recent.iter().map(|chat| (&*chat.chat_id, chat.metadata.clone())).collect();
    assert_eq!(rows, [("f", title(SECRET)), ("c", title("Soup"))]);

    let history = storage.history(&acme("c")).await.unwrap();
    storage.restore(&acme("c"), &history.last().unwrap().id).await.unwrap();
    assert_eq!(results(storage.verify_all(&Selection::All)).await, [Ok(1), Ok(2)]);
}

#[tokio::test]
async fn the_smallest_sealed_chat_is_longer_than_a_tombstone() {
    let folder = Folder::new();
    let storage = folder.with(&[&Key::generate()]);
    storage.import(&"c".into(), &Default::default(), Force::No).await.unwrap();
    // age adds a stanza of random length.
    let object = folder.get("c");
    let line = memchr::memmem::find(&object, b"-grease").unwrap();
    let grease = memchr::memmem::find(&object, b"\n--- ").unwrap() - line;
    assert!(object.len() - grease > 400, "{}", object.len());
}

#[tokio::test]
async fn erasing_needs_no_key_in_a_folder() {
    let folder = Folder::new();
    erasing_needs_no_key(|| folder.builder()).await;
}

async fn erasing_needs_no_key_in_a_bucket(server: Server) {
    let bucket = server.versioned_bucket().await;
    erasing_needs_no_key(|| in_bucket(&bucket)).await;
    assert_eq!(bucket.versions("chats/acme/old.json.zst").await.len(), 1);
}

async fn erasing_needs_no_key(builder: impl Fn() -> Builder) {
    let (key, long) = (Key::generate(), "x".repeat(1024));
    let (sealed, keyless) = (with(builder(), &[&key]), with(builder(), &[]));
    let mut writer = fill(&sealed, acme("c"), 100).await;
    let cursors = Cursors { last_out_event_id: Some("41".into()), last_in_event_id: None };
    writer.set_cursors(cursors.clone());
    writer.save().await.unwrap();
    fill(&sealed, acme(&long), 100).await;
    say(&sealed, acme("old"), "u1").await;
    say(&sealed, acme("old"), "u2").await;

    let listed = keyless.list(&Selection::All).map_ok(|chat| chat.chat_id).try_collect().await;
    let listed: Vec<_> = listed.unwrap();
    assert!(listed.len() == 3 && listed.contains(&long));

    assert_eq!(keyless.delete(&acme("c"), Force::No).await.unwrap(), Erasure::Erased);
    assert_eq!(*open(&keyless, acme("c")).await.unwrap().cursors(), cursors);
    writer.append(user("late"));
    assert_eq!(kind(writer.save().await), ErrorKind::Deleted);
    assert_eq!(ids(&sealed, acme("c")).await.unwrap(), "");

    let failing = builder().keys_by_tenant(|_| async { Err::<Vec<Key>, _>(()) }).build().unwrap();
    let pruned = results(failing.prune(&Selection::All, next_second().await)).await;
    assert_eq!(pruned[1..], [Ok(Erasure::Erased); 2]);
    assert!(sealed.list(&Selection::All).try_next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_chat_erased_with_no_key_does_not_return_from_an_old_storage() {
    let (folder, old, key) = (Folder::new(), Folder::new(), Key::generate());
    say(&old.with(&[]), "c", "u1").await;
    let migrating = || folder.with(&[&key]).migrating_from(std::sync::Arc::new(old.with(&[])));
    say(&migrating(), "c", "u2").await;
    assert!(is_sealed(&folder.get("c")));

    let keyless = folder.with(&[]);
    keyless.delete(&"c".into(), Force::No).await.unwrap();
    let pruned = results(keyless.prune(&Selection::All, next_second().await)).await;
    assert_eq!(pruned, [Ok(Erasure::Absent)]);
    assert_eq!(ids(&migrating(), "c").await.unwrap(), "");
}

#[tokio::test]
async fn a_copy_is_plain_only_if_its_destination_was_told_so() {
    let (from, to, other) = (Folder::new(), Folder::new(), Folder::new());
    let (key, theirs) = (Key::generate(), Key::generate());
    let source = from.with(&[&key]);
    say(&source, "c", "u1").await;
    let copy = async |to: SnapshotStorage| {
        results(source.copy_to(&to, &Selection::All, Force::Yes)).await[0]
    };

    assert_eq!(copy(to.with(&[])).await, Err(ErrorKind::NoKey));
    assert!(!to.path("c").exists());
    assert_eq!(copy(to.builder().unsealed().build().unwrap()).await, Ok(Copied::Written));
    assert_eq!(ids(&to.with(&[]), "c").await.unwrap(), "u1");

    assert_eq!(copy(other.with(&[&theirs])).await, Ok(Copied::Written));
    assert_eq!(copy(other.with(&[&theirs])).await, Ok(Copied::Unchanged));
    assert_eq!(ids(&other.with(&[&theirs]), "c").await.unwrap(), "u1");
    assert_eq!(ids(&other.with(&[&key]), "c").await, Err(ErrorKind::NoKey));
}

#[tokio::test]
async fn a_sync_merges_no_sealed_chat_into_plain_and_goes_on_after_a_rekey() {
    let (from, to, key) = (Folder::new(), Folder::new(), Key::generate());
    let (source, destination) = (from.with(&[&key]), to.with(&[&key]));
    let sync = async |from: &SnapshotStorage, to: &SnapshotStorage| {
        results(from.sync_to(to, &Selection::All, Mode::Apply)).await[0]
    };
    say(&from.with(&[]), "c", "u1").await;
    assert_eq!(sync(&from.with(&[]), &to.with(&[])).await, Ok(Copied::Written));
    say(&source, "c", "u2").await;
    assert_eq!(sync(&source, &to.with(&[])).await, Err(ErrorKind::NoKey));
    say(&to.with(&[]), "c", "u3").await;
    assert_eq!(sync(&source, &to.with(&[])).await, Err(ErrorKind::NoKey));
    assert_eq!(ids(&to.with(&[]), "c").await.unwrap(), "u1 u3");

    assert!(results(destination.rekey(&Selection::All)).await[0].is_ok());
    assert_eq!(sync(&source, &destination).await, Ok(Copied::Merged));
    assert_eq!(destination.verify(&"c".into()).await.unwrap(), 3);
    assert!(is_sealed(&to.get("c")));

    from.with(&[]).delete(&"c".into(), Force::No).await.unwrap();
    assert_eq!(sync(&source, &destination).await, Ok(Copied::Erased));
}

#[tokio::test]
async fn a_sealed_storage_is_conformant() {
    let folder = Folder::new();
    chatsnap::conformance::run(&folder.with(&[&Key::generate()])).await.unwrap();
}

#[tokio::test]
async fn a_stored_sample_still_opens_and_its_label_still_reads() {
    // Made for this sample alone.
    let key = "AGE-SECRET-KEY-147TSZHCCMTWQX30AE6P4LHFVATLZN93G5YUU4820FS6TWZKD3CVSNZECGG";
    let folder = Folder::new();
    folder.put("c", include_bytes!("../golden/sealed-2.json.zst"));
    assert_eq!(ids(&folder.with(&[&key.parse().unwrap()]), "c").await.unwrap(), "u1");
    folder.with(&[]).delete(&"c".into(), Force::No).await.unwrap();
    let erased = open(&folder.with(&[]), "c").await.unwrap();
    assert_eq!(erased.cursors().last_out_event_id.as_deref(), Some("41"));
}
