//! What there is to show in a message, which may be any JSON.
//!
//! Values stay raw text: `serde_json::Value` rejects deep nesting and lone surrogates.

use std::{collections::HashMap, fmt};

use crate::Message;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::{size, text::cut};

/// The longest that a role, a type, a name or an address is shown.
const LABEL_LEN: usize = 200;

pub struct Reading<'a> {
    pub role: String,
    pub parts: Vec<Part<'a>>,
}

pub enum Part<'a> {
    Text(String),
    Reasoning(String),
    Tool(Tool<'a>),
    /// A file or a source, in a few words.
    Attachment {
        kind: &'static str,
        about: String,
    },
    Other {
        kind: String,
        json: &'a str,
    },
}

pub struct Tool<'a> {
    pub name: String,
    pub state: Option<String>,
    pub input: Option<&'a str>,
    pub output: Option<&'a str>,
    pub error: Option<String>,
}

pub fn read(message: &Message) -> Reading<'_> {
    let json = message.as_str();
    let fields = Fields::of(json);
    let body = fields.raw("parts").or_else(|| fields.raw("content"));
    let parts = match body.and_then(|body| serde_json::from_str::<Vec<&RawValue>>(body).ok()) {
        Some(parts) => parts.into_iter().filter_map(|raw| part(raw.get())).collect(),
        None => vec![body.and_then(string).map_or_else(|| unknown(json), Part::Text)],
    };
    Reading { role: fields.label("role").unwrap_or_else(|| "no role".into()), parts }
}

/// `None` for a part with nothing to show.
fn part(json: &str) -> Option<Part<'_>> {
    let fields = Fields::of(json);
    let Some(kind) = fields.label("type") else { return Some(unknown(json)) };
    let tool_name = match kind.as_str() {
        "dynamic-tool" | "tool-call" | "tool-result" => fields.label("toolName"),
        _ => None,
    };
    if let Some(name) = tool_name.or_else(|| kind.strip_prefix("tool-").map(str::to_owned))
        && ["state", "input", "output"].iter().any(|name| fields.raw(name).is_some())
    {
        return Some(Part::Tool(Tool {
            name,
            state: fields.label("state"),
            input: fields.raw("input"),
            output: fields.raw("output"),
            error: fields.string("errorText"),
        }));
    }
    Some(match (kind.as_str(), fields.string("text")) {
        ("step-start", _) => return None,
        ("text", Some(text)) => Part::Text(text),
        ("reasoning", Some(text)) => Part::Reasoning(text),
        ("file", _) => attachment("file", &fields),
        ("source-url" | "source-document", _) => attachment("source", &fields),
        _ => Part::Other { kind, json },
    })
}

fn unknown(json: &str) -> Part<'_> {
    Part::Other { kind: "JSON".into(), json }
}

fn attachment(kind: &'static str, fields: &Fields<'_>) -> Part<'static> {
    let place = fields.string("url").map(|url| match url.starts_with("data:") {
        true => format!("inline, {}", size(url.len() as u64)),
        false => cut(&url, LABEL_LEN),
    });
    let labels =
        ["title", "filename", "mediaType"].into_iter().filter_map(|name| fields.label(name));
    Part::Attachment { kind, about: labels.chain(place).collect::<Vec<_>>().join(", ") }
}

/// The members of an object. Any other value has none.
struct Fields<'a>(HashMap<Lossy, &'a RawValue>);

impl<'a> Fields<'a> {
    fn of(json: &'a str) -> Self {
        Self(serde_json::from_str(json).unwrap_or_default())
    }

    fn raw(&self, name: &str) -> Option<&'a str> {
        self.0.get(&Lossy(name.to_owned())).map(|&raw| raw.get())
    }

    fn string(&self, name: &str) -> Option<String> {
        string(self.raw(name)?)
    }

    fn label(&self, name: &str) -> Option<String> {
        self.string(name).filter(|text| !text.is_empty()).map(|text| cut(&text, LABEL_LEN))
    }
}

/// The text of a JSON string.
pub fn string(json: &str) -> Option<String> {
    serde_json::from_str::<Lossy>(json).ok().map(|text| text.0)
}

/// A JSON string read as bytes, which is how serde_json lets half a surrogate pair through.
#[derive(PartialEq, Eq, Hash)]
struct Lossy(String);

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl de::Visitor<'_> for Bytes {
            type Value = Lossy;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Lossy, E> {
                Ok(Lossy(String::from_utf8_lossy(bytes).into_owned()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}
