use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::json::{self, Json};
use crate::error::{ErrorKind, Result};

/// The most bytes that a chat's metadata may have, as JSON: 8 KiB.
pub const METADATA_LIMIT: usize = 8 << 10;

/// What a product shows about a chat, such as its title: a JSON object. Cheap to clone.
///
/// Unlike the state, it is meant for the chat's owner to see. As a change, it sets the keys that it
/// has, and removes those that are `null`.
///
/// ```
/// let metadata = chatsnap::Metadata::parse(r#"{"title":"Soup","pinned":true}"#)?;
/// assert_eq!(metadata.get("title").unwrap().to_value::<String>()?, "Soup");
/// # Ok::<(), chatsnap::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Metadata(Arc<BTreeMap<String, Json>>);

impl Metadata {
    /// Reads a JSON object.
    pub fn parse(text: &str) -> Result<Self> {
        let checked = json::from_str::<&RawValue>(text).map(|valid| json::compact(valid.get()));
        let parsed = checked.and_then(|compact| json::from_str(&compact));
        parsed.map_err(|error| error.at("metadata must be a JSON object"))
    }

    /// Serialises a struct or a map.
    pub fn from_value(value: &impl Serialize) -> Result<Self> {
        Self::parse(&json::to_string(value)?)
    }

    /// The value of one key.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.get(key)
    }

    /// The keys in order, with their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The object as JSON text.
    pub fn to_json(&self) -> String {
        let member = |(key, value): (&str, &Json)| json::quote(key) + ":" + value.as_str();
        format!("{{{}}}", self.iter().map(member).collect::<Vec<_>>().join(","))
    }

    /// This metadata after `change`. It fails if that is over [`METADATA_LIMIT`].
    pub fn changed_by(&self, change: &Self) -> Result<Self> {
        if change.is_empty() {
            return Ok(self.clone());
        }
        let changed = self.overlaid(change).keeping(|_, value| value.as_str() != "null");
        let len = changed.to_json().len();
        if len > METADATA_LIMIT {
            let cause = format!("the metadata has {len} bytes, and the limit is {METADATA_LIMIT}");
            return Err(ErrorKind::Invalid.because(cause));
        }
        Ok(changed)
    }

    /// Whether each key of `filter` has that value here. A missing key counts as `null` or `false`.
    pub fn matches(&self, filter: &Self) -> bool {
        filter.iter().all(|(key, wanted)| match self.get(key) {
            None => matches!(wanted.as_str(), "null" | "false"),
            Some(found) if found == wanted => true,
            Some(found) => (found.to_value::<Value>().ok().zip(wanted.to_value::<Value>().ok()))
                .is_some_and(|(found, wanted)| found == wanted),
        })
    }

    pub(crate) fn overlaid(&self, later: &Self) -> Self {
        let both = self.0.iter().chain(later.0.iter());
        Self(Arc::new(both.map(|(key, value)| (key.clone(), value.clone())).collect()))
    }

    pub(crate) fn keeping(mut self, keep: impl Fn(&str, &Json) -> bool) -> Self {
        Arc::make_mut(&mut self.0).retain(|key, value| keep(key, value));
        self
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Metadata({} keys)", self.0.len())
    }
}
