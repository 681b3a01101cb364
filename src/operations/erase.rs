//! Deletion and retention.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::{StreamExt, TryStreamExt, future, stream::BoxStream};

use super::{ChatInfo, Outcomes, Selection, list::for_each};
use crate::{
    error::Result,
    format::Frames,
    storage::{
        Scope,
        snapshot::{
            SnapshotStorage,
            event::call,
            lifecycle::{Force, Operation, may_clear},
            read::Peek,
            rewrite::plan,
        },
    },
    transcript::Snapshot,
};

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

impl SnapshotStorage {
    /// Erases a chat, earlier versions included, and leaves a tombstone that refuses the saves of
    /// its writers. It is safe to repeat. An unreadable object is erased only by force.
    pub async fn delete(&self, scope: &Scope, force: Force) -> Result<Erasure> {
        self.on_chat(call!("delete"), scope, |key| self.erase(key, force, None)).await
    }

    /// [Erases](Self::delete) every chat of a tenant. An unreadable object may be another
    /// program's, so it is reported and left alone.
    pub fn delete_tenant(&self, tenant: &str) -> Outcomes<'_, Erasure> {
        self.delete_all(&Selection::Tenant(tenant.to_owned()))
    }

    /// [Erases](Self::delete_tenant) every chat of a selection.
    pub fn delete_all(&self, selection: &Selection) -> Outcomes<'_, Erasure> {
        for_each(self.objects(selection), move |chat| self.erase(chat.key, Force::No, None))
    }

    /// [Erases](Self::delete) the chats last saved before `cutoff`; one that is saved meanwhile
    /// survives. Tombstones as old are removed, on servers where that cannot race with a save, unless
    /// they keep a chat from returning by a migration.
    pub fn prune(&self, selection: &Selection, cutoff: SystemTime) -> Outcomes<'_, Erasure> {
        let cutoff = safe_cutoff(cutoff);
        let old = saved_before(self.objects(selection), cutoff);
        for_each(old, move |chat| self.erase(chat.key, Force::No, Some(cutoff)))
    }

    /// The chats that [`prune`](Self::prune) would erase.
    pub fn prunable(
        &self,
        selection: &Selection,
        cutoff: SystemTime,
    ) -> BoxStream<'_, Result<ChatInfo>> {
        saved_before(self.list(selection), safe_cutoff(cutoff))
    }

    async fn erase(
        &self,
        key: String,
        force: Force,
        cutoff: Option<SystemTime>,
    ) -> Result<Erasure> {
        let operation = if cutoff.is_some() { Operation::Prune } else { Operation::Delete(force) };
        let (mut erasure, mut is_clearable) = (Erasure::Absent, false);
        let decide = |found: Option<Peek>| {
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
        let tombstone =
            self.rewrite(&key, self.peek_unopened(&key).await?, nothing, decide).await?;
        let Some(revision) = tombstone.revision.filter(|_| erasure != Erasure::Kept) else {
            return Ok(erasure);
        };
        // Also under an old tombstone: the run that wrote it may have been interrupted.
        let erased = self.backend.erase_before(&key, &revision).await;
        erased.map_err(|error| {
            error.at("it is deleted, but its earlier versions are not yet erased")
        })?;
        if is_clearable && self.backend.remove_safely(&key, &revision).await? {
            return Ok(Erasure::TombstoneCleared);
        }
        Ok(erasure)
    }
}

/// A cutoff that no save from now on can fall before. A GET tells the time in whole seconds.
fn safe_cutoff(cutoff: SystemTime) -> SystemTime {
    let since = cutoff.min(SystemTime::now()).duration_since(UNIX_EPOCH).unwrap_or_default();
    UNIX_EPOCH + Duration::from_secs(since.as_secs())
}

fn saved_before(
    chats: BoxStream<'_, Result<ChatInfo>>,
    cutoff: SystemTime,
) -> BoxStream<'_, Result<ChatInfo>> {
    chats.try_filter(move |chat| future::ready(chat.saved_at < cutoff)).boxed()
}
