//! JSON Lines out and in.

use std::io::Cursor;

use chatsnap::{
    Cursors, Document, Entry, ErrorKind, Force, ImportOptions, Imported, Json, Message, Metadata,
    Mode, Selection, Snapshot, SnapshotStorage, Transcript,
};
use futures_util::TryStreamExt;

use crate::{acme, chat_ids, folder, message_ids, results, say};

async fn import(
    storage: &SnapshotStorage,
    file: impl AsRef<[u8]>,
    options: &ImportOptions,
) -> Vec<(u64, Result<Imported, ErrorKind>)> {
    let lines = storage.import_all(Cursor::new(file.as_ref().to_vec()), options);
    let lines = lines.map_ok(|line| (line.line, line.result.map_err(|error| error.kind())));
    lines.try_collect().await.unwrap()
}

fn line(id: &str, message: &str) -> String {
    format!("{{\"chatId\":\"{id}\",\"messages\":[{{\"id\":\"{message}\",\"role\":\"user\"}}]}}\n")
}

#[tokio::test]
async fn an_export_comes_back_without_loss() {
    let ((_from, source), (_to, copy)) = (folder(), folder());
    let entries = vec![
        Entry::finished(
            Message::parse(r#"{"id": "u1", "n": 1.0e3, "s": "\u00e9\n\ud83d"}"#).unwrap(),
        ),
        Entry::partial(Message::parse(r#"{"role":"assistant"}"#).unwrap().with_id("given")),
    ];
    let state = Some(Json::parse(r#"{"summary": "so far"}"#).unwrap());
    let cursors = Cursors { last_out_event_id: Some("7".into()), last_in_event_id: None };
    let chat = Snapshot::new(Transcript { entries, state }, cursors)
        .with_metadata(Metadata::parse(r#"{"title":"Soup"}"#).unwrap());
    source.import(&acme("a\nb"), &chat, Force::No).await.unwrap();
    source.import(&"x".repeat(1000).into(), &Snapshot::default(), Force::No).await.unwrap();

    let export = async |storage: &SnapshotStorage| -> Vec<Document> {
        results(storage.export_all(&Selection::All)).await.into_iter().map(Result::unwrap).collect()
    };
    let exported = export(&source).await;
    let file: Vec<u8> = exported.iter().flat_map(Document::to_line).collect();
    let options = ImportOptions::default();
    let each = |outcome| [(1, Ok(outcome)), (2, Ok(outcome))];
    assert_eq!(import(&copy, &file, &options).await, each(Imported::Written));
    assert_eq!(import(&copy, &file, &options).await, each(Imported::Unchanged));
    for (before, mut after) in exported.into_iter().zip(export(&copy).await) {
        after.saved_at = before.saved_at;
        assert_eq!(after.to_v2(), before.to_v2());
    }
}

#[test]
fn a_message_with_line_breaks_between_its_tokens_is_still_one_line() {
    let message = Message::parse("{\r\n \"id\": \"u1\",\n \"text\": \"a\\nb\"\n}").unwrap();
    let chat = Snapshot::new(Transcript::from_iter([message]), Cursors::default());
    let line = String::from_utf8(Document::new(chat).to_line()).unwrap();
    assert_eq!(line.find(['\r', '\n']), Some(line.len() - 1));
    let line: serde_json::Value = serde_json::from_str(&line).unwrap();
    assert_eq!(line["messages"][0]["message"]["text"], "a\nb");
}

#[tokio::test]
async fn a_bad_line_is_reported_by_number_and_the_rest_go_in() {
    let storage = SnapshotStorage::builder().url("memory://").size_limit(1000).build().unwrap();
    let lines: [&[u8]; 8] = [
        &line("a", "m1").into_bytes(),
        b"\r\n",
        b"{\"chatId\":\"cut\",\"messages\":[{\n",
        b"{\"chatId\":7,\"messages\":[]}\n",
        b"{\"chatId\":\"\xff\",\"messages\":[]}\n",
        &line("long", &"x".repeat(5000)).into_bytes(),
        &line("a", "m2").into_bytes(),
        b"{\"chatId\":\"b\",\"messages\":[]}",
    ];
    let (written, invalid) = (Ok(Imported::Written), Err(ErrorKind::Invalid));
    let too_large = Err(ErrorKind::TooLarge);
    assert_eq!(
        import(&storage, lines.concat(), &ImportOptions::default()).await,
        [
            (1, written),
            (3, invalid),
            (4, invalid),
            (5, invalid),
            (6, too_large),
            (7, invalid),
            (8, written)
        ]
    );
    assert_eq!(message_ids(&storage, "a").await, ["m1"]);
}

#[tokio::test]
async fn a_changed_chat_is_replaced_only_by_force_and_an_erased_one_never() {
    let (_folder, storage) = folder();
    let file = ["changed", "erased", "reborn"].map(|id| line(id, "m1")).concat();
    let mut options = ImportOptions::default();
    import(&storage, &file, &options).await;
    for id in ["erased", "reborn"] {
        storage.delete(&id.into(), Force::No).await.unwrap();
    }
    say(&storage, "changed", "m2").await;
    say(&storage, "reborn", "m2").await;
    let with = |first| [(1, first), (2, Ok(Imported::LeftErased)), (3, Ok(Imported::LeftErased))];
    assert_eq!(import(&storage, &file, &options).await, with(Err(ErrorKind::Conflict)));
    options.force = Force::Yes;
    for (mode, ids) in [(Mode::DryRun, &["m1", "m2"][..]), (Mode::Apply, &["m1"])] {
        options.mode = mode;
        assert_eq!(import(&storage, &file, &options).await, with(Ok(Imported::Replaced)));
        assert_eq!(message_ids(&storage, "changed").await, ids);
    }
    assert_eq!(message_ids(&storage, "reborn").await, ["m2"]);
}

#[tokio::test]
async fn a_tenant_takes_no_other_tenants_lines() {
    let (_folder, storage) = folder();
    let of = |id, tenant| format!("{{\"chatId\":\"{id}\",\"tenant\":{tenant},\"messages\":[]}}\n");
    let file =
        [line("a", "m1"), of("b", "\"acme\""), of("c", "\"other\""), of("d", "null")].concat();
    let mut options = ImportOptions::default();
    options.tenant = Some("acme".into());
    import(&storage, file, &options).await;
    assert_eq!(chat_ids(&storage, Selection::All).await, ["a", "b"]);
    assert_eq!(chat_ids(&storage, Selection::Tenant("acme".into())).await, ["a", "b"]);
}

#[tokio::test]
async fn a_file_may_be_compressed_or_from_windows() {
    let text = format!("\u{feff}{}{}", line("a", "é"), line("b", "m1")).replace('\n', "\r\n");
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [text.clone().into_bytes(), utf16, zstd::encode_all(text.as_bytes(), 0).unwrap()] {
        let (_folder, storage) = folder();
        let written = Ok(Imported::Written);
        assert_eq!(
            import(&storage, file, &ImportOptions::default()).await,
            [(1, written), (2, written)]
        );
        assert_eq!(message_ids(&storage, "a").await, ["é"]);
    }
}
