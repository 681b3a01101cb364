use std::fs;

use crate::store::{Run, SAMPLE, Store, timeless};

const LINES: &str = include_str!("fixtures/lines.txt");
const V1: &str = include_str!("fixtures/v1-pretty.json");

/// The file as editors, shells and archivers leave it.
fn as_saved(file: &str) -> Vec<Vec<u8>> {
    let utf16 = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        file.to_owned(),
        file.trim_end().to_owned(),
        format!("\n{file}\n\n"),
        format!("\u{feff}{}", file.replace('\n', "\r\n")),
    ];
    let compressed = zstd::encode_all(file.as_bytes(), 0).unwrap();
    texts.into_iter().map(String::into_bytes).chain([utf16, compressed]).collect()
}

#[test]
fn each_whole_format_gives_the_same_chat_however_it_was_saved() {
    let store = Store::folder();
    store.add("blob");
    let pretty = serde_json::to_string_pretty(&timeless(SAMPLE)).unwrap();
    let files = [SAMPLE, LINES, &pretty].into_iter().flat_map(as_saved);
    for file in files.chain([fs::read(store.file_of("blob")).unwrap()]) {
        fs::write(store.dir.path().join("file"), file).unwrap();
        store.run("import --chat a --force file").exits(0).says("4 messages");
        assert_eq!(store.document("a"), timeless(SAMPLE));
    }
}

#[test]
fn pretty_printed_messages_are_stored_as_compact_ones() {
    let store = Store::folder();
    let array = &V1[V1.find('[').unwrap()..=V1.rfind(']').unwrap()];
    for file in [V1, array].into_iter().flat_map(as_saved) {
        store.feed("import --chat a --force -", file).exits(0).says("4 messages");
        store.run("export a").prints(SAMPLE.lines().nth(2).unwrap());
    }
}

