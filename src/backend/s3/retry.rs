//! Retries, and the time limits that tell a dead connection from a slow one.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use aws_sdk_s3::Client;
use tokio::time::{Instant, sleep_until};

use super::{S3, failure::Failure};
use crate::{
    Result,
    backend::{Backend, back_off},
};

/// How much of an upload may sit unseen in socket buffers and proxies, and the rate, in bytes a
/// second, at which a first try expects that to drain.
const MAX_BUFFERED: usize = 8 << 20;
const DRAIN_RATE: f64 = 256.0 * 1024.0;
/// A transfer slower than this, in bytes a second, counts as stalled.
const MIN_RATE: f64 = 8.0 * 1024.0;

pub(super) struct Call<'a> {
    /// The IAM action, to name in errors.
    permission: &'static str,
    key: &'a str,
    upload_len: usize,
}

impl<'a> Call<'a> {
    pub fn new(permission: &'static str, key: &'a str) -> Self {
        Self { permission, key, upload_len: 0 }
    }

    pub fn uploading(self, upload_len: usize) -> Self {
        Self { upload_len, ..self }
    }
}

impl S3 {
    /// Tries `attempt` until it succeeds, fails for good, or the timeout has passed. A transfer
    /// that keeps moving is never cut off, and there is always a second try.
    pub(super) async fn call<T, F>(
        &self,
        call: Call<'_>,
        attempt: impl Fn(Client, Progress) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let started = Instant::now();
        let left = || self.timeout.saturating_sub(started.elapsed());
        let draining =
            Duration::from_secs_f64(call.upload_len.min(MAX_BUFFERED) as f64 / DRAIN_RATE);
        let (mut tries, mut stalls, mut last_failure) = (0, 0, Failure::Stalled);
        loop {
            let client = self.client().await?;
            // A first silence is most often a dead socket, so it is cut short. The next may be a
            // slow server or link, and gets most of the time.
            let (share, draining) = match stalls {
                0 => (self.timeout / 5, draining),
                1 => (self.timeout / 5 * 3, 2 * draining),
                _ => (left(), Duration::ZERO),
            };
            let patience = share.min(left()).max(self.timeout / 20).max(draining);
            let progress = Progress::new();
            let failure = tokio::select! {
                biased;
                outcome = attempt(client, progress.clone()) => match outcome {
                    Ok(value) => return Ok(value),
                    Err(failure) => failure,
                },
                () = progress.stalls_for(patience) => Failure::Stalled,
            };
            tries += 1;
            if !failure.is_transient() {
                return Err(failure.explain(call.permission, tries).at(self.describe(call.key)));
            }
            tracing::debug!(cause = failure.summary(), tries, "a request failed");
            if matches!(failure, Failure::Stalled) {
                self.drop_connections();
                stalls += 1;
            } else {
                last_failure = failure;
            }
            if tries > 1 && left().is_zero() {
                // The last try has little time, so its silence says less than what came before.
                let usual = if 2 * stalls > tries { Failure::Stalled } else { last_failure };
                return Err(usual.explain(call.permission, tries).at(self.describe(call.key)));
            }
            back_off(Duration::from_millis(25), tries, Duration::from_secs(2).min(left())).await;
        }
    }
}

/// When a transfer last moved.
#[derive(Clone)]
pub(super) struct Progress {
    started: Instant,
    /// The time, and the bytes so far.
    last: Arc<Mutex<(Instant, usize)>>,
}

impl Progress {
    fn new() -> Self {
        let started = Instant::now();
        Self { started, last: Arc::new(Mutex::new((started, 0))) }
    }

    pub fn advance(&self, bytes: usize) {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let total = last.1 + bytes;
        let earned = self.started + Duration::from_secs_f64(total as f64 / MIN_RATE);
        *last = (Instant::now().min(earned), total);
    }

    async fn stalls_for(&self, patience: Duration) {
        let deadline = || self.last.lock().unwrap_or_else(PoisonError::into_inner).0 + patience;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }
}
