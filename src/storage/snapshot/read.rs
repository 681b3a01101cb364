//! Reading a chat: whole, by page, or its header alone.

use std::sync::Arc;

use bytes::Bytes;

use super::{SnapshotStorage, Writer, cache::Stored, compute, lifecycle::awaits_history};
use crate::{
    backend::{Object, Want},
    error::{Error, ErrorKind, Result},
    format::{self, Decoded, Header, Index},
    storage::Scope,
    transcript::{Page, PageOptions, Snapshot, outline::Outlined, page::Pager},
};

/// Holds the index of 10,000 messages and the largest frame of ordinary text.
const PAGE_TAIL_LEN: usize = 512 << 10;
/// Holds most chats' index.
const PEEK_TAIL_LEN: usize = 16 << 10;

/// The end of an object, and what it says of itself: an error if it is not a chat of this key.
pub(crate) struct Peek {
    pub object: Object,
    pub header: Result<Header>,
}

impl SnapshotStorage {
    pub(crate) async fn load_for(
        &self,
        key: &str,
        scope: &Scope,
        writer: &mut Writer,
    ) -> Result<Snapshot> {
        writer.bind(self.backend.describe(key));
        writer.begin_load();
        let stored = self.revalidate(key, self.cache.chat(key)).await?;
        let stored = self.with_old(key, scope, stored).await?;
        let Outlined { mut chat, outline } = stored.with_history().into_owned();
        chat.cursors = chat.cursors.or(&self.old_cursors(scope, &stored).await?);
        stored.frames.repack_when_idle();
        writer.loaded(stored, outline);
        Ok(chat)
    }

    /// What the key holds now. If that is still `known`, nothing is downloaded.
    pub(super) async fn revalidate(
        &self,
        key: &str,
        known: Option<Arc<Stored>>,
    ) -> Result<Arc<Stored>> {
        let revision = known.as_ref().and_then(|known| known.revision());
        let object = self.get(key, revision.map_or(Want::Whole, Want::Unless)).await?;
        if let Some(known) = &known
            && object.as_ref().map(|object| &object.revision) == revision
        {
            return Ok(Arc::clone(known));
        }
        let mut stored = Stored::default();
        if let Some(Object { bytes, revision, .. }) = object {
            let outlined = |chat: &Decoded| Outlined::new(chat.snapshot.clone());
            let (Decoded { header, frames, .. }, content) =
                self.decode(key, bytes, outlined).await?;
            stored.frames.set(frames);
            (stored.object, stored.content) = (Some((revision, header)), content);
        }
        let history = known.and_then(|known| known.history.clone());
        stored.history = history.filter(|_| awaits_history(stored.header()));
        Ok(self.cache.keep_chat(key, stored))
    }

    /// `want` is the whole object, or one of its versions.
    pub(crate) async fn read(
        &self,
        key: &str,
        want: Want<'_>,
    ) -> Result<Option<(Object, Decoded)>> {
        let Some(object) = self.get(key, want).await? else { return Ok(None) };
        let (decoded, ()) = self.decode(key, object.bytes.clone(), |_| ()).await?;
        Ok(Some((object, decoded)))
    }

    pub(super) async fn page_for(
        &self,
        key: &str,
        scope: &Scope,
        options: &PageOptions,
    ) -> Result<Page> {
        let (page, header) = self.page(key, options).await?.unzip();
        if self.is_in_doubt(header.as_ref())
            && let Some(history) = self.history_for(scope, header.as_ref()).await?
        {
            let mut stored = Stored::clone(&*self.revalidate(key, self.cache.chat(key)).await?);
            stored.history = awaits_history(stored.header()).then_some(history);
            return Ok(Page::of(&stored.with_history().chat, options));
        }
        Ok(page.unwrap_or_default())
    }

