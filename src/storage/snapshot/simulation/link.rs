//! One object in memory, and a backend whose requests wait for the schedule to answer them.

use std::{future::poll_fn, sync::Mutex, task::Poll, time::UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

use crate::{
    backend::{Backend, Check, Listed, Object, Revision, Version, Want},
    error::{ErrorKind, Result},
    format::Header,
};

#[derive(Clone)]
pub struct Put {
    pub body: Bytes,
    pub expected: Option<Revision>,
}

pub enum Request {
    /// With the id of a version, if it is not the current one.
    Get(Option<String>),
    Put(Put),
    Versions,
    EraseBefore(Revision),
    Remove(Revision),
}

/// The objects that a request found, wrote or removed, newest first.
pub type Reply = Result<Vec<Object>>;

pub fn outage() -> Reply {
    Err(ErrorKind::Unavailable.because("a simulated fault"))
}

/// A versioned bucket of one key.
#[derive(Default)]
pub struct Server {
    writes: u32,
    /// Oldest first.
    pub versions: Vec<Object>,
    /// That of the newest.
    pub header: Option<Header>,
}

impl Server {
    pub fn revision(&self) -> Option<&Revision> {
        self.versions.last().map(|object| &object.revision)
    }

    pub fn find(&self, id: Option<&str>) -> Vec<Object> {
        let mut versions = self.versions.iter().rev();
        Vec::from_iter(
            versions.find(|found| id.is_none_or(|id| found.revision.etag == id)).cloned(),
        )
    }

    pub fn push(&mut self, body: Bytes, header: Header) {
        self.writes += 1;
        let revision = Revision { etag: self.writes.to_string(), version: None };
        let object = Object {
            len: body.len(),
            bytes: body,
            start: 0,
            head: Bytes::new(),
            revision,
            modified: UNIX_EPOCH,
        };
        self.versions.push(object);
        self.header = Some(header);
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

    pub fn is_waiting(&self) -> bool {
        self.request.lock().unwrap().is_some()
    }

    pub fn answer(&self, reply: Reply) {
        *self.reply.lock().unwrap() = Some(reply);
    }

    async fn ask(&self, request: Request) -> Reply {
        *self.request.lock().unwrap() = Some(request);
        let reply = poll_fn(|context| {
            // A buffered stream polls only what has asked to be.
            context.waker().wake_by_ref();
            self.reply.lock().unwrap().take().map_or(Poll::Pending, Poll::Ready)
        });
        reply.await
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

    async fn get(&self, _: &str, want: Want<'_>, _: usize) -> Result<Option<Object>> {
        let version = if let Want::Version(id) = want { Some(id.to_owned()) } else { None };
        Ok(self.ask(Request::Get(version)).await?.pop())
    }

    async fn put(&self, _: &str, body: Bytes, over: Option<&Revision>) -> Result<Option<Revision>> {
        let written = self.ask(Request::Put(Put { body, expected: over.cloned() })).await?.pop();
        Ok(written.map(|object| object.revision))
    }

    fn list<'a>(&'a self, _: Option<&str>) -> BoxStream<'a, Result<Listed>> {
        let (name, tag) = ("chat.json.zst".into(), String::new());
        stream::iter([Ok(Listed::Object { name, len: 1, modified: UNIX_EPOCH, tag })]).boxed()
    }

    async fn versions(&self, _: &str) -> Result<Vec<Version>> {
        let version = |Object { revision, len, modified, .. }| Version {
            etag: revision.etag.clone(),
            id: revision.etag,
            size: len as u64,
            saved_at: modified,
            is_latest: false,
        };
        Ok(self.ask(Request::Versions).await?.into_iter().map(version).collect())
    }

    async fn erase_before(&self, _: &str, revision: &Revision) -> Result<()> {
        self.ask(Request::EraseBefore(revision.clone())).await.map(drop)
    }

    async fn remove_safely(&self, _: &str, revision: &Revision) -> Result<bool> {
        Ok(!self.ask(Request::Remove(revision.clone())).await?.is_empty())
    }

    async fn diagnose(&self) -> Vec<Check> {
        Vec::new()
    }
}
