//! How far one try of a request has come, and the hook in the SDK that tells.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::Relaxed};

use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{
            Intercept,
            context::{
                AfterDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut,
                BeforeTransmitInterceptorContextRef,
            },
        },
        runtime_components::RuntimeComponents,
    },
};
use aws_smithy_types::config_bag::ConfigBag;
use hyper_util::client::legacy::connect::CaptureConnection;

use super::http::traffic;
use crate::backend::meter;

tokio::task_local! {
    static CURRENT: Progress;
}

#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_sent: bool,
    is_answered: bool,
    received: usize,
    /// Unknown under an HTTP client that the user brought.
    connection: Option<CaptureConnection>,
}

/// A try at one moment.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Position {
    /// Until then, the try waits for credentials.
    pub is_sent: bool,
    /// It waits for an answer on a socket that an earlier request used, which may have died since.
    pub is_pooled: bool,
    /// Whether an upload's progress shows.
    pub is_visible: bool,
    /// Grows with each KiB that moves, so that a trickle counts as silence.
    moved: usize,
}

impl Progress {
    /// Runs a try, whose requests report here.
    pub fn follow<F: Future>(&self, attempt: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), attempt)
    }

    pub fn travels_on(&self, connection: CaptureConnection) {
        self.state().connection = Some(connection);
    }

    pub fn is_answered(&self) {
        self.state().is_answered = true;
    }

    pub fn position(&self) -> Position {
        let state = self.state();
        let traffic = state.connection.as_ref().and_then(traffic);
        let bytes = traffic.as_ref().map_or(state.received, |traffic| traffic.bytes.load(Relaxed));
        Position {
            is_sent: state.is_sent,
            is_pooled: !state.is_answered
                && traffic.is_some_and(|traffic| traffic.has_answered.load(Relaxed)),
            is_visible: state.connection.is_some(),
            moved: bytes >> 10,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Reports a piece of a reply's body to the current try and the current call.
pub(super) fn received(len: usize) {
    meter::count(|usage| usage.bytes_received += len as u64);
    let _outside_a_try = CURRENT.try_with(|progress| progress.state().received += len);
}

#[derive(Debug)]
pub(super) struct Reporter;

impl Intercept for Reporter {
    fn name(&self) -> &'static str {
        "chatsnap progress"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let _outside_a_try = CURRENT.try_with(|progress| {
            *progress.state() = State { is_sent: true, ..State::default() };
            context.request_mut().add_extension(progress.clone());
        });
        Ok(())
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        // A presigned request comes this far too, and is never sent.
        if context.request().headers().contains_key("x-amz-date") {
            meter::count(|usage| {
                usage.requests += 1;
                usage.bytes_sent += context.request().body().content_length().unwrap_or(0);
            });
        }
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        received(context.response().body().bytes().map_or(0, <[u8]>::len));
        Ok(())
    }
}
