//! What one run of an agent holds and has done, as it would tell it. It knows nothing of merging.

use std::collections::BTreeSet;

use super::chat::{Chat, Note, Summary};

#[derive(Clone, Default)]
pub struct Agent {
    pub id: u32,
    pub host: usize,
    /// It saves through the seam that has no handle.
    pub is_run: bool,
    pub chat: Chat,
    /// What it loaded, or last saved with success.
    pub acknowledged: Chat,
    /// Every version that it has loaded or written.
    pub seen: BTreeSet<Note>,
    /// What it has written. The answer that it replays after a failed load is among them.
    pub written: BTreeSet<Note>,
    pub replayed: Option<Note>,
    /// The ids that it has removed.
    pub undone: BTreeSet<u32>,
    /// How often it has dropped all that it held, a deleted answer that it replayed aside.
    pub emptied: u32,
    /// How many deletions there had been when it first tried to save.
    pub first_saved_in: Option<u32>,
    pub saves: u32,
    pub load_failed: bool,
}

impl Agent {
    pub fn loaded(&mut self, chat: Chat) {
        self.seen.extend(&chat.notes);
        (self.acknowledged, self.chat) = (chat.clone(), chat);
    }

    /// The last answer, from its output stream: after a failed load, or after a run was killed.
    pub fn replay(&mut self, answer: Option<Note>) {
        self.replayed = answer;
        self.written.extend(answer);
        self.chat.notes.extend(answer);
    }

    pub fn append(&mut self, note: Note) {
        self.write(note);
        self.chat.notes.push(note);
        if note.is_answer() {
            self.chat.cursor = Some(note.id().to_string());
        }
    }

    /// Edits a message, continues a partial or finishes it.
    pub fn rewrite(&mut self, at: usize, version: u32, is_final: bool) {
        self.chat.notes[at] = Note(self.chat.notes[at].id(), version, is_final);
        self.write(self.chat.notes[at]);
        self.chat.summary.take_if(|covered| at < covered.0.len());
    }

    pub fn truncate(&mut self, len: usize) {
        self.undone.extend(self.chat.notes.drain(len..).map(Note::id));
        self.chat.summary.take_if(|covered| len < covered.0.len());
        let deleted = self.replayed.filter(|_| !self.load_failed).map(Note::id);
        self.emptied += u32::from(self.chat.notes.iter().all(|note| Some(note.id()) == deleted));
    }

    pub fn summarise(&mut self, version: u32) {
        self.chat.summary = Some(Summary(self.chat.notes.clone(), version));
    }

    fn write(&mut self, note: Note) {
        self.seen.insert(note);
        self.written.insert(note);
    }
}
