//! Copying chats to another store.

use futures_util::{StreamExt, TryFutureExt, TryStreamExt};

use super::{ChatInfo, Outcomes, Selection, list::for_each, no_such_chat};
use crate::{
    error::Result,
    format::Header,
    storage::snapshot::{
        SnapshotStorage,
        lifecycle::{Force, Operation, may_copy_over},
        read::Peek,
        rewrite::plan,
    },
};

/// What a copy did with one chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Copied {
    /// It was written to the destination.
    Written,
    /// The destination has it already.
    Unchanged,
    /// The destination has it, and has since saved to it or deleted it. That was left alone.
    Superseded,
}

impl SnapshotStorage {
    /// Copies chats to `destination`, several at once. Running it again writes only what has changed.
    ///
    /// It replaces an earlier copy, but a chat that the destination has saved to only by force, and
    /// never one that it has erased. Deletions are not copied.
    pub fn copy_to<'a>(
        &'a self,
        destination: &'a Self,
        selection: &Selection,
        force: Force,
    ) -> Outcomes<'a, Copied> {
        let (chats, mut present) = (self.list(selection), destination.objects(selection));
        let begin = async move {
            let is_first_run = present.try_next().await?.is_none();
            Ok(for_each(chats, move |chat| self.copy_chat(chat, destination, force, is_first_run)))
        };
        begin.try_flatten_stream().boxed()
    }

    async fn copy_chat(
        &self,
        chat: ChatInfo,
        destination: &Self,
        force: Force,
        is_first_run: bool,
    ) -> Result<Copied> {
        let key = destination.keys().chat(chat.tenant.as_deref(), &chat.chat_id)?;
        // A first run need not look: the write's condition catches a chat that has appeared since.
        let peek = if is_first_run { None } else { destination.peek(&key).await? };
        // Two indexes are enough to skip a chat, which keeps a second run cheap.
        if let Some(Peek { header: Ok(theirs), .. }) = &peek {
            let ours = self.peek(&chat.key).await?.ok_or_else(no_such_chat)?.header?;
            if ours.deleted {
                return Err(no_such_chat());
            }
            if !may_copy_over(&ours, theirs, force)? {
                return Ok(skipped(&ours, theirs));
            }
        }
        let (_, source) = self.existing(&chat.key).await?;
        let ours = Header { chat_id: chat.chat_id, tenant: chat.tenant, ..source.header };
        let mut if_skipped = Copied::Superseded;
        let decide = |found: Option<Peek>| {
            if let Some(Peek { header: Ok(theirs), .. }) = &found {
                if_skipped = skipped(&ours, theirs);
            }
            plan(found, Operation::Copy(&ours, force))
        };
        let content = (&source.snapshot, &*source.frames);
        let copy = destination.rewrite(&key, peek, content, decide).await?;
        Ok(if copy.wrote { Copied::Written } else { if_skipped })
    }
}

fn skipped(ours: &Header, theirs: &Header) -> Copied {
    if ours.lineage == theirs.lineage { Copied::Unchanged } else { Copied::Superseded }
}
