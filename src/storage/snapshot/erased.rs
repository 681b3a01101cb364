//! Keeps a deleted chat's content out of the saves of a writer that still holds it.
//!
//! The conflict rule alone would let it return through an edit of an old message, a partial answer
//! that finishes, or a summary in the state.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use crate::{Entry, Json, Snapshot, Transcript, transcript::Identity};

#[derive(Default)]
pub(super) struct Erased {
    /// What was deleted.
    deleted: Fingerprints,
    /// The base of a writer that has shrunk: it joins `deleted` if the chat turns out to be.
    remembered: Fingerprints,
}

#[derive(Default)]
struct Fingerprints {
    /// A checksum of each message, by the hash of its identity.
    entries: HashMap<u64, u32>,
    state: Option<u32>,
}

impl Fingerprints {
    fn add(&mut self, chat: &Snapshot) {
        self.entries.extend(chat.entries().iter().map(|entry| (identity(entry), checksum(entry))));
        self.state = chat.state().map(state_checksum).or(self.state);
    }
}

impl Erased {
    /// Records that `base` was deleted, bar what is `stored` again, and returns what is left of it.
    pub fn erase(&mut self, base: &Snapshot, stored: &Snapshot) -> Snapshot {
        self.remember(base);
        let Fingerprints { entries, state } = std::mem::take(&mut self.remembered);
        let back: HashSet<u64> = stored.entries().iter().map(identity).collect();
        self.deleted.entries.extend(entries.into_iter().filter(|(id, _)| !back.contains(id)));
        self.deleted.state = state.or(self.deleted.state);
        self.without_deleted(base)
    }

    /// `mine`, less the deleted messages and any state that may tell of them.
    pub fn withhold(&mut self, mine: &Snapshot) -> Snapshot {
        if self.deleted.entries.is_empty() && self.deleted.state.is_none() {
            return mine.clone();
        }
        let state = mine.state().map(state_checksum);
        let is_deleted =
            |entry: &Entry| self.deleted.entries.get(&identity(entry)) == Some(&checksum(entry));
        if !mine.entries().iter().any(is_deleted) {
            // The writer has started over, and may well use the same ids again.
            self.deleted.entries = HashMap::new();
            if state.is_none() || state != self.deleted.state {
                self.deleted.state = None;
                return mine.clone();
            }
        }
        self.deleted.state = state;
        self.without_deleted(mine)
    }

    pub fn remember(&mut self, base: &Snapshot) {
        self.remembered.add(base);
    }

    pub fn forget_remembered(&mut self) {
        self.remembered = Fingerprints::default();
    }

    pub fn memory_len(&self) -> usize {
        size_of::<(u64, u32)>()
            * (self.deleted.entries.capacity() + self.remembered.entries.capacity())
    }

    fn without_deleted(&self, chat: &Snapshot) -> Snapshot {
        let kept = chat
            .entries()
            .iter()
            .filter(|entry| !self.deleted.entries.contains_key(&identity(entry)));
        Snapshot::new(
            Transcript { entries: kept.cloned().collect(), state: None },
            chat.cursors.clone(),
        )
    }
}

fn identity(entry: &Entry) -> u64 {
    let mut hasher = DefaultHasher::new();
    Identity::of(entry).hash(&mut hasher);
    hasher.finish()
}

fn checksum(entry: &Entry) -> u32 {
    crc32fast::hash(entry.message.as_str().as_bytes())
}

fn state_checksum(state: &Json) -> u32 {
    crc32fast::hash(state.as_str().as_bytes())
}
