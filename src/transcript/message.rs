use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::SerializeStruct};
use serde_json::value::RawValue;

use super::{
    json::{self, Fields},
    shape::{self, Reading},
};
use crate::Result;

/// One message, normally an AI SDK `UIMessage`, kept byte for byte. Cheap to clone.
///
/// ```
/// use chatsnap::{Message, Role};
///
/// let question = Message::user("What is 2 + 2?");
/// assert_eq!(question.role(), Some(Role::User));
///
/// let answer = Message::parse(r#"{"id":"a1","role":"assistant","parts":[{"type":"text","text":"4"}]}"#)?;
/// assert_eq!((answer.id(), answer.text().as_str()), ("a1", "4"));
/// # Ok::<(), chatsnap::Error>(())
/// ```
#[derive(Clone, Eq)]
pub struct Message {
    /// The JSON: one allocation for each message. An id that is not found near its start follows it.
    text: Arc<str>,
    /// Where the id is in the JSON, unless it follows it.
    id_at: Option<u8>,
    id_len: u32,
    /// The role, if the message was parsed here: finding it takes a pass over the whole text.
    known_role: Option<Role>,
}

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Instructions for the model.
    System,
    /// The person in the chat.
    User,
    /// The model.
    Assistant,
}

impl Message {
    /// A user's text message with a random id.
    pub fn user(text: &str) -> Self {
        Self::new(&random_id(), Role::User, text)
    }

    /// An assistant's text message with a random id.
    pub fn assistant(text: &str) -> Self {
        Self::new(&random_id(), Role::Assistant, text)
    }

