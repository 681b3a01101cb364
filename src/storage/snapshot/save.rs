//! A save: one conditional PUT, and a read and a merge only if that is refused.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use tokio::time::Instant;

use super::{SnapshotStorage, Writer, compute};
use crate::{
    Error, ErrorKind, Result, Scope, Snapshot,
    backend::{Want, back_off},
    format::{self, Frames, Header},
};

impl SnapshotStorage {
    pub(super) async fn save_for(
        &self,
        key: String,
        scope: &Scope,
        mine: Snapshot,
        writer: &mut Writer,
    ) -> Result<()> {
        writer.bind(self.backend.describe(&key));
        self.backend.ensure_conditional_writes().await?;
        let first_attempt = writer.next_attempt();
        let mut contention = Contention::new(self.timeout);
        let mut old_answers = true;
        loop {
            // An old storage that is down costs a save one wait, not one for each round.
            old_answers = old_answers && self.inherit_on_save(scope, writer).await;
            let attempt = writer.prepare(scope, &mine, self.old.is_some());
            let (frames, body) =
                self.encode(&writer.frames.get(), &attempt.merged, &attempt.header).await?;
            writer.frames.set(frames);
            // Recorded first: the PUT can land although it fails, or although this future is dropped.
            writer.send(&attempt);
            if let Some(revision) = self.backend.put(&key, body, writer.revision()).await? {
                writer.confirm(attempt, revision);
                writer.frames.repack_in_background();
                return Ok(());
            }
            tracing::debug!("the write was refused; merging with the stored chat");
            contention.pause().await;
            let expected = writer.revision().cloned();
            let landed = writer.observe(self.read(&key, Want::Whole).await?);
            if landed.is_some_and(|attempt| attempt >= first_attempt) {
                return Ok(());
            }
            contention.check(writer.revision() != expected.as_ref())?;
        }
    }

    /// The blob of `chat`, compressing only what `earlier` does not hold.
    pub(crate) async fn encode(
        &self,
        earlier: &Frames,
        chat: &Snapshot,
        header: &Header,
    ) -> Result<(Arc<Frames>, Bytes)> {
        let draft = earlier.draft(&chat.transcript);
        let (kept_len, fresh_len) = draft.kept_and_fresh_len();
        let limit = self.size_limit;
        if kept_len + fresh_len > limit {
            return Err(Error::too_large(limit));
        }
        let (cursors, header) = (chat.cursors.clone(), header.clone());
        // Copying a kept frame is some hundred times quicker than compressing its text.
        let encoded = compute(fresh_len + kept_len / 128, move || {
            let frames = draft.compress()?;
            let body = format::encode(&frames, &cursors, header, limit)?;
            Ok((Arc::new(frames), body))
        });
        encoded.await
    }
}

/// Paces the rounds of a write that keeps being refused, and ends them.
pub(crate) struct Contention {
    timeout: Duration,
    started: Instant,
    rounds: u32,
}

impl Contention {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, started: Instant::now(), rounds: 0 }
    }

    /// Waits before the chat is read again. A single conflict costs no wait.
    pub async fn pause(&mut self) {
        let longest = Duration::from_millis(400).min(self.timeout / 25);
        if self.rounds > 0 && !longest.is_zero() {
            back_off(Duration::from_millis(5), self.rounds, longest).await;
        }
        self.rounds += 1;
    }

    /// Fails once time is up. While other writers are getting through, this one's turn will come,
    /// so it waits longer.
    pub fn check(&self, others_saved: bool) -> Result<()> {
        let patience = if others_saved { 3 * self.timeout } else { self.timeout };
        if self.rounds < 3 || self.started.elapsed() < patience {
            return Ok(());
        }
        let who =
            if others_saved { "other writers saved first" } else { "the server refused the write" };
        Err(ErrorKind::Conflict
            .because(format!("{who} {} times; the chat is intact, so try again", self.rounds)))
    }
}

pub(crate) fn now_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
