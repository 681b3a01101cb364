//! Operations that give one chat new content.

use tracing::instrument;

use super::{Force, no_such_chat, rewrite::Current};
use crate::{
    Cursors, ErrorKind, Result, Scope, Snapshot, SnapshotStorage, Transcript, TranscriptStorage,
    Writer, backend::Want, format::Frames,
};

impl SnapshotStorage {
    /// Stores `chat` as it is, with its flags, state and cursors. It replaces a chat only by force.
    #[instrument(name = "chatsnap.import", skip_all, fields(chat = ?scope.chat_id))]
    pub async fn import(&self, scope: &Scope, chat: &Snapshot, force: Force) -> Result<()> {
        self.on_chat(scope, async |key| {
            self.replace(&key, scope, (chat, &Frames::default()), force).await
        })
        .await
    }

    /// Makes a new chat from an old one, up to and including the message `at` if one is given, and
    /// returns the number of entries.
    ///
    /// Cursors do not carry over. Nor does state when messages are cut, since it may tell of them.
    #[instrument(name = "chatsnap.fork", skip_all, fields(chat = ?from.chat_id))]
    pub async fn fork(&self, from: &Scope, to: &Scope, at: Option<&str>) -> Result<usize> {
        if (&from.tenant, &from.chat_id) == (&to.tenant, &to.chat_id) {
            return Err(ErrorKind::Invalid
                .because("a fork needs an id of its own")
                .in_chat(&to.chat_id));
        }
        let source = self.load(from, &mut Writer::new()).await?;
        if source.is_empty() && !self.exists(from).await? {
            return Err(no_such_chat().in_chat(&from.chat_id));
        }
        let mut entries = source.entries();
        if let Some(id) = at {
            let unknown = || {
                ErrorKind::NotFound
                    .because(format!("it has no message {id:?}"))
                    .in_chat(&from.chat_id)
            };
            let at = entries
                .iter()
                .position(|entry| !id.is_empty() && entry.id() == id)
                .ok_or_else(unknown)?;
            entries = &entries[..=at];
        }
        let state = source.state().filter(|_| entries.len() == source.entries().len()).cloned();
        let fork =
            Snapshot::new(Transcript { entries: entries.to_vec(), state }, Cursors::default());
        self.import(to, &fork, Force::No).await?;
        Ok(entries.len())
    }

    /// Makes a version from the chat's [`history`](Self::history) the current one. This is a new
    /// write, so it can be undone, and it repairs a damaged chat.
    #[instrument(name = "chatsnap.restore", skip_all, fields(chat = ?scope.chat_id))]
    pub async fn restore(&self, scope: &Scope, version: &str) -> Result<()> {
        let restore = async |key: String| {
            let unknown = || {
                ErrorKind::NotFound
                    .because(format!("it has no version {version:?}; see its history"))
            };
            if !self.history(scope).await?.iter().any(|known| known.id == version) {
                return Err(unknown());
            }
            let (_, old) = self.read(&key, Want::Version(version)).await?.ok_or_else(unknown)?;
            self.replace(&key, scope, (&old.snapshot, &old.frames), Force::Yes).await
        };
        self.on_chat(scope, restore).await
    }

    async fn replace(
        &self,
        key: &str,
        scope: &Scope,
        content: (&Snapshot, &Frames),
        force: Force,
    ) -> Result<()> {
        let decide = |current: Current| {
            if current.is_chat() && force == Force::No {
                return Err(ErrorKind::Conflict.because("it exists already, and was left as it is"));
            }
            Ok(Some(current.successor(Some(scope))))
        };
        self.rewrite(key, self.peek(key).await?, content, force, decide).await.map(drop)
    }
}
