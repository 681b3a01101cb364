//! Operations that change no chat.

use tracing::instrument;

use super::{ChatInfo, Outcomes, Selection, list::for_each, no_such_chat};
use crate::{
    backend::{Check, Object, Version, Want, off_thread},
    error::Result,
    format::{Decoded, Document, TOMBSTONE_LEN},
    storage::{
        Scope,
        snapshot::{SnapshotStorage, event::call},
    },
};

impl SnapshotStorage {
    /// The whole chat, state included. Unlike a load, it fails if there is no such chat.
    pub async fn export(&self, scope: &Scope) -> Result<Document> {
        let read = async |key: String| self.existing(&key).await;
        let (_, chat) = self.on_chat(call!("export"), scope, read).await?;
        Ok(Document::described_by(chat.snapshot, &chat.header.named(scope)))
    }

    /// [Exports](Self::export) each chat.
    pub fn export_all(&self, selection: &Selection) -> Outcomes<'_, Document> {
        for_each(self.list(selection), move |ChatInfo { chat_id, tenant, .. }| async move {
            self.export(&Scope { chat_id, tenant, client_data: None }).await
        })
    }

    /// Whether the chat exists and is not deleted. It reads the index alone.
    pub async fn exists(&self, scope: &Scope) -> Result<bool> {
        let exists = async |key: String| {
            self.peek(&key).await?.map_or(Ok(false), |peek| Ok(!peek.header?.deleted))
        };
        self.on_chat(call!("exists"), scope, exists).await
    }

    /// The chat's saves on a versioned bucket, newest first. Elsewhere it fails as unsupported.
    pub async fn history(&self, scope: &Scope) -> Result<Vec<Version>> {
        self.on_chat(call!("history"), scope, async |key| self.saves(&key).await).await
    }

    /// Reads the chat whole and checks its checksums, its JSON and its index. Returns the number of
    /// entries.
    pub async fn verify(&self, scope: &Scope) -> Result<usize> {
        self.on_chat(call!("verify"), scope, |key| self.audit(key)).await
    }

    /// [Verifies](Self::verify) each chat.
    pub fn verify_all(&self, selection: &Selection) -> Outcomes<'_, usize> {
        for_each(self.list(selection), |chat| self.audit(chat.key))
    }

    /// Checks the credentials, the bucket, each permission, conditional writes and versioning.
    #[instrument(name = "chatsnap.diagnose", skip_all)]
    pub async fn diagnose(&self) -> Vec<Check> {
        self.backend.diagnose().await
    }

    pub(super) async fn saves(&self, key: &str) -> Result<Vec<Version>> {
        let mut versions = self.backend.versions(key).await?;
        versions.retain(|version| version.size != TOMBSTONE_LEN as u64);
        if versions.is_empty() { Err(no_such_chat()) } else { Ok(versions) }
    }

    pub(super) async fn existing(&self, key: &str) -> Result<(Object, Decoded)> {
        self.read(key, Want::Whole)
            .await?
            .filter(|(_, chat)| !chat.header.deleted)
            .ok_or_else(no_such_chat)
    }

    async fn audit(&self, key: String) -> Result<usize> {
        let (object, chat) = self.existing(&key).await?;
        let limit = self.size_limit;
        let audit =
            move || chat.audit(&object.bytes, limit).map(|()| chat.snapshot.entries().len());
        off_thread(audit).await.map_err(self.at(&key))
    }
}
