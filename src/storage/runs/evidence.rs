//! What a save shows of the load that its run went on from. No I/O happens here.

use std::{
    cell::OnceCell,
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use crate::{
    storage::{
        Scope,
        snapshot::{Writer, lifecycle::Life},
    },
    transcript::{
        Change, Changeset, Cursors, Reason, Role, Snapshot,
        outline::{Fingerprint, NO_ID, Outline, identity},
        state,
    },
};

/// What one or more loads returned.
pub(super) struct Load {
    pub tenant: Option<String>,
    pub life: Life,
    pub outline: Outline,
    /// They lack those that only the storage being migrated from has.
    stored_cursors: Cursors,
    pub holds_history: bool,
    /// How many of those loads no run has gone on from yet.
    pub unclaimed: usize,
    pub serial: u64,
    pub noted_at: Instant,
}

impl Load {
    pub fn new(scope: &Scope, writer: &Writer, loaded: &Snapshot, serial: u64) -> Self {
        Self {
            tenant: scope.tenant.clone(),
            life: writer.life,
            outline: Outline { cursors: loaded.cursors.clone(), ..writer.base.clone() },
            stored_cursors: writer.base.cursors.clone(),
            holds_history: writer.holds_history,
            unclaimed: 1,
            serial,
            noted_at: Instant::now(),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.tenant, self.life, &self.outline) == (&other.tenant, other.life, &other.outline)
    }
}

/// What a save holds, and what its changes name.
pub(super) struct Evidence<'a> {
    pub mine: &'a Outline,
    /// It opens with an answer, and has no cursor.
    pub may_replay: bool,
    is_stateless_turn: bool,
    removed: HashSet<u64>,
    truncated_after: Vec<u64>,
    names_state: bool,
    /// Not needed while a load is just the beginning of `mine`, as it nearly always is.
    held: OnceCell<HashSet<Fingerprint>>,
    ids: OnceCell<HashSet<u64>>,
}

impl<'a> Evidence<'a> {
    pub fn new(mine: &'a Outline, changeset: &Changeset) -> Self {
        let Changeset { reason, changes, transcript, cursors, .. } = changeset;
        let (mut removed, mut truncated_after, mut names_state) = (HashSet::new(), vec![], false);
        for change in changes {
            match change {
                Change::Remove { id } => drop(removed.insert(identity(id))),
                Change::TruncateAfter { after_id } => truncated_after.push(identity(after_id)),
                Change::State { .. } => names_state = true,
                Change::Put { .. } => {}
            }
        }
        let first_role = || transcript.entries.first().and_then(|first| first.message.role());
        let may_replay =
            cursors.last_out_event_id.is_none() && first_role() == Some(Role::Assistant);
        let is_stateless_turn =
            *reason != Reason::Action && state::is_blank(transcript.state.as_ref());
        let (held, ids) = Default::default();
        Self {
            mine,
            may_replay,
            is_stateless_turn,
            removed,
            truncated_after,
            names_state,
            held,
            ids,
        }
    }

    /// The load that this save most likely goes on from, among some that are oldest first.
    ///
    /// A continuation repeats its load's cursor, and holds or names its messages. Of two loads that
    /// fit as well, the earlier is taken: it has seen less, so the run may remove less.
    pub fn source<'l>(
        &self,
        loads: impl DoubleEndedIterator<Item = (usize, &'l Load)> + Clone,
    ) -> Option<usize> {
        let (newest_at, newest) = loads.clone().next_back()?;
        // A run may have edited all that it loaded, but a new chat may also use the same ids.
        let is_edited = |load: &Load| load.unclaimed > 0 && self.edits_any(&load.outline);
        let shared =
            |load: &Load| 2 * self.shared_with(&load.outline) + usize::from(is_edited(load));
        let fitting = loads.map(|(at, load)| (at, load, shared(load)));
        let best =
            fitting.filter(|(_, _, shared)| *shared > 0).max_by_key(|&(at, load, shared)| {
                let is_current = !load.life.is_ended_by(newest.life);
                (self.resumes(&load.outline), shared, is_current, load.unclaimed > 0, Reverse(at))
            });
        // A load that found nothing leaves no evidence.
        let is_awaited = newest.outline.entries.is_empty() && newest.unclaimed > 0;
        best.map(|(at, ..)| at).or(is_awaited.then_some(newest_at))
    }

    /// How much of `earlier` this save holds or names: its messages, its state and its cursor.
    pub fn shared_with(&self, earlier: &Outline) -> usize {
        let is_cut = self.cut_at(earlier) < earlier.entries.len();
        self.entries_shared_with(earlier)
            + usize::from(is_cut)
            + usize::from(earlier.state.is_some() && earlier.state == self.mine.state)
            + usize::from(self.resumes(earlier))
    }

    /// Whether this save has anything of an earlier one of the same run, cursors aside.
    pub fn goes_on_from(&self, earlier: &Outline) -> bool {
        self.shared_with(earlier) > usize::from(self.resumes(earlier))
    }

    /// Whether this save has a message of `earlier`, edited or not.
    pub fn edits_any(&self, earlier: &Outline) -> bool {
        earlier.entries.first().is_some_and(|first| self.mine.entries.first() == Some(first))
            || earlier.entries.iter().any(|entry| self.edits(entry))
    }

