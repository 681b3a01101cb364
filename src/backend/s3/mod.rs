//! A prefix in a bucket on S3, or on a server that speaks its protocol.

mod client;
mod doctor;
mod failure;
mod probe;
mod retry;
mod transfer;
mod versions;

use std::{
    sync::Mutex,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use aws_sdk_s3::{Client, primitives::DateTime};
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::OnceCell;

pub(crate) use client::S3Options;

use super::{Backend, Check, Listed, Object, Revision, Version, Want};
use crate::Result;
use retry::Call;

pub(crate) struct S3 {
    bucket: String,
    prefix: String,
    options: S3Options,
    timeout: Duration,
    /// Made on first use, and made anew when a connection goes silent.
    client: OnceCell<Mutex<Client>>,
    /// What is wrong with the server's conditional writes, if anything.
    write_flaw: OnceCell<Option<&'static str>>,
    removes_safely: OnceCell<bool>,
}

impl S3 {
    pub fn new(
        bucket: String,
        prefix: String,
        options: S3Options,
        timeout: Duration,
    ) -> Result<Self> {
        options.validate()?;
        let (client, write_flaw, removes_safely) = Default::default();
        Ok(Self { bucket, prefix, options, timeout, client, write_flaw, removes_safely })
    }

    fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// One page of a listing, and the token for the next.
    async fn list_page(
        &self,
        folder: &str,
        token: Option<String>,
    ) -> Result<(Vec<Listed>, Option<String>)> {
        let prefix = self.full_key(folder);
        let page = self
            .call(Call::new("s3:ListBucket", folder), |client, _| {
                let request = client.list_objects_v2().bucket(&self.bucket).prefix(&prefix);
                failure::sent(request.delimiter("/").set_continuation_token(token.clone()).send())
            })
            .await?;
        let name =
            |key: Option<&str>| Some(key?.strip_prefix(&prefix)?.trim_end_matches('/').to_owned());
        let folders = page.common_prefixes().iter().filter_map(|folder| name(folder.prefix()));
        let objects = page.contents().iter().filter_map(|object| {
            let len = object.size()?.unsigned_abs();
            Some(Listed::Object {
                name: name(object.key())?,
                len,
                modified: time(object.last_modified()),
            })
        });
        let listed = objects.chain(folders.map(|name| Listed::Folder { name })).collect();
        Ok((listed, page.next_continuation_token.filter(|token| !token.is_empty())))
    }
}

#[async_trait]
impl Backend for S3 {
    fn describe(&self, key: &str) -> String {
        format!("s3://{}/{}{key}", self.bucket, self.prefix)
    }

    fn may_fold_case(&self) -> bool {
        false
    }

    async fn ensure_conditional_writes(&self) -> Result<()> {
        self.probe_writes_once().await
    }

    async fn get(&self, key: &str, want: Want<'_>, max_len: usize) -> Result<Option<Object>> {
        self.download(key, want, max_len).await
    }

    async fn put(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Revision>,
    ) -> Result<Option<Revision>> {
        self.upload(key, body, expected.map(|revision| revision.etag.as_str())).await
    }

    fn list<'a>(&'a self, folder: Option<&str>) -> BoxStream<'a, Result<Listed>> {
        let folder = folder.map(|name| format!("{name}/")).unwrap_or_default();
        let pages = stream::try_unfold(Some(None), move |next: Option<Option<String>>| {
            let folder = folder.clone();
            async move {
                let Some(token) = next else { return Ok(None) };
                let (listed, token) = self.list_page(&folder, token).await?;
                Result::<_>::Ok(Some((stream::iter(listed).map(Ok), token.map(Some))))
            }
        });
        pages.try_flatten().boxed()
    }

    async fn versions(&self, key: &str) -> Result<Vec<Version>> {
        self.kept_versions(key).await
    }

    async fn erase_before(&self, key: &str, revision: &Revision) -> Result<()> {
        self.erase_versions_before(key, revision).await
    }

    async fn remove_safely(&self, key: &str, revision: &Revision) -> Result<bool> {
        Ok(self.probe_removal_once().await? && self.delete(key, None, Some(&revision.etag)).await?)
    }

    async fn diagnose(&self) -> Vec<Check> {
        self.run_checks().await
    }
}

fn time(time: Option<&DateTime>) -> SystemTime {
    // An unknown time counts as now, so that retention never erases on the strength of it.
    time.map_or_else(SystemTime::now, |&time| time.try_into().unwrap_or(UNIX_EPOCH))
}
