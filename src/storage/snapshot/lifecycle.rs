//! The life of a key: what it can hold, what each operation makes of that, and who may write to it.
//! No I/O happens here.
//!
//! | | Missing | Live | Awaiting history | Deleted | Damaged |
//! |---|---|---|---|---|---|
//! | Save | begins | goes on | goes on | begins again | error |
//! | Import | begins | by force | by force | begins again | by force |
//! | Import of many | begins | by force | by force | stays | by force |
//! | Restore | goes back | goes back | goes back | error | goes back |
//! | Copy | copies | see [`may_copy_over`] | the same | stays | by force |
//! | Sync | copies | see [`sync`] | the same | stays, unless the source began anew from it | error |
//! | Delete | tombstone | tombstone | tombstone | new tombstone | by force |
//! | Prune | stays | tombstone | tombstone | stays, or is cleared | error |

pub(crate) mod sync;
#[cfg(test)]
mod tests;

use super::clock::{now_micros, now_millis, random_id};
use crate::{
    error::{Error, ErrorKind, Result},
    format::{Epoch, Header, Lineage, Migration, UNKNOWN_EPOCH},
    transcript::Cursors,
};

/// Whether an operation may write over what a chat's key holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Force {
    /// Stop at a chat that would be lost, and at an object that is unreadable.
    #[default]
    No,
    /// Go on. A blob of a newer format is still never overwritten.
    Yes,
}

