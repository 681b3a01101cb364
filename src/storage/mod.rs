//! The seam between an agent and wherever its chats are kept.

pub mod conformance;
pub(crate) mod key;
mod memory;
mod runs;
mod scope;
pub(crate) mod snapshot;

use async_trait::async_trait;

pub use memory::MemoryStorage;
pub use runs::Runs;
pub use scope::{ContextEvent, SaveContext, Scope, Trigger};
pub use snapshot::{Builder, DEFAULT_SIZE_LIMIT, Event, Force, SnapshotStorage, Writer};

use crate::{
    error::Result,
    transcript::{Changeset, Message, Page, PageOptions, Snapshot},
};

/// Where conversations are kept. Implement it, under [`async_trait`](macro@crate::async_trait), to
/// bring your own storage, and check it with [`conformance::run`].
///
/// `writer` belongs to whoever holds the conversation, who passes the same one to the load and to
/// each save. A storage of your own ignores it, or hands it on to a storage that it wraps.
#[async_trait]
pub trait TranscriptStorage: Send + Sync {
    /// The whole chat, for an agent that will continue it. An unknown chat is empty; a chat that
    /// cannot be read is an error.
    async fn load(&self, scope: &Scope, writer: &mut Writer) -> Result<Snapshot>;

    /// A page of history, for display.
    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page>;

    /// Stores one changeset. Saving the same one twice gives the same result as saving it once.
    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        writer: &mut Writer,
    ) -> Result<()>;

    /// The messages that the model should see, for a storage that decides this itself. The default,
    /// `None`, leaves the model with the transcript.
    async fn load_context(
        &self,
        _scope: &Scope,
        _event: &ContextEvent,
    ) -> Result<Option<Vec<Message>>> {
        Ok(None)
    }
}

#[async_trait]
impl<S: TranscriptStorage + ?Sized> TranscriptStorage for std::sync::Arc<S> {
    async fn load(&self, scope: &Scope, writer: &mut Writer) -> Result<Snapshot> {
        S::load(self, scope, writer).await
    }

    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        S::load_page(self, scope, options).await
    }

    async fn save(
        &self,
        context: &SaveContext,
        changeset: &Changeset,
        writer: &mut Writer,
    ) -> Result<()> {
        S::save(self, context, changeset, writer).await
    }

    async fn load_context(
        &self,
        scope: &Scope,
        event: &ContextEvent,
    ) -> Result<Option<Vec<Message>>> {
        S::load_context(self, scope, event).await
    }
}
