//! `keygen`, `rekey`, and the other commands on sealed chats.

use std::{fs, process::Command};

use crate::{
    store::{Run, Store},
    support::{Server, on_servers},
};

on_servers!(rekey_asks_before_it_erases_earlier_versions);

fn read(store: &Store, file: &str) -> String {
    fs::read_to_string(store.dir.path().join(file)).unwrap()
}

/// With the key files `old`, `new`, and `both`, in which `new` comes first.
fn with_keys(store: Store) -> Store {
    store.run("keygen old").exits(0);
    store.run("keygen new").exits(0);
    fs::write(store.dir.path().join("both"), read(&store, "new") + &read(&store, "old")).unwrap();
    store
}

#[test]
fn keygen_writes_a_private_file_and_overwrites_none() {
    let store = Store::folder();
    let run = store.run("keygen key").exits(0);
    let key = read(&store, "key");
    assert!(key.contains("\nAGE-SECRET-KEY-1") && !format!("{run:?}").contains("AGE-SECRET"));
    store.run("keygen key").exits(4).says("left as it is");
    store.run("keygen missing/key").exits(6);
    assert_eq!((read(&store, "key"), fs::read_dir(&store.dir).unwrap().count()), (key, 1));
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = fs::metadata(store.dir.path().join("key")).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
}

#[test]
#[ignore = "needs age-keygen: run scripts/test.sh"]
fn the_stock_command_takes_the_key_file() {
    let store = with_keys(Store::folder());
    store.add("a --key-file old");
    let mut age = Command::new("age");
    let opened = age.args(["-d", "-i", "both"]).arg(store.file_of("a")).current_dir(&store.dir);
    let document = zstd::decode_all(&opened.output().unwrap().stdout[..]).unwrap();
    let document = crate::store::timeless(&String::from_utf8(document).unwrap());
    assert_eq!(document, store.document("a --key-file old"));
}

#[test]
fn a_sealed_chat_is_read_with_its_key_and_erased_without() {
    let store = with_keys(Store::folder());
    store.add("a --key-file old");
    Run::of(store.command(&["show", "a"]).env("CHATSNAP_KEY_FILE", "both"), b"").exits(0);
    store.run("show a").exits(5).says("no key was given").says("--key-file");
    store.run("export a --key-file new").exits(5).says("not among those given");
    let verified = store.run("verify").exits(5);
    assert_eq!(verified.out, "", "it is not listed as damaged");
    store.run("import --chat b .chatsnap/a.json.zst").exits(2).says("it is sealed");
    store.run("show a --key-file nowhere").exits(6).says("nowhere");

    let key = read(&store, "old").lines().last().unwrap().to_owned();
    assert!(!store.run(&format!("show a --key-file {key}")).exits(6).err.contains(&key));
    assert_eq!(store.chats(""), ["/a"]);
    store.run("rm a").exits(0);
}

#[test]
fn verify_counts_what_rekey_then_seals() {
    let store = with_keys(Store::folder());
    store.add("a");
    store.add("b --tenant acme --key-file old");
    store.add("c --key-file new");
    store.run("rekey").exits(2).says("--key-file");
    store.run("rekey --key-file both --dry-run").exits(0).says("Would seal 2 of 3 chats");
    store.run("verify --key-file both").exits(0).says("2 chats (1 plain, 1 under an older key)");
    store.run("rekey --key-file both").exits(0).says("Sealed 2 of 3 chats");
    store.run("verify --key-file new").exits(0).says("Not under the current key: 0 chats");
}

async fn rekey_asks_before_it_erases_earlier_versions(server: Server) {
    let bucket = server.versioned_bucket().await;
    let store = with_keys(Store::bucket(&bucket, bucket.endpoint()));
    store.add("a");
    store.add("a --force --key-file old");
    store.run("rekey --key-file both").exits(2).says("2 earlier versions").says("--yes");
    assert_eq!(bucket.versions("chats/a.json.zst").await.len(), 3);
    store.run("rekey --key-file both --yes").exits(0).says("Sealed 0").says("Erased 2");
    assert_eq!(bucket.versions("chats/a.json.zst").await.len(), 1);
    store.run("verify a --key-file new").exits(0);
}

#[test]
fn a_copy_is_sealed_unless_it_is_told_not_to_be() {
    let store = with_keys(Store::folder());
    store.add("a --key-file old");
    store.run("copy --to keyless").exits(5);
    for (flags, to, opens, fails) in [
        ("", "same", " --key-file old", Some("")),
        (" --to-key-file new", "other", " --key-file new", Some(" --key-file old")),
        (" --to-plain", "plain", "", None),
    ] {
        let line = format!("copy --to {to}{flags}");
        let mut copy = store.command(&line.split(' ').collect::<Vec<_>>());
        Run::of(copy.env("CHATSNAP_KEY_FILE", "old"), b"").exits(0);
        store.run(&format!("verify a --url {to}{opens}")).exits(0);
        if let Some(fails) = fails {
            store.run(&format!("verify a --url {to}{fails}")).exits(5);
        }
    }
}
