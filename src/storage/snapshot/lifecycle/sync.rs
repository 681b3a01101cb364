//! What a sync makes of the destination's key. It goes by epochs and writes, so no two machines'
//! clocks decide whether a message stays. *Ours* is the source's header, and *theirs* the destination's.

use super::{go_on, tombstone};
use crate::format::{Header, Lineage, Migration};

/// The header of a tombstone, of a copy (which is `copied`), or else of a merge.
pub(super) fn next(ours: &Header, theirs: Option<&Header>, source: u64) -> Option<Header> {
    let copy = || Header { copied: true, ..ours.clone() };
    let Some(theirs) = theirs else { return Some(copy()) };
    let migration = join(ours.migration, theirs.migration);
    match (ours.deleted, theirs.deleted) {
        (true, true) => {
            let carried = if follows(ours, theirs) { copy() } else { go_on(theirs) };
            let (cursors, is_new) = (later(ours, theirs).cursors, !is_same_epoch(&carried, theirs));
            let copied = carried.copied && is_new;
            (is_new || cursors != theirs.cursors || migration != theirs.migration)
                .then_some(Header { cursors, migration, copied, ..carried })
        }
        (false, true) => follows(ours, theirs).then(|| Header { migration, ..copy() }),
        (_, false) if has_ended(theirs, ours) => None,
        // If the source has begun the chat again, that is copied over this tombstone in turn.
        (_, false) if has_ended(ours, theirs) || has_replaced(ours, theirs, source) => {
            let own = tombstone(&Header { migration, ..later(ours, theirs) });
            let lineage = ours.lineage.clone();
            let ended = tombstone(&Header { ended: ours.ended.clone(), ..theirs.clone() }).ended;
            Some(Header { lineage, ended, copied: ours.deleted, ..own })
        }
        // The destination's chat is not the one that was deleted.
        (true, false) => None,
        (false, false) if is_left_erased(ours, theirs) || has_taken(theirs, ours) => None,
        // A chat that each side began for itself has two epochs, and a new one would be a fence.
        (false, false) if is_ancestor(theirs, ours, source) => Some(Header {
            lineage: Lineage { epoch: theirs.lineage.epoch, ..ours.lineage.clone() },
            reborn_at: theirs.reborn_at,
            ended: theirs.ended.clone(),
            ..copy()
        }),
        (false, false) => Some(Header {
            lineage: (ours.lineage.writes.first())
                .map_or_else(|| theirs.lineage.clone(), |&last| theirs.lineage.then(last)),
            created_at: ours.created_at.min(theirs.created_at),
            last_message_at: ours.last_message_at.max(theirs.last_message_at),
            sealed_under: theirs.sealed_under.or(ours.sealed_under),
            migration,
            ..go_on(theirs)
        }),
    }
}

/// Whether the destination has erased an id under which the source has a chat that it may not take.
pub(crate) fn is_left_erased(ours: &Header, theirs: &Header) -> bool {
    let has_taken_from = |one: &Header, other: &Header| {
        one.synced.as_ref().is_some_and(|synced| synced.epoch == other.lineage.epoch)
    };
    let is_same_life =
        is_same_epoch(ours, theirs) || has_taken_from(ours, theirs) || has_taken_from(theirs, ours);
    !ours.deleted && (theirs.deleted || (theirs.was_deleted() && !is_same_life))
}

/// Whether `later` descends from what `taker` last took. Once 16 other writers have pushed that write
/// out of its lineage, it is enough that it comes from the same store and life.
pub(crate) fn descends_from_taken(later: &Header, taker: &Header, store: Option<u64>) -> bool {
    taker.synced.as_ref().is_some_and(|synced| {
        let is_same_key = Some(synced.source) == store && synced.epoch == later.lineage.epoch;
        later.lineage.attempt_of(synced.write.writer) >= Some(synced.write.attempt)
            || (is_same_key && later.lineage.is_full())
    })
}

fn is_same_epoch(ours: &Header, theirs: &Header) -> bool {
    ours.lineage.epoch == theirs.lineage.epoch
}

fn has_taken(theirs: &Header, ours: &Header) -> bool {
    let taken = theirs.synced.as_ref().map(|synced| &synced.write);
    theirs.lineage.includes(&ours.lineage)
        || (taken.is_some() && taken == ours.lineage.writes.first())
}

/// Whether the destination's chat came from this source before a deletion there. The tombstone over
/// a damaged chat cannot say which life it ended.
fn has_replaced(ours: &Header, theirs: &Header, source: u64) -> bool {
    ours.was_deleted()
        && !theirs.was_deleted()
        && theirs.synced.as_ref().is_some_and(|synced| synced.source == source)
        && !theirs.lives().any(|life| life == ours.lineage.epoch)
}

fn is_ancestor(theirs: &Header, ours: &Header, source: u64) -> bool {
    ours.lineage.includes(&theirs.lineage)
        || (theirs.copied && descends_from_taken(ours, theirs, Some(source)))
}

/// Whether `later` comes of the deletion that left `tombstone`, or of one after it.
fn follows(later: &Header, tombstone: &Header) -> bool {
    !has_ended(tombstone, later)
        && (is_same_epoch(later, tombstone)
            || later.ended.contains(&tombstone.lineage.epoch)
            || (tombstone.copied && later.lineage.includes(&tombstone.lineage)))
}

/// Whether a deletion in the past of `later` ended the life that `earlier` is in.
fn has_ended(later: &Header, earlier: &Header) -> bool {
    if is_same_epoch(later, earlier) {
        return false;
    }
    if !later.ended.is_empty() {
        return earlier.lives().any(|life| later.ended.contains(&life));
    }
    // Format 1 names no ended lives. Its deletions show as a new epoch over the same writers.
    let (later_writes, earlier_writes) = (&later.lineage, &earlier.lineage);
    let shares_writer =
        earlier_writes.writes.iter().any(|write| later_writes.attempt_of(write.writer).is_some());
    !earlier.was_deleted()
        && !earlier_writes.includes(later_writes)
        && match later.deleted {
            true => shares_writer,
            false => later.synced.is_none() && later_writes.includes(earlier_writes),
        }
}

/// The later of the two, with any cursor that only the other has. Cursors are opaque, so time alone
/// can order them.
fn later(ours: &Header, theirs: &Header) -> Header {
    let (later, earlier) =
        if ours.saved_at > theirs.saved_at { (ours, theirs) } else { (theirs, ours) };
    Header { cursors: later.cursors.clone().or(&earlier.cursors), ..later.clone() }
}

fn join(ours: Migration, theirs: Migration) -> Migration {
    if ours == Migration::None || theirs == Migration::HidesOldCopy { theirs } else { ours }
}
