//! A chat as one line of JSON Lines.

use super::{Document, damaged, document::compacted, loose, plain, text};
use crate::{
    error::{Error, ErrorKind, Result},
    transcript::json,
};

/// What is read of a line that has no `version`. The times count only as numbers.
const MEMBERS: [&str; 7] =
    ["chatId", "tenant", "messages", "metadata", "state", "lastOutEventId", "lastInEventId"];
const TIMES: [&str; 3] = ["savedAt", "createdAt", "updatedAt"];

impl Document {
    /// The version 2 document on one line, with its line end. It always has `tenant` and `metadata`,
    /// for readers that take their columns from the first lines.
    ///
    /// A line break between the JSON tokens of a message is dropped. No token changes.
    pub fn to_line(&self) -> Vec<u8> {
        let document = self.to_v2();
        let mut line = Vec::with_capacity(document.len() + 32);
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', &document).chain([document.len() - 1]) {
            line.extend_from_slice(&document[start..end]);
            start = end + 1;
        }
        if self.tenant.is_none() {
            line.extend(br#","tenant":null"#);
        }
        if self.snapshot.metadata.is_empty() {
            line.extend(br#","metadata":{}"#);
        }
        line.extend(b"}\n");
        line
    }
}

/// What a line holds.
pub(crate) struct Line {
    pub document: Document,
    pub chat_id: String,
    /// Whether it has `tenant`, be that `null`.
    pub names_tenant: bool,
    /// The members that were not read.
    pub left_out: Vec<String>,
}

impl Line {
    /// Reads a snapshot that names its chat, or `{chatId, messages}`.
    pub fn parse(line: &[u8]) -> Result<Self> {
        let text = simdutf8::basic::from_utf8(line).map_err(|_| damaged("it is not UTF-8 text"));
        text.and_then(Self::read).map_err(|error: Error| match error.kind() {
            ErrorKind::Damaged => error.with_kind(ErrorKind::Invalid).within_line(),
            _ => error,
        })
    }

    fn read(text: &str) -> Result<Self> {
        // Files that were joined end to end have a byte-order mark in the middle.
        let text = text.trim_start_matches('\u{feff}');
        let (head, rest) = plain::head(text)?;
        if !rest.is_empty() {
            return Err(plain::at(text, rest, "more text follows the chat"));
        }
        let (Some(chat_id), Some(list)) = (head.string("chatId"), head.get("messages")) else {
            return Err(damaged("expected `chatId`, which is a string, and `messages`"));
        };
        let mut document = if head.get("version").is_some() {
            plain::snapshot(text, &head, rest)?
        } else {
            let chat = loose::chat(text, plain::list(text, &head, list)?)?.snapshot;
            plain::around(text, &head, chat.entries().to_vec())?
        };
        if !text.starts_with(text::OPENING) {
            document.snapshot = compacted(document.snapshot);
        }
        let left_out = head.0.iter().filter_map(|(key, value)| {
            let name = json::text(key)?;
            let is_time = TIMES.contains(&&*name) && value.parse::<f64>().is_ok();
            (!is_time && name != "version" && !MEMBERS.contains(&&*name)).then(|| name.into_owned())
        });
        let (left_out, names_tenant) = (left_out.collect(), head.get("tenant").is_some());
        Ok(Self { document, chat_id: chat_id.into_owned(), names_tenant, left_out })
    }
}
