//! The storage's methods. The asynchronous ones run on napi's tokio runtime, off the event loop.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chatsnap::{
    Changeset, Cursors, Erasure, Force, PageOptions, Reason, SaveContext, Scope, SnapshotStorage,
    TranscriptStorage, Trigger, aws_sdk_s3::config,
};
use napi::Result;
use napi_derive::napi;

use crate::{
    error::to_js,
    handle::{Handle, TranscriptPatch},
    listing::{Listing, millis},
    loaded::Loaded,
    old_storage::{LoadOld, OldStorage},
};

#[napi]
pub struct Storage {
    inner: SnapshotStorage,
}

#[napi(object, object_to_js = false)]
pub struct Options {
    pub url: Option<String>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub credentials: Option<Credentials>,
    pub kms_key_id: Option<String>,
    pub size_limit: Option<f64>,
    pub timeout_ms: Option<f64>,
    pub concurrency: Option<f64>,
    pub sse_s3: Option<bool>,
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

#[napi(object, object_to_js = false)]
pub struct Save {
    pub transcript: TranscriptPatch,
    pub last_out_event_id: Option<String>,
    pub last_in_event_id: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct Version {
    pub id: String,
    pub size: f64,
    pub saved_at: f64,
    pub is_latest: bool,
}

impl From<Chat> for Scope {
    fn from(Chat { chat_id, tenant }: Chat) -> Self {
        Self { chat_id, tenant, client_data: None }
    }
}

#[napi]
impl Storage {
    #[napi(constructor)]
    pub fn new(options: Options) -> Result<Self> {
        let mut builder = SnapshotStorage::builder();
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
        if let Some(bytes) = options.size_limit {
            builder = builder.size_limit(bytes as usize);
        }
        if let Some(millis) = options.timeout_ms {
            builder = builder.timeout(Duration::from_millis(millis as u64));
        }
        if let Some(requests) = options.concurrency {
            builder = builder.concurrency(requests as usize);
        }
        if let Some(variables) = options.env {
            builder = builder.environment(variables);
        }
        builder = builder.sse_s3(options.sse_s3 == Some(true));
        Ok(Self { inner: builder.build().map_err(to_js)? })
    }

    #[napi]
    pub async fn load(&self, chat: Chat, handle: &Handle, old: Option<LoadOld>) -> Result<Loaded> {
        let mut held = handle.held.lock().await;
        let chat = self.over(old).load(&chat.into(), &mut held.writer).await.map_err(to_js)?;
        held.messages = chat.messages().cloned().collect();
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

    /// Call it only once the handle's previous save has settled.
    #[napi]
    pub async fn save(
        &self,
        chat: Chat,
        handle: &Handle,
        save: Save,
        old: Option<LoadOld>,
    ) -> Result<()> {
        let Save { transcript, last_out_event_id, last_in_event_id } = save;
        let mut held = handle.held.lock().await;
        let transcript =
            held.apply(transcript).map_err(|error| to_js(error.in_chat(&chat.chat_id)))?;
        // The snapshot storage reads only the scope, the transcript and the cursors.
        let (scope, trigger) = (chat.into(), Trigger::default());
        let context = SaveContext { scope, turn: 0, trigger, run_id: String::new() };
        let changeset = Changeset {
            reason: Reason::TurnComplete,
            changes: Vec::new(),
            transcript: Arc::new(transcript),
            cursors: Cursors { last_out_event_id, last_in_event_id },
        };
        self.over(old).save(&context, &changeset, &mut held.writer).await.map_err(to_js)
    }

    #[napi]
    pub async fn delete(&self, chat: Chat, force: bool) -> Result<bool> {
        let force = if force { Force::Yes } else { Force::No };
        Ok(self.inner.delete(&chat.into(), force).await.map_err(to_js)? == Erasure::Erased)
    }

    #[napi]
    pub fn list(&self, tenant: Option<String>) -> Listing {
        Listing::start(self.inner.clone(), tenant.into())
    }

    #[napi]
    pub async fn fork(
        &self,
        from: Chat,
        to: Chat,
        at: Option<String>,
        old: Option<LoadOld>,
    ) -> Result<f64> {
        let entries = self.over(old).fork(&from.into(), &to.into(), at.as_deref()).await;
        Ok(entries.map_err(to_js)? as f64)
    }

    #[napi]
    pub async fn history(&self, chat: Chat) -> Result<Vec<Version>> {
        let versions = self.inner.history(&chat.into()).await.map_err(to_js)?;
        let to_js = |version: chatsnap::Version| Version {
            id: version.id,
            size: version.size as f64,
            saved_at: millis(version.saved_at),
            is_latest: version.is_latest,
        };
        Ok(versions.into_iter().map(to_js).collect())
    }

    #[napi]
    pub async fn restore(&self, chat: Chat, version: String) -> Result<()> {
        self.inner.restore(&chat.into(), &version).await.map_err(to_js)
    }

    fn over(&self, old: Option<LoadOld>) -> SnapshotStorage {
        match old {
            Some(load) => self.inner.migrating_from(Arc::new(OldStorage(load))),
            None => self.inner.clone(),
        }
    }
}
