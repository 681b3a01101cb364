//! Bytes by key, with conditional writes. A key is `NAME` or `TENANT/NAME`, below the store's root.

mod check;
mod environment;
mod folder;
mod location;
mod memory;
pub(crate) mod meter;
mod s3;

use std::{ops::Range, time::Duration, time::SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use tokio::task::{JoinError, JoinSet};
use tracing::Instrument;

pub use check::{Check, CheckStatus};
pub(crate) use environment::Environment;
pub(crate) use folder::Folder;
pub(crate) use location::Location;
pub(crate) use memory::Memory;
pub(crate) use s3::{S3, S3Options};

use crate::Result;

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    /// Where `key` is, as an operator would write it. The empty key is the root.
    fn describe(&self, key: &str) -> String;

    /// Whether two keys that differ only in case may be one object.
    fn may_fold_case(&self) -> bool;

    /// Fails unless [`put`](Self::put) honours its condition.
    async fn ensure_conditional_writes(&self) -> Result<()>;

    /// Once [`ensure_conditional_writes`](Self::ensure_conditional_writes) has passed: a fingerprint
    /// of the endpoint, the bucket and what their test showed, for a writer to store.
    fn probed(&self) -> Option<u64> {
        None
    }

    /// Takes a stored fingerprint. If it is this server's, the test is not run again.
    fn recall_probed(&self, _fingerprint: u64) {}

    /// `None` only if the object is certainly missing. The reply may be the whole object although
    /// a part was wanted. One longer than `max_len` is refused unread.
    async fn get(&self, key: &str, want: Want<'_>, max_len: usize) -> Result<Option<Object>>;

    /// Writes only over `expected`, or over nothing when that is `None`. Returns `None` if refused.
    /// The write may have landed even so, as it may after an error.
    async fn put(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Revision>,
    ) -> Result<Option<Revision>>;

    /// What lies directly in the root, or in a tenant's folder.
    fn list<'a>(&'a self, folder: Option<&str>) -> BoxStream<'a, Result<Listed>>;

    /// Whether a listing's tags are the objects' revisions, so that it shows any write at all.
    fn lists_revisions(&self) -> bool {
        false
    }

    /// What is kept of a key's earlier content.
    async fn earlier(&self) -> Result<Earlier> {
        Ok(Earlier::Leftovers)
    }

    /// Where there are [`Earlier::Versions`]: the listing with each key's versions, also of the keys
    /// that lie under a delete marker.
    fn list_with_versions<'a>(&'a self, folder: Option<&str>) -> BoxStream<'a, Result<Listed>> {
        self.list(folder)
    }

    /// Erases these versions, each a key and an id, in few requests.
    async fn erase_versions(&self, _versions: Vec<(String, String)>) -> Result<()> {
        Err(crate::ErrorKind::Unsupported.because("the store keeps no versions"))
    }

    /// The stored versions of `key`, newest first.
    async fn versions(&self, key: &str) -> Result<Vec<Version>>;

    /// Erases everything that `key` held before the write `revision`.
    async fn erase_before(&self, key: &str, revision: &Revision) -> Result<()>;

    /// Whether the next write may take the id [`UNVERSIONED`], as it does while versioning is suspended.
    async fn reuses_version_id(&self) -> Result<bool> {
        Ok(false)
    }

    /// Removes `key` if it is still at `revision`, and if that cannot race with a save.
    async fn remove_safely(&self, key: &str, revision: &Revision) -> Result<bool>;

    /// Tries everything that the storage needs.
    async fn diagnose(&self) -> Vec<Check>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Earlier {
    Nothing,
    /// No versions, but what an interrupted write may have left.
    Leftovers,
    /// Versions, which can be listed.
    Versions,
    /// The server will not say.
    Unknown,
}

/// The version id of an object written while versioning was off.
pub(crate) const UNVERSIONED: &str = "null";

/// How long a request is tried for, and how many may be in flight.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub timeout: Duration,
    pub concurrency: usize,
}

/// Identifies one write of an object.
#[derive(Clone, Debug, Eq)]
pub(crate) struct Revision {
    /// Without quotes or a mark of weakness.
    pub etag: String,
    pub version: Option<String>,
}

/// By ETag alone, as a condition is. Some front ends give a version id with only some replies.
impl PartialEq for Revision {
    fn eq(&self, other: &Self) -> bool {
        self.etag == other.etag
    }
}

#[derive(Clone)]
pub(crate) enum Want<'a> {
    Whole,
    /// The whole object, unless it is still at this revision: then the reply may hold no bytes,
    /// and nothing in it but the revision can be relied on.
    Unless(&'a Revision),
    /// The last so many bytes.
    Tail(usize),
    Range(Range<usize>),
    Version(&'a str),
    /// As much of a version's beginning as the head of a seal can take.
    VersionHead(&'a str),
}

/// An object, or a part of one.
#[derive(Clone)]
pub(crate) struct Object {
    pub bytes: Bytes,
    /// Where `bytes` begin in the object.
    pub start: usize,
    /// With a part: the beginning of the object, if the reply tells it. A seal's head is there.
    pub head: Bytes,
    /// The whole object's length.
    pub len: usize,
    pub revision: Revision,
    pub modified: SystemTime,
}

impl Object {
    pub fn is_whole(&self) -> bool {
        self.bytes.len() == self.len
    }

    /// The bytes at `range` of the whole object, if they are all here.
    pub fn slice(&self, range: &Range<usize>) -> Option<Bytes> {
        let (start, end) = (range.start.checked_sub(self.start)?, range.end - self.start);
        (end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }
}

pub(crate) enum Listed {
    /// `tag` differs from one write of the object to the next.
    Object {
        name: String,
        len: u64,
        modified: SystemTime,
        tag: String,
    },
    /// Newest first, and never none.
    Versions {
        name: String,
        versions: Vec<Version>,
    },
    Folder {
        name: String,
    },
}

/// One save of a chat on a versioned bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Version {
    /// The bucket's id for it, which a restore takes.
    pub id: String,
    /// The stored, compressed size in bytes.
    pub size: u64,
    /// When the bucket received it.
    pub saved_at: SystemTime,
    /// Whether this is what a load returns.
    pub is_latest: bool,
    pub(crate) etag: String,
}

/// Sleeps for a random time whose bound doubles with each `round`, up to `longest`.
pub(crate) async fn back_off(first: Duration, round: u32, longest: Duration) {
    let bound = first.saturating_mul(1 << round.min(16)).min(longest);
    tokio::time::sleep(bound.mul_f64(fastrand::f64())).await;
}

/// Runs blocking or heavy work off the async threads.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)
}

/// Runs `work` on a task of its own, which ends if this future is dropped.
///
/// A caller may leave a future unpolled, as a buffered stream does while its consumer is busy. A
/// request inside it would then keep its place in the queue, perhaps from that very consumer.
async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut task = JoinSet::new();
    task.spawn(meter::inherit(Box::pin(work)).in_current_span());
    joined(task.join_next().await.expect("a task was spawned"))
}

fn joined<T>(outcome: Result<Result<T>, JoinError>) -> Result<T> {
    match outcome.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(cancelled)) => Err(crate::Error::other(cancelled)),
    }
}

fn too_long(len: usize) -> crate::Error {
    crate::ErrorKind::TooLarge
        .because(format!("the object has {len} bytes, more than the size limit allows; raise that"))
}
