//! Which messages must stay together, because a provider refuses a context that parts them.

use super::author::Author;
use crate::transcript::{
    json::Fields,
    message::{Entry, Message, Role},
};

/// Whether nothing may be put between the two: a call and its result, the results of parallel
/// calls, or the items of one response, such as reasoning and what follows it.
///
/// Ids play no part: a call and its result may share one, or have none.
pub(crate) fn belongs_to_previous(previous: &Message, next: &Message) -> bool {
    let previous = || Author::of(previous.as_str());
    match Author::of(next.as_str()) {
        Some(Author::Tool) => true,
        Some(Author::ModelItem) => matches!(previous(), Some(Author::Model | Author::ModelItem)),
        Some(Author::Model) => previous() == Some(Author::ModelItem),
        _ => false,
    }
}

/// Where the newest answer begins, with all that belongs to it. The end, if there is none there.
pub(crate) fn answer_start(entries: &[Entry]) -> usize {
    match entries.last().and_then(|last| Author::of(last.message.as_str())) {
        Some(Author::Model | Author::ModelItem | Author::Tool) => (entries.windows(2))
            .rposition(|pair| !belongs_to_previous(&pair[0].message, &pair[1].message))
            .map_or(0, |before| before + 1),
        _ => entries.len(),
    }
}

/// The messages less any reasoning item that led to nothing, as when the call after it was cut
/// short. OpenAI refuses one of its own, which it knows by the id, without the item that followed.
pub(crate) fn without_stranded_reasoning<'a>(
    messages: impl DoubleEndedIterator<Item = &'a Message>,
) -> Vec<Message> {
    let is_reasoning = |message: &Message| {
        message.id().starts_with("rs_")
            && Fields::only(message.as_str(), &["type"])
                .is_some_and(|head| head.string("type").as_deref() == Some("reasoning"))
    };
    let mut kept: Vec<Message> = Vec::with_capacity(messages.size_hint().0);
    for message in messages.rev() {
        if !is_reasoning(message) || kept.last().and_then(Message::role) == Some(Role::Assistant) {
            kept.push(message.clone());
        }
    }
    kept.reverse();
    kept
}
