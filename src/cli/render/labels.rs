//! What a terminal and Markdown both say of a message's parts.

use std::borrow::Cow;

use super::{size, text::cut};
use crate::transcript::{
    json,
    shape::{Attachment, Author, Reading, Step, Tool},
};

/// A list's parts beyond these are shown as their JSON, which takes no time for each.
pub const MOST_PARTS: usize = 10_000;
/// The longest that a role, a type, a name or an id is shown.
const LABEL_LEN: usize = 200;
const ADDRESS_LEN: usize = 2000;

pub fn label(text: &str) -> String {
    cut(text, LABEL_LEN)
}

/// A Responses item has no role, but its kind shows whose it is.
pub fn role(reading: &Reading<'_>) -> String {
    match (reading.role.as_deref(), reading.item_author) {
        (Some(role), _) if !role.is_empty() => label(role),
        (_, Some(Author::Tool)) => "tool".into(),
        (_, Some(_)) => "assistant".into(),
        (_, None) => "no role".into(),
    }
}

/// A string's text, or any other value's JSON.
pub fn value(raw: &str) -> Cow<'_, str> {
    json::text(raw).unwrap_or(raw.into())
}

pub fn attachment(attachment: &Attachment<'_>) -> String {
    let labels = attachment.labels.iter().map(|label| cut(label, ADDRESS_LEN));
    let inline = attachment.inline_len.map(|len| format!("inline, {}", size(len as u64)));
    labels.chain(inline).collect::<Vec<_>>().join(", ")
}

/// A result often has only its call's id to go by.
pub fn tool_name(tool: &Tool<'_>) -> String {
    let mut names = [&tool.name, &tool.id].into_iter().flatten();
    label(names.find(|name| !name.is_empty()).map_or("a tool", |name| name))
}

/// The state, and the id if it is needed to find the other half.
pub fn tool_details(tool: &Tool<'_>) -> impl Iterator<Item = String> {
    let is_half = matches!(tool.step, Step::Call | Step::Result) && tool.name.is_some();
    let id = tool.id.as_deref().filter(|_| is_half);
    id.into_iter().chain(tool.state.as_deref()).map(label)
}
