//! What is worth keeping of an assistant's answer.

use super::{Message, Role, json::Fields};

/// An answer that was cut short, less the tool calls that never got a result: providers reject a
/// context that holds one. `None` when no content is left.
pub(crate) fn settle_partial(message: Message) -> Option<Message> {
    let (Some(fields), Some(parts)) = (Fields::of(message.as_str()), message.parts()) else {
        return Some(message);
    };
    let kept: Vec<&str> = parts.iter().copied().filter(|part| !is_open_tool_call(part)).collect();
    if kept.iter().all(|part| is_blank(part)) {
        None
    } else if kept.len() == parts.len() {
        Some(message)
    } else {
        let json = fields.replacing("parts", &format!("[{}]", kept.join(",")));
        Some(Message::trusted(message.id(), &json))
    }
}

/// Whether this is an assistant's message that holds nothing, not even metadata.
pub(crate) fn is_blank_answer(message: &Message) -> bool {
    // The length spares every real answer from being parsed.
    message.as_str().len() < 1024
        && message.role() == Some(Role::Assistant)
        && !message.id().is_empty()
        && Fields::of(message.as_str()).is_some_and(|fields| fields.0.len() == 3)
        && message.parts().is_some_and(|parts| parts.into_iter().all(is_blank))
}

/// Whether `later` goes on from `earlier`, as an answer does after a tool's approval.
pub(crate) fn continues(earlier: &Message, later: &Message) -> bool {
    let parts = |message: &Message| message.parts().map(|parts| parts.len());
    earlier != later && parts(later) >= parts(earlier) && later.text().starts_with(&earlier.text())
}

fn is_open_tool_call(part: &str) -> bool {
    let Some(part) = Fields::of(part) else { return false };
    let kind = part.string("type").unwrap_or_default();
    // AI SDK 4 keeps the state one level down.
    let call = part.get("toolInvocation").and_then(Fields::of).unwrap_or(part);
    (kind.starts_with("tool-") || kind == "dynamic-tool")
        && matches!(
            call.string("state").as_deref(),
            Some("input-streaming" | "input-available" | "partial-call" | "call")
        )
}

fn is_blank(part: &str) -> bool {
    Fields::of(part).is_some_and(|part| match part.string("type").as_deref() {
        Some("step-start") => true,
        Some("text" | "reasoning") => part.get("text") == Some(r#""""#),
        _ => false,
    })
}
