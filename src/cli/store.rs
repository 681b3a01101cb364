//! The store and the chats that the global flags name.

use std::path::Path;

use crate::{Builder, Scope, Selection, SnapshotStorage};
use futures_util::TryStreamExt;

use crate::cli::{
    args::StoreArgs,
    failure::{Failure, Result, Status},
    terminal,
};

impl StoreArgs {
    /// The store, for a command that may create it.
    pub fn open(&self) -> Result<SnapshotStorage> {
        Self::build(self.writing(&self.url))
    }

    /// The store, for a command that would take a mistyped folder for an empty one.
    pub fn open_existing(&self) -> Result<SnapshotStorage> {
        existing(self.open()?)
    }

    /// The same, without the KMS key, which only writes need.
    pub fn open_to_read(&self) -> Result<SnapshotStorage> {
        existing(self.reading(&self.url).build()?)
    }

    pub fn writing(&self, url: &str) -> Builder {
        let builder = self.reading(url).sse_s3(self.sse_s3);
        // An empty flag overrides the environment.
        match self.kms_key_id.as_deref() {
            None | Some("") => builder,
            Some(key) => builder.kms_key_id(key),
        }
    }

    /// Builds what [`Self::writing`] began.
    pub fn build(builder: Builder) -> Result<SnapshotStorage> {
        builder.build().map_err(|error| match error.to_string().contains("KMS") {
            true => Failure::from(error).with_hint("--kms-key-id '' overrides CHATSNAP_KMS_KEY_ID"),
            false => error.into(),
        })
    }

    fn reading(&self, url: &str) -> Builder {
        let limit = self.size_limit.unwrap_or(crate::DEFAULT_SIZE_LIMIT);
        let mut builder = SnapshotStorage::builder().url(url).size_limit(limit);
        if let Some(path) = &self.key_file {
            builder = builder.key_file(path);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(requests) = self.concurrency {
            builder = builder.concurrency(requests);
        }
        builder
    }

    pub fn scope(&self, chat_id: &str) -> Scope {
        Scope { tenant: self.tenant.clone(), ..Scope::new(chat_id) }
    }

    /// For the commands that must not miss a chat.
    pub fn tenant_or_all(&self) -> Selection {
        self.tenant.clone().map_or(Selection::All, Selection::Tenant)
    }

    pub fn chat_or_all(&self, id: Option<&str>) -> Selection {
        id.map_or_else(|| self.tenant_or_all(), |id| Selection::Chat(self.scope(id)))
    }

    /// For the commands that cover other tenants only when asked to.
    pub fn selection(&self, all_tenants: bool) -> Result<Selection> {
        if all_tenants {
            self.refuse_tenant("--all-tenants")?;
            return Ok(Selection::All);
        }
        Ok(self.tenant.clone().into())
    }

    /// clap sees no conflict with a global flag that comes before the command.
    pub fn refuse_tenant(&self, flag: &str) -> Result {
        match self.tenant {
            Some(_) => {
                Err(Failure::new(Status::Usage, format!("give --tenant or {flag}, not both")))
            }
            None => Ok(()),
        }
    }
}

fn existing(storage: SnapshotStorage) -> Result<SnapshotStorage> {
    let url = storage.url();
    if url.starts_with("s3://") || Path::new(&url).try_exists().unwrap_or(true) {
        return Ok(storage);
    }
    let failure = Failure::new(Status::NotFound, format!("there is no folder {url}"));
    Err(failure.with_hint("name the store with --url or CHATSNAP_URL"))
}

/// After a command has found nothing, says if that is because it did not look at the tenants.
pub async fn mention_tenants(storage: &SnapshotStorage, selection: &Selection) -> Result {
    if *selection == Selection::NoTenant && storage.tenants().try_next().await?.is_some() {
        terminal::hint("tenants' chats were left out: pass --tenant NAME or --all-tenants");
    }
    Ok(())
}

/// A slip in an id or a tenant must not pass for a job well done.
pub async fn require_chats(storage: &SnapshotStorage, selection: &Selection) -> Result {
    let missing = match selection {
        Selection::Chat(scope) => format!("there is no chat {:?}", scope.chat_id),
        Selection::Tenant(tenant) => format!("tenant {tenant:?} has no chats"),
        _ => return Ok(()),
    };
    match storage.list(selection).try_next().await? {
        Some(_) => Ok(()),
        None => Err(Failure::new(Status::NotFound, missing)),
    }
}