    /// Whether this is a turn's save, with no state and with nothing of `earlier` from before that
    /// turn. After `u1 a1 u2`, a hook or a tool that clears the history leaves `a2`, or `u2 a2`.
    pub fn is_turn_alone_after(&self, earlier: &Outline) -> bool {
        let mut before = earlier.entries.iter().take(earlier.entries.len().max(2) - 1);
        self.is_stateless_turn && !before.any(|entry| self.edits(entry))
    }

    /// Whether this save is at the cursor of `load`, and holds or names all of its entries.
    pub fn accounts_for(&self, load: &Load) -> bool {
        let kept = &load.outline.entries[..self.cut_at(&load.outline)];
        self.is_at_cursor_of(&load.outline)
            && (self.mine.entries.starts_with(kept)
                || kept.iter().all(|entry| self.holds_or_removes(entry) || self.edits(entry)))
    }

    /// The run's `own` base, and the entries of `load` that this save holds or names. `earlier`
    /// is what the run last tried to save.
    ///
    /// With `u1 a1 u2 a2` loaded and `u1 u3` saved, that is `u1` alone, so nothing is removed. If the
    /// changes say `truncateAfter u1`, it is all four.
    pub fn granted(
        &self,
        load: &Load,
        own: &Outline,
        earlier: &Outline,
        may_have_booted: bool,
    ) -> Outline {
        let loaded = &load.outline;
        let is_boot = self.resumes(loaded) || (may_have_booted && self.is_at_cursor_of(loaded));
        let sets_state =
            earlier.entries.is_empty() && (self.mine.state.is_some() || self.names_state);
        let has_state = own.state.is_none() && (sets_state || loaded.state == self.mine.state);
        let state = if has_state { loaded.state } else { own.state };
        let cursors =
            own.cursors.clone().or(if is_boot { &load.stored_cursors } else { &own.cursors });
        if own.entries.is_empty() && self.mine.entries.starts_with(&loaded.entries) {
            return Outline { entries: Arc::clone(&loaded.entries), state, cursors };
        }

        let saved: HashSet<u64> = own.entries.iter().map(|entry| entry.identity).collect();
        // After a message that the run has saved, a truncation means what it has saved there.
        let is_own_cut = self.truncated_after.iter().any(|id| saved.contains(id))
            || earlier.entries.iter().any(|entry| self.truncated_after.contains(&entry.identity));
        let cut_at = if is_own_cut { loaded.entries.len() } else { self.cut_at(loaded) };
        let is_granted = |&(at, entry): &(usize, &Fingerprint)| {
            !saved.contains(&entry.identity)
                && (at >= cut_at || self.holds_or_removes(entry) || (is_boot && self.edits(entry)))
        };
        let granted = loaded.entries.iter().enumerate().filter(is_granted).map(|(_, entry)| *entry);
        Outline { entries: Arc::new(self.interleave(&own.entries, granted)), state, cursors }
    }

    /// Keeps the order of both lists, and puts a granted entry where this save has it. Otherwise the
    /// merge would take it for one that the run has moved.
    fn interleave(
        &self,
        own: &[Fingerprint],
        granted: impl Iterator<Item = Fingerprint>,
    ) -> Vec<Fingerprint> {
        let places: HashMap<u64, usize> =
            self.mine.entries.iter().map(|e| e.identity).zip(1..).collect();
        let place = |entry: &Fingerprint| places.get(&entry.identity).copied().unwrap_or(0);
        let (mut own, mut both) = (own.iter().peekable(), Vec::new());
        for entry in granted {
            both.extend(std::iter::from_fn(|| own.next_if(|own| place(own) < place(&entry))));
            both.push(entry);
        }
        both.extend(own);
        both
    }

    fn entries_shared_with(&self, earlier: &Outline) -> usize {
        let pairs = earlier.entries.iter().zip(self.mine.entries.iter());
        let common = pairs.take_while(|(earlier, mine)| earlier == mine).count();
        common + earlier.entries[common..].iter().filter(|e| self.holds_or_removes(e)).count()
    }

    fn holds_or_removes(&self, entry: &Fingerprint) -> bool {
        let held = self.held.get_or_init(|| self.mine.entries.iter().copied().collect());
        let nameless = Fingerprint { identity: NO_ID, ..*entry };
        held.contains(entry) || held.contains(&nameless) || self.removed.contains(&entry.identity)
    }

    fn edits(&self, entry: &Fingerprint) -> bool {
        let ids = self.ids.get_or_init(|| self.mine.entries.iter().map(|e| e.identity).collect());
        entry.identity != NO_ID && ids.contains(&entry.identity)
    }

    /// How many entries of `earlier` this save's truncations leave.
    fn cut_at(&self, earlier: &Outline) -> usize {
        let after = |id: &u64| earlier.entries.iter().position(|entry| entry.identity == *id);
        let first = self.truncated_after.iter().filter_map(after).min();
        first.map_or(earlier.entries.len(), |at| at + 1)
    }

    fn resumes(&self, earlier: &Outline) -> bool {
        earlier.cursors.last_out_event_id.is_some() && self.is_at_cursor_of(earlier)
    }

    fn is_at_cursor_of(&self, earlier: &Outline) -> bool {
        earlier.cursors.last_out_event_id == self.mine.cursors.last_out_event_id
    }
}
