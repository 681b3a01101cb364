//! Keeps a deleted chat's content out of the saves of a writer that still holds it.
//!
//! The conflict rule alone would let it return through an edit of an old message, a partial answer
//! that finishes, or a summary in the state.

use std::collections::HashSet;

use super::fingerprints::{Fingerprints, checksum, fingerprint, identity, state_checksum};
use crate::{Entry, Snapshot, Transcript};

#[derive(Default)]
pub(super) struct Erased {
    /// What was deleted.
    deleted: Fingerprints,
    /// The base of a writer that has shrunk: it joins `deleted` if the chat turns out to be.
    remembered: Fingerprints,
    /// The writer has dropped all that it held, and has not saved since.
    started_over: bool,
}

impl Erased {
    pub fn started_over() -> Self {
        Self { started_over: true, ..Self::default() }
    }

    /// Records that `base` was deleted, bar what is `stored` again, and returns what is left of it.
    pub fn erase(&mut self, base: &Snapshot, stored: &Snapshot) -> Snapshot {
        if self.started_over {
            return Snapshot::new(Transcript::default(), base.cursors.clone());
        }
        self.remember(base);
        let Fingerprints { mut entries, copies, state } = std::mem::take(&mut self.remembered);
        let had_entries = !entries.is_empty();
        // The id alone would not do: a new chat may use it for another message.
        let back: HashSet<_> = stored.entries().iter().map(fingerprint).collect();
        entries.retain(|&id, &mut checksum| !back.contains(&(id, checksum)));
        let is_restored =
            had_entries && entries.is_empty() && stored.state().map(state_checksum) == state;
        if !is_restored {
            self.deleted.absorb(Fingerprints { entries, copies, state });
        }
        self.without_deleted(base)
    }

    /// Whether this writer has held messages, and `stored` has none of them.
    pub fn is_all_gone(&self, base: &Snapshot, stored: &Snapshot) -> bool {
        let remembered = self.remembered.entries.keys().copied();
        let held: HashSet<u64> = base.entries().iter().map(identity).chain(remembered).collect();
        !held.is_empty() && !stored.entries().iter().any(|entry| held.contains(&identity(entry)))
    }

    /// `mine`, less the deleted messages and any state that may tell of them.
    pub fn withhold(&mut self, base: &Snapshot, mine: &Snapshot) -> Snapshot {
        if self.deleted.entries.is_empty() && self.deleted.state.is_none() {
            return mine.clone();
        }
        let state = mine.state().map(state_checksum);
        let is_deleted = |entry: &&Entry| self.deleted.entries.contains_key(&identity(entry));
        // Whether this is still the conversation that the writer saved since the deletion.
        let goes_on =
            mine.entries().iter().find(|entry| !is_deleted(entry)).is_some_and(|oldest| {
                base.entries().contains(oldest)
                    || self.remembered.entries.contains_key(&identity(oldest))
            });
        let mut holds_deleted = false;
        for entry in mine.entries() {
            if let Some(known) = self.deleted.entries.get_mut(&identity(entry)) {
                // Following an edit keeps it withheld when the messages around it have gone.
                let checksum = checksum(entry);
                holds_deleted |= std::mem::replace(known, checksum) == checksum || goes_on;
            }
        }
        if !holds_deleted {
            // The writer may well use the same ids again. But its summary of the deleted messages
            // may be growing on, so only an empty state shows that that has gone too.
            let tells = self.deleted.state.is_some() && state.is_some();
            self.deleted = Fingerprints::default();
            if !tells {
                return mine.clone();
            }
        }
        self.deleted.state = state;
        self.without_deleted(mine)
    }

    pub fn remember(&mut self, base: &Snapshot) {
        self.remembered.add_beyond(&Snapshot::default(), base);
    }

    pub fn remembered(&self) -> &Fingerprints {
        &self.remembered
    }

    /// An attempt has turned out to have landed, and `added` is what it added while shrunk.
    pub fn landed(&mut self, added: Fingerprints) {
        self.remembered.absorb(added);
        self.started_over = false;
    }

    /// A save has succeeded, so the writer has a whole base again.
    pub fn confirmed(&mut self) {
        self.remembered = Fingerprints::default();
        self.started_over = false;
    }

    pub fn memory_len(&self) -> usize {
        self.deleted.memory_len() + self.remembered.memory_len()
    }

    fn without_deleted(&self, chat: &Snapshot) -> Snapshot {
        // With no id, a second "yes" looks like a deleted one. The oldest are the deleted ones.
        let mut copies = self.deleted.copies.clone();
        let mut is_deleted = |id| {
            let is_left = |left: &mut usize| std::mem::replace(left, left.saturating_sub(1)) > 0;
            self.deleted.entries.contains_key(&id) && copies.get_mut(&id).is_none_or(is_left)
        };
        let entries =
            chat.entries().iter().filter(|entry| !is_deleted(identity(entry))).cloned().collect();
        Snapshot::new(Transcript { entries, state: None }, chat.cursors.clone())
    }
}
