//! Writers for a seam that has no handle, such as Trigger.dev's `TranscriptStorage`.
//!
//! Its `load` is told no run, and hooks and servers call it too. So loads are only noted, and a run
//! gets from them no more than its saves give evidence for. docs/trigger-dev.md has the rules.

mod chat;
mod evidence;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use self::{
    chat::{Chat, NOTE_LEN},
    evidence::{Evidence, Load},
};
use super::{
    SaveContext, Scope,
    snapshot::{SnapshotStorage, Writer, clock::now_millis, event::call, lifecycle::Force},
};
use crate::{
    error::{ErrorKind, Result},
    operations::Erasure,
    transcript::{Changeset, Entry, SaveReport, Snapshot, Transcript},
};

/// No run says that it has ended. So once the notes take half the budget, and at least
/// [`FORGETS_ABOVE`] bytes, those that have lain unused for this long are dropped.
const FORGETS_AFTER: Duration = Duration::from_hours(1);
const FORGETS_ABOVE: usize = 16 << 20;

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
            let writer = Arc::clone(&self.notes().chat(&context.scope).run(context).writer);
            let mut writer = writer.lock().await;
            let save = storage.prepare(&key, &context.scope, changeset, &mut writer);
            let evidence = Evidence::new(&save.mine.outline, changeset);
            self.notes().brief(storage, context, &evidence, &mut writer)?;
            drop(evidence);
            let rest = self.notes().chat(&context.scope).run(context).without_replayed(changeset);
            let save = match &rest {
                Some(rest) => storage.prepare(&key, &context.scope, rest, &mut writer),
                None => save,
            };
            let saved = storage.save_for(save, &mut writer).await;
            writer.shrink();
            self.notes().ended(context, saved.is_ok());
            let mut report = saved.map(|()| writer.report().clone())?;
            if let Some(rest) = &rest {
                note_left_out(&mut report, &changeset.transcript, &rest.transcript);
            }
            Ok(report)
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
        if let Some(chat) = self.notes().chats.get_mut(&scope.chat_id) {
            chat.deleted(&scope.tenant);
        }
        erasure
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn note_left_out(report: &mut SaveReport, given: &Transcript, stored: &Transcript) {
    let kept: HashSet<&str> = stored.entries.iter().map(Entry::id).collect();
    let left_out = given.entries.iter().map(Entry::id).filter(|id| !kept.contains(id));
    report.edits_gave_way.extend(left_out.map(str::to_owned));
    report.state_gave_way |= given.state != stored.state;
    report.merged = true;
}

impl Notes {
    fn tick(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn chat(&mut self, scope: &Scope) -> &mut Chat {
        self.chats.entry(scope.chat_id.clone()).or_default()
    }

    fn brief(
        &mut self,
        storage: &SnapshotStorage,
        context: &SaveContext,
        evidence: &Evidence<'_>,
        writer: &mut Writer,
    ) -> Result<()> {
        let (serial, chat) = (self.serial, self.chat(&context.scope));
        chat.brief(context, evidence, writer)?;
        self.len += chat.run(context).begin_save(evidence.mine, serial);
        self.account(storage);
        Ok(())
    }

    fn ended(&mut self, context: &SaveContext, is_saved: bool) {
        let serial = self.serial;
        self.chat(&context.scope).run(context).end_save(is_saved, serial);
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
