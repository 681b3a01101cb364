//! What holds for every command.

use std::{fs, process::Stdio};

use serde_json::json;

use crate::store::{Run, SAMPLE, Store};

#[test]
fn no_control_or_bidi_character_is_printed() {
    const ODD: &str = "x\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\u{2066}\u{7f}\r\u{8}y";
    let store = Store::folder();
    let parts = json!([
        {"type": "text", "text": ODD},
        {"type": "reasoning", "text": ODD},
        {"type": format!("tool-{ODD}"), "state": ODD, "input": ODD, "output": {ODD: ODD}, "errorText": ODD},
        {"type": "file", "filename": ODD, "url": ODD},
        {"type": ODD},
    ]);
    let message = json!({"id": ODD, "role": ODD, "parts": parts});
    let file = json!({"version": 1, "state": ODD, "messages": [{}, message]}).to_string();
    for line in [
        "import --chat @ - --tenant @",
        "import --chat @ - --tenant @",
        "import --chat @ @",
        "ls --tenants",
        "ls --tenants --json",
        "ls --all-tenants",
        "ls --all-tenants --json",
        "show @ --tenant @ --limit 1",
        "show @ --tenant @ --full --state",
        "show @ --tenant @ --before x@",
        "export @ --tenant @ --format markdown",
        "fork @ @2 --tenant @",
        "fork @ @3 --tenant @ --at x@",
        "verify @ --tenant @",
        "import --chat @ - --tenant @ --url @",
        "copy --to @",
        "rm @ --tenant @ --url @",
        "copy --to @",
        "doctor --url @",
        "ls --url @",
        "verify --url x@",
        "rm --all --tenant @",
        "rm --all --tenant @ --yes",
        "export a --format @",
        "@",
    ] {
        let line = line.replace('@', ODD);
        // Forced colour turns off the filter that would hide escape sequences from a pipe.
        let mut command = store.command(&line.split(' ').collect::<Vec<_>>());
        let run = Run::of(command.env("CLICOLOR_FORCE", "1"), file.as_bytes());
        let printed = format!("{}{}", run.out, run.err);
        assert!(printed.contains("2J"), "{line:?} did not print the text: {run:?}");
        let raw = ["\u{1b}]", "\u{7}", "\u{9b}", "\u{202e}", "\u{2066}", "\u{7f}", "\r", "\u{8}"];
        assert!(!raw.iter().any(|raw| printed.contains(raw)), "{line:?}: {run:?}");
    }
}

#[test]
fn a_json_listing_gives_an_odd_id_back_exactly() {
    let store = Store::folder();
    store.add("a\n\u{202e}\\b --tenant \u{9b}");
    assert_eq!(store.chats(""), ["\u{9b}/a\n\u{202e}\\b"]);
}

#[test]
fn no_color_wins_over_forced_colour() {
    let store = Store::folder();
    store.add("a");
    let mut show = store.command(&["show", "a"]);
    assert!(Run::of(show.env("CLICOLOR_FORCE", "1"), b"").out.contains('\u{1b}'));
    assert!(!Run::of(show.env("NO_COLOR", "1"), b"").out.contains('\u{1b}'));
}

fn into_a_closed_pipe(store: &Store, line: &str) -> (Option<i32>, String) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = store.command(&line.split(' ').collect::<Vec<_>>());
    let output = command.stdin(Stdio::null()).stdout(writer).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let store = Store::folder();
    store.add("a");
    for line in ["ls", "show a", "export a", "export a --format md", "completions bash", "--help"] {
        assert_eq!(into_a_closed_pipe(&store, line), (Some(0), String::new()), "{line}");
    }
}

#[test]
fn a_closed_pipe_neither_hides_damage_nor_halts_an_erasure() {
    let store = Store::folder();
    let tenant = store.dir.path().join(".chatsnap/acme");
    fs::create_dir_all(&tenant).unwrap();
    (0..40).for_each(|n| fs::write(tenant.join(format!("{n}.json.zst")), SAMPLE).unwrap());
    fs::write(store.file_of("bad"), "garbage").unwrap();
    assert_eq!(into_a_closed_pipe(&store, "verify").0, Some(5));
    assert_eq!(into_a_closed_pipe(&store, "rm --all --tenant acme --yes").0, Some(0));
    assert_eq!(store.chats(""), ["/bad"]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_export_to_a_full_disk_fails() {
    let store = Store::folder();
    store.add("a");
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let mut export = store.command(&["export", "a"]);
    Run::of(export.stdout(full), b"").exits(1).says("could not be written");
}

#[test]
fn the_url_flag_wins_over_the_variable_which_help_does_not_show() {
    let store = Store::folder();
    store.add("a --url from-flag");
    store.add("b --url from-variable");
    let run = |args| Run::of(store.command(args).env("CHATSNAP_URL", "from-variable"), b"");
    run(&["ls"]).prints("  b\n");
    run(&["ls", "--url", "from-flag"]).prints("  a\n");
    run(&[]).exits(2).says("Examples:");
    assert!(!run(&["--help"]).exits(0).out.contains("from-variable"));
}

#[test]
fn every_command_has_an_example_a_completion_and_a_place_in_the_manual() {
    let store = Store::folder();
    let help = store.run("--help").exits(0).out;
    let completions = store.run("completions zsh").exits(0).out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|&name| name != "help").collect();
    assert_eq!(names.len(), 20, "{names:?}");
    for name in names {
        store.run(&format!("{name} --help")).exits(0).prints("Examples:");
        assert!(completions.contains(&format!("({name})")), "{name}");
        assert!(include_str!("../../docs/cli.md").contains(&format!("`{name}")), "{name}");
    }
}