    /// A text message with an id of your choice.
    pub fn new(id: &str, role: Role, text: &str) -> Self {
        let (quoted_id, role, text) = (json::quote(id), serde_json::json!(role), json::quote(text));
        let parts = format!(r#"[{{"type":"text","text":{text}}}]"#);
        Self::trusted(id, &format!(r#"{{"id":{quoted_id},"role":{role},"parts":{parts}}}"#))
    }

    /// Checks that `text` is one JSON value and keeps it, less any whitespace around it.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_matches([' ', '\t', '\r', '\n']);
        Ok(match Fields::only(text, shape::HEAD) {
            Some(fields) => {
                let id = fields.string("id").filter(|id| !shape::PLACEHOLDER_IDS.contains(&&**id));
                let known_role = shape::evident_role(&fields);
                Self { known_role, ..Self::trusted(&id.unwrap_or_default(), text) }
            }
            None => Self::trusted("", json::from_str::<&RawValue>(text)?.get()),
        })
    }

    /// Serialises a message type of yours.
    pub fn from_value(value: &impl Serialize) -> Result<Self> {
        Self::parse(&json::to_string(value)?)
    }

    /// Deserialises the message into a type of yours.
    pub fn to_value<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        json::from_str(self.as_str())
    }

    /// The same message under `id`, which is kept beside its JSON. One whose JSON has an id keeps
    /// that. A storage of your own calls this with the id that it stored.
    #[must_use]
    pub fn with_id(self, id: &str) -> Self {
        if self.id() == id || !(self.lacks_id() || self.has_given_id()) {
            self
        } else {
            self.named(id)
        }
    }

    /// The message's `id`. If that is missing, a placeholder such as `FAKE_ID`, or not a string of
    /// whole characters, it is the id that the message was [given](Self::with_id), or else `""`.
    pub fn id(&self) -> &str {
        let at = self.id_at.map_or(self.as_str().len(), usize::from);
        &self.text[at..at + self.id_len as usize]
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        let following = if self.id_at.is_some() { 0 } else { self.id_len as usize };
        &self.text[..self.text.len() - following]
    }

    /// Who the message is from, in any known shape. It is [`Role::User`] only if
    /// a person wrote it: a tool's result has no role, even where its provider calls it the user's.
    pub fn role(&self) -> Option<Role> {
        self.known_role.or_else(|| shape::role(self.as_str()))
    }

    /// What the message says: its texts, one to a line, without reasoning, tool calls or results.
    /// Half a surrogate pair reads as replacement characters.
    pub fn text(&self) -> String {
        Reading::of(self.as_str()).text()
    }

    pub(crate) fn lacks_id(&self) -> bool {
        self.id_len == 0
    }

    /// Whether its id is not the one in its JSON.
    pub(crate) fn has_given_id(&self) -> bool {
        let fields = Fields::only(self.as_str(), &["id"]);
        fields.and_then(|fields| fields.string("id")).unwrap_or_default() != self.id()
    }

    /// For a message whose JSON has no id.
    pub(crate) fn named(&self, id: &str) -> Self {
        Self { known_role: self.known_role, ..Self::trusted(id, self.as_str()) }
    }

    pub(crate) fn or_random_id(self) -> Self {
        if self.lacks_id() { self.named(&random_id()) } else { self }
    }

    pub(crate) fn trusted(id: &str, json: &str) -> Self {
        let Ok(id_len) = u32::try_from(id.len()) else { return Self::trusted("", json) };
        let is_at = |&at: &u8| json.get(at.into()..).is_some_and(|rest| rest.starts_with(id));
        let id_at = (0..64).find(is_at);
        let text = if id_at.is_some() { json.into() } else { [json, id].concat().into() };
        Self { text, id_at, id_len, known_role: None }
    }
}

fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

impl PartialEq for Message {
    /// Messages are immutable, so a shared allocation settles it without reading the text.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.text, &other.text) || self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({:?}, {} bytes)", self.id(), self.as_str().len())
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json::serialize_raw(self.as_str(), serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

/// A message in a transcript. Its JSON is `{id, final, message}`.
#[derive(Clone, Debug, Eq)]
pub struct Entry {
    /// False for an answer that was cut short.
    pub is_final: bool,
    /// The message.
    pub message: Message,
}

impl Entry {
    /// An entry for a complete message.
    pub fn finished(message: Message) -> Self {
        Self { is_final: true, message }
    }

    /// An entry for an answer that was cut short.
    pub fn partial(message: Message) -> Self {
        Self { is_final: false, message }
    }

    /// The message's id.
    pub fn id(&self) -> &str {
        self.message.id()
    }
}

impl PartialEq for Entry {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let (mine, theirs) = (&self.message, &other.message);
        self.is_final == other.is_final
            && (Arc::ptr_eq(&mine.text, &theirs.text)
                || (mine == theirs && mine.id() == theirs.id()))
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            id: Option<Box<RawValue>>,
            r#final: bool,
            message: Message,
        }
        let Stored { id, r#final, message } = Stored::deserialize(deserializer)?;
        let given =
            id.as_ref().filter(|_| message.lacks_id()).and_then(|id| json::unquote(id.get()));
        Ok(Self {
            is_final: r#final,
            message: given.map_or(message.clone(), |id| message.named(&id)),
        })
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_struct("Entry", 3)?;
        entry.serialize_field("id", self.id())?;
        entry.serialize_field("final", &self.is_final)?;
        entry.serialize_field("message", &self.message)?;
        entry.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn the_id_is_what_json_parse_would_find() {
        for (json, id) in [
            (r#"{"id":"a\n"}"#, "a\n"),
            (r#"{"id":"a","\u0069d":"b"}"#, "b"),
            (r#"{"\ud83d":1,"id":"a"}"#, "a"),
            (r#"{"id":"\ud83d"}"#, ""),
            (r#"{"id":7}"#, ""),
            (r#"{"parts":[{"id":"inner"}]}"#, ""),
            ("null", ""),
        ] {
            let message = Message::parse(json).unwrap();
            assert_eq!((message.id(), message.as_str()), (id, json));
        }
    }

    #[test]
    fn text_survives_half_an_emoji() {
        let message = Message::parse(r#"{"parts":[{"type":"text","text":"cut \ud83d"}]}"#).unwrap();
        assert!(message.text().starts_with("cut \u{fffd}"));
    }

    #[test]
    fn anything_but_one_json_value_is_refused() {
        for text in ["", "{", r#"{"id":"a"} x"#, "{}{}"] {
            assert_eq!(Message::parse(text).unwrap_err().kind(), ErrorKind::Invalid);
        }
    }
}
