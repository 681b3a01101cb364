//! Switching over from another storage while agents are live.
//!
//! A blob begun before the old storage has yielded the chat's history is marked, and the old
//! storage is asked again until it does. An empty answer does not settle it: Trigger.dev's default
//! storage gives one when its read fails.

use std::sync::Arc;

use super::{SnapshotStorage, Writer};
use crate::{
    ErrorKind, Page, PageOptions, Result, Scope, Snapshot, TranscriptStorage, format::Migration,
};

impl SnapshotStorage {
    /// This storage, reading chats that it does not have yet from `old`. Each moves here at its next
    /// save. `old` is never written to, and a chat deleted here does not return from it.
    #[must_use]
    pub fn migrating_from(&self, old: Arc<dyn TranscriptStorage>) -> Self {
        Self { old: Some(old), ..self.clone() }
    }

    pub(super) async fn inherit_on_load(&self, scope: &Scope, writer: &mut Writer) -> Result<()> {
        // With no object here, going on would pass the chat off as empty.
        if writer.revision().is_none() {
            return self.inherit(scope, writer).await;
        }
        self.inherit_on_save(scope, writer).await;
        Ok(())
    }

    /// False if the old storage failed. That does not hold the new messages back: the mark keeps
    /// the history from being stranded.
    pub(super) async fn inherit_on_save(&self, scope: &Scope, writer: &mut Writer) -> bool {
        let outcome = self.inherit(scope, writer).await;
        outcome
            .inspect_err(|error| tracing::warn!(%error, "the old storage will be asked again"))
            .is_ok()
    }

    pub(super) async fn page_with_history(
        &self,
        key: String,
        scope: &Scope,
        options: &PageOptions,
    ) -> Result<Page> {
        let (page, migration) = self.page(&key, options).await?;
        if self.old.is_none() || migration != Migration::AwaitsHistory {
            return Ok(page);
        }
        Ok(Page::of(&self.load_for(key, scope, &mut Writer::new()).await?, options))
    }

    async fn inherit(&self, scope: &Scope, writer: &mut Writer) -> Result<()> {
        if let Some(old) = &self.old
            && writer.awaits_history()
        {
            writer.inherit(&self.read_old(old.as_ref(), scope).await?);
        }
        Ok(())
    }

    async fn read_old(&self, old: &dyn TranscriptStorage, scope: &Scope) -> Result<Snapshot> {
        let answer = tokio::time::timeout(self.timeout, old.load(scope, &mut Writer::new())).await;
        let answer = answer
            .unwrap_or_else(|_| Err(ErrorKind::Unavailable.because("it did not answer in time")));
        answer.map_err(|error| error.at("the storage being migrated from"))
    }
}
