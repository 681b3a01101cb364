//! Who a message is from. Its `role` does not always say: Anthropic and Gemini send a tool's result
//! as the user's, and most Responses items have none.

use memchr::memmem;

use super::{
    part::Part,
    tool::{self, Step},
};
use crate::transcript::{
    json::{self, Fields},
    message::Role,
};

/// The members that say which message this is, and whose.
pub(crate) const HEAD: &[&str] = &["id", "role", "type", "parts", "content"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    System,
    Person,
    Model,
    /// The model, in a Responses item that is only a piece of its answer: reasoning, or a call.
    ModelItem,
    Tool,
}

impl Author {
    pub fn of(json: &str) -> Option<Self> {
        let head = Fields::only(json, HEAD)?;
        let is_result = |json| Part::of(json).tool().is_some_and(|tool| tool.step == Step::Result);
        match Self::declared(&head)? {
            Self::Person if suspect_lists(&head).flatten().any(is_result) => Some(Self::Tool),
            author => Some(author),
        }
    }

    fn declared(head: &Fields<'_>) -> Option<Self> {
        match head.string("role").as_deref() {
            Some("system" | "developer") => Some(Self::System),
            Some("user") => Some(Self::Person),
            Some("assistant" | "model") => Some(Self::Model),
            Some("tool" | "function") => Some(Self::Tool),
            Some(_) => None,
            None => Self::of_item(&head.string("type")?),
        }
    }

    /// Whose a Responses item of that `type` is.
    pub(super) fn of_item(kind: &str) -> Option<Self> {
        match kind {
            _ if tool::is_result(kind) => Some(Self::Tool),
            _ if tool::is_call_item(kind) || kind == "reasoning" => Some(Self::ModelItem),
            _ => None,
        }
    }

    fn role(self) -> Option<Role> {
        match self {
            Self::System => Some(Role::System),
            Self::Person => Some(Role::User),
            Self::Model | Self::ModelItem => Some(Role::Assistant),
            Self::Tool => None,
        }
    }
}

pub(crate) fn role(json: &str) -> Option<Role> {
    Author::of(json)?.role()
}

/// The role, if it can be told from the [`HEAD`] without parsing any part.
pub(crate) fn evident_role(head: &Fields<'_>) -> Option<Role> {
    let role = Author::declared(head)?.role()?;
    (role != Role::User || suspect_lists(head).next().is_none()).then_some(role)
}

/// The lists of parts in which a result's `type` or name occurs, or an escape that could spell one.
/// Searching is many times quicker than parsing a question with an image in it.
fn suspect_lists<'a>(head: &Fields<'a>) -> impl Iterator<Item = json::Items<'a>> {
    ["parts", "content"].into_iter().filter_map(|name| json::items(head.get(name)?)).filter(
        |list| {
            let holds =
                |sign: &&str| memmem::find(list.rest().as_bytes(), sign.as_bytes()).is_some();
            [r#"result""#, r#"esponse""#, r"\u00"].iter().any(holds)
        },
    )
}
