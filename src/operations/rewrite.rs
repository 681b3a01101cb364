//! The one way that an operation writes: look, decide, and write only over what was looked at.

use std::time::SystemTime;

use super::Force;
use crate::{
    Error, ErrorKind, Result, Scope, Snapshot, SnapshotStorage,
    backend::Revision,
    format::{Frames, Header, Lineage, Migration, WriteId},
    storage::snapshot::{Contention, Peek, now_millis, random_id},
};

/// What a key holds now.
pub(super) enum Current {
    Missing,
    /// A chat or a tombstone, and when the store received it.
    Readable(Header, SystemTime),
    /// Passed on only under [`Force::Yes`].
    Unreadable,
}

pub(super) struct Rewritten {
    pub wrote: bool,
    /// What the key holds now.
    pub revision: Option<Revision>,
}

impl SnapshotStorage {
    /// Writes `chat` under the header that `decide` gives, or nothing if it gives none. `peek` is
    /// what the caller takes the key to hold, which saves the first round a read.
    pub(super) async fn rewrite(
        &self,
        key: &str,
        mut peek: Option<Peek>,
        (chat, frames): (&Snapshot, &Frames),
        force: Force,
        mut decide: impl FnMut(Current) -> Result<Option<Header>>,
    ) -> Result<Rewritten> {
        let mut contention = Contention::new(self.timeout);
        let mut sent: Vec<Lineage> = Vec::new();
        loop {
            let revision = peek.as_ref().map(|peek| peek.object.revision.clone());
            let current = current(peek, force)?;
            if let Current::Readable(header, _) = &current
                && sent.iter().any(|attempt| header.lineage.includes(attempt))
            {
                return Ok(Rewritten { wrote: true, revision });
            }
            contention.check(true)?;
            let Some(header) = decide(current)? else {
                return Ok(Rewritten { wrote: false, revision });
            };
            self.backend.ensure_conditional_writes().await?;
            let (_, body) = self.encode(frames, chat, &header).await?;
            sent.push(header.lineage);
            if let Some(revision) = self.backend.put(key, body, revision.as_ref()).await? {
                return Ok(Rewritten { wrote: true, revision: Some(revision) });
            }
            contention.pause().await;
            peek = self.peek(key).await?;
        }
    }
}

fn current(peek: Option<Peek>, force: Force) -> Result<Current> {
    let may_overwrite =
        |error: &Error| force == Force::Yes && error.kind() != ErrorKind::NewerFormat;
    match peek {
        None => Ok(Current::Missing),
        Some(Peek { header: Ok(header), object }) => Ok(Current::Readable(header, object.modified)),
        Some(Peek { header: Err(error), .. }) if may_overwrite(&error) => Ok(Current::Unreadable),
        Some(Peek { header: Err(error), .. }) => Err(error),
    }
}

impl Current {
    pub fn is_chat(&self) -> bool {
        matches!(self, Self::Readable(header, _) if !header.deleted)
            || matches!(self, Self::Unreadable)
    }

    /// The header of a new write over this. A tombstone has no `scope`.
    pub fn successor(&self, scope: Option<&Scope>) -> Header {
        let earlier = match self {
            Self::Readable(header, _) => &header.lineage,
            Self::Missing => &Lineage { epoch: random_id(), writes: Vec::new() },
            Self::Unreadable => &Lineage { epoch: Lineage::UNKNOWN_EPOCH, writes: Vec::new() },
        };
        let mut lineage = earlier.then(WriteId { writer: random_id(), attempt: 1 });
        if scope.is_none() {
            lineage.epoch = random_id();
        }
        // The command line cannot know of a migration, so only the object can rule one out.
        let began_here = match self {
            Self::Readable(header, _) => header.migration == Migration::None,
            Self::Missing => scope.is_some(),
            Self::Unreadable => false,
        };
        Header {
            migration: if began_here { Migration::None } else { Migration::HidesOldCopy },
            chat_id: scope.map(|scope| scope.chat_id.clone()).unwrap_or_default(),
            tenant: scope.and_then(|scope| scope.tenant.clone()),
            lineage,
            saved_at: now_millis(),
            deleted: scope.is_none(),
            ..Header::default()
        }
    }
}
