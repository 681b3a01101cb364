//! Deletion and retention.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::{
    StreamExt, TryFutureExt, TryStreamExt, future,
    stream::{self, BoxStream},
};

use super::{
    ChatInfo, Outcome, Outcomes, Selection,
    inspect::holds_content,
    list::{Chats, Depth},
};
use crate::{
    backend::{Earlier, Revision, UNVERSIONED, Want},
    error::{ErrorKind, Result},
    format::{Frames, Header},
    seal::Envelope,
    storage::{
        Scope,
        snapshot::{
            SnapshotStorage,
            event::call,
            lifecycle::{Force, Operation, State, may_clear},
            read::{Peek, unlabelled},
            rewrite::{plan, plan_over},
        },
    },
    transcript::Snapshot,
};

/// How many chats' versions are erased together.
const BATCH_LEN: usize = 250;

/// What erasing did to one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Erasure {
    /// The chat's content is gone, earlier versions included. A tombstone stands in its place.
    Erased,
    /// There was no chat, or only its tombstone.
    Absent,
    /// The chat was saved after the cutoff, so it stays.
    Kept,
    /// An old tombstone was removed.
    TombstoneCleared,
}

/// A key that has been given its tombstone, or needs none.
struct Buried {
    erasure: Erasure,
    /// The tombstone, if there is one with content to erase beneath it.
    tombstone: Option<Revision>,
    /// The last object before the tombstone, or the tombstone itself if it was there already.
    found: Option<Revision>,
    is_clearable: bool,
}

impl Buried {
    /// The versions under the tombstone, if the chat's listing has them all. It may not if the chat
    /// was saved since, and with versioning suspended the tombstone takes the place of one of them.
    fn listed_under(&self, chat: &ChatInfo) -> Option<Vec<(String, String)>> {
        let tombstone = self.tombstone.as_ref()?;
        let latest = chat.versions.first()?;
        let is_whole = match &self.found {
            Some(found) => latest.is_latest && latest.etag == found.etag,
            None => !latest.is_latest,
        };
        let has_id = tombstone.version.as_ref().is_some_and(|id| id != UNVERSIONED);
        let is_listed = self.found.as_ref() == Some(tombstone);
        let under = chat.versions.iter().skip(is_listed.into());
        (is_whole && (has_id || under.len() == 0))
            .then(|| under.map(|version| (chat.key.clone(), version.id.clone())).collect())
    }
}

impl SnapshotStorage {
    /// Erases a chat, earlier versions included, and leaves a tombstone that refuses the saves of
    /// its writers. It is safe to repeat. An unreadable object is erased only by force.
    pub async fn delete(&self, scope: &Scope, force: Force) -> Result<Erasure> {
        let erase = async |key: String| {
            self.finish(&key, self.bury(&key, None, force, None).await?, false).await
        };
        self.on_chat(call!("delete"), scope, erase).await
    }

