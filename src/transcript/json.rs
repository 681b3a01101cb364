//! JSON kept as text. Parsing it into values would reorder keys, round numbers, and reject lone
//! surrogates and deep nesting.

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::{Error, ErrorKind, Result};

/// Any JSON value, kept byte for byte. Cheap to clone; equal when the text is equal.
///
/// ```
/// let state = chatsnap::Json::parse(r#"{"price":1.10}"#)?;
/// assert_eq!(state.as_str(), r#"{"price":1.10}"#);
/// # Ok::<(), chatsnap::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Arc<str>);

impl Json {
    /// Checks that `text` is one JSON value and keeps it, less any whitespace around it.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self::trusted(from_str::<&RawValue>(text)?.get()))
    }

    /// Serialises `value`.
    pub fn from_value(value: &impl Serialize) -> Result<Self> {
        Ok(Self::trusted(&to_string(value)?))
    }

    /// Deserialises the text into a type of yours.
    pub fn to_value<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        from_str(&self.0)
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn trusted(text: &str) -> Self {
        Self(text.into())
    }

    /// State has one spelling for "none".
    pub(crate) fn non_null(self) -> Option<Self> {
        (self.as_str() != "null").then_some(self)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.0.len())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_raw(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::trusted(Box::<RawValue>::deserialize(deserializer)?.get()))
    }
}

pub(super) fn serialize_raw<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(text).map_err(ser::Error::custom)?.serialize(serializer)
}

pub(crate) fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::json(ErrorKind::Invalid, &error))
}

pub(crate) fn to_string(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| {
        ErrorKind::Invalid.because(format!("the value cannot be written as JSON: {error}"))
    })
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The text of a JSON string. `None` for any other value, and for half a surrogate pair.
pub(crate) fn unquote(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(raw).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// Drops the whitespace between the tokens of valid JSON, and changes no token.
pub(crate) fn compact(text: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut compacted = text.to_owned();
    compacted.retain(|c| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    compacted
}

/// The members of a JSON object, in order, with keys and values as raw text.
pub(crate) struct Fields<'a>(pub Vec<(&'a str, &'a str)>);

impl<'a> Fields<'a> {
    /// `None` unless `text` is an object.
    pub fn of(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// The last member of that name, as `JSON.parse` would pick.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        let mut members = self.0.iter().rev();
        members.find(|(key, _)| is_named(key, name)).map(|(_, value)| *value)
    }

    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        unquote(self.get(name)?)
    }

    /// The object's text with one member's value replaced.
    pub fn replacing(&self, name: &str, new: &str) -> String {
        let member = |&(key, value): &(&str, &str)| {
            format!("{key}:{}", if is_named(key, name) { new } else { value })
        };
        format!("{{{}}}", self.0.iter().map(member).collect::<Vec<_>>().join(","))
    }
}

fn is_named(key: &str, name: &str) -> bool {
    unquote(key).is_some_and(|key| key == name)
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> de::Visitor<'de> for Members {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                let mut fields = Vec::new();
                while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    fields.push((key.get(), value.get()));
                }
                Ok(Fields(fields))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_leaves_strings_and_numbers_alone() {
        let pretty = "{\r\n  \"a b\": [ 1.10, \"\\\\\", \" \\\" \" ]\r\n}";
        assert_eq!(compact(pretty), r#"{"a b":[1.10,"\\"," \" "]}"#);
    }

    #[test]
    fn errors_quote_no_content() {
        let error = Json::parse(r#""secret""#).unwrap().to_value::<u8>().unwrap_err();
        assert_eq!(error.to_string(), "unexpected kind of value at line 1 column 8");
    }
}
