//! The storage that keeps each chat as one blob.

mod builder;
mod cache;
pub(crate) mod clock;
pub(crate) mod contention;
pub(crate) mod event;
mod frame_cache;
mod keyring;
pub(crate) mod lifecycle;
mod migrate;
mod part;
pub(crate) mod read;
pub(crate) mod rewrite;
mod save;
#[cfg(test)]
mod simulation;
mod writer;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;

pub use self::{
    builder::{Builder, DEFAULT_SIZE_LIMIT},
    event::Event,
    lifecycle::Force,
    writer::Writer,
};
use self::{
    cache::Cache,
    event::{Listener, call},
    keyring::Keyring,
};
use super::{SaveContext, Scope, TranscriptStorage, key::Keys};
use crate::{
    backend::{Backend, off_thread},
    error::Result,
    transcript::{Changeset, Page, PageOptions, Snapshot},
};

/// Fewer than the requests that may be in flight, since each chat in hand takes memory.
const AT_ONCE: usize = 16;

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
    /// How many chats an operation on many has in hand.
    pub(crate) at_once: usize,
    pub(crate) cache: Arc<Cache>,
    pub(crate) keyring: Keyring,
    old: Option<Arc<dyn TranscriptStorage>>,
    listener: Option<Listener>,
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

    fn over(
        backend: Arc<dyn Backend>,
        size_limit: usize,
        timeout: Duration,
        budget: usize,
    ) -> Self {
        let cache = Arc::new(Cache::new(budget));
        Self {
            backend,
            size_limit,
            timeout,
            at_once: AT_ONCE,
            cache,
            keyring: Keyring::None,
            old: None,
            listener: None,
        }
    }

    pub(crate) fn keys(&self) -> Keys {
        Keys { mark_capitals: self.backend.may_fold_case() }
    }
}

#[async_trait]
impl TranscriptStorage for SnapshotStorage {
    async fn load(&self, scope: &Scope, writer: &mut Writer) -> Result<Snapshot> {
        let load = async |key: String| self.load_for(&key, scope, writer).await;
        self.on_chat(call!("load"), scope, load).await
    }

    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        let page = async |key: String| self.page_for(&key, scope, options).await;
        self.on_chat(call!("load_page"), scope, page).await
    }

    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        writer: &mut Writer,
    ) -> Result<()> {
        let save = async |key: String| {
            self.save_for(self.prepare(&key, &context.scope, changeset, writer), writer).await
        };
        self.on_chat(call!("save"), &context.scope, save).await
    }
}

impl fmt::Debug for SnapshotStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SnapshotStorage").field(&self.url()).finish()
    }
}

/// Runs work on about `bytes` of text: in place if that is quicker than a change of thread.
pub(crate) async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= 128 << 10 { work() } else { off_thread(work).await }
}