    /// [Erases](Self::delete) every chat of a tenant. An unreadable object may be another
    /// program's, so it is reported and left alone.
    pub fn delete_tenant(&self, tenant: &str) -> Outcomes<'_, Erasure> {
        self.delete_all(&Selection::Tenant(tenant.to_owned()))
    }

    /// [Erases](Self::delete_tenant) every chat of a selection, also those that lie under another
    /// tool's delete marker.
    pub fn delete_all(&self, selection: &Selection) -> Outcomes<'_, Erasure> {
        self.erase_all(selection, None)
    }

    /// The chats that [`delete_all`](Self::delete_all) would erase.
    pub fn erasable(&self, selection: &Selection) -> BoxStream<'_, Result<ChatInfo>> {
        self.chats_to_erase(selection, None)
    }

    /// [Erases](Self::delete) the chats last saved before `cutoff`; one that is saved meanwhile
    /// survives. Tombstones as old are removed, on servers where that cannot race with a save, unless
    /// they keep a chat from returning by a migration.
    pub fn prune(&self, selection: &Selection, cutoff: SystemTime) -> Outcomes<'_, Erasure> {
        self.erase_all(selection, Some(safe_cutoff(cutoff)))
    }

    /// The chats that [`prune`](Self::prune) would erase.
    pub fn prunable(
        &self,
        selection: &Selection,
        cutoff: SystemTime,
    ) -> BoxStream<'_, Result<ChatInfo>> {
        self.chats_to_erase(selection, Some(safe_cutoff(cutoff)))
    }

    fn chats_to_erase(&self, selection: &Selection, cutoff: Option<SystemTime>) -> Chats<'_> {
        let selection = selection.clone();
        let begin = async move {
            let kept = self.backend.earlier().await?;
            Ok(self.without_tombstones(self.objects_to_erase(&selection, kept, cutoff)))
        };
        begin.try_flatten_stream().boxed()
    }

    fn objects_to_erase(
        &self,
        selection: &Selection,
        kept: Earlier,
        cutoff: Option<SystemTime>,
    ) -> Chats<'_> {
        let is_due = move |chat: &ChatInfo| {
            // Clearing a tombstone on a versioned bucket puts a delete marker over it.
            let has_content = || chat.versions.iter().any(holds_content);
            let is_old = cutoff.is_none_or(|cutoff| chat.saved_at < cutoff);
            future::ready(is_old && (!chat.is_hidden() || has_content()))
        };
        self.objects(selection, Depth::of(kept)).try_filter(is_due).boxed()
    }

    /// Versions are listed once for all chats, before their tombstones are written, and erased in
    /// batches after.
    fn erase_all(
        &self,
        selection: &Selection,
        cutoff: Option<SystemTime>,
    ) -> Outcomes<'_, Erasure> {
        let selection = selection.clone();
        let begin = async move {
            let kept = self.backend.earlier().await?;
            let chats = self.objects_to_erase(&selection, kept, cutoff);
            let buried = self.for_each(chats, move |chat| async move {
                let hidden = self.hidden_header(&chat).await?;
                self.bury(&chat.key, hidden.as_ref(), Force::No, cutoff).await.map(Some)
            });
            let (batch_len, at_once) =
                if kept == Earlier::Versions { (BATCH_LEN, 2) } else { (1, self.at_once) };
            let finish = move |batch| self.finish_batch(batch, kept);
            Ok(batches(buried, batch_len)
                .map(finish)
                .buffer_unordered(at_once)
                .flat_map(stream::iter))
        };
        begin.try_flatten_stream().boxed()
    }

    /// What lies under a delete marker is read like any object, as it may be another program's.
    async fn hidden_header(&self, chat: &ChatInfo) -> Result<Option<Header>> {
        if !chat.is_hidden() {
            return Ok(None);
        }
        let id = &chat.versions[0].id;
        match self.read(&chat.key, Want::Version(id)).await {
            // Erasing needs no key: the label says enough.
            Err(error) if error.kind() == ErrorKind::NoKey => {
                let head = self.backend.get(&chat.key, Want::VersionHead(id), usize::MAX).await?;
                let envelope = head.map(|head| Envelope::of(&head.bytes)).transpose()?.flatten();
                Ok(Some(envelope.and_then(|envelope| envelope.label).unwrap_or_else(unlabelled)))
            }
            newest => Ok(newest?.map(|(_, newest)| newest.header)),
        }
    }

    async fn bury(
        &self,
        key: &str,
        hidden: Option<&Header>,
        force: Force,
        cutoff: Option<SystemTime>,
    ) -> Result<Buried> {
        let operation = if cutoff.is_some() { Operation::Prune } else { Operation::Delete(force) };
        let (mut erasure, mut is_clearable, mut last) = (Erasure::Absent, false, None);
        let decide = |found: Option<Peek>| {
            last = found.as_ref().map(|peek| peek.object.revision.clone());
            if let (None, Some(hidden)) = (&found, hidden) {
                erasure = Erasure::Erased;
                return plan_over(State::of(Some(hidden)), Operation::Delete(force));
            }
            let is_newer =
                |peek: &Peek| cutoff.is_some_and(|cutoff| peek.object.modified >= cutoff);
            let header = found.as_ref().and_then(|peek| peek.header.as_ref().ok());
            is_clearable = cutoff.is_some() && header.is_some_and(may_clear);
            erasure = match &found {
                Some(peek) if header.is_some() && is_newer(peek) => Erasure::Kept,
                Some(_) if header.is_none_or(|header| !header.deleted) => Erasure::Erased,
                _ => Erasure::Absent,
            };
            if erasure == Erasure::Kept { Ok(None) } else { plan(found, operation) }
        };
        let nothing = (&Snapshot::default(), &Frames::default());
        let written = self.rewrite(key, self.peek_unopened(key).await?, nothing, decide).await?;
        let tombstone = written.revision.filter(|_| erasure != Erasure::Kept);
        Ok(Buried { erasure, tombstone, found: last, is_clearable })
    }

    /// If the batch is refused, each chat tries on its own, and so learns its own cause.
    async fn finish_batch(
        &self,
        batch: Vec<Result<Outcome<Buried>>>,
        kept: Earlier,
    ) -> Vec<Result<Outcome<Erasure>>> {
        let listed =
            |Outcome { chat, result }: &Outcome<Buried>| result.as_ref().ok()?.listed_under(chat);
        let versions: Vec<_> = batch.iter().flatten().filter_map(listed).flatten().collect();
        let is_erased = versions.is_empty() || self.backend.erase_versions(versions).await.is_ok();
        let finish = |outcome: Result<Outcome<Buried>>| async move {
            let Outcome { chat, result } = outcome?;
            let finish = async {
                let buried = result?;
                let has_no_id = buried.tombstone.as_ref().is_some_and(|it| it.version.is_none());
                let is_bare = (kept == Earlier::Nothing && has_no_id)
                    || (is_erased && buried.listed_under(&chat).is_some());
                self.finish(&chat.key, buried, is_bare).await
            };
            let result = finish.await.map_err(|error| error.in_chat(&chat.chat_id));
            Ok(Outcome { chat, result })
        };
        stream::iter(batch).map(finish).buffer_unordered(self.at_once).collect().await
    }

    /// `is_bare` if nothing is left under the tombstone.
    async fn finish(&self, key: &str, buried: Buried, is_bare: bool) -> Result<Erasure> {
        let Some(tombstone) = buried.tombstone else { return Ok(buried.erasure) };
        // Also under an old tombstone: the run that wrote it may have been interrupted.
        if !is_bare {
            self.erase_under(key, &tombstone).await?;
        }
        if buried.is_clearable && self.backend.remove_safely(key, &tombstone).await? {
            return Ok(Erasure::TombstoneCleared);
        }
        Ok(buried.erasure)
    }

    pub(super) async fn erase_under(&self, key: &str, tombstone: &Revision) -> Result<()> {
        let erased = self.backend.erase_before(key, tombstone).await;
        erased
            .map_err(|error| error.at("it is deleted, but its earlier versions are not yet erased"))
    }
}

/// A failure ends its batch, so that the caller hears of it at once.
fn batches<'a, T: Send + 'a>(
    outcomes: Outcomes<'a, T>,
    len: usize,
) -> BoxStream<'a, Vec<Result<Outcome<T>>>> {
    let next = move |mut outcomes: stream::Fuse<Outcomes<'a, T>>| async move {
        let mut batch = Vec::new();
        while let Some(outcome) = outcomes.next().await {
            let has_failed = !outcome.as_ref().is_ok_and(|outcome| outcome.result.is_ok());
            batch.push(outcome);
            if has_failed || batch.len() == len {
                break;
            }
        }
        (!batch.is_empty()).then_some((batch, outcomes))
    };
    stream::unfold(outcomes.fuse(), next).boxed()
}

/// A cutoff that no save from now on can fall before. A GET tells the time in whole seconds.
fn safe_cutoff(cutoff: SystemTime) -> SystemTime {
    let since = cutoff.min(SystemTime::now()).duration_since(UNIX_EPOCH).unwrap_or_default();
    UNIX_EPOCH + Duration::from_secs(since.as_secs())
}
