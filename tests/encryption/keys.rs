//! Missing, wrong and withdrawn keys, and the key function.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use chatsnap::{Changeset, Force, Reason, RecentOptions, SaveContext, Snapshot, Writer};

use super::*;

const BRIEF: Duration = Duration::from_millis(50);

/// Each tenant's keys, and how often it was asked.
#[derive(Clone, Default)]
struct Vault(Arc<Mutex<(ByTenant, usize)>>);

type ByTenant = HashMap<String, Vec<Key>>;

impl Vault {
    fn set(&self, tenant: &str, keys: &[&Key]) {
        self.0.lock().unwrap().0.insert(tenant.into(), keys.iter().copied().cloned().collect());
    }

    fn calls(&self) -> usize {
        self.0.lock().unwrap().1
    }

    fn serve(&self, builder: Builder) -> SnapshotStorage {
        let vault = self.clone();
        let builder = builder.keys_by_tenant(move |tenant| {
            let (keys, calls) = &mut *vault.0.lock().unwrap();
            *calls += 1;
            let keys = keys.get(&tenant.unwrap_or_default()).cloned();
            async { keys.ok_or(SECRET) }
        });
        builder.build().unwrap()
    }
}

#[tokio::test]
async fn with_no_key_or_a_wrong_one_nothing_reads_or_overwrites_a_chat() {
    let (folder, key) = (Folder::new(), Key::generate());
    let chat = say(&folder.with(&[&key]), "c", "u1").await;
    let (object, scope) = (folder.get("c"), Scope::new("c"));
    let transcript = folder.with(&[&key]).export(chat.scope()).await.unwrap().snapshot.transcript;

    for storage in [folder.with(&[]), folder.with(&[&Key::generate()])] {
        let (context, mut writer) = (SaveContext::new("c"), Writer::new());
        let changeset = Changeset::new(Reason::Action, Vec::new(), Arc::clone(&transcript));
        let errors = [
            storage.save(&context, &changeset, &mut writer).await.err(),
            storage.load(&scope, &mut writer).await.err(),
            storage.save(&context, &changeset, &mut writer).await.err(),
            storage.load_page(&scope, &PageOptions::newest(1)).await.err(),
            storage.recent(None, &RecentOptions::default()).await.err(),
            storage.import(&scope, &Snapshot::default(), Force::Yes).await.err(),
            storage.update(&scope, &title("New")).await.err(),
            storage.fork(&scope, &"f".into(), None).await.err(),
            storage.verify(&scope).await.err(),
        ];
        for error in errors.map(Option::unwrap) {
            assert_eq!((error.kind(), error.chat_id()), (ErrorKind::NoKey, Some("c")), "{error}");
        }
        assert!(folder.get("c") == object);
    }
    assert_eq!(ids(&folder.with(&[&Key::generate(), &key]), "c").await.unwrap(), "u1");
}

#[tokio::test]
async fn a_plain_chat_is_sealed_at_its_next_save_and_a_writer_with_no_key_cannot_undo_that() {
    let (folder, key) = (Folder::new(), Key::generate());
    let mut keyless = say(&folder.with(&[]), "c", "u1").await;
    say(&folder.with(&[&key]), "c", "u2").await;
    let object = folder.get("c");
    assert!(is_sealed(&object));

    keyless.append(user("u3"));
    for _ in 0..2 {
        assert_eq!(kind(keyless.save().await), ErrorKind::NoKey);
    }
    assert!(folder.get("c") == object);
}

#[tokio::test]
async fn each_tenant_has_its_own_keys_and_they_are_asked_for_once() {
    let (folder, vault) = (Folder::new(), Vault::default());
    let (ours, theirs, long) = (Key::generate(), Key::generate(), "t".repeat(300));
    vault.set("acme", &[&ours]);
    vault.set(&long, &[&theirs]);
    let storage = vault.serve(folder.builder());
    let scopes = ["a", "b", "c"].map(acme);
    futures::future::join_all(scopes.map(|scope| say(&storage, scope, "u1"))).await;
    say(&storage, acme("a"), "u2").await;
    assert_eq!(vault.calls(), 1);

    let other = Scope::new("a").with_tenant(long);
    storage.fork(&acme("a"), &other, None).await.unwrap();
    assert_eq!(ids(&vault.serve(folder.builder()), other.clone()).await.unwrap(), "u1 u2");
    assert_eq!(ids(&folder.with(&[&ours]), other).await, Err(ErrorKind::NoKey));
}

