//! The storage, and its loads and saves. Async methods run on napi's tokio runtime, off the event loop.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use chatsnap::{
    Change, Changeset, Conversation, Cursors, Error, ErrorKind, Event, PageOptions, Reason, Runs,
    SaveContext, Scope, SnapshotStorage, TranscriptStorage, aws_sdk_s3::config,
};
use napi::{Either, Result};
use napi_derive::napi;

use crate::{
    conversation::OpenChat,
    error::to_js,
    keys::{AskKeys, with_keys},
    loaded::Loaded,
    old_storage::{LoadOld, OldStorage},
    texts::Texts,
};

#[napi]
pub struct Storage {
    pub(crate) inner: SnapshotStorage,
    pub(crate) runs: Runs,
    /// The JSON of the events that JavaScript has not yet taken.
    events: Arc<Mutex<Vec<String>>>,
}

#[napi(object, object_to_js = false)]
pub struct Options {
    pub url: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub credentials: Option<Credentials>,
    pub kms_key_id: Option<String>,
    pub keys: Option<Either<String, AskKeys>>,
    pub key_cache_ms: Option<f64>,
    pub size_limit: Option<f64>,
    pub timeout_ms: Option<f64>,
    pub sse_s3: Option<bool>,
    pub concurrency: Option<f64>,
    pub memory_budget: Option<f64>,
    pub env: Option<HashMap<String, String>>,
}

#[napi(object, object_to_js = false)]
pub struct Credentials {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

#[napi(object, object_to_js = false)]
pub struct Chat {
    pub chat_id: String,
    pub tenant: Option<String>,
}

/// All of a run's save but its transcript.
#[napi(object, object_to_js = false)]
pub struct RunSave {
    pub run: String,
    pub is_first_turn: bool,
    pub reason: String,
    pub removed: Vec<String>,
    pub truncated_after: Vec<String>,
    pub changes_state: bool,
    pub last_out_event_id: Option<String>,
    pub last_in_event_id: Option<String>,
}

impl From<Chat> for Scope {
    fn from(Chat { chat_id, tenant }: Chat) -> Self {
        Self { chat_id, tenant, client_data: None }
    }
}

#[napi]
impl Storage {
    #[napi(constructor)]
    pub fn new(options: Options, keeps_events: bool) -> Result<Self> {
        let mut builder = SnapshotStorage::builder().sse_s3(options.sse_s3 == Some(true));
        if let Some(variables) = options.env {
            builder = builder.environment(variables);
        }
        if let Some(url) = options.url {
            builder = builder.url(url);
        }
        if let Some(endpoint) = options.endpoint {
            builder = builder.endpoint(endpoint);
        }
        if let Some(region) = options.region {
            builder = builder.region(region);
        }
        if let Some(given) = options.credentials {
            let Credentials { access_key_id: id, secret_access_key: secret, session_token } = given;
            let credentials = config::Credentials::new(id, secret, session_token, None, "chatsnap");
            builder = builder.credentials(credentials);
        }
        if let Some(key_id) = options.kms_key_id {
            builder = builder.kms_key_id(key_id);
        }
        if let Some(keys) = options.keys {
            builder = with_keys(builder, keys)?;
        }
        if let Some(millis) = options.key_cache_ms {
            builder = builder.key_cache(Duration::from_millis(millis as u64));
        }
        if let Some(bytes) = options.size_limit {
            builder = builder.size_limit(bytes as usize);
        }
        if let Some(millis) = options.timeout_ms {
            builder = builder.timeout(Duration::from_millis(millis as u64));
        }
        if let Some(requests) = options.concurrency {
            builder = builder.concurrency(requests as usize);
        }
        if let Some(bytes) = options.memory_budget {
            builder = builder.memory_budget(bytes as usize);
        }
        let events: Arc<Mutex<Vec<String>>> = Arc::default();
        if keeps_events {
            let events = Arc::clone(&events);
            builder = builder.on_event(move |event| {
                events.lock().unwrap_or_else(PoisonError::into_inner).push(json_of(event));
            });
        }
        Ok(Self { inner: builder.build().map_err(to_js)?, runs: Runs::new(), events })
    }

    #[napi]
    pub fn take_events(&self) -> Vec<String> {
        std::mem::take(&mut self.events.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[napi]
    pub async fn open(&self, chat: Chat, old: Option<LoadOld>) -> Result<OpenChat> {
        Conversation::open_in(self.over(old), chat).await.map(OpenChat::new).map_err(to_js)
    }

    /// Points `texts` at what was loaded.
    #[napi]
    pub async fn load_for_run(
        &self,
        chat: Chat,
        texts: &Texts,
        old: Option<LoadOld>,
    ) -> Result<Loaded> {
        let chat = self.runs.load(&self.over(old), &chat.into()).await.map_err(to_js)?;
        texts.loaded(&chat.transcript);
        Ok(Loaded::of(chat.entries(), chat.state(), chat.cursors.clone()))
    }

    #[napi]
    pub async fn load_page(
        &self,
        chat: Chat,
        limit: Option<u32>,
        before: Option<String>,
        old: Option<LoadOld>,
    ) -> Result<Loaded> {
        let options = PageOptions { limit: limit.map(|limit| limit as usize), before };
        let page = self.over(old).load_page(&chat.into(), &options).await.map_err(to_js)?;
        let loaded = Loaded::of(&page.entries, None, page.cursors);
        Ok(Loaded { next_cursor: page.next_cursor, ..loaded })
    }

    #[napi]
    pub async fn save_as_run(
        &self,
        chat: Chat,
        texts: &Texts,
        save: RunSave,
        old: Option<LoadOld>,
    ) -> Result<()> {
        let spent = || to_js(Error::new(ErrorKind::Invalid, "these texts have been saved already"));
        let transcript = texts.take_unsaved().ok_or_else(spent)?;
        let mut context = SaveContext::new(chat);
        (context.run_id, context.turn) = (save.run, (!save.is_first_turn).into());
        let changes = (save.removed.into_iter().map(|id| Change::Remove { id }))
            .chain(
                save.truncated_after.into_iter().map(|after_id| Change::TruncateAfter { after_id }),
            )
            .chain(save.changes_state.then(|| Change::State { value: transcript.state.clone() }));
        let reason = serde_json::from_value(save.reason.into()).unwrap_or(Reason::TurnComplete);
        let RunSave { last_out_event_id, last_in_event_id, .. } = save;
        let changeset = Changeset::new(reason, changes.collect(), transcript)
            .with_cursors(Cursors { last_out_event_id, last_in_event_id });
        self.runs.save(&self.over(old), &context, &changeset).await.map(drop).map_err(to_js)
    }

    pub(crate) fn over(&self, old: Option<LoadOld>) -> SnapshotStorage {
        match old {
            Some(load) => self.inner.migrating_from(Arc::new(OldStorage(load))),
            None => self.inner.clone(),
        }
    }
}

fn json_of(event: &Event<'_>) -> String {
    let json = serde_json::json!({
        "call": event.call,
        "chatId": event.chat_id,
        "tenant": event.tenant,
        "outcome": event.error.map_or("ok", ErrorKind::code),
        "durationMs": event.duration.as_secs_f64() * 1000.0,
        "requests": event.requests,
        "retries": event.retries,
        "conflicts": event.conflicts,
        "bytesSent": event.bytes_sent,
        "bytesReceived": event.bytes_received,
        "oldStorageFailures": event.old_storage_failures,
    });
    json.to_string()
}
