//! Operations that change no chat.

use tracing::instrument;

use super::{Outcomes, Selection, list::for_each, no_such_chat};
use crate::{
    Check, Document, Result, Scope, SnapshotStorage, Version,
    backend::{Object, Want, off_thread},
    format::Decoded,
};

impl SnapshotStorage {
    /// The whole chat, state included. Unlike a load, it fails if there is no such chat.
    #[instrument(name = "chatsnap.export", skip_all, fields(chat = ?scope.chat_id))]
    pub async fn export(&self, scope: &Scope) -> Result<Document> {
        let (_, chat) = self.on_chat(scope, async |key| self.existing(&key).await).await?;
        Ok(Document { snapshot: chat.snapshot, saved_at: chat.header.saved_at })
    }

    /// Whether the chat exists and is not deleted. It reads the index alone.
    #[instrument(name = "chatsnap.exists", skip_all, fields(chat = ?scope.chat_id))]
    pub async fn exists(&self, scope: &Scope) -> Result<bool> {
        let exists = async |key: String| {
            self.peek(&key).await?.map_or(Ok(false), |peek| Ok(!peek.header?.deleted))
        };
        self.on_chat(scope, exists).await
    }

    /// The chat's saves on a versioned bucket, newest first. Elsewhere it fails as unsupported.
    #[instrument(name = "chatsnap.history", skip_all, fields(chat = ?scope.chat_id))]
    pub async fn history(&self, scope: &Scope) -> Result<Vec<Version>> {
        let versions = async |key: String| {
            let mut versions = self.backend.versions(&key).await?;
            versions.retain(|version| version.size != crate::format::TOMBSTONE_LEN as u64);
            if versions.is_empty() { Err(no_such_chat()) } else { Ok(versions) }
        };
        self.on_chat(scope, versions).await
    }

    /// Reads the chat whole and checks its checksums, its JSON and its index. Returns the number of
    /// entries.
    #[instrument(name = "chatsnap.verify", skip_all, fields(chat = ?scope.chat_id))]
    pub async fn verify(&self, scope: &Scope) -> Result<usize> {
        self.on_chat(scope, |key| self.audit(key)).await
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
