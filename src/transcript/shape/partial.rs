//! What is worth keeping of an answer, and when a later one takes its place.

use std::{borrow::Cow, collections::HashSet};

use super::{
    part::Part,
    reading::{Reading, reader_of},
    tool::Step,
};
use crate::transcript::{
    json::{self, Fields, Member},
    message::{Message, Role},
};

/// An answer that was cut short, less the tool calls that never got a result: providers reject a
/// context that holds one. `None` when no content is left.
pub(crate) fn settle_partial(message: Message) -> Option<Message> {
    let reading = Reading::of(message.as_str());
    // A tool that the provider ran has its result in the same message, as has a call's approval.
    let answer = |part: Part<'_>| {
        let tool = part.tool().filter(|tool| matches!(tool.step, Step::Result | Step::Settled))?;
        tool.id.as_deref().map(str::to_owned)
    };
    let answered: HashSet<String> = reading.parts().filter_map(answer).collect();
    let is_open = |part: &Part<'_>| {
        part.tool().is_some_and(|tool| match tool.step {
            Step::Call => !tool.id.as_deref().is_some_and(|id| answered.contains(id)),
            step => step == Step::Running,
        })
    };
    if reading.parts().all(|part| part.is_blank() || is_open(&part)) {
        return None;
    }
    let Some(Fields(members)) = Fields::of(message.as_str()) else { return Some(message) };
    let kept: Vec<_> = members.iter().map(|member| without(member, is_open)).collect();
    if kept.iter().all(|value| matches!(value, Some(Cow::Borrowed(_)))) {
        return Some(message);
    }
    let members = members.iter().zip(kept);
    let members: Vec<_> =
        members.filter_map(|((key, _), value)| Some(format!("{key}:{}", value?))).collect();
    Some(Message::trusted(message.id(), &format!("{{{}}}", members.join(","))))
}

/// A member's value less some of its parts: borrowed if it loses none, and `None` if it loses all,
/// since OpenAI refuses an empty `tool_calls`.
fn without<'a>(
    &(key, value): &Member<'a>,
    goes: impl Fn(&Part<'_>) -> bool,
) -> Option<Cow<'a, str>> {
    let Some(read) = json::unquote(key).and_then(|name| reader_of(&name)) else {
        return Some(value.into());
    };
    let goes = |json: &str| goes(&read(json));
    match json::items(value) {
        Some(items) if items.clone().any(goes) => {
            let kept = items.filter(|item| !goes(item));
            let kept = kept.fold(String::new(), |list, item| list + "," + item);
            Some(format!("[{}]", kept.strip_prefix(',')?).into())
        }
        Some(_) => Some(value.into()),
        None => (!goes(value)).then_some(value.into()),
    }
}

/// Whether this is an assistant's UI message that holds nothing, not even metadata.
pub(crate) fn is_blank_answer(message: &Message) -> bool {
    let is_bare = |fields: Fields<'_>| {
        let has_id = fields.string("id").is_some_and(|id| !id.is_empty());
        has_id && fields.0.len() == 3 && fields.get("parts").is_some_and(|p| p.starts_with('['))
    };
    // The length spares every real answer from being parsed.
    message.as_str().len() < 1024
        && message.role() == Some(Role::Assistant)
        && Fields::of(message.as_str()).is_some_and(is_bare)
        && Reading::of(message.as_str()).parts().all(|part| part.is_blank())
}

/// Whether two messages with one id can be versions of one message. The items of a response may
/// share an id, but then differ in `type`.
pub(crate) fn is_same_kind(a: &Message, b: &Message) -> bool {
    fn kind(message: &Message) -> Option<Cow<'_, str>> {
        Fields::only(message.as_str(), &["type"])?.string("type").filter(|kind| kind != "message")
    }
    kind(a) == kind(b)
}

/// Whether `later` goes on from `earlier`, as an answer does after a tool's approval.
pub(crate) fn continues(earlier: &Message, later: &Message) -> bool {
    let [before, after] = [earlier, later].map(|message| Reading::of(message.as_str()));
    earlier != later
        && after.parts().count() >= before.parts().count()
        && after.text().starts_with(&before.text())
}
