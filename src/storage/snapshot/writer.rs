//! What one writer knows of one chat. No I/O happens here.

use std::{fmt, sync::Arc};

use super::{erased::Erased, fingerprints::Fingerprints, frame_cache::FrameCache, now_millis};
use crate::{
    Cursors, Scope, Snapshot, Transcript,
    backend::{Object, Revision},
    format::{Decoded, Header, Lineage, Migration, WriteId},
    transcript::merge,
};

/// At most one of a writer's unconfirmed attempts can land, nearly always the first or the last.
const UNCONFIRMED_KEPT: usize = 32;

/// What one writer has seen of one chat: an opaque handle to pass to its load and to each save.
///
/// A [`Conversation`](crate::Conversation) holds its own. A new one has seen nothing, so its saves
/// remove nothing: losing a handle may cost a GET and an undo, never a message.
#[derive(Default)]
pub struct Writer {
    /// The object that the rest is about.
    place: String,
    id: [u8; 8],
    attempts: u32,
    /// What this writer last loaded or saved.
    base: Snapshot,
    /// What it last read or wrote. Until then, it takes the chat to be missing.
    stored: Stored,
    /// The chat's epoch when this writer last saw an object.
    epoch: Option<[u8; 8]>,
    /// Attempts that may have landed, or may yet.
    unconfirmed: Vec<Unconfirmed>,
    erased: Erased,
    pub(super) frames: FrameCache,
    /// The storage being migrated from has told this writer that it has no such chat.
    old_is_empty: bool,
}

struct Stored {
    revision: Option<Revision>,
    lineage: Lineage,
    migration: Migration,
    snapshot: Snapshot,
}

impl Default for Stored {
    fn default() -> Self {
        Self {
            revision: None,
            lineage: Lineage::default(),
            migration: Migration::AwaitsHistory,
            snapshot: Snapshot::default(),
        }
    }
}

/// One try at a save.
pub(super) struct Attempt {
    pub header: Header,
    pub merged: Snapshot,
    next_base: Snapshot,
}

struct Unconfirmed {
    attempt: u32,
    /// Its condition: it can land for as long as the object is at this revision.
    over: Option<Revision>,
    epoch: [u8; 8],
    next_base: Snapshot,
    /// What it added to the base, once the writer has shrunk.
    added: Fingerprints,
}

impl Writer {
    /// A writer that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Roughly the bytes of memory that this writer keeps alive, the chat's messages included.
    pub fn memory_len(&self) -> usize {
        let frames = self.frames.get();
        let lists = 1 + self.unconfirmed.len() + usize::from(self.base != self.stored.snapshot);
        let entries = lists * size_of_val(self.stored.snapshot.entries());
        size_of::<Self>()
            + frames.raw_len()
            + frames.compressed_len()
            + entries
            + self.erased.memory_len()
            + self.unconfirmed.iter().map(|sent| sent.added.memory_len()).sum::<usize>()
    }

    /// Gives up nearly all the memory, at the cost of a GET and perhaps an undo. Unlike a new writer,
    /// it still spares others' edits, and brings nothing back if the chat is deleted.
    pub fn shrink(&mut self) {
        let mut erased = std::mem::take(&mut self.erased);
        erased.remember(&self.base);
        let cursors_of =
            |chat: &Snapshot| Snapshot::new(Transcript::default(), chat.cursors.clone());
        let mut unconfirmed = std::mem::take(&mut self.unconfirmed);
        for sent in &mut unconfirmed {
            sent.added.add_beyond(&self.base, &sent.next_base);
            sent.next_base = cursors_of(&sent.next_base);
        }
        let (place, base) = (std::mem::take(&mut self.place), cursors_of(&self.base));
        let Self { id, attempts, epoch, .. } = *self;
        *self = Self { place, id, attempts, base, epoch, unconfirmed, erased, ..Self::default() };
    }

    /// Says that the transcript and state were emptied, so that nothing in the next save can be left
    /// over from a deleted chat, however alike it looks.
    pub fn start_over(&mut self) {
        self.erased = Erased::started_over();
    }

    pub(super) fn of(place: String) -> Self {
        Self { place, id: random_id(), ..Self::default() }
    }

    /// Starts afresh if this writer was last used on another chat or storage.
    pub(super) fn bind(&mut self, place: String) {
        if self.place != place {
            *self = Self::of(place);
        }
    }

    pub(super) fn revision(&self) -> Option<&Revision> {
        self.stored.revision.as_ref()
    }

    pub(super) fn next_attempt(&self) -> u32 {
        self.attempts + 1
    }

