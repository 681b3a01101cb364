//! Markdown keeps text as text. node/test/markdown.test.ts asks the same of `marked`.

use proptest::{
    prelude::*,
    test_runner::{Config, TestRunner},
};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::store::Store;

/// A JSON array of the pieces that Markdown's syntax is made of.
const PIECES: &str = include_str!("fixtures/markup.json");

fn message(text: &str) -> Value {
    json!({"role": text, "parts": [
        {"type": "text", "text": text},
        {"type": "text", "text": text, format!("-{text}"): text},
        {"type": "reasoning", "text": text},
        {"type": "dynamic-tool", "toolName": text, "state": text, "input": [text], "output": text, "errorText": text},
        {"type": "tool_use", "name": text, "id": text},
        {"type": "file", "filename": text, "url": text},
        {"type": text},
    ]})
}

/// The first code block under each message's heading. Fails at anything that we did not write.
fn first_blocks(markdown: &str, options: Options) -> Vec<String> {
    let (mut blocks, mut since_heading, mut in_block) = (Vec::new(), 0, false);
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(Tag::Heading { .. }) => {
                blocks.push(String::new());
                since_heading = 0;
            }
            Event::Start(tag @ (Tag::Paragraph | Tag::CodeBlock(CodeBlockKind::Indented))) => {
                since_heading += 1;
                in_block = tag != Tag::Paragraph;
            }
            Event::Text(text) if in_block && since_heading == 1 => {
                blocks.last_mut().unwrap().push_str(&text);
            }
            Event::End(_) => in_block = false,
            Event::Text(_) | Event::Code(_) => {}
            _ => panic!("{event:?} got out"),
        }
    }
    blocks.split_off(1)
}

#[test]
fn any_text_renders_as_itself_and_as_nothing_else() {
    let pieces: Vec<String> = serde_json::from_str(PIECES).unwrap();
    let text = prop::collection::vec(prop::sample::select(pieces), 0..12).prop_map(|p| p.concat());
    let config = Config { cases: 5, failure_persistence: None, ..Config::default() };
    let random = prop::test_runner::TestRng::deterministic_rng(config.rng_algorithm);
    let check = |texts: Vec<String>| {
        let store = Store::folder();
        let file = Value::from_iter(texts.iter().map(|text| message(text))).to_string();
        store.feed("import --chat a -", file).exits(0);
        let markdown = store.run("export a --format markdown").exits(0).out;
        let visible = |text: &str| {
            let text =
                text.replace("\r\n", "\n").replace('\r', r"\r").replace('\u{2028}', r"\u{2028}");
            let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
            lines.collect::<Vec<_>>().join("\n")
        };
        let expected: Vec<_> = texts.iter().map(|text| visible(text)).collect();
        for options in [Options::empty(), Options::all() - Options::ENABLE_OLD_FOOTNOTES] {
            let shown: Vec<_> =
                first_blocks(&markdown, options).iter().map(|b| visible(b)).collect();
            prop_assert_eq!(&shown, &expected);
        }
        Ok(())
    };
    TestRunner::new_with_rng(config, random)
        .run(&prop::collection::vec(text, 1..400), check)
        .unwrap();
}

#[test]
fn the_sample_reads_well() {
    let store = Store::folder();
    store.add("a");
    let expected = r#"# Chat `a`

## User

    Will it rain in Zürich?

## Assistant

Tool `weather` (`output-available`)

Input:

    {"city":"Zürich"}

Output:

    {"rain":0.1}

Text:

    Hardly.

    Take a **light** coat.

## User

    And tomorrow?

## Assistant (partial)

    Tomorrow it
"#;
    assert_eq!(store.run("export a --format markdown").exits(0).out, expected);
}
