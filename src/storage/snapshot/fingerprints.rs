//! What a writer keeps of messages that it no longer holds.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use crate::{
    Entry, Json, Snapshot,
    transcript::{Identity, common_len},
};

/// Enough of a chat to know its content again, without holding any.
#[derive(Default)]
pub(super) struct Fingerprints {
    /// A checksum of each message, by the hash of its identity.
    pub entries: HashMap<u64, u32>,
    /// How many there are of each message that has no id.
    pub copies: HashMap<u64, usize>,
    pub state: Option<u32>,
}

impl Fingerprints {
    /// Adds `chat`, less the entries that it opens with in common with `known`.
    pub fn add_beyond(&mut self, known: &Snapshot, chat: &Snapshot) {
        let added = &chat.entries()[common_len(known.entries(), chat.entries())..];
        self.entries.extend(added.iter().map(fingerprint));
        for entry in added.iter().filter(|entry| entry.id().is_empty()) {
            *self.copies.entry(identity(entry)).or_default() += 1;
        }
        self.state = chat.state().map(state_checksum).or(self.state);
    }

    pub fn absorb(&mut self, more: Self) {
        self.entries.extend(more.entries);
        for (identity, count) in more.copies {
            *self.copies.entry(identity).or_default() += count;
        }
        self.state = more.state.or(self.state);
    }

    /// The entries of `mine` that are still as they were, while `stored` has another version.
    pub fn outdated(&self, mine: &Snapshot, stored: &Snapshot) -> Vec<Entry> {
        let (mine_by_id, stored_by_id) = (unique_by_id(mine), unique_by_id(stored));
        let is_outdated = |entry: &&Entry| {
            let theirs =
                mine_by_id[entry.id()].and(stored_by_id.get(entry.id()).copied().flatten());
            theirs.is_some_and(|theirs| theirs != *entry)
                && self.entries.get(&identity(entry)) == Some(&checksum(entry))
        };
        let with_id = mine.entries().iter().filter(|entry| !entry.id().is_empty());
        with_id.filter(is_outdated).cloned().collect()
    }

    pub fn memory_len(&self) -> usize {
        size_of::<(u64, u32)>() * (self.entries.capacity() + self.copies.capacity())
    }
}

/// `None` for an id that is repeated.
fn unique_by_id(chat: &Snapshot) -> HashMap<&str, Option<&Entry>> {
    let mut by_id = HashMap::new();
    for entry in chat.entries() {
        by_id.entry(entry.id()).and_modify(|only| *only = None).or_insert(Some(entry));
    }
    by_id
}

pub(super) fn fingerprint(entry: &Entry) -> (u64, u32) {
    (identity(entry), checksum(entry))
}

pub(super) fn identity(entry: &Entry) -> u64 {
    let mut hasher = DefaultHasher::new();
    Identity::of(entry).hash(&mut hasher);
    hasher.finish()
}

pub(super) fn checksum(entry: &Entry) -> u32 {
    crc32fast::hash(entry.message.as_str().as_bytes()) ^ u32::from(entry.is_final)
}

pub(super) fn state_checksum(state: &Json) -> u32 {
    crc32fast::hash(state.as_str().as_bytes())
}
