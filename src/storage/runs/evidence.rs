//! What a save shows of the load that its run went on from. No I/O happens here.

use std::{
    cell::OnceCell,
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
        Change, Changeset, Cursors, Reason, Role, Snapshot, Transcript,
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
    changeset: &'a Changeset,
    removed: HashSet<u64>,
    truncated_after: Vec<u64>,
    names_state: bool,
    /// Not needed while a load is just the beginning of `mine`, as it nearly always is.
    held: OnceCell<HashSet<Fingerprint>>,
    ids: OnceCell<HashSet<u64>>,
}

impl<'a> Evidence<'a> {
    pub fn new(mine: &'a Outline, changeset: &'a Changeset) -> Self {
        let (mut removed, mut truncated_after, mut names_state) = (HashSet::new(), vec![], false);
        for change in &changeset.changes {
            match change {
                Change::Remove { id } => drop(removed.insert(identity(id))),
                Change::TruncateAfter { after_id } => truncated_after.push(identity(after_id)),
                Change::State { .. } => names_state = true,
                Change::Put { .. } => {}
            }
        }
        let (held, ids) = Default::default();
        Self { mine, changeset, removed, truncated_after, names_state, held, ids }
    }

    /// The loads that this save may go on from: those that fit it best, oldest first.
    ///
    /// A continuation repeats its load's cursor, and holds or names its messages.
    pub fn sources<'l>(&self, loads: &[&'l Load]) -> Vec<&'l Load> {
        let Some(&newest) = loads.last() else { return Vec::new() };
        let fit = |load: &Load| {
            let (shared, is_unclaimed) = (self.shared_with(&load.outline), load.unclaimed > 0);
            // A run may have edited all that it loaded, but a new chat may also use the same ids.
            let is_edited = is_unclaimed && self.edits_any(&load.outline);
            let is_current = !load.life.is_ended_by(newest.life);
            let fit = (self.resumes(&load.outline), shared, is_edited, is_current, is_unclaimed);
            (shared > 0 || is_edited).then_some(fit)
        };
        let fits: Vec<_> = loads.iter().map(|load| fit(load)).collect();
        let Some(best) = fits.iter().max().filter(|best| best.is_some()) else {
            // A load that found nothing leaves no evidence.
            let is_awaited = newest.outline.entries.is_empty() && newest.unclaimed > 0;
            return Vec::from_iter(is_awaited.then_some(newest));
        };
        loads.iter().zip(&fits).filter(|(_, fit)| *fit == best).map(|(load, _)| *load).collect()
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

    /// Whether this is the answer alone, with no state. That is what a tool leaves when it clears the
    /// history, `earlier`, in mid-turn.
    pub fn is_answer_alone_after(&self, earlier: &Outline) -> bool {
        let Transcript { entries, state } = &*self.changeset.transcript;
        self.changeset.reason == Reason::TurnComplete
            && entries.len() == 1
            && self.opens_with_an_answer()
            && state::is_blank(state.as_ref())
            && !self.edits_any(earlier)
    }

    /// Whether this opens with an answer and has no cursor, as after a failed load.
    pub fn may_replay(&self) -> bool {
        self.mine.cursors.last_out_event_id.is_none() && self.opens_with_an_answer()
    }

    /// The entries that a run which booted from the tombstone `load` has replayed from its stream:
    /// before it has finished a turn, all up to its last answer.
    pub fn replayed_after(&self, load: &Load) -> Vec<Fingerprint> {
        let has_booted = matches!(load.life, Life::Unborn(Some(_)))
            && self.changeset.reason != Reason::TurnComplete
            && self.is_at_cursor_of(&load.outline);
        let entries = if has_booted { &self.changeset.transcript.entries[..] } else { &[] };
        let last = entries.iter().rposition(|entry| entry.message.role() == Some(Role::Assistant));
        self.mine.entries[..last.map_or(0, |at| at + 1)].to_vec()
    }

    /// Whether the first message that a person wrote here is in `earlier`. A greeting that every
    /// chat opens with shows nothing.
    pub fn has_question_of(&self, earlier: &Outline) -> bool {
        let mut entries = self.changeset.transcript.entries.iter();
        let question = entries.position(|entry| entry.message.role() == Some(Role::User));
        question.is_some_and(|at| earlier.entries.contains(&self.mine.entries[at]))
    }

    fn opens_with_an_answer(&self) -> bool {
        let first = self.changeset.transcript.entries.first();
        first.and_then(|first| first.message.role()) == Some(Role::Assistant)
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
    /// changes say `truncateAfter u1`, it is all four. An entry that is only named must also be in
    /// each of the `rivals`, since the run may have booted from any of them.
    pub fn granted(
        &self,
        (load, rivals): (&Load, &[&Load]),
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
        let rivals: Vec<HashSet<_>> =
            rivals.iter().map(|rival| rival.outline.entries.iter().collect()).collect();
        let is_granted = |&(at, entry): &(usize, &Fingerprint)| {
            !saved.contains(&entry.identity)
                && rivals.iter().all(|rival| rival.contains(entry))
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
