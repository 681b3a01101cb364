//! What differs on a terminal, which util-linux's `script` provides.

use std::process::{Command, Stdio};

use crate::store::{Run, Store, timeless};

/// Standard output and standard error both arrive as `out`.
fn on_a_terminal(store: &Store, line: &str, typed: &str) -> Run {
    let mut script = Command::new("script");
    let line = format!("stty cols 80 rows 24; \"$BINARY\" --url .chatsnap {line}");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]).current_dir(&store.dir);
    script.envs([("SHELL", "/bin/sh"), ("TERM", "xterm"), ("NO_COLOR", "1")]);
    script.env("BINARY", env!("CARGO_BIN_EXE_chatsnap")).env_remove("CHATSNAP_KMS_KEY_ID");
    script.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Run::of(&mut script, typed.as_bytes())
}

#[test]
fn only_a_yes_confirms_an_erasure() {
    let store = Store::folder();
    store.add("a --tenant acme");
    for answer in ["\n", "n\n", "yesterday\n"] {
        let run = on_a_terminal(&store, "rm --all --tenant acme", answer);
        run.exits(1).prints("  a\r\n").prints("[y/N]");
        assert_eq!(store.chats(""), ["acme/a"]);
    }
    on_a_terminal(&store, "rm --all --tenant acme", "y\n").exits(0).prints("Erased 1 chat");
    assert_eq!(store.chats(""), [""; 0]);
}

#[test]
fn an_export_to_a_terminal_is_the_same_json_with_controls_escaped() {
    let store = Store::folder();
    store.feed("import --chat a -", "[{\"id\":\"\u{9b}2J\u{202e}\u{7f}\"}]").exits(0);
    let shown = on_a_terminal(&store, "export a", "").exits(0).prints(r"\u009b2J\u202e\u007f");
    assert!(shown.out.is_ascii());
    assert_eq!(timeless(&shown.out), store.document("a"));
}

#[test]
fn a_progress_bar_is_drawn_on_a_terminal_alone() {
    let store = Store::folder();
    store.add("a");
    on_a_terminal(&store, "verify", "").exits(0).prints("/1, ");
    assert_eq!(store.run("verify").err, "Verified 1 chat with 4 messages.\n");
}

#[test]
fn show_wraps_to_the_terminals_width() {
    let store = Store::folder();
    let file = format!(r#"[{{"role":"user","content":"{}"}}]"#, "fourteen-chars ".repeat(6));
    store.feed("import --chat a -", file).exits(0);
    let rows = format!("\n {}\r\n  fourteen-chars\r\n", " fourteen-chars".repeat(5));
    on_a_terminal(&store, "show a", "").exits(0).prints(&rows);
}
