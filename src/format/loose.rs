//! Files of one chat's messages that are not snapshots: an array, `{"messages":[…]}`, or JSON
//! Lines. Only an import reads these.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{
    Document, MAX_ENTRIES, check_entry_count, damaged,
    plain::{self, at, syntax},
};
use crate::{
    Cursors, Entry, Error, Message, Result, Snapshot, Transcript,
    transcript::{
        json::{self, Fields},
        shape::Reading,
    },
};

/// How many of the members that a file has beside `messages` are named.
const MOST_NAMES: usize = 10;
const LIST: &str = "a list of conversations";

/// Reads a snapshot or any of these. `left_out` gets the names of the members beside `messages`.
pub(super) fn read(text: &str, left_out: &mut Vec<String>) -> Result<Document> {
    if text.trim_start().starts_with('[') {
        let mut lists = serde_json::Deserializer::from_str(text).into_iter::<Vec<IgnoredAny>>();
        check_entry_count(lists.next().transpose().map_err(syntax)?.map_or(0, |list| list.len()))?;
        let rest = text[lists.byte_offset()..].trim_start();
        if rest.starts_with('[') {
            return Err(conversations(text, rest, LIST));
        } else if !rest.is_empty() {
            return Err(at(text, rest, "more text follows the array"));
        }
        return chat(text, json::items(text.trim()).into_iter().flatten());
    }
    let (head, rest) = plain::head(text)?;
    let has = |name| head.get(name).is_some();
    let list = head.get("messages").filter(|_| !has("role"));
    let holds_chat = |json| has_any(json, &["messages"]);
    if list.is_some() && values(rest).next().is_some_and(|next| next.is_ok_and(holds_chat)) {
        return Err(conversations(text, rest, LIST));
    }
    match list {
        Some(_) if has("version") => plain::snapshot(text, &head, rest),
        Some(_) if !rest.is_empty() => Err(at(text, rest, "more text follows the chat")),
        Some(list) => {
            let items = plain::list(text, &head, list)?;
            let others = head.0.iter().filter_map(|(key, _)| json::text(key));
            let others = others.filter(|name| !matches!(&**name, "messages" | "id" | "chatId"));
            left_out.extend(others.take(MOST_NAMES).map(String::from));
            chat(text, items)
        }
        None if has("v") && !has("role") && !has("type") => plain::snapshot(text, &head, rest),
        None => lines(text),
    }
}

fn has_any(object: &str, names: &[&str]) -> bool {
    Fields::only(object, names).is_some_and(|found| !found.0.is_empty())
}

fn values(text: &str) -> impl Iterator<Item = Result<&str>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    values.map(|value| value.map(RawValue::get).map_err(syntax))
}

fn lines(text: &str) -> Result<Document> {
    let lines: Vec<&str> = values(text).take(MAX_ENTRIES + 1).collect::<Result<_>>()?;
    check_entry_count(lines.len())?;
    let saved = chat(text, lines)?;
    // Any object may be a message, but without this any JSON file would be a chat of one.
    let is_known = |message: &Message| {
        let reading = Reading::of(message.as_str());
        reading.role.is_some() || reading.item_author.is_some()
    };
    if saved.snapshot.messages().any(is_known) {
        return Ok(saved);
    }
    Err(damaged("it is not a chat: expected `messages`, or on each line a message with a `role`"))
}

/// Each item is a message, or a version 2 entry.
pub(super) fn chat<'a>(text: &str, items: impl IntoIterator<Item = &'a str>) -> Result<Document> {
    let entry = |item: &str| {
        if item.starts_with('[') {
            return Err(conversations(text, item, LIST));
        }
        let Some(fields) = Fields::only(item, MEMBERS) else {
            return Err(at(text, item, "a message is not an object"));
        };
        match (fields.get("role"), fields.get("message")) {
            (None, Some(_)) => plain::entry(text, item),
            (None, None) if let Some(kind) = conversation_kind(item, &fields) => {
                Err(conversations(text, item, kind))
            }
            _ => Message::parse(item).map(Entry::finished),
        }
    };
    let entries = items.into_iter().map(entry).collect::<Result<_>>()?;
    Ok(Document::new(Snapshot::new(Transcript { entries, state: None }, Cursors::default())))
}

const MEMBERS: &[&str] =
    &["role", "message", "mapping", "chat_messages", "conversations", "messages"];

/// What a file is whose `item`, which has no role, is a whole conversation.
fn conversation_kind(item: &str, fields: &Fields<'_>) -> Option<&'static str> {
    let opens = |name, bracket| fields.get(name).is_some_and(|value| value.starts_with(bracket));
    let holds_messages = |&(_, value): &(&str, &str)| {
        let nested = Fields::only(value, &["messages"]).and_then(|inner| inner.get("messages"));
        let first = json::items(nested.unwrap_or(value)).and_then(|mut list| list.next());
        first.is_some_and(|first| has_any(first, &["role", "from", "sender", "author"]))
    };
    if opens("mapping", '{') {
        Some("a ChatGPT export")
    } else if opens("chat_messages", '[') {
        Some("a Claude export")
    } else if opens("conversations", '[') {
        Some("a ShareGPT export")
    } else if opens("messages", '[') || Fields::of(item)?.0.iter().any(holds_messages) {
        Some(LIST)
    } else {
        None
    }
}

fn conversations(text: &str, item: &str, kind: &str) -> Error {
    let cause = format!("it is {kind}, not the messages of one chat: a whole conversation begins");
    at(text, item, &cause)
}
