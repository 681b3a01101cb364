//! A message as a series of parts, whichever members they are in.

use std::borrow::Cow;

use super::{
    attachment::Attachment,
    author::Author,
    object::Object,
    part::{Content, Part},
    tool::{self, Step, Tool},
};
use crate::transcript::json::{self, Member};

type Reader = for<'a> fn(&'a str) -> Part<'a>;

/// The members of a message that hold a part or a list of them, in the order of their reading.
const BODY: [(&str, Reader); 9] = [
    ("reasoning_content", thought),
    ("reasoning", thought),
    ("parts", |json| Part::of(json)),
    ("content", |json| Part::of(json)),
    ("refusal", |json| Part::of(json)),
    ("tool_calls", call),
    ("function_call", call),
    ("toolInvocations", |json| Part::read(json, |_, call| Some(tool::invocation(None, call)))),
    ("experimental_attachments", |json| {
        Part::read(json, |_, file| Some(Attachment::read("file", file)))
    }),
];
/// AI SDK 4 repeats in these what it has in `parts`.
const COPIES: [&str; 3] = ["reasoning", "content", "toolInvocations"];

/// Parts are read one at a time, so a message of any number of them takes no memory.
pub(crate) struct Reading<'a> {
    /// The `role`, as the message spells it.
    pub role: Option<Cow<'a, str>>,
    /// Who it is from, if it is a Responses item, which has no role.
    pub item_author: Option<Author>,
    sources: Vec<Source<'a>>,
    rest: Vec<Member<'a>>,
}

struct Source<'a> {
    json: &'a str,
    read: Reader,
    is_list: bool,
}

impl<'a> Source<'a> {
    fn of(json: &'a str, read: Reader) -> Self {
        Self { json, read, is_list: json.starts_with('[') }
    }

    fn one(json: &'a str, read: Reader) -> Self {
        Self { json, read, is_list: false }
    }
}

impl<'a> Reading<'a> {
    pub fn of(json: &'a str) -> Self {
        let Some(mut message) = Object::of(json) else {
            let sources = vec![Source::one(json, unknown)];
            return Self { role: None, item_author: None, sources, rest: vec![] };
        };
        let role = message.take_label(&["role"]);
        let kind = message.get("type").and_then(json::unquote);
        let item_author = kind.as_deref().filter(|_| role.is_none()).and_then(Author::of_item);
        let whole = |role, read: Reader| Self {
            role,
            item_author,
            sources: vec![Source::one(json, read)],
            rest: vec![],
        };
        let holds_parts = |name| message.get(name).is_some_and(|list| list.starts_with('['));
        if matches!(role.as_deref(), Some("tool" | "function"))
            && (message.get("tool_call_id").is_some()
                || !holds_parts("content") && !holds_parts("parts"))
        {
            return whole(role, result);
        }
        let mut sources = Vec::new();
        match kind.as_deref() {
            Some("message") => drop(message.take(&["type"])),
            Some("reasoning") if role.is_none() => {
                message.take(&["type"]);
                let lists = ["summary", "content", "rawContent"].map(|name| message.take(&[name]));
                let lists = lists.into_iter().flatten().filter(|list| !is_empty(list));
                sources.extend(lists.map(|list| Source::of(list, thought)));
                if sources.is_empty() {
                    return whole(role, item);
                }
            }
            _ if item_author.is_some() => return whole(role, item),
            _ => {}
        }
        let has_parts = message.get("parts").is_some_and(|parts| !is_empty(parts));
        for (name, read) in
            BODY.into_iter().filter(|(name, _)| !has_parts || !COPIES.contains(name))
        {
            sources.extend(message.take(&[name]).map(|value| Source::of(value, read)));
        }
        if sources.is_empty() {
            return whole(role, unknown);
        }
        sources.retain(|source| source.json != "null");
        message.take_string(&["id"]);
        message.take_if(&["status"], |status| status == r#""completed""#);
        message.drop_empty(&["annotations", "audio"]);
        Self { role, item_author, sources, rest: message.rest() }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part<'a>> {
        self.parts_up_to(usize::MAX)
    }

    /// The parts, but what a list has beyond the first `most` comes unread, as one.
    pub fn parts_up_to(&self, most: usize) -> impl Iterator<Item = Part<'a>> {
        self.sources.iter().flat_map(move |&Source { json, read, is_list }| {
            let mut items = json::items(json).filter(|_| is_list);
            let single = (!is_list).then(|| read(json));
            let mut left = most;
            single.into_iter().chain(std::iter::from_fn(move || {
                if left > 0 {
                    left -= 1;
                    return items.as_mut()?.next().map(read);
                }
                let rest = Some(items.take()?.rest()).filter(|rest| !rest.is_empty())?;
                Some(Part::other(Some("more parts".into()), rest))
            }))
        })
    }

    /// The texts, one to a line.
    pub fn text(&self) -> String {
        let mut texts = texts(self.parts());
        let first = texts.next().unwrap_or_default().into_owned();
        texts.fold(first, |all, text| all + "\n" + &text)
    }

    /// The message's members that the first `most` parts do not account for.
    pub fn rest(&self, most: usize) -> impl Iterator<Item = Member<'a>> {
        let is_copy = move |content: Cow<'_, str>| {
            let mut texts = texts(self.parts_up_to(most));
            texts.try_fold(&*content, |left, text| left.strip_prefix(&*text)) == Some("")
        };
        let content = self.rest.iter().rposition(|(key, _)| *key == r#""content""#);
        let copy = content.filter(|&at| json::text(self.rest[at].1).is_some_and(is_copy));
        self.rest.iter().enumerate().filter(move |(at, _)| Some(*at) != copy).map(|(_, rest)| *rest)
    }
}

/// How the member of that name is read, if it holds parts.
pub(super) fn reader_of(name: &str) -> Option<Reader> {
    BODY.into_iter().find(|(known, _)| *known == name).map(|(_, read)| read)
}

fn texts<'a>(parts: impl Iterator<Item = Part<'a>>) -> impl Iterator<Item = Cow<'a, str>> {
    parts.filter_map(|part| match part.content {
        Content::Text(text) => json::text(text),
        _ => None,
    })
}

fn is_empty(list: &str) -> bool {
    list == "null" || json::items(list).is_some_and(|items| items.rest().is_empty())
}

fn unknown(json: &str) -> Part<'_> {
    Part::other(None, json)
}

fn thought(json: &str) -> Part<'_> {
    match Part::of(json) {
        Part { content: Content::Text(text), rest } => {
            Part { content: Content::Reasoning(text), rest }
        }
        part => part,
    }
}

/// A call in a chat completion.
fn call(json: &str) -> Part<'_> {
    Part::read(json, |_, call| {
        call.enter(&["function", "custom"]);
        Some(Tool::read(Step::Call, None, call))
    })
}

/// A chat completion's message that is one result.
fn result(json: &str) -> Part<'_> {
    Part::read(json, |kind, message| {
        message.take(&["role"]);
        message.take_string(&["id"]);
        kind.is_none().then(|| Tool::read(Step::Result, None, message))
    })
}

/// A Responses item that is one part. Its `id` is the message's, not the call's.
fn item(json: &str) -> Part<'_> {
    Part::read(json, |kind, item| {
        item.take_string(&["id"]);
        tool::typed(kind?, item)
    })
}
