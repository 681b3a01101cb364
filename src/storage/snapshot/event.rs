//! What each call came to, for metrics and tracing.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::SnapshotStorage;
use crate::{
    backend::meter,
    error::{ErrorKind, Result},
    storage::Scope,
};

/// One finished call of a storage. It holds no message content. See
/// [`Builder::on_event`](crate::Builder::on_event).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// Such as `load`, `load_page`, `save` or `delete`.
    pub call: &'static str,
    /// The chat, unless the call was about many.
    pub chat_id: Option<&'a str>,
    /// The chat's tenant.
    pub tenant: Option<&'a str>,
    /// How it failed, if it did.
    pub error: Option<ErrorKind>,
    /// How long it took.
    pub duration: Duration,
    /// The requests that it sent, retries included.
    pub requests: u64,
    /// How many of them repeated one that had failed.
    pub retries: u64,
    /// How many of its writes were refused, because another writer had saved first.
    pub conflicts: u64,
    /// The bytes that it uploaded.
    pub bytes_sent: u64,
    /// The bytes that it downloaded.
    pub bytes_received: u64,
    /// How often the storage being migrated from failed it. The call may have succeeded even so.
    pub old_storage_failures: u64,
}

pub(super) type Listener = Arc<dyn Fn(&Event<'_>) + Send + Sync>;

/// A call's name, and its span `chatsnap.NAME`.
pub(crate) struct Call(pub &'static str, pub Span);

macro_rules! call {
    ($name:literal) => {{
        use tracing::field::Empty;
        let span = tracing::info_span!(
            concat!("chatsnap.", $name),
            chat = Empty,
            outcome = Empty,
            duration_ms = Empty,
            requests = Empty,
            retries = Empty,
            conflicts = Empty,
            bytes_sent = Empty,
            bytes_received = Empty,
            old_storage_failures = Empty,
        );
        $crate::storage::snapshot::event::Call($name, span)
    }};
}
pub(crate) use call;

impl SnapshotStorage {
    /// Runs `operation` on the chat's key, reports it, and names the chat in any error.
    pub(crate) async fn on_chat<T, F: Future<Output = Result<T>>>(
        &self,
        call: Call,
        scope: &Scope,
        operation: impl FnOnce(String) -> F,
    ) -> Result<T> {
        let (chat_id, tenant) = (scope.chat_id.as_str(), scope.tenant.as_deref());
        let work = async { operation(self.keys().chat(tenant, chat_id)?).await };
        let outcome = self.reported(call, Some(chat_id), tenant, Box::pin(work)).await;
        outcome.map_err(|error| error.in_chat(chat_id))
    }

    pub(crate) async fn reported<T>(
        &self,
        Call(call, span): Call,
        chat_id: Option<&str>,
        tenant: Option<&str>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        span.record("chat", chat_id.map(tracing::field::debug));
        let started = Instant::now();
        let (outcome, usage) = meter::metered(work).instrument(span.clone()).await;
        let event = Event {
            call,
            chat_id,
            tenant,
            error: outcome.as_ref().err().map(|error| error.kind()),
            duration: started.elapsed(),
            requests: usage.requests,
            retries: usage.retries,
            conflicts: usage.conflicts,
            bytes_sent: usage.bytes_sent,
            bytes_received: usage.bytes_received,
            old_storage_failures: usage.old_storage_failures,
        };
        span.record("outcome", event.error.map_or("ok", ErrorKind::code))
            .record("duration_ms", event.duration.as_secs_f64() * 1000.0)
            .record("requests", event.requests)
            .record("retries", event.retries)
            .record("conflicts", event.conflicts)
            .record("bytes_sent", event.bytes_sent)
            .record("bytes_received", event.bytes_received)
            .record("old_storage_failures", event.old_storage_failures);
        if let Some(listener) = &self.listener {
            listener(&event);
        }
        outcome
    }
}
