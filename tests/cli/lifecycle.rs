//! Each command on a folder and on both servers.

use std::{fs, time::Duration};

use serde_json::json;

use crate::{
    store::{Run, SAMPLE, Store, timeless},
    support::{Action, KMS_KEY, SECRET_KEY, Server, on_servers},
};

fn a_whole_life(store: &Store) {
    store.run("doctor").exits(0).prints("versioning");
    for chat in ["a", "b --tenant acme", "c --tenant acme", "d --tenant other"] {
        store.add(chat);
    }
    assert_eq!(store.document("a"), timeless(SAMPLE));
    assert_eq!(store.run("ls").exits(0).prints("  a\n").out.lines().count(), 1);
    assert_eq!(store.run("ls --tenants").exits(0).prints("acme\n").out.lines().count(), 2);
    store.run("--tenant acme show b").exits(0).prints("And tomorrow?");
    store.run("show b").exits(3).says("no such chat");
    store.run("fork a e --at a1").exits(0).says("2 messages");
    store.run("verify").exits(0).says("5 chats with 18 messages");

    store.run("copy --to backup").exits(0).says("Copied 5 chats.");
    store.run("copy --to backup").exits(0).says("5 chats there already");
    assert_eq!(store.chats("--url backup"), store.chats(""));

    store.run("rm e").exits(0);
    store.run("rm e").exits(3).says("no chat");
    store.run("rm --all --tenant acme").exits(2).prints("  b\n").says("--yes");
    store.run("rm --all --tenant acme --yes").exits(0).prints("  c\n").says("Erased 2 chats");
    assert_eq!(store.chats(""), ["/a", "other/d"]);

    store.run("prune --older-than 1h --all-tenants --yes").exits(0).says("Erased 0 chats");
    // Retention counts in whole seconds.
    std::thread::sleep(Duration::from_millis(1100));
    store.run("prune --older-than 0s").exits(2).prints("  a\n").says("--yes");
    store.run("prune --older-than 0s --all-tenants --dry-run").exits(0).prints("d  (tenant other)");
    store.run("prune --older-than 0s --yes").exits(0).says("Erased 1 chat ");
    store.run("prune --older-than 0s --yes").exits(0).says("--all-tenants");
    assert_eq!(store.run("ls").exits(0).says("--all-tenants").out, "");
    store.run("prune --older-than 0s --all-tenants --yes").exits(0);
    assert_eq!(store.chats(""), [""; 0]);
}

#[test]
fn every_command_works_on_the_default_folder() {
    let store = Store::folder();
    a_whole_life(&store);
    store.run("history a").exits(6).says("versioning");
    store.run("restore a 1").exits(6).says("versioning");
}

on_servers!(
    every_command_works_on_a_bucket,
    history_and_restore_repair_a_damaged_chat,
    the_kms_key_comes_from_the_flag_or_the_environment,
    doctor_names_the_missing_permission_and_fails,
    a_copy_gives_up_on_a_destination_that_refuses_every_write,
);

async fn every_command_works_on_a_bucket(server: Server) {
    let bucket = server.bucket().await;
    a_whole_life(&Store::bucket(&bucket, bucket.endpoint()));
}

