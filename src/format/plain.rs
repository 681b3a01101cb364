//! Readers for the SDK's formats: the version 1 and 2 documents, and the line-based version 2.
//!
//! Unlike the SDK's readers, these never skip an entry: they keep it or fail.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{Document, MAX_ENTRIES, check_entry_count, damaged};
use crate::{
    Cursors, Entry, Error, ErrorKind, Json, METADATA_LIMIT, Message, Metadata, Result, Snapshot,
    Transcript,
    transcript::json::{self, Fields, unquote},
};

pub(crate) const ZSTD_MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();

pub(super) fn read_object(object: &[u8], limit: usize) -> Result<Document> {
    with_text(object, limit, read)
}

/// Decompresses `bytes` if they are zstd, and hands over their text.
pub(super) fn with_text<T>(
    bytes: &[u8],
    limit: usize,
    read: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    let mut expanded = Vec::new();
    let bytes = if bytes.starts_with(&ZSTD_MAGIC) {
        let claimed = zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten();
        if claimed.is_some_and(|len| len > limit as u64) {
            return Err(Error::too_large(limit));
        }
        let one_past_limit = (limit as u64).saturating_add(1);
        zstd::Decoder::with_buffer(bytes)
            .and_then(|decoder| decoder.take(one_past_limit).read_to_end(&mut expanded))
            .map_err(|error| damaged(format!("it does not decompress ({error})")))?;
        &expanded
    } else {
        bytes
    };
    if bytes.len() > limit {
        return Err(Error::too_large(limit));
    }
    // A decoder that replaces bad bytes would first make a copy of up to three times the size.
    let (encoding, mark_len) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let bytes = &bytes[mark_len..];
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        None if encoding != UTF_8 => {
            Err(damaged("it is not valid UTF-16 text, although it begins as such"))
        }
        None => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            Err(at(valid, &valid[valid.len()..], "it is not UTF-8 text"))
        }
        Some(text) if text.trim().is_empty() => Err(damaged("it is empty")),
        Some(text) => read(&text),
    }
}

fn read(text: &str) -> Result<Document> {
    let (head, rest) = head(text)?;
    snapshot(text, &head, rest)
}

/// The object that `text` begins with, and what follows it.
pub(super) fn head(text: &str) -> Result<(Fields<'_>, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Fields<'_>>();
    let head =
        values.next().ok_or_else(|| damaged("it is empty"))?.map_err(|e| match e.is_data() {
            true => damaged("it is not a snapshot: expected a JSON object of a few members"),
            false => syntax(e),
        })?;
    Ok((head, text[values.byte_offset()..].trim_start()))
}

pub(super) fn snapshot(text: &str, head: &Fields<'_>, rest: &str) -> Result<Document> {
    let number = |name| head.get(name).and_then(|value| value.parse::<f64>().ok());

    let entries = match (number("version"), number("v"), head.get("messages")) {
        (Some(version), _, Some(_)) | (None, Some(version), None) if version > 2.0 => {
            let cause =
                format!("it is a version {version} snapshot, and this release reads 1 and 2");
            return Err(ErrorKind::NewerFormat.because(cause));
        }
        (Some(version @ (1.0 | 2.0)), _, Some(messages)) => {
            if !rest.is_empty() {
                return Err(at(text, rest, "more text follows the snapshot"));
            }
            let entry = |item| match version {
                1.0 => Message::parse(item).map(Entry::finished),
                _ => entry(text, item),
            };
            list(text, head, messages)?.into_iter().map(entry).collect::<Result<_>>()?
        }
        (None, Some(2.0), None) => lines(text)?,
        _ => {
            return Err(damaged(
                "it is not a snapshot: expected `version`, the number 1 or 2, and `messages`",
            ));
        }
    };
    around(text, head, entries)
}