    /// Takes note of what a read found, and returns the attempt of this writer's that had landed.
    pub(super) fn observe(&mut self, found: Option<(Object, Decoded)>) -> Option<u32> {
        let (object, decoded) = found.unzip();
        let revision = object.map(|object| object.revision);
        let Decoded { header, snapshot, frames } = decoded.unwrap_or_default();

        let own_write = header.lineage.writes.iter().find(|write| write.writer == self.id);
        let own_attempt = own_write.map(|write| write.attempt);
        let landed = self.unconfirmed.iter().position(|sent| Some(sent.attempt) == own_attempt);
        let landed = landed.map(|at| {
            let sent = self.unconfirmed.remove(at);
            (self.base, self.epoch) = (sent.next_base, Some(sent.epoch));
            self.erased.landed(sent.added);
            sent.attempt
        });
        self.unconfirmed.retain(|sent| sent.over == revision);

        let epoch = revision.as_ref().map(|_| header.lineage.epoch);
        // A base from the storage being migrated from has no epoch. It was deleted if the chat
        // awaits no history and yet has none of it.
        let is_deleted = epoch != self.epoch
            && (self.epoch.is_none() || epoch != Some(Lineage::UNKNOWN_EPOCH))
            && (self.epoch.is_some()
                || header.deleted
                || (header.migration != Migration::AwaitsHistory
                    && self.erased.is_all_gone(&self.base, &snapshot)));
        if is_deleted {
            self.base = self.erased.erase(&self.base, &snapshot);
        }
        self.epoch = epoch;
        self.frames.set(frames);
        let migration =
            if revision.is_none() { Migration::AwaitsHistory } else { header.migration };
        self.stored = Stored { revision, lineage: header.lineage, migration, snapshot };
        landed
    }

    /// Makes the stored chat the base, as a load does by handing it to the writer.
    pub(super) fn accept_stored(&mut self) -> Snapshot {
        self.base = self.stored.snapshot.clone();
        self.base.clone()
    }

    pub(super) fn awaits_history(&self) -> bool {
        self.stored.migration == Migration::AwaitsHistory && !self.old_is_empty
    }

    /// Puts the old storage's history in front of the stored chat. The next save keeps it there.
    pub(super) fn inherit(&mut self, old: &Snapshot) {
        self.old_is_empty = old.is_empty();
        if !self.old_is_empty {
            self.stored.snapshot = merge(&Snapshot::default(), &self.stored.snapshot, old);
            self.stored.migration = Migration::HidesOldCopy;
        }
    }

    pub(super) fn prepare(&mut self, scope: &Scope, mine: &Snapshot, migrating: bool) -> Attempt {
        let mine = self.erased.withhold(&self.base, mine);
        let merged = merge(&self.base_for(&mine), &mine, &self.stored.snapshot);
        let next_base = next_base(&self.base, &mine, &merged);

        self.attempts += 1;
        let is_new = self.stored.revision.is_none();
        let mut lineage =
            self.stored.lineage.then(WriteId { writer: self.id, attempt: self.attempts });
        if is_new {
            lineage.epoch = random_id();
        }
        let header = Header {
            chat_id: scope.chat_id.clone(),
            tenant: scope.tenant.clone(),
            lineage,
            saved_at: now_millis(),
            migration: if is_new && !migrating { Migration::None } else { self.stored.migration },
            ..Header::default()
        };
        Attempt { header, merged, next_base }
    }

    /// A writer that has shrunk has no base, so all that it holds would count as new, and its old
    /// copy of a message would replace another writer's edit.
    fn base_for(&self, mine: &Snapshot) -> Snapshot {
        let remembered = self.erased.remembered();
        if remembered.entries.is_empty() || !self.base.entries().is_empty() {
            return self.base.clone();
        }
        let entries = remembered.outdated(mine, &self.stored.snapshot);
        Snapshot::new(Transcript { entries, state: None }, self.base.cursors.clone())
    }

    pub(super) fn send(&mut self, attempt: &Attempt) {
        if self.unconfirmed.len() == UNCONFIRMED_KEPT {
            self.unconfirmed.remove(UNCONFIRMED_KEPT / 2);
        }
        self.unconfirmed.push(Unconfirmed {
            attempt: self.attempts,
            over: self.stored.revision.clone(),
            epoch: attempt.header.lineage.epoch,
            next_base: attempt.next_base.clone(),
            added: Fingerprints::default(),
        });
    }

    pub(super) fn confirm(
        &mut self,
        Attempt { header, merged, next_base }: Attempt,
        revision: Revision,
    ) {
        let Header { lineage, migration, .. } = header;
        self.unconfirmed.clear();
        self.erased.confirmed();
        (self.base, self.epoch) = (next_base, Some(lineage.epoch));
        self.stored = Stored { revision: Some(revision), lineage, migration, snapshot: merged };
    }
}

/// `mine`, except that a change that the merge did not take is still a change at the next save.
fn next_base(base: &Snapshot, mine: &Snapshot, merged: &Snapshot) -> Snapshot {
    let transcript = if merged.state() == mine.state() || mine.state() == base.state() {
        Arc::clone(&mine.transcript)
    } else {
        Arc::new(Transcript { entries: mine.entries().to_vec(), state: base.state().cloned() })
    };
    // The cursors of a writer that the chat has outgrown get no second chance.
    let outgrown = merged.entries().len() > mine.entries().len();
    let settled = |cursor: fn(&Cursors) -> &Option<String>| {
        cursor(&mine.cursors)
            .clone()
            .filter(|mine| outgrown || cursor(&merged.cursors).as_ref() == Some(mine))
    };
    let cursors = Cursors {
        last_out_event_id: settled(|cursors| &cursors.last_out_event_id),
        last_in_event_id: settled(|cursors| &cursors.last_in_event_id),
    };
    Snapshot { transcript, cursors: cursors.or(&base.cursors) }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("place", &self.place).finish_non_exhaustive()
    }
}

/// From the operating system, so that processes restored from one checkpoint still differ.
pub(crate) fn random_id() -> [u8; 8] {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low).to_le_bytes()
}