async fn history_and_restore_repair_a_damaged_chat(server: Server) {
    let bucket = server.versioned_bucket().await;
    let store = Store::bucket(&bucket, bucket.endpoint());
    store.add("a");
    bucket.put("chats/a.json.zst", "garbage").await;
    store.run("show a").exits(5).says("chatsnap history");
    let history = store.run("history a --json").exits(0).json_lines();
    let good = history[1]["version"].as_str().unwrap();
    store.run("history a").exits(0).prints("current").prints(good);
    store.run("restore a -unknown").exits(3);
    store.run(&format!("restore a {good}")).exits(0);
    assert_eq!(store.document("a"), timeless(SAMPLE));
    store.run("rm a").exits(0);
    store.run("history a").exits(3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn history_says_so_when_versioning_is_off() {
    let bucket = Server::Minio.bucket().await;
    let store = Store::bucket(&bucket, bucket.endpoint());
    store.add("a");
    store.run("history a").exits(6).says("versioning is off");
}

async fn the_kms_key_comes_from_the_flag_or_the_environment(server: Server) {
    let bucket = server.bucket().await;
    let proxy = bucket.proxy().await;
    let store = Store::bucket(&bucket, proxy.endpoint());
    store.add("b --url local");
    store.add(&format!("a --kms-key-id {KMS_KEY}"));
    let mut copy = store.command(&["copy", "--url", "local", "--to", &bucket.url("chats")]);
    Run::of(copy.env("CHATSNAP_KMS_KEY_ID", KMS_KEY), b"").exits(0);

    assert_eq!(store.chats(""), ["/a", "/b"]);
    for put in proxy.requests().iter().filter(|request| request.method == "PUT") {
        assert_eq!(put.header("x-amz-server-side-encryption"), Some("aws:kms"));
        assert_eq!(put.header("x-amz-server-side-encryption-aws-kms-key-id"), Some(KMS_KEY));
    }
    let copy_out = |flags: &[&str]| {
        let mut command = store.command(&["copy", "--to", "plain"]);
        Run::of(command.args(flags).env("CHATSNAP_KMS_KEY_ID", KMS_KEY), b"")
    };
    copy_out(&[]).exits(6).says("--kms-key-id ''");
    copy_out(&["--kms-key-id", ""]).exits(0);
}

async fn doctor_names_the_missing_permission_and_fails(server: Server) {
    let bucket = server.bucket().await;
    let proxy = bucket.proxy().await;
    proxy.next("PUT", usize::MAX, Action::Error(403, "AccessDenied"));
    let run = Store::bucket(&bucket, proxy.endpoint()).run("doctor").exits(6);
    let run = run.prints("FAIL  write").prints("grant s3:PutObject");
    assert!(!format!("{run:?}").contains(SECRET_KEY));
}

async fn a_copy_gives_up_on_a_destination_that_refuses_every_write(server: Server) {
    let bucket = server.bucket().await;
    let proxy = bucket.proxy().await;
    let store = Store::bucket(&bucket, bucket.endpoint());
    fs::create_dir(store.dir.path().join(".chatsnap")).unwrap();
    (0..100).for_each(|n| fs::write(store.file_of(&n.to_string()), SAMPLE).unwrap());
    proxy.next("PUT", usize::MAX, Action::Error(403, "AccessDenied"));
    let (to, endpoint) = (bucket.url("chats"), proxy.endpoint());
    let copy = format!("copy --url .chatsnap --to {to} --to-endpoint {endpoint}");
    store.run(&copy).exits(6).says("stopped");
    assert!(proxy.requests().len() < 100);
    proxy.always(Action::Pass);
    store.run(&copy).exits(0).says("Copied 100 chats");
}

#[test]
fn a_fork_keeps_no_cursors_and_no_state_past_a_cut() {
    let store = Store::folder();
    store.add("a");
    store.run("fork a whole").exits(0);
    store.run("fork a cut --at a1").exits(0);
    let sample = timeless(SAMPLE);
    let (state, messages) = (&sample["state"], sample["messages"].as_array().unwrap());
    assert_eq!(
        store.document("whole"),
        json!({"version": 2, "state": state, "messages": messages})
    );
    assert_eq!(
        store.document("cut"),
        json!({"version": 2, "state": null, "messages": messages[..2]})
    );

    store.run("fork a cut").exits(4).says("another id");
    store.run("fork a b --at unknown").exits(3).says("no message");
    store.run("fork unknown b").exits(3);
}

#[test]
fn an_unreadable_object_is_listed_by_verify_and_erased_only_by_force() {
    let store = Store::folder();
    store.add("a");
    fs::write(store.file_of("bad"), "garbage").unwrap();
    assert_eq!(store.run("verify").exits(5).prints("  bad\n").out.lines().count(), 1);
    store.run("verify a").exits(0);
    store.run("verify bad").exits(5);
    store.run("copy --to backup").exits(5).says("Copied 1 chat; 1 chat failed");
    store.run("rm bad").exits(5).says("--force");
    store.run("rm bad --force").exits(0);
    store.run("verify").exits(0);
}

#[test]
fn a_copy_replaces_a_different_chat_only_by_force() {
    let store = Store::folder();
    store.add("a");
    store.feed("import --url backup --chat a -", "[]").exits(0);
    store.run("copy --to backup").exits(4).says("--force");
    store.run("copy --to backup --force").exits(0);
    assert_eq!(store.document("a --url backup"), timeless(SAMPLE));
}

#[test]
fn a_slip_of_the_hand_erases_nothing_and_is_no_success() {
    let store = Store::folder();
    store.add("a --tenant acme");
    for (line, code) in [
        ("rm --all --yes", 2),
        ("rm a --all --tenant acme --yes", 2),
        ("rm a --tenant acme --dry-run", 2),
        ("rm --all --tenant acme --force --yes", 2),
        ("rm --all --tenant acne --yes", 3),
        ("rm a", 3),
        ("prune --older-than 6m --all-tenants --yes", 2),
        ("prune --older-than 90 --all-tenants --yes", 2),
        ("--tenant other prune --older-than 0s --all-tenants --yes", 2),
        ("copy --url mistyped --to backup", 3),
        ("copy --to .chatsnap/backup", 2),
        ("copy --to .", 2),
        ("ls --url mistyped", 3),
        ("fork a a --tenant acme", 2),
        ("verify --url mistyped", 3),
    ] {
        assert_eq!(store.run(line).code, Some(code), "{line}");
    }
    store.run("prune --older-than 99999999years --all-tenants --yes").exits(0);
    assert_eq!(store.chats(""), ["acme/a"]);
}
