use std::{collections::HashMap, mem::discriminant, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Cursors, Entry, Json, Message, Metadata, Transcript};

/// One change to a transcript. Each is idempotent, and an unknown id is a no-op.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", try_from = "AnyChange")]
pub enum Change {
    /// Replaces the message with the same id in place, or else appends.
    Put {
        /// The message.
        message: Message,
        /// False for an answer that was cut short.
        #[serde(rename = "final", skip_serializing_if = "Clone::clone")]
        is_final: bool,
    },
    /// Removes a message.
    Remove {
        /// The message's id.
        id: String,
    },
    /// Removes everything after a message.
    TruncateAfter {
        /// The id of the last message to keep.
        #[serde(rename = "afterId")]
        after_id: String,
    },
    /// Replaces the state.
    State {
        /// `None` clears it.
        value: Option<Json>,
    },
}

impl Change {
    fn id(&self) -> Option<&str> {
        match self {
            Self::Put { message, .. } => Some(message.id()),
            Self::Remove { id } | Self::TruncateAfter { after_id: id } => Some(id),
            Self::State { .. } => None,
        }
    }
}

impl From<Entry> for Change {
    fn from(Entry { message, is_final }: Entry) -> Self {
        Self::Put { message, is_final }
    }
}

/// serde buffers a tagged enum's fields as values, which raw JSON does not survive.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyChange {
    op: String,
    message: Option<Message>,
    r#final: Option<bool>,
    id: Option<String>,
    after_id: Option<String>,
    value: Option<Json>,
}

impl TryFrom<AnyChange> for Change {
    type Error = &'static str;

    fn try_from(any: AnyChange) -> Result<Self, Self::Error> {
        let is_final = any.r#final.unwrap_or(true);
        match any.op.as_str() {
            "put" => any.message.map(|message| Self::Put { message, is_final }),
            "remove" => any.id.map(|id| Self::Remove { id }),
            "truncateAfter" => any.after_id.map(|after_id| Self::TruncateAfter { after_id }),
            "state" => Some(Self::State { value: any.value }),
            _ => None,
        }
        .ok_or("expected a put, remove, truncateAfter or state change, with its field")
    }
}

/// Why a save happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// The question, before the model runs.
    TurnStart,
    /// The finished answer.
    TurnComplete,
    /// A turn that failed or was stopped.
    TurnError,
    /// An edit outside a turn, such as an undo.
    Action,
    /// A new summary in the state.
    Compaction,
    /// What was recovered after a crash.
    Recovery,
}

/// One save, told twice: a row store applies `changes`, a document store writes `transcript`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Changeset {
    /// Why the save happens.
    pub reason: Reason,
    /// What changed since the last successful save, in order.
    pub changes: Vec<Change>,
    /// The whole transcript after those changes.
    pub transcript: Arc<Transcript>,
    /// A cursor that is not set keeps its stored value.
    #[serde(default, skip_serializing_if = "Cursors::is_empty")]
    pub cursors: Cursors,
    /// The keys of the chat's metadata to set or, where they are `null`, to remove.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

impl Changeset {
    /// A save that leaves the cursors and the metadata as they are.
    pub fn new(
        reason: Reason,
        changes: Vec<Change>,
        transcript: impl Into<Arc<Transcript>>,
    ) -> Self {
        let (cursors, metadata) = Default::default();
        Self { reason, changes, transcript: transcript.into(), cursors, metadata }
    }

    /// The same save, at these cursors.
    #[must_use]
    pub fn with_cursors(self, cursors: Cursors) -> Self {
        Self { cursors, ..self }
    }

    /// The same save, with this change to the metadata.
    #[must_use]
    pub fn with_metadata(self, metadata: Metadata) -> Self {
        Self { metadata, ..self }
    }
}

/// Applies `changes` to a transcript, in order.
pub fn reduce(mut transcript: Transcript, changes: &[Change]) -> Transcript {
    let Transcript { entries, state } = &mut transcript;
    // A run of puts or of removes takes one pass over the entries.
    for run in changes.chunk_by(|a, b| discriminant(a) == discriminant(b)) {
        let mut positions: HashMap<&str, Option<usize>> =
            run.iter().filter_map(Change::id).map(|id| (id, None)).collect();
        for (at, entry) in entries.iter().enumerate() {
            if let Some(position) = positions.get_mut(entry.id()) {
                position.get_or_insert(at);
            }
        }
        if matches!(run[0], Change::Remove { .. }) {
            entries.retain(|entry| !positions.contains_key(entry.id()));
        }
        for change in run {
            match change {
                Change::Put { message, is_final } => {
                    let entry = Entry { is_final: *is_final, message: message.clone() };
                    let at =
                        *positions.entry(message.id()).or_default().get_or_insert(entries.len());
                    match entries.get_mut(at) {
                        Some(old) => *old = entry,
                        None => entries.push(entry),
                    }
                }
                Change::Remove { .. } => {}
                Change::TruncateAfter { after_id } => {
                    entries.truncate(positions[after_id.as_str()].map_or(usize::MAX, |at| at + 1));
                }
                Change::State { value } => *state = value.clone().and_then(Json::non_null),
            }
        }
    }
    transcript
}
