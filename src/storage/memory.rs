use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;

use super::{SaveContext, Scope, TranscriptStorage, Writer};
use crate::{Changeset, Page, PageOptions, Result, Snapshot, Transcript, reduce};

/// The reference row-style storage, for tests: it applies `changes` in memory and records each save.
#[derive(Debug, Default)]
pub struct MemoryStorage {
    contents: Mutex<Contents>,
}

#[derive(Debug, Default)]
struct Contents {
    chats: HashMap<(Option<String>, String), Snapshot>,
    saves: Vec<(SaveContext, Changeset)>,
}

impl MemoryStorage {
    /// An empty storage.
    pub fn new() -> Self {
        Self::default()
    }

    /// Everything that `save` was handed, in order.
    pub fn saves(&self) -> Vec<(SaveContext, Changeset)> {
        self.contents().saves.clone()
    }

    fn chat(&self, scope: &Scope) -> Snapshot {
        self.contents().chats.get(&key(scope)).cloned().unwrap_or_default()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key(scope: &Scope) -> (Option<String>, String) {
    (scope.tenant.clone(), scope.chat_id.clone())
}

#[async_trait]
impl TranscriptStorage for MemoryStorage {
    async fn load(&self, scope: &Scope, _: &mut Writer) -> Result<Snapshot> {
        Ok(self.chat(scope))
    }

    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        Ok(Page::of(&self.chat(scope), options))
    }

    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        _: &mut Writer,
    ) -> Result<()> {
        changeset.transcript.check_distinct_ids()?;
        let mut contents = self.contents();
        let chat = contents.chats.entry(key(&context.scope)).or_default();
        let metadata = chat.metadata.changed_by(&changeset.metadata)?;
        let transcript = reduce(Transcript::clone(&chat.transcript), &changeset.changes);
        let cursors = changeset.cursors.clone().or(&chat.cursors);
        *chat = Snapshot::new(transcript, cursors).with_metadata(metadata);
        contents.saves.push((context.clone(), changeset.clone()));
        Ok(())
    }
}
