//! The storage that keeps each chat as one blob.

mod builder;
mod erased;
mod fingerprints;
mod frame_cache;
mod migrate;
mod read;
mod save;
#[cfg(test)]
mod simulation;
mod writer;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use tracing::instrument;

pub use builder::{Builder, DEFAULT_SIZE_LIMIT};
pub(crate) use read::Peek;
pub(crate) use save::{Contention, now_millis};
pub use writer::Writer;
pub(crate) use writer::random_id;

use super::{SaveContext, Scope, TranscriptStorage, key::Keys};
use crate::{
    Changeset, Page, PageOptions, Result, Snapshot,
    backend::{Backend, off_thread},
};

/// Keeps each chat as one compressed blob, in a bucket or a folder. Cheap to clone and to share.
///
/// A save is one conditional PUT and a load is one GET. When another writer has saved meanwhile,
/// the two are merged: a save never removes a message that its writer has not seen.
///
/// ```
/// use chatsnap::{Conversation, Message, PageOptions, SnapshotStorage, TranscriptStorage};
///
/// # #[tokio::main] async fn main() -> chatsnap::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let url = folder.path().to_str().unwrap();
/// let storage = SnapshotStorage::open(url)?; // "s3://my-bucket/chats", or a folder
///
/// let mut chat = Conversation::open_in(storage.clone(), "chat-1").await?;
/// chat.append(Message::user("Hello"));
/// chat.save().await?;
///
/// let page = storage.load_page(&"chat-1".into(), &PageOptions::newest(50)).await?;
/// assert_eq!(page.entries.len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SnapshotStorage {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) size_limit: usize,
    pub(crate) timeout: Duration,
    old: Option<Arc<dyn TranscriptStorage>>,
}

impl SnapshotStorage {
    /// The storage at `s3://BUCKET/PREFIX` or in a folder, with default settings. Makes no request.
    pub fn open(url: &str) -> Result<Self> {
        Self::builder().url(url).build()
    }

    /// The storage that `CHATSNAP_URL` names. Without that variable it is an error.
    pub fn from_env() -> Result<Self> {
        Self::builder().build()
    }

    /// For settings other than the defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Where the chats are: an `s3://` URL or an absolute path.
    pub fn url(&self) -> String {
        self.backend.describe("")
    }

    /// The most bytes that a chat may have, uncompressed.
    pub fn size_limit(&self) -> usize {
        self.size_limit
    }

    pub(crate) fn over(backend: Arc<dyn Backend>, size_limit: usize, timeout: Duration) -> Self {
        Self { backend, size_limit, timeout, old: None }
    }

    pub(crate) fn keys(&self) -> Keys {
        Keys { mark_capitals: self.backend.may_fold_case() }
    }

    /// Runs `operation` on the chat's key, and names the chat in any error.
    pub(crate) async fn on_chat<T, F>(
        &self,
        scope: &Scope,
        operation: impl FnOnce(String) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let outcome =
            async { operation(self.keys().chat(scope.tenant.as_deref(), &scope.chat_id)?).await };
        outcome.await.map_err(|error| error.in_chat(&scope.chat_id))
    }
}

#[async_trait]
impl TranscriptStorage for SnapshotStorage {
    #[instrument(name = "chatsnap.load", skip_all, fields(chat = ?scope.chat_id))]
    async fn load(&self, scope: &Scope, writer: &mut Writer) -> Result<Snapshot> {
        self.on_chat(scope, |key| self.load_for(key, scope, writer)).await
    }

    #[instrument(name = "chatsnap.load_page", skip_all, fields(chat = ?scope.chat_id))]
    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        self.on_chat(scope, |key| self.page_with_history(key, scope, options)).await
    }

    #[instrument(name = "chatsnap.save", skip_all, fields(chat = ?context.scope.chat_id, turn = context.turn))]
    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        writer: &mut Writer,
    ) -> Result<()> {
        let transcript = Arc::clone(&changeset.transcript);
        let mine = Snapshot { transcript, cursors: changeset.cursors.clone() };
        self.on_chat(&context.scope, |key| self.save_for(key, &context.scope, mine, writer)).await
    }
}

impl fmt::Debug for SnapshotStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SnapshotStorage").field(&self.url()).finish()
    }
}

/// Runs work on about `bytes` of text: in place if that is quicker than a change of thread.
async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= 128 << 10 { work() } else { off_thread(work).await }
}