/// What a key holds.
pub(crate) enum State<'a> {
    Missing,
    /// A chat, which may be awaiting its history from the storage being migrated from.
    Live(&'a Header),
    Deleted(&'a Header),
    Damaged(Error),
}

impl<'a> State<'a> {
    pub fn of(header: Option<&'a Header>) -> Self {
        match header {
            None => Self::Missing,
            Some(header) if header.deleted => Self::Deleted(header),
            Some(header) => Self::Live(header),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Save {
        is_migrating: bool,
    },
    Import(Force),
    /// One of many. It may be a rerun of a file from before an erasure.
    ImportLine(Force),
    /// With the header of the earlier version.
    Restore(&'a Header),
    /// With the header of the source.
    Copy(&'a Header, Force),
    /// With the header of the source, which may be a tombstone, and a digest of that store's URL.
    Sync {
        ours: &'a Header,
        source: u64,
    },
    Delete(Force),
    Prune,
}

/// The header to write, or `None` if the key stays as it is. The caller adds the chat's name, its
/// content and the write's id.
pub(crate) fn next(state: State<'_>, operation: Operation<'_>) -> Result<Option<Header>> {
    use {Force::Yes, Operation::*, State::*};
    Ok(Some(match (state, operation) {
        (Damaged(error), _) if error.kind() == ErrorKind::NewerFormat => return Err(error),

        (Missing, Save { is_migrating: false }) => begin(random_id(), Migration::None),
        (Missing, Save { is_migrating: true }) => begin(random_id(), Migration::AwaitsHistory),
        (Live(chat), Save { .. }) => go_on(chat),
        (Deleted(tombstone), Save { .. } | Import(_)) => Header {
            lineage: tombstone.lineage.clone(),
            reborn_at: now_millis(),
            ended: tombstone.ended.clone(),
            deleted_at: tombstone.deleted_at,
            probed: tombstone.probed,
            ..begin(tombstone.lineage.epoch, tombstone.migration)
        },

        // The command line cannot know of a migration, so only a save can rule an old copy out.
        (Missing, Import(_)) => begin(random_id(), Migration::HidesOldCopy),
        (Live(chat), Import(Yes)) => Header {
            migration: without_waiting(chat.migration),
            last_message_at: now_micros(),
            ..go_on(chat)
        },
        (Damaged(_), Import(Yes)) => begin(UNKNOWN_EPOCH, Migration::HidesOldCopy),
        (Live(_), Import(_)) => {
            return Err(ErrorKind::Conflict.because("it exists already, and was left as it is"));
        }

        (Live(found) | Deleted(found), ImportLine(_)) if found.was_deleted() => return Ok(None),
        (state, ImportLine(force)) => return next(state, Import(force)),

        (Missing | Damaged(_), Restore(version)) => go_on(version),
        (Live(chat), Restore(version))
            if !chat.was_deleted() || version.lineage.epoch == chat.lineage.epoch =>
        {
            // A version from before its history arrived has to ask for that again.
            let migration = if awaits_history(Some(version)) { version } else { chat }.migration;
            Header { last_message_at: version.last_message_at, migration, ..go_on(chat) }
        }
        // Such a version is what an interrupted erasure has left.
        (Live(_) | Deleted(_), Restore(_)) => {
            return Err(ErrorKind::NotFound.because("that version belongs to a deleted chat"));
        }

        (Live(theirs), Copy(ours, force)) if !may_copy_over(ours, theirs, force)? => {
            return Ok(None);
        }
        (Deleted(_), Copy(..)) => return Ok(None),
        (Missing | Live(_), Copy(ours, _)) | (Damaged(_), Copy(ours, Yes)) => {
            Header { copied: true, ..ours.clone() }
        }

        (Missing, Sync { ours, source }) => return Ok(sync::next(ours, None, source)),
        (Live(theirs) | Deleted(theirs), Sync { ours, source }) => {
            return Ok(sync::next(ours, Some(theirs), source));
        }

        // Over nothing, it keeps the chat from arriving from an old storage. Over a tombstone, it
        // stops a writer that has opened the id again and not yet saved.
        (Missing, Delete(_)) | (Damaged(_), Delete(Yes)) => Header {
            ended: Vec::new(),
            ..tombstone(&begin(UNKNOWN_EPOCH, Migration::HidesOldCopy))
        },
        (Live(earlier) | Deleted(earlier), Delete(_)) | (Live(earlier), Prune) => {
            tombstone(earlier)
        }
        (Missing | Deleted(_), Prune) => return Ok(None),

        (Damaged(error), _) => return Err(error),
    }))
}

/// Whether a prune may remove this object. It may not while it hides an old storage's copy.
pub(crate) fn may_clear(header: &Header) -> bool {
    header.deleted && header.migration == Migration::None
}

/// Whether the storage being migrated from may have history that the key lacks.
pub(crate) fn awaits_history(header: Option<&Header>) -> bool {
    header.is_none_or(|header| header.migration == Migration::AwaitsHistory)
}

/// The same tombstone at other cursors. Without them, a run that continues the chat's id would
/// replay the deleted answer from its stream.
pub(crate) fn with_cursors(tombstone: &Header, cursors: Cursors) -> Header {
    Header { cursors, saved_at: now_millis(), ..tombstone.clone() }
}

fn begin(epoch: Epoch, migration: Migration) -> Header {
    let last_message_at = now_micros();
    let now = last_message_at / 1000;
    let lineage = Lineage { epoch, writes: Vec::new() };
    Header {
        lineage,
        migration,
        saved_at: now,
        created_at: now,
        last_message_at,
        ..Header::default()
    }
}

fn go_on(chat: &Header) -> Header {
    Header { saved_at: now_millis(), copied: false, ..chat.clone() }
}

/// How many ended lives a tombstone has room for.
const ENDED_KEPT: usize = 4;

fn tombstone(earlier: &Header) -> Header {
    let mut ended = earlier.ended.clone();
    for life in earlier.lives().filter(|_| !earlier.deleted) {
        ended.retain(|other| *other != life);
        ended.insert(0, life);
    }
    ended.truncate(ENDED_KEPT);
    Header {
        ended,
        lineage: Lineage { epoch: random_id(), writes: earlier.lineage.writes.clone() },
        saved_at: now_millis(),
        deleted: true,
        deleted_at: now_micros(),
        migration: without_waiting(earlier.migration),
        cursors: earlier.cursors.clone(),
        probed: earlier.probed,
        ..Header::default()
    }
}

/// Content that replaces a chat takes no history in front of it.
fn without_waiting(migration: Migration) -> Migration {
    if migration == Migration::None { migration } else { Migration::HidesOldCopy }
}

/// A copy replaces an earlier save of the same chat. It replaces anything else only by force, and
/// never brings back a chat that the destination has erased.
pub(crate) fn may_copy_over(ours: &Header, theirs: &Header, force: Force) -> Result<bool> {
    let is_same_life = ours.lineage.epoch == theirs.lineage.epoch;
    let is_same_chat = is_same_life || ours.lineage.is_repaired();
    let has_ended = !theirs.copied || ours.lives().any(|life| theirs.ended.contains(&life));
    let is_erased = theirs.deleted || (theirs.was_deleted() && !is_same_life && has_ended);
    let is_earlier_copy = theirs.copied && theirs.saved_at <= ours.saved_at;
    if ours.lineage == theirs.lineage || is_erased {
        Ok(false)
    } else if force == Force::Yes {
        Ok(true)
    } else if theirs.lineage.includes(&ours.lineage) {
        Ok(false)
    } else if is_same_chat && (is_earlier_copy || ours.lineage.includes(&theirs.lineage)) {
        Ok(true)
    } else {
        Err(ErrorKind::Conflict.because("the destination has a different chat of this id"))
    }
}

/// How far two machines' clocks may differ, with the time that a write takes, in milliseconds.
const CLOCK_MARGIN: u64 = 60_000;

/// Which life of the chat a writer belongs to. A deletion ends that life, and fences the writer off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Life {
    /// It has made no call, so it belongs to whichever it finds.
    #[default]
    Any,
    /// Its first save began at this time, in microseconds since 1970. It goes on over an older
    /// tombstone, but not over that of a deletion which has overtaken it.
    New(u64),
    /// Its load failed at this time, in milliseconds, so it may hold a deleted chat's messages without
    /// knowing: a run whose load fails replays the last answer from its stream.
    Unknown(u64),
    /// It has found no chat: a missing key, or a tombstone of this epoch.
    Unborn(Option<Epoch>),
    Live(Epoch),
}

impl Life {
    pub fn of(header: Option<&Header>) -> Self {
        match header {
            Some(header) if !header.deleted => Self::Live(header.lineage.epoch),
            _ => Self::Unborn(header.map(|tombstone| tombstone.lineage.epoch)),
        }
    }

    /// Whether a later load that has found `later` shows a deletion since this life was found.
    pub fn is_ended_by(self, later: Self) -> bool {
        match (self, later) {
            (Self::Live(epoch) | Self::Unborn(Some(epoch)), Self::Live(later)) => {
                ![epoch, UNKNOWN_EPOCH].contains(&later)
            }
            (Self::Live(_), Self::Unborn(_)) | (_, Self::Unborn(Some(_))) => self != later,
            _ => false,
        }
    }

    /// Whether a writer of this life may write over what it has found.
    pub fn admits(self, found: Option<&Header>) -> bool {
        match (self, found) {
            (Self::Any, _) => true,
            (Self::New(since), found) => found.is_none_or(|found| found.deleted_at < since),
            // Its tombstone has been cleared.
            (Self::Live(_), None) => false,
            (Self::Unknown(_) | Self::Unborn(_), None) => true,
            (Self::Unknown(since), Some(found)) => {
                !found.deleted && found.reborn_at.saturating_add(CLOCK_MARGIN) < since
            }
            (Self::Unborn(epoch), Some(found)) => {
                !found.was_deleted() || epoch == Some(found.lineage.epoch)
            }
            (Self::Live(epoch), Some(found)) => {
                [epoch, UNKNOWN_EPOCH].contains(&found.lineage.epoch)
            }
        }
    }
}
