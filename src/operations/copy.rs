//! Copying chats to another store.

use futures_util::{StreamExt, TryFutureExt, TryStreamExt};

use super::{ChatInfo, Force, Outcomes, Selection, list::for_each, no_such_chat, rewrite::Current};
use crate::{ErrorKind, Result, SnapshotStorage, format::Header, storage::snapshot::Peek};

/// What a copy did with one chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// It replaces an earlier copy, but a chat that the destination has saved to or deleted only by
    /// force. Deletions are not copied.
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
            if let skipped @ (Copied::Unchanged | Copied::Superseded) =
                compare(&ours, theirs, force)?
            {
                return Ok(skipped);
            }
        }
        let (_, source) = self.existing(&chat.key).await?;
        let header =
            Header { chat_id: chat.chat_id, tenant: chat.tenant, copied: true, ..source.header };
        let mut copied = Copied::Written;
        let decide = |current| {
            if let Current::Readable(theirs, _) = current {
                copied = compare(&header, &theirs, force)?;
            }
            Ok((copied == Copied::Written).then(|| header.clone()))
        };
        destination.rewrite(&key, peek, (&source.snapshot, &source.frames), force, decide).await?;
        Ok(copied)
    }
}

fn compare(ours: &Header, theirs: &Header, force: Force) -> Result<Copied> {
    // Damage takes the epoch with it, and repairing that is no deletion.
    let same_epoch = ours.lineage.epoch == theirs.lineage.epoch || ours.lineage.is_repaired();
    let is_earlier_copy = theirs.copied && same_epoch && theirs.saved_at <= ours.saved_at;
    if ours.lineage == theirs.lineage {
        Ok(Copied::Unchanged)
    } else if force == Force::Yes {
        Ok(Copied::Written)
    } else if theirs.deleted || theirs.lineage.includes(&ours.lineage) {
        Ok(Copied::Superseded)
    } else if is_earlier_copy || (same_epoch && ours.lineage.includes(&theirs.lineage)) {
        Ok(Copied::Written)
    } else {
        Err(ErrorKind::Conflict.because("the destination has a different chat of this id"))
    }
}
