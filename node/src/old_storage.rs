//! A JavaScript storage that is being migrated from, for the length of one call.

use chatsnap::{
    Changeset, Cursors, Error, ErrorKind, Page, PageOptions, Result, SaveContext, Scope, Snapshot,
    Transcript, TranscriptStorage, Writer, async_trait,
};
use napi::{Status, bindgen_prelude::Promise, threadsafe_function::ThreadsafeFunction};
use napi_derive::napi;
use serde::Deserialize;

/// Loads the call's own chat and resolves to the JSON of a [`Reply`]. It is weak, so that a
/// finished call does not keep the process alive.
#[napi]
pub type LoadOld = ThreadsafeFunction<(), Promise<String>, (), Status, false, true>;

pub struct OldStorage(pub LoadOld);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Reply {
    Chat { transcript: Transcript, cursors: Cursors },
    Failure(String),
}

#[async_trait]
impl TranscriptStorage for OldStorage {
    async fn load(&self, _: &Scope, _: &mut Writer) -> Result<Snapshot> {
        let failure = |cause: &str| Error::new(ErrorKind::Other, cause);
        let reply = async { self.0.call_async(()).await?.await }.await;
        let reply = reply.map_err(|_| failure("it could not be called"))?;
        match serde_json::from_str(&reply) {
            Ok(Reply::Chat { transcript, cursors }) => Ok(Snapshot::new(transcript, cursors)),
            Ok(Reply::Failure(cause)) => Err(failure(&cause)),
            Err(_) => Err(failure("its load returned cursors that are not well-formed strings")),
        }
    }

    async fn load_page(&self, scope: &Scope, options: &PageOptions) -> Result<Page> {
        Ok(Page::of(&self.load(scope, &mut Writer::new()).await?, options))
    }

    async fn save(&self, _: &SaveContext, _: &Changeset, _: &mut Writer) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "the storage being migrated from is only read"))
    }
}