/// The chat of `entries`, with what `head` says beside them.
pub(super) fn around(text: &str, head: &Fields<'_>, entries: Vec<Entry>) -> Result<Document> {
    let number = |name| head.get(name).and_then(|value| value.parse::<f64>().ok());
    let string = |name: &str| match head.get(name) {
        Some(raw) => serde_json::from_str(raw)
            .map_err(|_| at(text, raw, &format!("`{name}` is not a string"))),
        None => Ok(None),
    };
    let cursors = Cursors {
        last_out_event_id: string("lastOutEventId")?,
        last_in_event_id: string("lastInEventId")?,
    };
    let state = head.get("state").map(Json::trusted).and_then(Json::non_null);
    let mut document = Document::new(Snapshot::new(Transcript { entries, state }, cursors));
    document.saved_at = number("savedAt").unwrap_or(0.0) as u64;
    // Only our own documents name their chat. Another program may mean anything by the rest.
    if let Some(chat_id) = head.string("chatId") {
        let metadata = head.get("metadata").filter(|json| *json != "null").unwrap_or("{}");
        let parsed = Some(metadata).filter(|json| json.len() <= 8 * METADATA_LIMIT);
        document.snapshot.metadata = parsed
            .and_then(|json| Metadata::parse(json).ok())
            .ok_or_else(|| at(text, metadata, "`metadata` is not an object of at most 8 KiB"))?;
        (document.chat_id, document.tenant) = (Some(chat_id.into_owned()), string("tenant")?);
        document.created_at = number("createdAt").map(|time| time as u64);
        document.updated_at = number("updatedAt").map(|time| time as u64);
    }
    Ok(document)
}

/// The items of `messages`, which is a member of `head`.
pub(super) fn list<'a>(text: &str, head: &Fields<'_>, messages: &'a str) -> Result<Vec<&'a str>> {
    // JSON.parse would keep the last list and drop the others.
    if head.0.iter().filter(|(key, _)| unquote(key).as_deref() == Some("messages")).count() > 1 {
        return Err(at(text, messages, "`messages` appears again"));
    }
    let items = json::items(messages);
    let items = items.ok_or_else(|| at(text, messages, "`messages` is not an array"))?;
    let items: Vec<&str> = items.take(MAX_ENTRIES + 1).collect();
    check_entry_count(items.len()).map(|()| items)
}

/// The entries of the line format: a header, the entries, a footer that lists them, and a trailer.
/// Only the footer shows that no line is missing.
fn lines(text: &str) -> Result<Vec<Entry>> {
    #[derive(Deserialize)]
    struct Footer {
        ids: Vec<IgnoredAny>,
    }
    let cut_short =
        || damaged("the line-based snapshot is cut short: its footer or trailer is missing");
    let (body, digits) = text.trim_end().rsplit_once("#tt2:").ok_or_else(cut_short)?;
    if digits.len() != 16 || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return Err(cut_short());
    }
    let values = serde_json::Deserializer::from_str(body).into_iter::<&RawValue>();
    let values = values.take(MAX_ENTRIES + 3);
    let values: Vec<&RawValue> = values.collect::<Result<_, _>>().map_err(syntax)?;
    let [_header, entries @ .., footer] = values.as_slice() else { return Err(cut_short()) };
    check_entry_count(entries.len())?;
    let listed = serde_json::from_str::<Footer>(footer.get()).map_err(|_| cut_short())?.ids.len();
    if listed != entries.len() {
        let cause = format!("the footer lists {listed} entries, and there are {}", entries.len());
        return Err(at(text, footer.get(), &cause));
    }
    entries.iter().map(|line| entry(text, line.get())).collect()
}

pub(super) fn entry(text: &str, item: &str) -> Result<Entry> {
    serde_json::from_str(item)
        .map_err(|_| at(text, item, "an entry needs `final` (true or false) and `message`"))
}

pub(super) fn syntax(error: serde_json::Error) -> Error {
    Error::json(ErrorKind::Damaged, &error)
}

/// An error at the position of `part`, which is a slice of `text`.
pub(super) fn at(text: &str, part: &str, cause: &str) -> Error {
    let before = &text[..part.as_ptr().addr() - text.as_ptr().addr()];
    let line = 1 + before.matches('\n').count();
    let column = before.len() - before.rfind('\n').map_or(0, |end| end + 1) + 1;
    damaged(format!("{cause} at line {line} column {column}"))
}