    async fn page(&self, key: &str, options: &PageOptions) -> Result<Option<(Page, Header)>> {
        let is_part = options.before.is_some() || options.limit.is_some_and(|limit| limit > 0);
        let tail = if is_part {
            self.tail(key, PAGE_TAIL_LEN).await
        } else {
            self.get(key, Want::Whole).await
        };
        let Some(tail) = tail? else { return Ok(None) };

        if Index::len_at_end_of(&tail.bytes).is_some() {
            let index = self.index(key, &tail, self.size_limit)?;
            let span = index.locate(&Pager { hashes: &index.hashes, options }.needed());
            let mut frames =
                if span.bytes.is_empty() { Some(Bytes::new()) } else { tail.slice(&span.bytes) };
            if frames.is_none() {
                let part = self.get(key, Want::Range(span.bytes.clone())).await?;
                frames = part
                    .filter(|part| part.revision == tail.revision)
                    .and_then(|part| part.slice(&span.bytes));
            }
            if let Some(frames) = frames {
                let options = options.clone();
                let page = compute(span.raw_len, move || {
                    let window = format::decode_entries(&index, &span, &frames)?;
                    let pager = Pager { hashes: &index.hashes, options: &options };
                    let cursors = index.header.cursors.clone();
                    Ok(Some((pager.select(&window, span.first_entry, cursors), index.header)))
                });
                return page.await.map_err(self.at(key));
            }
        }
        // A plain format, or a save came between the two reads. One whole read is one version.
        let decoded = self.decode_rest(key, &tail).await?;
        Ok(decoded.map(|decoded| (Page::of(&decoded.snapshot, options), decoded.header)))
    }

    /// Reads no more of a blob than its index, whatever its size.
    pub(crate) async fn peek(&self, key: &str) -> Result<Option<Peek>> {
        let unlimited = Self { size_limit: usize::MAX, ..self.clone() };
        let Some(object) = unlimited.tail(key, PEEK_TAIL_LEN).await? else { return Ok(None) };
        let header = if Index::len_at_end_of(&object.bytes).is_some() {
            self.index(key, &object, usize::MAX).map(|index| index.header)
        } else {
            match self.decode_rest(key, &object).await {
                Ok(None) => return Ok(None),
                Ok(Some(decoded)) => Ok(decoded.header),
                Err(error) if is_about_content(&error) => Err(error),
                Err(error) => return Err(error),
            }
        };
        Ok(Some(Peek { object, header }))
    }

    async fn get(&self, key: &str, want: Want<'_>) -> Result<Option<Object>> {
        self.backend.get(key, want, format::max_object_len(self.size_limit)).await
    }

    /// The last `len` bytes, or more if it takes more to hold the index.
    async fn tail(&self, key: &str, len: usize) -> Result<Option<Object>> {
        let tail = self.get(key, Want::Tail(len)).await?;
        let cut = tail.as_ref().filter(|tail| !tail.is_whole());
        match cut
            .and_then(|tail| Index::len_at_end_of(&tail.bytes).filter(|&n| n > tail.bytes.len()))
        {
            // The margin is for a save that lands in between.
            Some(index_len) => {
                self.get(key, Want::Tail(index_len.saturating_add(PAGE_TAIL_LEN))).await
            }
            None => Ok(tail),
        }
    }

    async fn decode_rest(&self, key: &str, tail: &Object) -> Result<Option<Decoded>> {
        if tail.is_whole() {
            return Ok(Some(self.decode(key, tail.bytes.clone(), |_| ()).await?.0));
        }
        Ok(self.read(key, Want::Whole).await?.map(|(_, decoded)| decoded))
    }

    /// Also makes `more` of the chat, on the same thread.
    async fn decode<T: Send + 'static>(
        &self,
        key: &str,
        bytes: Bytes,
        more: impl FnOnce(&Decoded) -> T + Send + 'static,
    ) -> Result<(Decoded, T)> {
        let limit = self.size_limit;
        let decoded = compute(format::expected_len(&bytes), move || {
            let decoded = format::decode(&bytes, limit)?;
            let more = more(&decoded);
            Ok((decoded, more))
        });
        (decoded.await)
            .and_then(|decoded| self.check_owner(key, &decoded.0.header).map(|()| decoded))
            .map_err(self.at(key))
    }

    fn index(&self, key: &str, tail: &Object, limit: usize) -> Result<Index> {
        let index = Index::parse(&tail.bytes, tail.len, limit);
        index
            .and_then(|index| self.check_owner(key, &index.header).map(|()| index))
            .map_err(self.at(key))
    }

    /// Catches an object that was moved by hand, and stores whose prefixes overlap. Tombstones and
    /// the plain formats name no chat.
    fn check_owner(&self, key: &str, header: &Header) -> Result<()> {
        let own_key = || self.keys().chat(header.tenant.as_deref(), &header.chat_id);
        if header.chat_id.is_empty() || own_key().is_ok_and(|own_key| own_key == key) {
            return Ok(());
        }
        Err(ErrorKind::Damaged.because("it was written for another chat, tenant or prefix"))
    }

    pub(crate) fn at(&self, key: &str) -> impl FnOnce(Error) -> Error {
        move |error| error.at(self.backend.describe(key))
    }
}

/// Whether the object is at fault, and not the server or the network.
pub(crate) fn is_about_content(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NewerFormat | ErrorKind::TooLarge)
}
