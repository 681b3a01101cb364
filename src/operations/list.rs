//! Walks the store, in memory that does not grow with it.

use std::time::SystemTime;

use futures_util::{
    StreamExt, TryStreamExt, future,
    stream::{self, BoxStream},
};

use crate::{
    ErrorKind, Result, SnapshotStorage, backend::Listed, format::TOMBSTONE_LEN, storage::key::Name,
};

/// How many chats a bulk operation has in hand at once.
const AT_ONCE: usize = 16;

/// Which chats a bulk operation covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The chats that have no tenant.
    NoTenant,
    /// One tenant's chats.
    Tenant(String),
    /// Every chat, with a tenant or without.
    All,
}

impl From<Option<String>> for Selection {
    fn from(tenant: Option<String>) -> Self {
        tenant.map_or(Self::NoTenant, Self::Tenant)
    }
}

/// A chat in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatInfo {
    /// The chat's id. For an unreadable object whose id is too long for its key, the key's name.
    pub chat_id: String,
    /// The chat's tenant.
    pub tenant: Option<String>,
    /// The stored, compressed size in bytes.
    pub size: u64,
    /// When the store last received a write.
    pub saved_at: SystemTime,
    pub(super) key: String,
    pub(super) deleted: bool,
}

/// What a bulk operation did to one chat. A failure here does not stop the others.
#[derive(Debug)]
pub struct Outcome<T> {
    /// The chat.
    pub chat: ChatInfo,
    /// What happened to it.
    pub result: Result<T>,
}

/// A bulk operation, which runs as it is polled. An `Err` item means that the listing failed.
pub type Outcomes<'a, T> = BoxStream<'a, Result<Outcome<T>>>;

/// A tenant's folder: its segment of the key, and its name.
type Folder = (String, Name);

impl SnapshotStorage {
    /// The chats, less the deleted ones, straight from the listing: only a tombstone, or a name too
    /// long for its key, costs a read.
    pub fn list(&self, selection: &Selection) -> BoxStream<'_, Result<ChatInfo>> {
        self.objects(selection).try_filter(|chat| future::ready(!chat.deleted)).boxed()
    }

    /// The tenants that have at least one chat.
    pub fn tenants(&self) -> BoxStream<'_, Result<String>> {
        let first_chat = move |folder| async move {
            let mut chats =
                self.objects_in(Some(folder)).try_filter(|chat| future::ready(!chat.deleted));
            Ok(chats.try_next().await?.and_then(|chat| chat.tenant))
        };
        self.folders().map_ok(first_chat).try_buffered(AT_ONCE).try_filter_map(future::ok).boxed()
    }

    /// The chats and the tombstones.
    pub(super) fn objects(&self, selection: &Selection) -> BoxStream<'_, Result<ChatInfo>> {
        match selection {
            Selection::NoTenant => self.objects_in(None),
            Selection::Tenant(tenant) => match self.keys().tenant(tenant) {
                Ok(segment) => self.objects_in(Some((segment, Name::Known(tenant.clone())))),
                Err(error) => stream::once(future::err(error)).boxed(),
            },
            Selection::All => self.all_objects(),
        }
    }

    /// One pass over the root, in order. Each tenant's listing is begun ahead of its turn, as there
    /// may be a tenant for every user.
    fn all_objects(&self) -> BoxStream<'_, Result<ChatInfo>> {
        let begin = move |listed| async move {
            let chats = match self.folder(&listed) {
                Some(folder) => self.objects_in(Some(folder)),
                None => stream::iter(self.identify(None, listed).await.transpose()).boxed(),
            };
            let mut chats = chats.fuse();
            Result::Ok(stream::iter(chats.next().await).chain(chats))
        };
        self.backend.list(None).map_ok(begin).try_buffered(AT_ONCE).try_flatten().boxed()
    }

    fn folders(&self) -> BoxStream<'_, Result<Folder>> {
        self.backend.list(None).try_filter_map(|listed| future::ok(self.folder(&listed))).boxed()
    }

    fn folder(&self, listed: &Listed) -> Option<Folder> {
        let Listed::Folder { name } = listed else { return None };
        Some((name.clone(), self.keys().tenant_name(name)?))
    }

    fn objects_in(&self, folder: Option<Folder>) -> BoxStream<'_, Result<ChatInfo>> {
        let listing = self.backend.list(folder.as_ref().map(|(segment, _)| segment.as_str()));
        let chats = listing.map_ok(move |listed| self.identify(folder.clone(), listed));
        chats.try_buffered(AT_ONCE).try_filter_map(future::ok).boxed()
    }

    async fn identify(&self, folder: Option<Folder>, listed: Listed) -> Result<Option<ChatInfo>> {
        let Listed::Object { name, len, modified, .. } = listed else { return Ok(None) };
        let Some(chat_name) = self.keys().chat_name(&name) else { return Ok(None) };
        let is_hashed = chat_name == Name::Hashed || matches!(folder, Some((_, Name::Hashed)));
        let spelled = |segment, name| if let Name::Known(name) = name { name } else { segment };
        let mut chat = ChatInfo {
            key: folder
                .as_ref()
                .map_or_else(|| name.clone(), |(segment, _)| format!("{segment}/{name}")),
            chat_id: spelled(name, chat_name),
            tenant: folder.map(|(segment, name)| spelled(segment, name)),
            size: len,
            saved_at: modified,
            deleted: false,
        };
        if is_hashed || len == TOMBSTONE_LEN as u64 {
            let Some(peek) = self.peek_unopened(&chat.key).await? else { return Ok(None) };
            if let Ok(header) = peek.header {
                chat.deleted = header.deleted;
                if !header.chat_id.is_empty() {
                    (chat.chat_id, chat.tenant) = (header.chat_id, header.tenant);
                }
            }
        }
        Ok(Some(chat))
    }
}

/// Runs `operation` on each chat, several at once. A chat that has vanished since the listing is
/// left out.
pub(super) fn for_each<'a, T: Send + 'a, F>(
    chats: BoxStream<'a, Result<ChatInfo>>,
    operation: impl Fn(ChatInfo) -> F + Send + 'a,
) -> Outcomes<'a, T>
where
    F: Future<Output = Result<T>> + Send + 'a,
{
    let run = move |chat: ChatInfo| {
        let running = operation(chat.clone());
        async move {
            let result = running.await.map_err(|error| error.in_chat(&chat.chat_id));
            let vanished = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            Ok((!vanished).then_some(Outcome { chat, result }))
        }
    };
    chats.map_ok(run).try_buffer_unordered(AT_ONCE).try_filter_map(future::ok).boxed()
}
