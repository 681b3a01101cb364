//! The one way that an operation writes: look, decide, and write only over what was looked at.

use super::{
    SnapshotStorage,
    clock::random_id,
    contention::Contention,
    lifecycle::{self, Operation, State},
    read::Peek,
};
use crate::{
    backend::Revision,
    error::Result,
    format::{Frames, Header, Lineage, WriteId},
    storage::Scope,
    transcript::Snapshot,
};

/// What a key holds after an operation.
pub(crate) struct Rewritten {
    pub wrote: bool,
    /// `None` if it is missing.
    pub revision: Option<Revision>,
}

impl SnapshotStorage {
    /// Writes `content` under the header that `decide` gives, or nothing if it gives none. `peek` is
    /// what the caller takes the key to hold, which saves the first round a read.
    pub(crate) async fn rewrite(
        &self,
        key: &str,
        mut peek: Option<Peek>,
        content: (&Snapshot, &Frames),
        mut decide: impl FnMut(Option<Peek>) -> Result<Option<Header>>,
    ) -> Result<Rewritten> {
        let mut contention = Contention::new(self.timeout);
        let mut sent: Vec<Lineage> = Vec::new();
        loop {
            let revision = peek.as_ref().map(|peek| peek.object.revision.clone());
            let found = peek.as_ref().and_then(|peek| peek.header.as_ref().ok());
            if found.is_some_and(|found| sent.iter().any(|sent| found.lineage.includes(sent))) {
                return Ok(Rewritten { wrote: true, revision });
            }
            contention.check(true)?;
            let Some(header) = decide(peek)? else {
                return Ok(Rewritten { wrote: false, revision });
            };
            sent.push(header.lineage.clone());
            let is_erasure = header.deleted;
            if let Some(revision) = self.write(key, header, content, revision.as_ref()).await? {
                return Ok(Rewritten { wrote: true, revision: Some(revision) });
            }
            contention.pause().await;
            peek = if is_erasure { self.peek_unopened(key).await } else { self.peek(key).await }?;
        }
    }

    /// One conditional PUT that is no writer's save. `None` if it was refused.
    pub(crate) async fn write(
        &self,
        key: &str,
        mut header: Header,
        (chat, frames): (&Snapshot, &Frames),
        over: Option<&Revision>,
    ) -> Result<Option<Revision>> {
        self.ensure_conditional_writes(&mut header).await?;
        let (_, body) = self.encode(frames, chat, &mut header).await?;
        self.cache.forget(key);
        self.backend.put(key, body, over).await
    }

    /// Tests the server, unless the header that this one follows records a test of the same server.
    pub(super) async fn ensure_conditional_writes(&self, header: &mut Header) -> Result<()> {
        if let Some(fingerprint) = header.probed {
            self.backend.recall_probed(fingerprint);
        }
        self.backend.ensure_conditional_writes().await?;
        header.probed = self.backend.probed();
        Ok(())
    }
}

/// What the [lifecycle](lifecycle::next) makes of a key, as a write of its own unless it is a copy.
pub(crate) fn plan(found: Option<Peek>, operation: Operation<'_>) -> Result<Option<Header>> {
    match found.map(|peek| peek.header).transpose() {
        Ok(header) => plan_over(State::of(header.as_ref()), operation),
        Err(error) => plan_over(State::Damaged(error), operation),
    }
}

pub(crate) fn plan_over(state: State<'_>, operation: Operation<'_>) -> Result<Option<Header>> {
    let mut next = lifecycle::next(state, operation)?;
    if let Some(header) = next.as_mut().filter(|header| !header.copied) {
        header.lineage = header.lineage.then(WriteId { writer: random_id(), attempt: 1 });
    }
    Ok(next)
}

impl Header {
    pub(crate) fn named(self, scope: &Scope) -> Self {
        Self { chat_id: scope.chat_id.clone(), tenant: scope.tenant.clone(), ..self }
    }

    /// This header, for `chat` under the name `scope`.
    pub(crate) fn holding(self, scope: &Scope, chat: &Snapshot) -> Self {
        Self { cursors: chat.cursors.clone(), metadata: chat.metadata.clone(), ..self.named(scope) }
    }
}
