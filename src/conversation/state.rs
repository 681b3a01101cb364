//! State that covers messages up to an id. The id is stored with it, so it holds across restarts.

use crate::{
    Json,
    transcript::json::{Fields, quote},
};

/// The id comes last: a state that grows at its end then keeps its earlier frames.
const OPENING: &str = r#"{"chatsnapState":"#;

pub(super) fn wrap(state: &Json, through_id: &str) -> Json {
    Json::trusted(&format!(r#"{OPENING}{},"throughId":{}}}"#, state.as_str(), quote(through_id)))
}

/// The id that a stored state covers messages through, and the state as it was set.
pub(super) fn unwrap(stored: &Json) -> Option<(String, Json)> {
    let fields = Fields::of(Some(stored.as_str()).filter(|text| text.starts_with(OPENING))?)?;
    Some((fields.string("throughId")?.into_owned(), Json::trusted(fields.get("chatsnapState")?)))
}
