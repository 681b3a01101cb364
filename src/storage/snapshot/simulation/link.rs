//! One object in memory, and a backend whose requests wait for the schedule to answer them.

use std::{future::poll_fn, sync::Mutex, task::Poll, time::UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

use crate::{
    ErrorKind, Result,
    backend::{Backend, Check, Listed, Object, Revision, Version, Want},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Conditions {
    Honoured,
    Ignored,
}

#[derive(Clone)]
pub struct Put {
    pub body: Bytes,
    expected: Option<Revision>,
}

pub enum Request {
    Get,
    Put(Put),
}

/// The object that a GET found or that a PUT wrote.
pub type Reply = Result<Option<Object>>;

pub fn outage() -> Reply {
    Err(ErrorKind::Unavailable.because("a simulated fault"))
}

pub struct Server {
    conditions: Conditions,
    writes: u32,
    pub object: Option<Object>,
}

impl Server {
    pub fn new(conditions: Conditions) -> Self {
        Self { conditions, writes: 0, object: None }
    }

    /// Whether the write landed.
    pub fn put(&mut self, Put { body, expected }: Put) -> bool {
        let current = self.object.as_ref().map(|object| &object.revision);
        if self.conditions == Conditions::Honoured && current != expected.as_ref() {
            return false;
        }
        self.writes += 1;
        let revision = Revision { etag: self.writes.to_string(), version: None };
        self.object =
            Some(Object { len: body.len(), bytes: body, start: 0, revision, modified: UNIX_EPOCH });
        true
    }
}

#[derive(Default)]
pub struct Link {
    request: Mutex<Option<Request>>,
    reply: Mutex<Option<Reply>>,
}

impl Link {
    pub fn take_request(&self) -> Request {
        self.request.lock().unwrap().take().expect("a call waits only for its link")
    }

    pub fn answer(&self, reply: Reply) {
        *self.reply.lock().unwrap() = Some(reply);
    }

    async fn ask(&self, request: Request) -> Reply {
        *self.request.lock().unwrap() = Some(request);
        poll_fn(|_| self.reply.lock().unwrap().take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

#[async_trait]
impl Backend for Link {
    fn describe(&self, key: &str) -> String {
        key.to_owned()
    }

    fn may_fold_case(&self) -> bool {
        false
    }

    async fn ensure_conditional_writes(&self) -> Result<()> {
        Ok(())
    }

    async fn get(&self, _: &str, _: Want<'_>, _: usize) -> Result<Option<Object>> {
        self.ask(Request::Get).await
    }

    async fn put(
        &self,
        _: &str,
        body: Bytes,
        expected: Option<&Revision>,
    ) -> Result<Option<Revision>> {
        let written = self.ask(Request::Put(Put { body, expected: expected.cloned() })).await?;
        Ok(written.map(|object| object.revision))
    }

    fn list<'a>(&'a self, _: Option<&str>) -> BoxStream<'a, Result<Listed>> {
        stream::empty().boxed()
    }

    async fn versions(&self, _: &str) -> Result<Vec<Version>> {
        Ok(Vec::new())
    }

    async fn erase_before(&self, _: &str, _: &Revision) -> Result<()> {
        Ok(())
    }

    async fn remove_safely(&self, _: &str, _: &Revision) -> Result<bool> {
        Ok(false)
    }

    async fn diagnose(&self) -> Vec<Check> {
        Vec::new()
    }
}
