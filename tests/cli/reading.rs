//! `show` and `export`.

use crate::store::{Run, Store, timeless};

fn with_sample() -> Store {
    let store = Store::folder();
    store.add("a");
    store
}

fn with_messages(messages: &str) -> Store {
    let store = Store::folder();
    store.feed("import --chat a -", format!(r#"{{"version":1,"messages":{messages}}}"#)).exits(0);
    store
}

#[test]
fn show_folds_tool_calls_marks_partials_and_leaves_state_out() {
    let expected = r#"user  u1
  Will it rain in Zürich?

assistant  a1
  ▸ weather({"city":"Zürich"}) → 12 B
  Hardly.

  Take a **light** coat.

user  u2
  And tomorrow?

assistant  a2  (partial)
  Tomorrow it

"#;
    let store = with_sample();
    assert_eq!(store.run("show a").exits(0).out, expected);
    store.run("show a --full --state").exits(0).prints(r#"{"rain":0.1}"#).prints("private context");
}

#[test]
fn show_pages_backwards() {
    let store = with_sample();
    let newest = store.run("show a --limit 1").exits(0).says("--before a2\n");
    assert_eq!(newest.out, "assistant  a2  (partial)\n  Tomorrow it\n\n");
    assert_eq!(store.run("show a -n 1 --before a2").out, "user  u2\n  And tomorrow?\n\n");
    assert_eq!(store.run("show a --before unknown").says("not in this chat").out, "");
}

#[test]
fn the_hint_for_the_page_before_is_safe_to_paste() {
    let store = with_messages(r#"[{"id":"m1"},{"id":"$(it's)"}]"#);
    store.run("show a --limit 1").says(r"--before '$(it'\''s)'");
}

#[test]
fn odd_messages_are_shown_and_stay_short() {
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let data = format!("data:image/png;base64,{}", "A".repeat(20 << 20));
    let store = with_messages(&format!(
        r#"[null, 7, "bare", [1], {deep}, {{"role":7,"parts":{{}}}},
        {{"role":"user","content":"older shape"}},
        {{"\ud83d":1,"role":"user","metadata":{deep},"parts":[null,{{"type":"text","text":5}},
          {{"type":"text","text":"half \ud83d an emoji"}},
          {{"type":"dynamic-tool","toolName":"deep","input":{deep},"errorText":"it broke"}},
          {{"type":"file","mediaType":"image/png","url":"{data}"}},
          {{"type":"text","text":"{data}"}}]}}]"#
    ));
    let shown = store.run("show a").exits(0).prints("bare").prints("  older shape\n");
    let shown = shown.prints("\u{fffd} an emoji").prints("error: it broke");
    assert!(shown.prints("image/png, inline, 20.00 MiB").prints("see --full").out.len() < 12_000);
    for whole in ["show a --full", "export a --format markdown"] {
        assert!(store.run(whole).exits(0).prints(&deep).out.contains(&data));
    }
}

#[test]
fn export_is_what_zstd_makes_of_the_blob() {
    let store = with_sample();
    let document = zstd::decode_all(&*std::fs::read(store.file_of("a")).unwrap()).unwrap();
    let run = store.run("export a").exits(0);
    assert_eq!((run.out.as_bytes(), run.err.as_str()), (&*document, ""));
}

#[test]
fn a_version_1_export_says_what_it_cannot_hold() {
    let run = with_sample().run("export a --format v1").exits(0).says("state").says("1 partial");
    assert_eq!(timeless(&run.out), timeless(include_str!("fixtures/v1-pretty.json")));
    assert_eq!(with_messages("[]").run("export a --format v1").exits(0).err, "");
}

const SHAPES: &str = r#"[
    {"role":"assistant","content":"On it.","tool_calls":[{"id":"c1","type":"function","function":{"name":"hours","arguments":"{\"day\":1}"}}]},
    {"role":"tool","tool_call_id":"c1","content":"9-17"},
    {"role":"assistant","content":[{"type":"tool_use","id":"c2","name":"hours","input":{"day":2}}]},
    {"role":"user","content":[{"type":"tool_result","tool_use_id":"c2","content":"closed","is_error":true}]},
    {"type":"function_call","call_id":"c3","name":"hours","arguments":"{\"day\":3}"},
    {"type":"function_call_output","call_id":"c3","output":"9-13"},
    {"role":"model","parts":[{"functionCall":{"name":"hours","args":{"day":4}},"mood":"calm"}],"cost":1.10},
    {"role":"user","parts":[{"functionResponse":{"name":"hours","response":{"open":false}}}]}
]"#;

#[test]
fn every_shapes_calls_and_results_are_shown() {
    let expected = r#"assistant
  On it.
  ▸ hours({"day":1})

tool
  ▸ result of c1 → 9-17

assistant
  ▸ hours({"day":2})

user
  ▸ result of c2 → error: closed

assistant
  ▸ hours({"day":3})

tool
  ▸ result of c3 → 9-13

model
  ▸ hours({"day":4})
  ▸ other fields: mood, cost

user
  ▸ result of hours → {"open":false}

"#;
    let store = with_messages(SHAPES);
    let shown = store.run("show a").exits(0).out;
    let without_ids = |line: &str| match line.starts_with(' ') {
        true => format!("{line}\n"),
        false => format!("{}\n", line.split(' ').next().unwrap()),
    };
    assert_eq!(shown.lines().map(without_ids).collect::<String>(), expected);
    for whole in ["show a --full", "export a --format markdown"] {
        let words = r#"c1 {"day":1} 9-17 c2 {"day":2} closed c3 {"day":3} 9-13 {"day":4} mood calm cost 1.10 {"open":false}"#;
        words.split(' ').fold(store.run(whole).exits(0), Run::prints);
    }
}

#[test]
fn a_field_is_shown_wherever_it_is_added() {
    let places: Vec<_> = SHAPES.match_indices(r#"{""#).map(|(at, _)| at + 1).collect();
    let mut messages = SHAPES.to_owned();
    for &at in places.iter().rev() {
        messages.insert_str(at, &format!(r#""key{at}.":"value{at}.","#));
    }
    let store = with_messages(&messages);
    for whole in ["show a --full", "export a --format markdown"] {
        let words = places.iter().flat_map(|at| [format!("key{at}."), format!("value{at}.")]);
        words.fold(store.run(whole).exits(0), |run, word| run.prints(&word));
    }
}

#[test]
fn the_parts_past_ten_thousand_are_shown_as_their_json() {
    let parts = r#"{"text":"a"},"#.repeat(10_001);
    let store = with_messages(&format!(r#"[{{"role":"user","parts":[{parts}{{"text":"z"}}]}}]"#));
    for line in ["show a", "show a --full", "export a --format markdown"] {
        let run = store.run(line).exits(0).prints("more parts");
        let run = run.prints(r#"{"text":"a"},{"text":"z"}"#);
        assert_eq!(run.out.lines().filter(|line| line.trim() == "a").count(), 10_000);
    }
}

#[test]
fn show_wraps_at_words_and_keeps_the_indent() {
    let text = r"A well-made line wraps between words.\n  - So does an item of a list.\n東京の天気は明日から崩れるでしょう。";
    let store = with_messages(&format!(r#"[{{"id":"u","role":"user","content":"{text}"}}]"#));
    let expected = "user  u
  A well-made line
  wraps between words.
    - So does an item
    of a list.
  東京の天気は明日から
  崩れるでしょう。

";
    assert_eq!(Run::of(store.command(&["show", "a"]).env("COLUMNS", "22"), b"").out, expected);
    store.run("show a").prints("  A well-made line wraps between words.\n");
}
