//! What one writer knows of one chat. No I/O happens here.

use std::{fmt, sync::Arc};

use super::{erased::Erased, frame_cache::FrameCache, now_millis};
use crate::{
    Scope, Snapshot, Transcript,
    backend::{Object, Stamp},
    format::{Decoded, Header, Lineage, WriteId},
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
    stamp: Option<Stamp>,
    lineage: Lineage,
    awaits_history: bool,
    snapshot: Snapshot,
}

impl Default for Stored {
    fn default() -> Self {
        Self {
            stamp: None,
            lineage: Lineage::default(),
            awaits_history: true,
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
    epoch: [u8; 8],
    next_base: Snapshot,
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
    }

    /// Gives up nearly all the memory, at the cost of a lost handle, but still brings nothing back
    /// if the chat is deleted.
    pub fn shrink(&mut self) {
        let mut erased = std::mem::take(&mut self.erased);
        erased.remember(&self.base);
        let base = Snapshot::new(Transcript::default(), self.base.cursors.clone());
        *self =
            Self { epoch: self.epoch, erased, base, ..Self::of(std::mem::take(&mut self.place)) };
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

    pub(super) fn stamp(&self) -> Option<&Stamp> {
        self.stored.stamp.as_ref()
    }

    pub(super) fn next_attempt(&self) -> u32 {
        self.attempts + 1
    }

    /// Takes note of what a read found, and returns the attempt of this writer's that had landed.
    pub(super) fn observe(&mut self, found: Option<(Object, Decoded)>) -> Option<u32> {
        let (object, decoded) = found.unzip();
        let stamp = object.map(|object| object.stamp);
        let Decoded { header, snapshot, frames } = decoded.unwrap_or_default();

        let own_write = header.lineage.writes.iter().find(|write| write.writer == self.id);
        let landed =
            self.unconfirmed.iter().find(|sent| Some(sent.attempt) == own_write.map(|w| w.attempt));
        let landed = landed.map(|sent| {
            (self.base, self.epoch) = (sent.next_base.clone(), Some(sent.epoch));
            sent.attempt
        });
        if stamp != self.stored.stamp {
            self.unconfirmed.clear();
        }

        let epoch = stamp.as_ref().map(|_| header.lineage.epoch);
        if epoch != self.epoch && (self.epoch.is_some() || header.deleted) {
            self.base = self.erased.erase(&self.base, &snapshot);
        }
        self.epoch = epoch;
        self.frames.set(frames);
        let awaits_history = stamp.is_none() || header.awaits_history;
        self.stored = Stored { stamp, lineage: header.lineage, awaits_history, snapshot };
        landed
    }

    /// Makes the stored chat the base, as a load does by handing it to the writer.
    pub(super) fn accept_stored(&mut self) -> Snapshot {
        self.base = self.stored.snapshot.clone();
        self.base.clone()
    }

    pub(super) fn awaits_history(&self) -> bool {
        self.stored.awaits_history && !self.old_is_empty
    }

    /// Puts the old storage's history in front of the stored chat. The next save keeps it there.
    pub(super) fn inherit(&mut self, old: &Snapshot) {
        self.old_is_empty = old.is_empty();
        if !self.old_is_empty {
            self.stored.snapshot = merge(&Snapshot::default(), &self.stored.snapshot, old);
            self.stored.awaits_history = false;
        }
    }

    pub(super) fn prepare(&mut self, scope: &Scope, mine: &Snapshot, migrating: bool) -> Attempt {
        let mine = self.erased.withhold(mine);
        let merged = merge(&self.base, &mine, &self.stored.snapshot);
        // A change of state that the merge did not take is still a change at the next save.
        let transcript = if merged.state() == mine.state() || mine.state() == self.base.state() {
            Arc::clone(&mine.transcript)
        } else {
            Arc::new(Transcript {
                entries: mine.entries().to_vec(),
                state: self.base.state().cloned(),
            })
        };
        let next_base = Snapshot { transcript, cursors: mine.cursors.or(&self.base.cursors) };

        self.attempts += 1;
        let is_new = self.stored.stamp.is_none();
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
            awaits_history: self.stored.awaits_history && (migrating || !is_new),
            ..Header::default()
        };
        Attempt { header, merged, next_base }
    }

    pub(super) fn send(&mut self, attempt: &Attempt) {
        if self.unconfirmed.len() == UNCONFIRMED_KEPT {
            self.unconfirmed.remove(UNCONFIRMED_KEPT / 2);
        }
        let (epoch, next_base) = (attempt.header.lineage.epoch, attempt.next_base.clone());
        self.unconfirmed.push(Unconfirmed { attempt: self.attempts, epoch, next_base });
    }

    pub(super) fn confirm(&mut self, Attempt { header, merged, next_base }: Attempt, stamp: Stamp) {
        let Header { lineage, awaits_history, .. } = header;
        self.unconfirmed.clear();
        self.erased.forget_remembered();
        (self.base, self.epoch) = (next_base, Some(lineage.epoch));
        self.stored = Stored { stamp: Some(stamp), lineage, awaits_history, snapshot: merged };
    }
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