#[tokio::test]
async fn a_destroyed_key_stops_what_is_cached_too() {
    let (vault, key) = (Vault::default(), Key::generate());
    let storage = vault.serve(SnapshotStorage::builder().url("memory://").key_cache(BRIEF));
    let recent = async || storage.recent(Some("acme"), &RecentOptions::default()).await;
    vault.set("acme", &[&key]);
    let mut chat = say(&storage, acme("c"), "u1").await;
    recent().await.unwrap();
    chat.append(user("u2"));

    // A vault may make a new key for a tenant that has none.
    for replacement in [&[][..], &[&Key::generate()]] {
        vault.set("acme", replacement);
        tokio::time::sleep(BRIEF).await;
        assert_eq!(ids(&storage, acme("c")).await, Err(ErrorKind::NoKey));
        assert_eq!(newest(&storage, acme("c")).await, Err(ErrorKind::NoKey));
        assert_eq!(kind(recent().await), ErrorKind::NoKey);
        assert_eq!(kind(chat.save().await), ErrorKind::NoKey);
    }
    assert_eq!(storage.history(&acme("c")).await.unwrap().len(), 1);

    vault.set("acme", &[&key]);
    chat.save().await.unwrap();
    assert_eq!(ids(&storage, acme("c")).await.unwrap(), "u1 u2");
}

#[tokio::test]
async fn a_key_that_another_process_began_to_use_is_asked_for_at_once() {
    let (folder, vault) = (Folder::new(), Vault::default());
    let (old, new) = (Key::generate(), Key::generate());
    vault.set("acme", &[&old]);
    let mut chat = say(&vault.serve(folder.builder()), acme("c"), "u1").await;
    vault.set("acme", &[&new, &old]);
    say(&vault.serve(folder.builder()), acme("c"), "u2").await;
    chat.append(user("u3"));
    chat.save().await.unwrap();
    assert_eq!(ids(&folder.with(&[&new]), acme("c")).await.unwrap(), "u1 u2 u3");
}

#[tokio::test]
async fn a_key_function_that_fails_gives_nothing_or_hangs_has_nothing_written() {
    let vault = Vault::default();
    vault.set("empty", &[]);
    let memory = || SnapshotStorage::builder().url("memory://");
    let hanging = memory().keys_by_tenant(|_| std::future::pending::<Result<_, ()>>());
    for (storage, tenant) in [
        (vault.serve(memory()), "unknown"),
        (vault.serve(memory()), "empty"),
        (hanging.timeout(BRIEF).build().unwrap(), "any"),
    ] {
        let scope = Scope::new("c").with_tenant(tenant);
        let mut chat = open(&storage, scope.clone()).await.unwrap();
        chat.append(user("u1"));
        let error = chat.save().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoKey);
        assert!(!format!("{error} {error:?}").contains(SECRET));
        assert!(std::error::Error::source(&error).is_none());
        assert!(!storage.exists(&scope).await.unwrap());
    }
}

#[tokio::test]
async fn keys_come_from_a_file_and_appear_in_no_error_or_debug_output() {
    let (folder, key) = (Folder::new(), Key::generate());
    let (secret, path) = (key.expose_secret(), folder.0.path().join("keys.txt"));
    let from_file =
        |path: &str| folder.builder().environment([("CHATSNAP_KEY_FILE", path)]).build();
    assert_eq!(from_file("").unwrap_err().kind(), ErrorKind::Config);
    let older = Key::generate().expose_secret();
    std::fs::write(&path, format!("# a comment\r\n{secret}\r\n\n{older}\n")).unwrap();
    let storage = from_file(path.to_str().unwrap()).unwrap();
    let chat = say(&storage, "c", "u1").await;
    assert_eq!(ids(&folder.with(&[]), "c").await, Err(ErrorKind::NoKey));
    assert_eq!(ids(&folder.with(&[&key]), "c").await.unwrap(), "u1");

    let mut shown =
        format!("{key:?} {storage:?} {chat:?} {:?}", folder.builder().keys([key.clone()]));
    let mut errors =
        vec![from_file(&secret), from_file("missing"), folder.builder().keys([]).build()];
    for text in [&secret[..70], "# nothing", &key.recipient()] {
        std::fs::write(&path, text).unwrap();
        errors.push(from_file(path.to_str().unwrap()));
    }
    for error in errors.into_iter().map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Config);
        shown += &format!("{error} {error:?}");
    }
    assert!(!shown.contains(&secret[16..32]), "{shown}");
}
