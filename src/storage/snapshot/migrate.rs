//! Switching over from another storage while agents are live.
//!
//! A blob begun before the old storage has yielded the chat's history is marked, and the old storage
//! is asked again. One empty answer does not settle that: Trigger.dev's default storage gives one
//! when its read fails.

use std::{borrow::Cow, sync::Arc};

use super::{SnapshotStorage, Writer, cache::Stored, lifecycle::awaits_history};
use crate::{
    backend::meter,
    error::{ErrorKind, Result},
    format::{Header, Migration},
    storage::{Scope, TranscriptStorage},
    transcript::{
        Cursors, Snapshot, merge,
        outline::{Outline, Outlined},
    },
};

/// After this many empty answers, saves and pages take the old storage's word. Loads still ask, and
/// one that finds history brings it in.
const ANSWERS_TRUSTED: u8 = 2;
/// An empty answer for a chat this old, in milliseconds, ends the asking: a week.
const SETTLED_AFTER: u64 = 7 * 24 * 3600 * 1000;

/// What the old storage has said during one save. One that is down costs a save a single wait.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Asked {
    #[default]
    Not,
    Empty,
    Failed,
}

impl Asked {
    /// Moves the mark of a chat that is being saved over `stored`.
    pub fn note_in(self, header: &mut Header, stored: &Stored) {
        let is_empty = self == Self::Empty && awaits_history(Some(header));
        header.empty_answers = header.empty_answers.saturating_add(is_empty.into());
        let is_settled = is_empty && is_trusted(header) && is_old(header, header.saved_at);
        if stored.history.is_some() || is_settled {
            (header.migration, header.empty_answers) = (Migration::HidesOldCopy, 0);
        }
    }
}

fn is_trusted(header: &Header) -> bool {
    header.empty_answers >= ANSWERS_TRUSTED
}

fn is_old(header: &Header, now: u64) -> bool {
    now.saturating_sub(header.created_at) >= SETTLED_AFTER
}

impl Stored {
    /// The chat, with the old storage's history in front of it.
    pub(super) fn with_history(&self) -> Cow<'_, Outlined> {
        let Some(history) = &self.history else { return Cow::Borrowed(&self.content) };
        let (mut whole, _) =
            merge(&Outline::default(), &self.content, &Outlined::new(history.clone()), false);
        whole.chat.metadata = history.metadata.overlaid(&self.content.chat.metadata);
        Cow::Owned(whole)
    }
}

impl SnapshotStorage {
    /// This storage, reading chats that it does not have yet from `old`. Each moves here at its next
    /// save. `old` is never written to, and a chat deleted here does not return from it.
    ///
    /// `old` is asked with the same scope, so it must keep tenants apart itself.
    #[must_use]
    pub fn migrating_from(&self, old: Arc<dyn TranscriptStorage>) -> Self {
        Self { old: Some(old), ..self.clone() }
    }

    /// `stored` as a load sees it, with the old storage's present answer.
    pub(super) async fn with_old(
        &self,
        key: &str,
        scope: &Scope,
        stored: Arc<Stored>,
    ) -> Result<Arc<Stored>> {
        let history = self.history_for(scope, stored.header()).await?;
        if history.is_none() && stored.history.is_none() {
            return Ok(stored);
        }
        Ok(self.cache.keep_chat(key, Stored { history, ..Stored::clone(&stored) }))
    }

    /// What the old storage has of a chat that awaits it. Its failure is an error only while there
    /// is no object here, since going on would then pass the chat off as empty.
    pub(super) async fn history_for(
        &self,
        scope: &Scope,
        header: Option<&Header>,
    ) -> Result<Option<Snapshot>> {
        if !awaits_history(header) {
            return Ok(None);
        }
        self.read_old(scope).await.or_else(|error| header.map(|_| None).ok_or(error))
    }

    /// Whether a page has to ask the old storage.
    pub(super) fn is_in_doubt(&self, header: Option<&Header>) -> bool {
        self.old.is_some() && awaits_history(header) && !header.is_some_and(is_trusted)
    }

    /// A failure does not hold the new messages back: the mark keeps the history from being stranded.
    pub(super) async fn ask_for_history(
        &self,
        scope: &Scope,
        stored: &mut Arc<Stored>,
        asked: &mut Asked,
    ) {
        let is_due = |header: &Header| {
            awaits_history(Some(header)) && is_old(header, super::clock::now_millis())
        };
        let should_ask = self.is_in_doubt(stored.header()) || stored.header().is_some_and(is_due);
        if self.old.is_some() && should_ask && stored.history.is_none() && *asked == Asked::Not {
            match self.read_old(scope).await {
                Ok(None) => *asked = Asked::Empty,
                Ok(history) => Arc::make_mut(stored).history = history,
                Err(_) => *asked = Asked::Failed,
            }
        }
    }

    /// Whether `stored` has the history that `writer` loaded. Without it, a merge would take those
    /// messages for ones that another writer has removed.
    pub(super) async fn has_history_of(
        &self,
        scope: &Scope,
        stored: &mut Arc<Stored>,
        writer: &Writer,
    ) -> bool {
        if !writer.holds_history || stored.history.is_some() || !awaits_history(stored.header()) {
            return true;
        }
        Arc::make_mut(stored).history = self.read_old(scope).await.ok().flatten();
        stored.history.is_some()
    }

    /// The cursors of a chat that was deleted before it had moved, which its tombstone lacks.
    pub(super) async fn old_cursors(&self, scope: &Scope, stored: &Stored) -> Result<Cursors> {
        let lacks_cursors = |header: &Header| {
            header.deleted && header.cursors.is_empty() && header.migration != Migration::None
        };
        if !stored.header().is_some_and(lacks_cursors) {
            return Ok(Cursors::default());
        }
        Ok(self.read_old(scope).await?.unwrap_or_default().cursors)
    }

    async fn read_old(&self, scope: &Scope) -> Result<Option<Snapshot>> {
        let Some(old) = &self.old else { return Ok(None) };
        let answer = tokio::time::timeout(self.timeout, old.load(scope, &mut Writer::new())).await;
        let answer = answer
            .unwrap_or_else(|_| Err(ErrorKind::Unavailable.because("it did not answer in time")));
        let answer = answer.map_err(|error| error.at("the storage being migrated from"));
        if let Err(error) = &answer {
            tracing::warn!(kind = error.kind().code(), "the storage being migrated from failed");
            meter::count(|usage| usage.old_storage_failures += 1);
        }
        Ok(Some(answer?).filter(|chat| !chat.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_settles_only_on_an_empty_answer_for_an_old_chat() {
        for (asked, age, empty_answers, expected) in [
            (Asked::Empty, SETTLED_AFTER, 2, Migration::HidesOldCopy),
            (Asked::Empty, SETTLED_AFTER - 1, 2, Migration::AwaitsHistory),
            (Asked::Empty, SETTLED_AFTER, 0, Migration::AwaitsHistory),
            (Asked::Failed, SETTLED_AFTER, 2, Migration::AwaitsHistory),
        ] {
            let migration = Migration::AwaitsHistory;
            let mut header =
                Header { migration, empty_answers, saved_at: age, ..Header::default() };
            asked.note_in(&mut header, &Stored::default());
            assert_eq!(header.migration, expected);
        }
    }
}
