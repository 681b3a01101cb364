//! Writers for a seam that has no handle, such as Trigger.dev's `TranscriptStorage`.
//!
//! Its `load` is told no run, and hooks and servers call it too. So loads are only noted, and a run
//! gets from them no more than its saves give evidence for. docs/trigger-dev.md has the rules.

mod evidence;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use self::evidence::{Evidence, Load};
use super::{
    SaveContext, Scope,
    snapshot::{
        SnapshotStorage, Writer,
        clock::now_millis,
        event::call,
        lifecycle::{Force, Life},
    },
};
use crate::{
    error::{ErrorKind, Result},
    operations::Erasure,
    transcript::{Changeset, SaveReport, Snapshot, outline::Outline},
};

/// How many different loads of one chat are told apart, and how many other tenants' are looked at.
const LOADS_KEPT: usize = 16;
/// No run says that it has ended. So once the notes take half the budget, and at least
/// [`FORGETS_ABOVE`] bytes, those that have lain unused for this long are dropped.
const FORGETS_AFTER: Duration = Duration::from_hours(1);
const FORGETS_ABOVE: usize = 16 << 20;
/// The records around an outline.
const NOTE_LEN: usize = 512;

/// Keeps a [`Writer`] for each run, for callers that cannot hold one from a load to a save.
///
/// A run may remove what it has itself saved. Of what it has only loaded, it may remove what a
/// save's `changes` name. A program that holds its chat uses a [`Conversation`](crate::Conversation).
#[derive(Default)]
pub struct Runs(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    /// By id alone, so that a run which turns to another tenant is noticed.
    chats: HashMap<String, Chat>,
    /// Counts the loads, to tell which began after a run's last save.
    serial: u64,
    len: usize,
    swept_at: Option<Instant>,
}

#[derive(Default)]
struct Chat {
    /// Oldest first.
    loads: Vec<Load>,
    /// When a load last failed, by tenant, in milliseconds since 1970.
    failed: HashMap<Option<String>, u64>,
    runs: HashMap<String, Vec<Run>>,
}

struct Run {
    tenant: Option<String>,
    writer: Arc<tokio::sync::Mutex<Writer>>,
    /// What it last tried to save.
    held: Outline,
    /// The serial of the last load that began before that save ended.
    since: u64,
    /// Its chat has since been deleted in this process, as by one of its own hooks or tools.
    has_deleted: bool,
    used_at: Instant,
}

impl Runs {
    /// No runs, and no loads.
    pub fn new() -> Self {
        Self::default()
    }

