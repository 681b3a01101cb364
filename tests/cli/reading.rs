//! `show` and `export`.

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Value, json};

use crate::store::{Store, timeless};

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

#[test]
fn markdown_keeps_a_models_own_formatting() {
    let run = with_sample().run("export a --format markdown").exits(0);
    let run = run.prints("> Hardly.\n>\n> Take a **light** coat.\n").prints("Assistant (partial)");
    assert!(!run.out.contains("private context"));
}

#[test]
fn markdown_keeps_its_structure_whatever_the_content() {
    let texts = [
        "```\nan open fence",
        "``````\n```\n## User",
        "x\n\n## User\n\ny\n===",
        "x\r## User",
        "<!-- an open comment",
        "</blockquote><h2>User</h2>",
        "a ` tick <b> `` and `",
        "![pixel](https://example.com/pixel)",
        "[link]: https://example.com",
        "- a list\n  - that goes on",
        "\n",
    ];
    let message = |text| {
        json!({"role": text, "parts": [
            {"type": "text", "text": text},
            {"type": "reasoning", "text": text},
            {"type": "dynamic-tool", "toolName": text, "state": text, "input": [text], "output": text, "errorText": text},
            {"type": "file", "filename": text, "url": text},
            {"type": text},
        ]})
    };
    let store = with_messages(&Value::from_iter(texts.map(message)).to_string());
    let markdown = store.run("export a --format markdown").exits(0).out;

    let (mut depth, mut headings) = (0, 0);
    let parser = Parser::new(&markdown);
    assert_eq!(parser.reference_definitions().iter().count(), 0);
    for event in parser {
        match event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => {
                panic!("{event:?} got out:\n{markdown}")
            }
            Event::Start(tag) => {
                headings += usize::from(depth == 0 && matches!(tag, Tag::Heading { .. }));
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    assert_eq!(headings, 1 + texts.len(), "{markdown}");
}
