//! The commands on a whole store.

use std::{thread::sleep, time::Duration};

use serde_json::json;

use crate::{
    store::{Run, Store},
    support::{Action, Gate, Server, on_servers},
};

const LINES: &str = concat!(
    r#"{"chatId":"a","title":"x","messages":[{"id":"u1","role":"user","content":"one\nZ\u00fcrich \"quoted\"\u001b[2J"}]}"#,
    "\n",
    r#"{"chatId":"b","tenant":"acme","metadata":{"title":"Soup"},"messages":[{"role":"user","parts":[{"type":"text","text":"ZÜRICH"}]}]}"#,
    "\n",
);

fn loaded() -> Store {
    let store = Store::folder();
    store.feed("import --all -", LINES).exits(0).says("Imported 2 chats.").says("\"title\"");
    store
}

#[test]
fn a_store_goes_out_and_in_as_lines() {
    let store = loaded();
    let lines = store.run("export --all --tenant acme").exits(0).json_lines();
    assert_eq!((lines.len(), &lines[0]["metadata"]), (1, &json!({"title": "Soup"})));
    store.run("export --all --tenant acne").exits(3);

    let all = store.run("export --all").exits(0).prints(r#""tenant":null"#).out;
    store.feed("import --all - --url copy --dry-run", &all).exits(0).says("Would import 2 chats");
    assert!(!store.dir.path().join("copy").exists());
    let with_bad_line = format!("{all}{{\"chatId\":\n");
    let run = store.feed("import --all - --url copy", with_bad_line).exits(2);
    assert!(!run.says("line 3: ").says("Imported 2 chats; 1 line failed").err.contains("line 1"));
    assert_eq!(store.document("b --tenant acme --url copy"), store.document("b --tenant acme"));

    let other = r#"{"chatId":"a","messages":[]}"#;
    store.feed("import --all -", other).exits(4).says("--force");
    store.feed("import --all - --force", other).exits(2).says("--yes");
    store.feed("import --all - --force --yes", other).exits(0).says("1 chat replaced");
    store.feed("import --all -", "[\n{}\n]").exits(2).says("not JSON Lines");
    store.feed("import --all -", "\n").exits(2).says("empty");
    store.run("import --all missing.jsonl").exits(2).says("missing.jsonl");
}

#[test]
fn grep_reads_text_and_not_json() {
    let store = loaded();
    let run = store.run("grep Zürich").exits(0);
    assert_eq!(run.out, "a  u1  Zürich \"quoted\"\\u{1b}[2J\n");
    store.run("grep -i zürich").exits(0).prints("b  (tenant acme)  #0  ZÜRICH").says("2 lines");
    let found = store.run("grep \"quoted\" a --json").exits(0).json_lines();
    assert_eq!(found[0]["messageId"], "u1");
    for absent in ["role", "u00fc", "Zürich --tenant acme"] {
        assert_eq!(store.run(&format!("grep {absent}")).exits(3).out, "");
    }
    store.run("grep one --tenant acne").exits(3).says("no chats");

    let long =
        json!([{"id": "u1", "role": "user", "content": format!("{0}needle{0}", "é".repeat(999))}]);
    store.feed("import --chat long -", long.to_string()).exits(0);
    let context = "é".repeat(100);
    assert_eq!(store.run("grep needle").out, format!("long  u1  …{context}needle{context}…\n"));
}

#[test]
fn sync_asks_and_copy_says_what_is_erased() {
    let store = loaded();
    store.run("sync --to new").exits(2).prints("copy   a").says("--yes");
    store.run("sync --to new --dry-run").exits(0).says("Would copy 2 chats");
    assert!(!store.dir.path().join("new").exists());
    store.run("sync --to new --yes").exits(0).says("Copied 2 chats.");
    store.run("sync --to new").exits(0).says("2 chats there already");

    store.run("rm a").exits(0);
    store.run("copy --to new").exits(0).says("1 chat kept that the source has erased");
    store.run("copy --to new --dry-run").exits(0).prints("keep   a");
    store.run("sync --to new --tenant acme --yes").exits(0);
    assert_eq!(store.chats("--url new"), ["/a", "acme/b"]);
    store.run("sync a --to new --yes").exits(0).prints("erase  a");

    store.run("rm --all --tenant acme --url new --yes").exits(0);
    store.run("copy --to new --force").exits(0).says("1 chat left erased");
    assert_eq!(store.chats("--url new"), [""; 0]);
    store.run("copy b --tenant acme --to one").exits(0).says("Copied 1 chat.");
    store.run("copy b --to one").exits(3);
}

on_servers!(a_bad_deploy_is_measured_looked_at_and_undone, concurrency_sets_the_chats_in_hand);

async fn a_bad_deploy_is_measured_looked_at_and_undone(server: Server) {
    let bucket = server.versioned_bucket().await;
    let store = Store::bucket(&bucket, bucket.endpoint());
    store.feed("import --all -", LINES).exits(0);
    let then = humantime::format_rfc3339_millis(std::time::SystemTime::now());
    // Servers tell the time in whole seconds.
    sleep(Duration::from_millis(1100));
    store.feed("import --chat a --force -", "[]").exits(0);

    let history = store.run("history a --json").json_lines();
    let (now, earlier) =
        (history[0]["size"].as_u64().unwrap(), history[1]["size"].as_u64().unwrap());
    let du = store.run("du --json --top 1").exits(0).json_lines();
    assert_eq!((&du[0]["tenant"], &du[0]["chats"]), (&json!("acme"), &json!(1)));
    let largest =
        json!({"chatId": "a", "tenant": null, "size": now + earlier, "earlierSize": earlier});
    assert_eq!(du[2..], [largest]);
    store.run("du").exits(0).prints("(no tenant)").says("in 2 chats");

    let version = history[1]["version"].as_str().unwrap();
    store.run(&format!("show a --version {version}")).exits(0).prints("Zürich");
    store.run(&format!("export a --version {version}")).exits(0).prints("u1");
    store.run("show a --version unknown").exits(3);

    store.run("restore --all --at 2027-01-04T09:30:00").exits(2).says("zone");
    store
        .run("restore a --at 2001-01-01T01:00:00+01:00 --yes")
        .exits(3)
        .says("2001-01-01T00:00:00Z");
    store.run(&format!("restore a --at {then}")).exits(2).prints(version).says("--yes");
    store.run(&format!("restore --all --at {then} --yes")).exits(0).says("Restored 1 chat ");
    store.run("show a").exits(0).prints("Zürich");
    Run::of(&mut store.command(&["restore", "--all", "--at", "0s ago"]), b"").exits(0);
}

async fn concurrency_sets_the_chats_in_hand(server: Server) {
    let bucket = server.bucket().await;
    let proxy = bucket.proxy().await;
    let lines: String =
        (0..24).map(|n| format!("{{\"chatId\":\"{n}\",\"messages\":[]}}\n")).collect();
    Store::bucket(&bucket, bucket.endpoint()).feed("import --all -", lines).exits(0);
    let gate = Gate::new();
    let hold = Action::HoldRequest(gate.clone());
    proxy.set_rule(move |request| match request.path().ends_with(".zst") {
        true => hold.clone(),
        false => Action::Pass,
    });
    let store = Store::bucket(&bucket, proxy.endpoint());
    let verify = tokio::task::spawn_blocking(move || store.run("verify --concurrency 24"));
    let all_in_hand = async {
        let is_late = |id: &usize| {
            !proxy.requests().iter().any(|it| it.path().ends_with(&format!("/{id}.json.zst")))
        };
        while (0..24).any(|id| is_late(&id)) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(8), all_in_hand).await.unwrap();
    gate.release();
    verify.await.unwrap().exits(0);
}