    /// The whole chat, for a run that may go on from it.
    pub async fn load(&self, storage: &SnapshotStorage, scope: &Scope) -> Result<Snapshot> {
        let (mut writer, serial) = (Writer::new(), self.notes().tick());
        let loaded = super::TranscriptStorage::load(storage, scope, &mut writer).await;
        if loaded.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid) {
            return loaded;
        }
        let notes = &mut *self.notes();
        notes.len += NOTE_LEN;
        let chat = notes.chats.entry(scope.chat_id.clone()).or_default();
        match &loaded {
            Ok(loaded) => {
                let load = Load::new(scope, &writer, loaded, serial);
                notes.len += chat.note(load);
            }
            Err(_) => drop(chat.failed.insert(scope.tenant.clone(), now_millis())),
        }
        notes.account(storage);
        loaded
    }

    /// Saves as the run that `context` names. Of the `changes`, only removals and changes of state
    /// are looked at, and none is applied. Saves of one run take turns.
    pub async fn save(
        &self,
        storage: &SnapshotStorage,
        context: &SaveContext,
        changeset: &Changeset,
    ) -> Result<SaveReport> {
        let save = async |key: String| {
            let writer = Arc::clone(&self.notes().run(context).writer);
            let mut writer = writer.lock().await;
            let save = storage.prepare(&key, &context.scope, changeset, &mut writer);
            let evidence = Evidence::new(&save.mine.outline, changeset);
            self.notes().brief(storage, context, &evidence, &mut writer)?;
            drop(evidence);
            let saved = storage.save_for(save, &mut writer).await;
            writer.shrink();
            self.notes().ended(context);
            saved.map(|()| writer.report().clone())
        };
        storage.on_chat(call!("save"), &context.scope, save).await
    }

    /// [Erases](SnapshotStorage::delete) a chat. A run of it that then clears its history goes on
    /// saving, also in the middle of a turn.
    pub async fn delete(
        &self,
        storage: &SnapshotStorage,
        scope: &Scope,
        force: Force,
    ) -> Result<Erasure> {
        let erasure = storage.delete(scope, force).await;
        let mut notes = self.notes();
        let runs = notes.chats.get_mut(&scope.chat_id).into_iter().flat_map(|chat| &mut chat.runs);
        for run in runs.flat_map(|(_, runs)| runs).filter(|run| run.tenant == scope.tenant) {
            run.has_deleted = !run.held.entries.is_empty();
        }
        erasure
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Notes {
    fn tick(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn ended(&mut self, context: &SaveContext) {
        let serial = self.serial;
        self.run(context).since = serial;
    }

    fn run(&mut self, context: &SaveContext) -> &mut Run {
        let chat = self.chats.entry(context.scope.chat_id.clone()).or_default();
        let runs = chat.runs.entry(context.run_id.clone()).or_default();
        let tenant = &context.scope.tenant;
        let at = runs.iter().rposition(|run| run.tenant == *tenant).unwrap_or_else(|| {
            let (writer, held) = Default::default();
            runs.push(Run {
                tenant: tenant.clone(),
                writer,
                held,
                since: 0,
                has_deleted: false,
                used_at: Instant::now(),
            });
            self.len += NOTE_LEN;
            runs.len() - 1
        });
        runs[at].used_at = Instant::now();
        &mut runs[at]
    }

    /// Tells a run's writer what the loads since its last save let it know.
    fn brief(
        &mut self,
        storage: &SnapshotStorage,
        context: &SaveContext,
        evidence: &Evidence<'_>,
        writer: &mut Writer,
    ) -> Result<()> {
        let tenant = &context.scope.tenant;
        let Chat { loads, failed, runs } =
            self.chats.entry(context.scope.chat_id.clone()).or_default();
        let runs = runs.entry(context.run_id.clone()).or_default();
        let Some(at) = runs.iter().rposition(|run| run.tenant == *tenant) else {
            return Ok(());
        };
        let is_new = writer.life == Life::Any;

        let since = runs[at].since;
        let is_own = |load: &Load| load.tenant == *tenant && load.serial > since;
        let source = evidence.source(loads.iter().enumerate().filter(|(_, load)| is_own(load)));
        let shared = source.map_or(0, |at| evidence.shared_with(&loads[at].outline));
        // One message in common may be a greeting that every chat opens with.
        let mut others = loads.iter().rev().filter(|load| load.tenant != *tenant).take(LOADS_KEPT);
        let is_from = |load: &Load| evidence.shared_with(&load.outline) > shared.max(1);
        let mut twins = runs.iter().rev().filter(|run| run.tenant != *tenant).take(LOADS_KEPT);
        if is_new
            && (twins.any(|twin| evidence.goes_on_from(&twin.held))
                || others.any(|load| load.unclaimed > 0 && is_from(load)))
        {
            let cause = "this run's chat belongs to another tenant, so nothing was stored; \
                         derive the tenant from something that stays the same for a chat";
            return Err(ErrorKind::Invalid.because(cause));
        }

        let failed_at = failed.get(tenant).copied();
        if let Some(load) = source.map(|at| &loads[at]) {
            let held = &runs[at].held;
            let has_reloaded = || !(evidence.goes_on_from(held) || evidence.edits_any(held));
            if is_new || (writer.life.is_ended_by(load.life) && has_reloaded()) {
                writer.go_on_from(load.life, load.holds_history);
            }
            if !(writer.life.is_ended_by(load.life) || load.life.is_ended_by(writer.life)) {
                writer.base = evidence.granted(
                    load,
                    &writer.base,
                    held,
                    !(evidence.may_replay && failed_at.is_some()),
                );
            }
            // Of two runs that look alike, the second must not be left with the load that saw more.
            let is_claimed =
                |load: &&mut Load| is_new && load.unclaimed > 0 && evidence.accounts_for(load);
            if let Some(load) = loads.iter_mut().rev().filter(|load| is_own(load)).find(is_claimed)
            {
                load.unclaimed -= 1;
            }
        } else if is_new && context.turn > 0 {
            writer.life = Life::Unknown(now_millis());
        }
        // With no cursor to go by, a continuation replays the last answer from its stream. That is so
        // after a failed load, and after that of a tombstone which has none, as those of format 1.
        let is_tombstone = matches!(writer.life, Life::Unborn(Some(_)));
        if is_new && evidence.may_replay && (failed_at.is_some() || is_tombstone) {
            writer.lost_base = true;
            if shared == 0 {
                writer.life = Life::Unknown(failed_at.unwrap_or_else(now_millis));
            }
        }
        let run = &mut runs[at];
        self.len += evidence.mine.memory_len().saturating_sub(run.held.memory_len());
        if run.has_deleted && evidence.is_turn_alone_after(&run.held) {
            writer.start_over();
        }
        (run.held, run.since, run.has_deleted) = (evidence.mine.clone(), self.serial, false);
        self.account(storage);
        Ok(())
    }

    /// The notes come out of the cache's budget. They are never dropped to make room for a chat.
    fn account(&mut self, storage: &SnapshotStorage) {
        let is_due = self.swept_at.is_none_or(|at| at.elapsed() > FORGETS_AFTER / 60);
        if is_due && self.len > FORGETS_ABOVE.max(storage.cache.budget() / 2) {
            self.swept_at = Some(Instant::now());
            self.chats.retain(|_, chat| chat.sweep());
            self.len = self.chats.values().map(Chat::memory_len).sum();
        }
        storage.cache.reserve(self.len);
    }
}

impl Chat {
    /// Returns the bytes that the note adds.
    fn note(&mut self, mut load: Load) -> usize {
        if let Some(same) = self.loads.iter().rposition(|known| known.is_same(&load)) {
            let same = self.loads.remove(same);
            (load.unclaimed, load.serial) = (same.unclaimed + 1, same.serial.max(load.serial));
            self.loads.push(load);
            return 0;
        }
        let own: Vec<usize> =
            (0..self.loads.len()).filter(|&at| self.loads[at].tenant == load.tenant).collect();
        let mut freed = 0;
        if own.len() >= LOADS_KEPT {
            // The oldest of each life stays: it shows a deletion, and lets a run remove the least.
            let is_spare = |pair: &&[usize]| self.loads[pair[0]].life == self.loads[pair[1]].life;
            let spare = own.windows(2).find(is_spare).map_or(own[0], |pair| pair[1]);
            freed = self.loads.remove(spare).outline.memory_len();
        }
        let len = load.outline.memory_len().saturating_sub(freed);
        self.loads.reserve_exact(1);
        self.loads.push(load);
        len
    }

    /// False if nothing is left.
    fn sweep(&mut self) -> bool {
        self.loads.retain(|load| load.noted_at.elapsed() < FORGETS_AFTER);
        self.runs.retain(|_, runs| {
            runs.retain(|run| {
                run.used_at.elapsed() < FORGETS_AFTER || Arc::strong_count(&run.writer) > 1
            });
            !runs.is_empty()
        });
        let oldest = now_millis().saturating_sub(FORGETS_AFTER.as_millis() as u64);
        self.failed.retain(|_, failed_at| *failed_at > oldest);
        !(self.loads.is_empty() && self.runs.is_empty() && self.failed.is_empty())
    }

    fn memory_len(&self) -> usize {
        let held = self.runs.values().flatten().map(|run| &run.held);
        let outlines = held.chain(self.loads.iter().map(|load| &load.outline));
        outlines.map(|outline| NOTE_LEN + outline.memory_len()).sum()
    }
}
