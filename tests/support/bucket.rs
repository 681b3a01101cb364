//! A bucket of one test's own, and raw access to it that bypasses the library.

use aws_sdk_s3::Client;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use uuid::Uuid;

use super::{Proxy, Server, client};

/// Lasts until its server stops. Every method panics if the server refuses it.
#[derive(Clone, Debug)]
pub struct Bucket {
    name: String,
    endpoint: String,
    client: Client,
}

impl Bucket {
    pub(super) async fn create(server: Server, versioned: bool) -> Self {
        let name = format!("test-{}", Uuid::new_v4().simple());
        let endpoint = server.endpoint();
        let client = client(&endpoint);
        client.create_bucket().bucket(&name).send().await.expect("create a bucket");
        if versioned {
            let enabled =
                VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
            let request = client.put_bucket_versioning().bucket(&name);
            request.versioning_configuration(enabled).send().await.expect("turn versioning on");
        }
        Self { name, endpoint, client }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// A client that goes straight to the server.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// `s3://NAME/PREFIX`
    pub fn url(&self, prefix: &str) -> String {
        format!("s3://{}/{prefix}", self.name)
    }

    /// A new proxy in front of this bucket's server.
    pub async fn proxy(&self) -> Proxy {
        Proxy::start(&self.endpoint).await
    }

    pub async fn put(&self, key: &str, body: impl AsRef<[u8]>) {
        let request = self.client.put_object().bucket(&self.name).key(key);
        request.body(ByteStream::from(body.as_ref().to_vec())).send().await.expect("put");
    }

    /// The object's bytes, or `None` when there is no such key.
    pub async fn get(&self, key: &str) -> Option<Vec<u8>> {
        match self.client.get_object().bucket(&self.name).key(key).send().await {
            Ok(object) => Some(object.body.collect().await.expect("read a body").to_vec()),
            Err(error) if error.as_service_error().is_some_and(|e| e.is_no_such_key()) => None,
            Err(error) => panic!("get {key}: {error:?}"),
        }
    }

    pub async fn get_version(&self, key: &str, version: &str) -> Vec<u8> {
        let request = self.client.get_object().bucket(&self.name).key(key).version_id(version);
        let object = request.send().await.expect("get a version");
        object.body.collect().await.expect("read a body").to_vec()
    }

    pub async fn delete(&self, key: &str) {
        self.client.delete_object().bucket(&self.name).key(key).send().await.expect("delete");
    }

    /// Every key, sorted.
    pub async fn keys(&self) -> Vec<String> {
        let pages = self.client.list_objects_v2().bucket(&self.name).into_paginator().send();
        let pages = pages.try_collect().await.expect("list objects");
        let objects = pages.into_iter().flat_map(|page| page.contents.unwrap_or_default());
        let mut keys: Vec<_> = objects.filter_map(|object| object.key).collect();
        keys.sort();
        keys
    }

    /// The ids of `key`'s versions, newest first, without delete markers.
    pub async fn versions(&self, key: &str) -> Vec<String> {
        let mut ids = Vec::new();
        let mut request = self.client.list_object_versions().bucket(&self.name).prefix(key);
        loop {
            let page = request.clone().send().await.expect("list versions");
            let versions = page.versions().iter().filter(|version| version.key() == Some(key));
            ids.extend(versions.filter_map(|version| version.version_id.clone()));
            if page.is_truncated != Some(true) {
                return ids;
            }
            request = request
                .set_key_marker(page.next_key_marker)
                .set_version_id_marker(page.next_version_id_marker);
        }
    }

    /// Accepts unsigned requests, which MinIO needs for [`Action::Strip`](super::Action::Strip).
    pub async fn allow_unsigned(&self) {
        let name = &self.name;
        let policy = format!(
            r#"{{"Version": "2012-10-17", "Statement": [{{
                "Effect": "Allow", "Principal": {{"AWS": ["*"]}}, "Action": ["s3:*"],
                "Resource": ["arn:aws:s3:::{name}", "arn:aws:s3:::{name}/*"]
            }}]}}"#
        );
        let request = self.client.put_bucket_policy().bucket(name).policy(policy);
        request.send().await.expect("set a bucket policy");
    }
}
