//! What one run of an agent holds and has done, as it would tell it. It knows nothing of merging.

use std::collections::BTreeSet;

use crate::{Cursors, Entry, Json, Message, Snapshot, Transcript};

/// One version of a message. No two versions share a number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub id: u32,
    pub version: u32,
    pub is_final: bool,
}

impl std::fmt::Debug for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}v{}{}", self.id, self.version, if self.is_final { "" } else { "?" })
    }
}

/// A snapshot in numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    pub notes: Vec<Note>,
    /// The state is a summary: the ids that it tells of.
    pub summary: Option<Vec<u32>>,
    pub cursor: Option<String>,
}

impl Chat {
    pub fn of(snapshot: &Snapshot) -> Self {
        let note = |entry: &Entry| {
            let (_, version) = entry.message.as_str().rsplit_once(':').unwrap();
            let version = version.trim_end_matches('}').parse().unwrap();
            Note { id: entry.id().parse().unwrap(), version, is_final: entry.is_final }
        };
        Self {
            notes: snapshot.entries().iter().map(note).collect(),
            summary: snapshot.state().map(|state| state.to_value().unwrap()),
            cursor: snapshot.cursors.last_out_event_id.clone(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let entry = |&Note { id, version, is_final }: &Note| {
            let message = Message::parse(&format!(r#"{{"id":"{id}","v":{version}}}"#)).unwrap();
            Entry { is_final, message }
        };
        let entries = self.notes.iter().map(entry).collect();
        let state = self.summary.as_ref().map(|ids| Json::from_value(ids).unwrap());
        let cursors = Cursors { last_out_event_id: self.cursor.clone(), last_in_event_id: None };
        Snapshot::new(Transcript { entries, state }, cursors)
    }

    pub fn find(&self, id: u32) -> Option<&Note> {
        self.notes.iter().find(|note| note.id == id)
    }
}

#[derive(Clone, Default)]
pub struct Agent {
    pub chat: Chat,
    /// Every version that it has ever held.
    pub seen: BTreeSet<Note>,
    /// What it has written since its last acknowledged save.
    pub unsaved: BTreeSet<Note>,
    /// What it has undone with a handle that knew of it.
    pub undone: BTreeSet<Note>,
    /// Its handle has lost track of what it holds, until a save is acknowledged.
    pub is_adrift: bool,
    /// A message that it has from outside the storage, and has not saved yet.
    pub replayed: Option<u32>,
}

impl Agent {
    pub fn loaded(chat: Chat) -> Self {
        Self { seen: chat.notes.iter().copied().collect(), chat, ..Self::default() }
    }

    /// After a failed load, a run has at most the last message, from its output stream.
    pub fn without_history(replayed: Option<Note>) -> Self {
        let chat = Chat { notes: replayed.into_iter().collect(), ..Chat::default() };
        Self { is_adrift: true, replayed: replayed.map(|note| note.id), ..Self::loaded(chat) }
    }

    pub fn append(&mut self, version: u32, is_final: bool) {
        let note = self.write(Note { id: version, version, is_final });
        self.chat.notes.push(note);
        self.chat.cursor = Some(version.to_string());
    }

    /// Edits a message, continues a partial or finishes it.
    pub fn rewrite(&mut self, at: usize, version: u32, is_final: bool) {
        self.chat.notes[at] = self.write(Note { id: self.chat.notes[at].id, version, is_final });
    }

    pub fn undo(&mut self) {
        let Some(note) = self.chat.notes.pop() else { return };
        self.chat.summary.take_if(|ids| ids.contains(&note.id));
        if !self.is_adrift {
            self.undone.insert(note);
        }
    }

    pub fn summarise(&mut self) {
        self.chat.summary = Some(self.chat.notes.iter().map(|note| note.id).collect());
    }

    pub fn lose_handle(&mut self) {
        self.is_adrift = true;
        self.undone.clear();
    }

    pub fn acknowledged(&mut self) {
        self.unsaved.clear();
        (self.is_adrift, self.replayed) = (false, None);
    }

    fn write(&mut self, note: Note) -> Note {
        self.seen.insert(note);
        self.unsaved.insert(note);
        note
    }
}