#[test]
fn an_object_with_messages_and_lines_of_messages_are_one_chat() {
    let messages = [
        r#"{"role":"user","content":"Hi"}"#,
        r#"{"type":"function_call","call_id":"c","name":"f","arguments":"{}"}"#,
        r#"{"role":"assistant","content":"Hello","version":7,"messages":[]}"#,
    ];
    let store = Store::folder();
    let object = format!(r#"{{"chatId":"x","messages":[{}]}}"#, messages.join(",\n"));
    for file in [object, messages.join("\n") + "\n"].iter().flat_map(|file| as_saved(file)) {
        let run = store.feed("import --chat a --force -", file).exits(0).says("3 messages");
        assert!(!run.err.contains("only the messages"));
        messages.into_iter().fold(store.run("export a"), Run::prints);
    }
    for message in messages {
        store.feed("import --chat a --force -", message).exits(0).says("1 message as");
    }
}

#[test]
fn what_lies_beside_the_messages_is_named() {
    let file = r#"{"model":"m","system":"secret","messages":[]}"#;
    Store::folder().feed("import --chat a -", file).exits(0).says(r#"and not "model", "system""#);
}

#[test]
fn a_file_of_conversations_is_refused_as_what_it_is() {
    let store = Store::folder();
    for (conversation, kind) in [
        (r#"{"title":"secret","mapping":{"n":{"message":null}}}"#, "a ChatGPT export"),
        (r#"{"uuid":"c","chat_messages":[{"sender":"human","text":"secret"}]}"#, "a Claude export"),
        (r#"{"id":"c","conversations":[{"from":"human","value":"secret"}]}"#, "a ShareGPT export"),
        (r#"{"chatId":"c","messages":[]}"#, "a list of conversations"),
        (r#"{"version":2,"chatId":"c","messages":[]}"#, "a list of conversations"),
        (r#"{"id":"c","turns":[{"role":"user"}]}"#, "a list of conversations"),
        (r#"{"id":"c","chat":{"messages":[{"role":"user"}]}}"#, "a list of conversations"),
        (r#"[{"role":"user"}]"#, "a list of conversations"),
    ] {
        let c = conversation;
        for file in [format!("[{c}]"), format!("[{c},{c}]"), format!("{c}\n{c}\n")] {
            let run = store.feed("import --chat a -", file).exits(2).says(kind);
            assert!(!run.err.contains("secret"), "{}", run.err);
        }
    }
    assert!(!store.file_of("a").exists());
}

#[test]
fn every_reader_refuses_more_than_a_million_messages() {
    let store = Store::folder();
    store.add("a");
    let (list, lines) = ("{},".repeat(1_000_000) + "{}", "{}\n".repeat(1_000_001));
    let snapshots = [
        format!(r#"{{"version":1,"messages":[{list}]}}"#),
        format!(r#"{{"version":2,"messages":[{list}]}}"#),
        format!("{{\"v\":2}}\n{lines}{{\"ids\":[]}}\n#tt2:0000000000000000"),
    ];
    let others = [format!("[{list}]"), format!(r#"{{"messages":[{list}]}}"#), lines];
    for file in snapshots.iter().chain(&others) {
        store.feed("import --chat b -", file).exits(5).says("more than 1000000 messages");
    }
    for object in snapshots {
        fs::write(store.file_of("a"), zstd::encode_all(object.as_bytes(), 1).unwrap()).unwrap();
        store.run("show a").exits(5).says("more than 1000000 messages");
    }
}

#[test]
fn an_export_imports_byte_for_byte() {
    let store = Store::folder();
    let message = r#"{ "id": "\u0061", "n": 1.10, "half": "\ud83d" }"#;
    let file = format!(
        r#"{{"version":2,"state":null,"messages":[{{"final":true,"message":{message}}}]}}"#
    );
    store.feed("import --chat a -", file).exits(0);
    store.feed("import --chat b -", store.run("export a").out).exits(0);
    store.run("export b").prints(message);
}

#[test]
fn messages_with_a_repeated_id_or_none_are_all_kept() {
    let store = Store::folder();
    let run = store.feed("import --chat a -", r#"[{"id":"m"},{"id":"m"},{"id":7},{}]"#);
    run.exits(0).says("4 messages");
    assert_eq!(store.document("a")["messages"].as_array().unwrap().len(), 4);
}

#[test]
fn a_chat_is_replaced_only_by_force() {
    let store = Store::folder();
    store.add("a");
    store.feed("import --chat a -", "[]").exits(4).says("--force");
    assert_eq!(store.document("a"), timeless(SAMPLE));
    fs::write(store.file_of("a"), "garbage").unwrap();
    store.feed("import --chat a -", "[]").exits(5).says("--force");
    store.add("a --force");
}

#[test]
fn a_malformed_file_gets_its_position_and_cause_and_stores_nothing() {
    let store = Store::folder();
    store.add("gone");
    store.run("rm gone").exits(0);
    let without_a_line = LINES.replace(&format!("{}\n", LINES.lines().nth(1).unwrap()), "");
    for (file, words) in [
        (&b""[..], "it is empty"),
        (b"[\n{\"id\":\"secret\"},\n]", "trailing comma at line 3 column 1"),
        (b"[\n{},\n  \"secret\"]", "not an object at line 3 column 3"),
        (b"[\n{\"id\":\"secret\xe9\"}]", "not UTF-8 text at line 2 column 14"),
        (br#"[{"id":"a","message":{"text":"secret"}}]"#, "needs `final`"),
        (br#"{"version":1,"messages":[{}],"messages":[]}"#, "appears again at line 1 column 41"),
        (br#"{"messages":["secret"]}"#, "not an object at line 1 column 14"),
        (br#"{"version":"2","messages":[]}"#, "expected `version`"),
        (br#"{"name":"secret","type":"module"}"#, "it is not a chat"),
        (b"{\"role\":\"user\"}\n{\"role\":secret}", "line 2 column 9"),
        (&SAMPLE.as_bytes()[..100], "line 2 column"),
        (format!("{SAMPLE}{{}}").as_bytes(), "more text follows the snapshot at line 7"),
        (&LINES.as_bytes()[..LINES.len() - 30], "cut short"),
        (without_a_line.as_bytes(), "lists 4 entries, and there are 3"),
        (&fs::read(store.file_of("gone")).unwrap(), "tombstone"),
    ] {
        let run = store.feed("import --chat a -", file).exits(2).says(words);
        assert!(!run.err.contains("secret"), "{}", run.err);
    }
    store.feed("import --chat a -", r#"{"v":3}"#).exits(5).says("upgrade");
    store.run("import --chat a missing.json").exits(2).says("missing.json");
    assert_eq!(store.chats(""), [""; 0]);
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    let store = Store::folder();
    // Sparse, and far more than could be read into memory.
    fs::File::create(store.dir.path().join("huge")).unwrap().set_len(1 << 38).unwrap();
    store.run("import --chat a huge").exits(5).says("--size-limit");
    let expands = zstd::encode_all(&*vec![b' '; 1 << 20], 0).unwrap();
    store.feed("import --chat a - --size-limit 1KiB", expands).exits(5).says("1024 bytes");
    store.add("a --size-limit 1KiB");
    store.run("show a --size-limit 100").exits(5).says("--size-limit");
}
