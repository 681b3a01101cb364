//! What a save stores when another writer has been at work. docs/guarantees.md has each rule.
//!
//! Three versions of the chat meet: *base* is what the writer last loaded or saved, *mine* is what
//! it is saving, and *stored* is what the key holds.

mod entries;
mod pair;
pub(super) mod stores;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::{
    Cursors, Entry, Json, Snapshot, Transcript,
    outline::{Outline, Outlined},
    state,
};

/// What a save did, beyond storing what it was given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveReport {
    /// The chat holds changes by another writer that this one has not seen. They were kept, and
    /// show when the chat is next opened.
    pub merged: bool,
    /// This writer changed the state, and the stored one was kept instead.
    pub state_gave_way: bool,
    /// The ids of the messages that this writer changed or removed, and of which another writer's
    /// version was kept instead.
    pub edits_gave_way: Vec<String>,
}

/// The chat to store, with the stored metadata, and what gave way in it. A writer whose load has
/// failed `may_replay`: what it holds may be an old copy, from its stream.
pub(crate) fn merge(
    base: &Outline,
    mine: &Outlined,
    stored: &Outlined,
    may_replay: bool,
) -> (Outlined, SaveReport) {
    let metadata = stored.chat.metadata.clone();
    if base.entries == stored.outline.entries && base.state == stored.outline.state {
        let cursors = merge_cursors(&base.cursors, &mine.chat.cursors, &stored.chat.cursors, false);
        let outline = Outline { cursors: cursors.clone(), ..mine.outline.clone() };
        let chat = Snapshot { transcript: Arc::clone(&mine.chat.transcript), cursors, metadata };
        return (Outlined { chat, outline }, SaveReport::default());
    }
    let entries::Merged { entries, fingerprints, gave_way } =
        entries::merge(base, mine, stored, may_replay);
    let is_all_mine = fingerprints == *mine.outline.entries;

    // With `u1` as its base, a run saves `u1 u2` just as it exits, and that lands after its
    // successor has stored `u1 u2 a2`. Its state and cursors are then the older ones.
    let adds_nothing = fingerprints == *stored.outline.entries;
    let has_news = base.entries != mine.outline.entries;
    let is_late = adds_nothing && (!is_all_mine || (has_news && !base.entries.is_empty()));
    let cursors = merge_cursors(&base.cursors, &mine.chat.cursors, &stored.chat.cursors, is_late);

    let (i_changed, they_changed) =
        (mine.outline.state != base.state, stored.outline.state != base.state);
    let may_replace = match mine.chat.state() {
        _ if is_late && has_news && they_changed => false,
        None if !they_changed => true,
        _ => is_prefix(&mine.chat, &entries),
    };
    let state = if i_changed && may_replace {
        mine.chat.state().cloned()
    } else {
        stored_state(&stored.chat, &entries)
    };
    let state_gave_way = i_changed && state.as_ref() != mine.chat.state();

    let transcript = if is_all_mine && state.as_ref() == mine.chat.state() {
        Arc::clone(&mine.chat.transcript)
    } else {
        Arc::new(Transcript { entries, state })
    };
    let merged = Outlined::with(Snapshot { transcript, cursors, metadata }, Arc::new(fingerprints));
    (merged, SaveReport { merged: true, state_gave_way, edits_gave_way: gave_way })
}

/// A cursor is mine if I moved it, unless my save is late and another writer has moved it too.
pub(crate) fn merge_cursors(
    base: &Cursors,
    mine: &Cursors,
    stored: &Cursors,
    is_late: bool,
) -> Cursors {
    let pick = |cursor: fn(&Cursors) -> &Option<String>| {
        let [base, mine, stored] = [base, mine, stored].map(cursor);
        let moved = |cursor: &Option<String>| cursor.is_some() && cursor != base;
        if moved(mine) && !(is_late && moved(stored)) { mine.clone() } else { stored.clone() }
    };
    Cursors {
        last_out_event_id: pick(|cursors| &cursors.last_out_event_id),
        last_in_event_id: pick(|cursors| &cursors.last_in_event_id),
    }
}

/// Whether `merged` begins with the entries that the state of `chat` describes: those that it says
/// it covers, or else all. A summary of `u1 a1` is true of `u1 a1 u2`, and not of `u1 x1 a1`.
fn is_prefix(chat: &Snapshot, merged: &[Entry]) -> bool {
    let covered = || state::covered_len(chat.state()?, chat.entries());
    merged.starts_with(chat.entries())
        || covered().is_some_and(|len| merged.starts_with(&chat.entries()[..len]))
}

/// The stored state, less a summary of what this save changes. When another writer has summarised
/// `u1 a1` and I redact `u1`, the summary would keep the redacted text.
fn stored_state(stored: &Snapshot, merged: &[Entry]) -> Option<Json> {
    let state = stored.state()?;
    let is_outdated =
        !is_prefix(stored, merged) && state::covered_len(state, stored.entries()).is_some();
    if is_outdated { state::without_summary(state) } else { Some(state.clone()) }
}
