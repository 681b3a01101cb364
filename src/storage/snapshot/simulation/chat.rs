//! A chat in numbers.

use serde::{Deserialize, Serialize};

use crate::transcript::{Cursors, Entry, Json, Message, Snapshot, Transcript, state};

/// One version of a message. No two versions share a number. Answers have odd ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Note(pub u32, pub u32, pub bool);

impl Note {
    pub fn id(self) -> u32 {
        self.0
    }

    pub fn is_final(self) -> bool {
        self.2
    }

    pub fn is_answer(self) -> bool {
        self.0 % 2 == 1
    }
}

impl std::fmt::Debug for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}v{}{}", self.0, self.1, if self.2 { "" } else { "?" })
    }
}

/// A state: the first notes as they were, and a number that no other summary has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary(pub Vec<Note>, pub u32);

/// What the storage being migrated from holds.
pub const HISTORY: [Note; 2] = [Note(1000, 0, true), Note(1001, 0, true)];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    pub notes: Vec<Note>,
    pub summary: Option<Summary>,
    pub cursor: Option<String>,
}

impl Chat {
    pub fn of(snapshot: &Snapshot) -> Self {
        let note = |entry: &Entry| {
            let (_, version) = entry.message.as_str().rsplit_once(':').unwrap();
            let version = version.trim_end_matches('}').parse().unwrap();
            Note(entry.id().parse().unwrap(), version, entry.is_final)
        };
        let summary = |stored| serde_json::from_str(state::unwrap(stored).unwrap().1).unwrap();
        Self {
            notes: snapshot.entries().iter().map(note).collect(),
            summary: snapshot.state().map(summary),
            cursor: snapshot.cursors.last_out_event_id.clone(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let entry = |&note @ Note(id, version, is_final): &Note| {
            let role = if note.is_answer() { "assistant" } else { "user" };
            let json = format!(r#"{{"id":"{id}","role":"{role}","v":{version}}}"#);
            Entry { is_final, message: Message::trusted(&id.to_string(), &json) }
        };
        let state = self.summary.as_ref().map(|summary| {
            state::wrap(
                &Json::from_value(summary).unwrap(),
                &summary.0.last().unwrap().id().to_string(),
            )
        });
        let cursors = Cursors { last_out_event_id: self.cursor.clone(), last_in_event_id: None };
        Snapshot::new(
            Transcript { entries: self.notes.iter().map(entry).collect(), state },
            cursors,
        )
    }

    pub fn find(&self, id: u32) -> Option<Note> {
        self.notes.iter().copied().find(|note| note.id() == id)
    }

    /// With the old storage's messages in front, in this chat's version where it has one.
    pub fn after_history(&self) -> Vec<Note> {
        let old = HISTORY.iter().map(|note| self.find(note.id()).unwrap_or(*note));
        old.chain(self.notes.iter().copied().filter(|note| note.id() < HISTORY[0].id())).collect()
    }
}
