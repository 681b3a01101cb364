//! What is stored: the blob, and the golden files that every release must open.

use std::{fs, path::Path, process::Command};

use chatsnap::{
    Conversation, Cursors, Entry, ErrorKind, Json, Message, Metadata, Page, PageOptions, Role,
    Scope, Snapshot, Transcript, TranscriptStorage, Writer,
};

use crate::{folder, message, prose};

fn golden(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name)).unwrap()
}

/// What the golden files hold.
fn golden_chat() -> Snapshot {
    let entry = |is_final, json| Entry { is_final, message: Message::parse(json).unwrap() };
    let entries = vec![
        entry(true, r#"{"id":"u1","role":"user","parts":[{"type":"text","text":"Héllo 😀"}]}"#),
        entry(
            true,
            r#"{"role":"assistant","id":"a1","parts":[{"type":"data-price","data":1.10}]}"#,
        ),
        entry(
            false,
            r#"{"id":"a2","role":"assistant","parts":[{"type":"text","text":"cut \ud83d"}]}"#,
        ),
    ];
    let state = Some(Json::parse(r#"{"v":1,"summary":"so far"}"#).unwrap());
    let cursors =
        Cursors { last_out_event_id: Some("41".into()), last_in_event_id: Some("7".into()) };
    Snapshot::new(Transcript { entries, state }, cursors)
}

/// What the golden file of many frames holds.
fn many_frames() -> Snapshot {
    let entry = |n: usize| {
        let role = if n % 2 == 1 { Role::Assistant } else { Role::User };
        let message = Message::new(&format!("m{n}"), role, &format!("{n} é ").repeat(500));
        Entry { is_final: n != 119, message }
    };
    let state = Json::parse(&format!(r#"{{"summary":"{}"}}"#, "so far ".repeat(30_000))).ok();
    Snapshot::new(
        Transcript { entries: (0..120).map(entry).collect(), state },
        golden_chat().cursors,
    )
}

#[tokio::test]
async fn every_readable_format_loads_pages_and_continues() {
    let v2 = golden_chat();
    let v1 = Snapshot::new(v2.messages().cloned().collect(), v2.cursors.clone());
    for (name, expected) in [
        ("v1.json", &v1),
        ("v1.json.zst", &v1),
        ("v2.json", &v2),
        ("v2.json.zst", &v2),
        ("lines.ndjson", &v2),
        ("lines.ndjson.zst", &v2),
        ("blob-1.json.zst", &v2),
        ("blob-1-frames.json.zst", &many_frames()),
        (
            "blob-2.json.zst",
            &v2.clone().with_metadata(Metadata::parse(r#"{"title":"Gold"}"#).unwrap()),
        ),
    ] {
        let ((folder, storage), scope) = (folder(), Scope::new("golden"));
        fs::write(folder.path().join("golden.json.zst"), golden(name)).unwrap();
        assert_eq!(storage.load(&scope, &mut Writer::new()).await.unwrap(), *expected, "{name}");
        let options = PageOptions::newest(1).before(expected.entries()[2].id());
        assert_eq!(
            storage.load_page(&scope, &options).await.unwrap(),
            Page::of(expected, &options),
            "{name}"
        );

        let mut chat = Conversation::open_in(storage.clone(), "golden").await.unwrap();
        chat.append(message("u3"));
        chat.save().await.unwrap();
        let saved = storage.load(&scope, &mut Writer::new()).await.unwrap();
        assert_eq!((saved.entries(), saved.state()), (chat.entries(), expected.state()), "{name}");
        assert_eq!(saved.cursors, expected.cursors, "{name}");
    }
}

#[tokio::test]
async fn a_stored_tombstone_is_an_empty_chat() {
    for (name, cursors) in
        [("tombstone-1", Cursors::default()), ("tombstone-2", golden_chat().cursors)]
    {
        let (folder, storage) = folder();
        fs::write(folder.path().join("golden.json.zst"), golden(&format!("{name}.json.zst")))
            .unwrap();
        let chat = storage.load(&"golden".into(), &mut Writer::new()).await.unwrap();
        assert_eq!(chat, Snapshot::new(Transcript::default(), cursors));
        assert!(!storage.exists(&"golden".into()).await.unwrap());
    }
}

#[tokio::test]
async fn a_newer_format_is_reported_as_newer_and_never_overwritten() {
    let mut blob = golden("blob-1.json.zst");
    let end = blob.len();
    let index_len = u32::from_le_bytes(blob[end - 16..end - 12].try_into().unwrap()) as usize;
    blob[end - 20] = 3;
    let checksum = crc32fast::hash(&blob[end - index_len..end - 12]);
    blob[end - 12..end - 8].copy_from_slice(&checksum.to_le_bytes());

    for newer in [blob, br#"{"version":3,"messages":[]}"#.to_vec()] {
        let (folder, storage) = folder();
        let mut chat = Conversation::open_in(storage.clone(), "golden").await.unwrap();
        let path = folder.path().join("golden.json.zst");
        fs::write(&path, &newer).unwrap();
        chat.append(message("u1"));
        assert_eq!(chat.save().await.unwrap_err().kind(), ErrorKind::NewerFormat);
        assert_eq!(
            Conversation::open_in(storage, "golden").await.unwrap_err().kind(),
            ErrorKind::NewerFormat
        );
        assert_eq!(fs::read(path).unwrap(), newer);
    }
}

#[tokio::test]
#[ignore = "needs the zstd command: run scripts/test.sh"]
async fn stock_zstd_gives_the_version_2_document() {
    let (folder, storage) = folder();
    let mut chat = Conversation::open_in(storage, "chat").await.unwrap();
    chat.set_cursors(Cursors { last_out_event_id: Some("41".into()), last_in_event_id: None });
    for turn in 0..40 {
        chat.append(Message::user(&prose(turn, 9000)));
        chat.append_partial(Message::assistant("par"));
        chat.set_state(Json::from_value(&prose(0, 4000 * turn as usize)).unwrap());
        chat.save().await.unwrap();
    }
    let output =
        Command::new("zstd").arg("-dc").arg(folder.path().join("chat.json.zst")).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    let mut document: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    for time in ["savedAt", "createdAt", "updatedAt"] {
        assert!(document.as_object_mut().unwrap().remove(time).unwrap().as_u64() > Some(0));
    }
    let expected = serde_json::json!({
        "version": 2, "state": chat.state(), "messages": chat.entries(), "lastOutEventId": "41",
        "chatId": "chat",
    });
    assert!(document == expected);
}
