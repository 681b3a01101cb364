//! Saving a conversation.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Conversation;
use crate::{
    error::{ErrorKind, Result},
    storage::{SaveContext, TranscriptStorage, Trigger, Writer},
    transcript::{Change, Changeset, Entry, Metadata, Reason, Role, SaveReport},
};

/// A save that has been taken from a conversation, and is on its way.
struct Saving {
    storage: Arc<dyn TranscriptStorage>,
    context: SaveContext,
    changeset: Changeset,
    edits: u64,
    cleared_at: Option<u64>,
}

impl Saving {
    async fn send(&self, writer: &mut Writer) -> Result<SaveReport> {
        if let Some(time) = self.cleared_at {
            writer.start_over_at(time);
        }
        self.storage.save(&self.context, &self.changeset, writer).await?;
        Ok(writer.report().clone())
    }
}

impl Conversation {
    /// Stores what has changed, if anything has. After a failure, or if this future is dropped,
    /// nothing is lost: the changes fold into the next save.
    ///
    /// If the chat was deleted since it was opened, this fails with [`ErrorKind::Deleted`] until the
    /// conversation is [cleared](Self::clear).
    pub async fn save(&mut self) -> Result<()> {
        self.save_with_report().await.map(drop)
    }

    /// [Saves](Self::save), and tells whether another writer had been at work, and what gave way.
    pub async fn save_with_report(&mut self) -> Result<SaveReport> {
        let Some(saving) = self.begin_save() else { return Ok(SaveReport::default()) };
        let outcome = saving.send(&mut self.writer).await;
        self.end_save(saving, outcome)
    }

    fn begin_save(&mut self) -> Option<Saving> {
        if self.edits == self.saved_edits {
            return None;
        }
        let changes = self.shadow.begin(&self.transcript);
        let reason = reason(&changes, self.entries());
        let (transcript, cursors) = (Arc::clone(&self.transcript), self.cursors.clone());
        let metadata = self.unsaved_metadata.clone();
        if reason == Reason::Action {
            self.context.trigger = Trigger::Action;
        }
        Some(Saving {
            storage: Arc::clone(&self.storage),
            context: self.context.clone(),
            changeset: Changeset { reason, changes, transcript, cursors, metadata },
            edits: self.edits,
            cleared_at: self.cleared_at.take(),
        })
    }

    fn end_save(&mut self, saving: Saving, outcome: Result<SaveReport>) -> Result<SaveReport> {
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Deleted) {
            // The title tells of the deleted chat too.
            (self.metadata, self.unsaved_metadata) = Default::default();
        }
        let report = outcome.map_err(|error| self.named(error))?;
        let Changeset { reason, metadata, .. } = saving.changeset;
        self.shadow.confirm();
        self.transcript.release();
        self.saved_edits = saving.edits;
        self.unsaved_metadata = Metadata::keeping(self.unsaved_metadata.clone(), |key, value| {
            metadata.get(key) != Some(value)
        });
        self.context.turn += u64::from(matches!(reason, Reason::TurnComplete | Reason::TurnError));
        self.context.trigger = Trigger::SubmitMessage;
        Ok(report)
    }
}

/// A [`Conversation`] that can be read and edited while it is being saved, as when an answer is
/// saved every few seconds while it streams.
pub struct SharedConversation {
    chat: Mutex<Conversation>,
    writer: tokio::sync::Mutex<Writer>,
}

impl From<Conversation> for SharedConversation {
    fn from(mut chat: Conversation) -> Self {
        Self { writer: std::mem::take(&mut chat.writer).into(), chat: chat.into() }
    }
}

impl SharedConversation {
    /// The conversation, to read or edit. Save it through [`save`](Self::save), not its own method.
    pub fn lock(&self) -> MutexGuard<'_, Conversation> {
        self.chat.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for earlier saves, then [reads the chat again](Conversation::reopen).
    pub async fn reopen(&self) -> Result<Conversation> {
        let writer = self.writer.lock().await;
        let (storage, scope) = {
            let chat = self.lock();
            (Arc::clone(&chat.storage), chat.scope().clone())
        };
        Conversation::load(storage, scope).await?.following(&writer)
    }

    /// Waits for earlier saves, then [stores](Conversation::save_with_report) every edit so far.
    pub async fn save(&self) -> Result<SaveReport> {
        let mut writer = self.writer.lock().await;
        let Some(saving) = self.lock().begin_save() else { return Ok(SaveReport::default()) };
        let outcome = saving.send(&mut writer).await;
        self.lock().end_save(saving, outcome)
    }
}

/// Tells a turn from an edit by whether the save ends in a new message.
fn reason(changes: &[Change], entries: &[Entry]) -> Reason {
    let is_put = |last: &&Entry| {
        changes
            .iter()
            .any(|change| matches!(change, Change::Put { message, .. } if *message == last.message))
    };
    match (entries.last().filter(is_put), changes) {
        (Some(last), _) if !last.is_final => Reason::TurnError,
        (Some(last), _) if last.message.role() == Some(Role::User) => Reason::TurnStart,
        (Some(_), _) => Reason::TurnComplete,
        (None, [Change::State { value: Some(_) }]) => Reason::Compaction,
        (None, _) => Reason::Action,
    }
}
