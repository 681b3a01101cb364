//! Going back to an earlier version.

use std::{sync::Arc, time::SystemTime};

use futures_util::{StreamExt, TryFutureExt};

use super::{ChatInfo, Mode, Outcomes, Selection, inspect::holds_content, list::Depth};
use crate::{
    backend::{Earlier, Version, Want},
    error::{ErrorKind, Result},
    format::{Decoded, Header},
    storage::{
        Scope,
        snapshot::{
            SnapshotStorage,
            event::call,
            lifecycle::Operation,
            read::{Peek, is_about_content},
            rewrite::plan,
        },
    },
    transcript::{Snapshot, Transcript, state},
};

/// What a restore to a time did with one chat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Restored {
    /// It went back to this version.
    To(Version),
    /// It is as it was then.
    Unchanged,
    /// It has no save that old: it began later, or that version has expired. It was left alone.
    TooNew,
    /// It has been erased since, or deleted by another tool, and was not brought back.
    LeftErased,
}

impl SnapshotStorage {
    /// Makes a version from the chat's [`history`](Self::history) the current one. This is a new
    /// write, so it can be undone, and it repairs a damaged chat.
    ///
    /// The cursors, the channel and the waiting input stay as they are now. Earlier ones would have
    /// the agent answer old messages again.
    pub async fn restore(&self, scope: &Scope, version: &str) -> Result<()> {
        let restore = async |key: String| {
            let history = self.saves(&key).await?;
            let old = self.version(&key, &history, version).await?;
            let newer = history.split(|known| known.id == version).next().unwrap_or_default();
            let latest = self.first_readable(&key, newer).await?;
            let latest = latest.as_ref().map_or(&old, |(_, latest)| latest);
            self.go_back(&key, scope, &old, latest, Mode::Apply).await
        };
        self.on_chat(call!("restore"), scope, restore).await
    }

    /// [Restores](Self::restore) each chat to its last save at or before `time`, by the bucket's
    /// clock. It erases nothing, and brings back no erased chat.
    pub fn restore_at(
        &self,
        selection: &Selection,
        time: SystemTime,
        mode: Mode,
    ) -> Outcomes<'_, Restored> {
        let chats = self.objects(selection, Depth::Versions);
        let begin = async move {
            if self.backend.earlier().await? != Earlier::Versions {
                // This fails with the cause: no versioning, or no permission.
                self.backend.versions(&self.keys().chat(None, "any")?).await?;
                return Err(ErrorKind::Unsupported.because("the store lists no earlier saves"));
            }
            Ok(self.for_each(chats, move |chat| self.restore_chat_at(chat, time, mode)))
        };
        begin.try_flatten_stream().boxed()
    }

    async fn restore_chat_at(
        &self,
        chat: ChatInfo,
        time: SystemTime,
        mode: Mode,
    ) -> Result<Option<Restored>> {
        let is_tombstone = |version: &Version| !holds_content(version);
        let at = chat.versions.iter().take_while(|version| version.saved_at > time).count();
        let (newer, then) = (&chat.versions[..at], chat.versions.get(at));
        if chat.is_hidden() || is_tombstone(&chat.versions[0]) {
            let is_old_news = at == 0 && is_tombstone(&chat.versions[0]);
            return Ok((!is_old_news).then_some(Restored::LeftErased));
        }
        let then = match then.filter(|then| !is_tombstone(then)) {
            None => return Ok(Some(Restored::TooNew)),
            Some(_) if newer.is_empty() => return Ok(Some(Restored::Unchanged)),
            Some(then) => then,
        };
        let old = self.version(&chat.key, &chat.versions, &then.id).await?;
        let latest = self.first_readable(&chat.key, newer).await?;
        if let Some((0, latest)) = &latest {
            let restored = as_restored(&old, latest);
            let Snapshot { transcript, metadata, .. } = &latest.snapshot;
            if (&restored.transcript, &restored.metadata) == (transcript, metadata) {
                return Ok(Some(Restored::Unchanged));
            }
        }
        let latest = latest.as_ref().map_or(&old, |(_, latest)| latest);
        match self.go_back(&chat.key, &chat.scope(), &old, latest, mode).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Some(Restored::LeftErased)),
            done => done.map(|()| Some(Restored::To(then.clone()))),
        }
    }

    async fn go_back(
        &self,
        key: &str,
        scope: &Scope,
        old: &Decoded,
        latest: &Decoded,
        mode: Mode,
    ) -> Result<()> {
        let chat = as_restored(old, latest);
        let decide = |found: Option<Peek>| {
            let current = found.as_ref().and_then(|peek| peek.header.as_ref().ok());
            let cursors = current.unwrap_or(&latest.header).cursors.clone();
            let header = plan(found, Operation::Restore(&old.header))?;
            let header = header.filter(|_| mode == Mode::Apply);
            Ok(header.map(|header| Header { cursors, ..header.holding(scope, &chat) }))
        };
        self.rewrite(key, self.peek(key).await?, (&chat, &old.frames), decide).await.map(drop)
    }

    /// With its position.
    async fn first_readable(
        &self,
        key: &str,
        versions: &[Version],
    ) -> Result<Option<(usize, Decoded)>> {
        for (at, version) in versions.iter().enumerate() {
            match self.read(key, Want::Version(&version.id)).await {
                Ok(Some((_, chat))) => return Ok(Some((at, chat))),
                Err(error) if !is_about_content(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }
}

fn as_restored(old: &Decoded, latest: &Decoded) -> Snapshot {
    let state = state::with_delivery_of(old.snapshot.state(), latest.snapshot.state());
    let transcript = Arc::new(Transcript { entries: old.snapshot.entries().to_vec(), state });
    Snapshot { transcript, ..old.snapshot.clone() }
}
