//! Earlier saves on a versioned bucket.

use aws_sdk_s3::types::BucketVersioningStatus;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{S3, failure::sent, retry::Call, time};
use crate::{
    Error, ErrorKind, Result,
    backend::{Backend, Revision, Version},
};

/// The version id of an object written while versioning was off.
pub(super) const UNVERSIONED: &str = "null";

impl S3 {
    pub(super) async fn kept_versions(&self, key: &str) -> Result<Vec<Version>> {
        let versions = self.list_versions(key).await?;
        if versions.iter().all(|version| version.id == UNVERSIONED)
            && self.versioning().await? != Some(BucketVersioningStatus::Enabled)
        {
            let cause =
                "versioning is off, so no earlier saves are kept; turn it on for the bucket";
            return Err(ErrorKind::Unsupported.because(cause).at(self.describe("")));
        }
        Ok(versions)
    }

    pub(super) async fn erase_versions_before(&self, key: &str, revision: &Revision) -> Result<()> {
        let kept = revision.version.as_deref().unwrap_or(UNVERSIONED);
        let versions = self.versions_to_erase(key, revision).await?;
        let earlier = versions.into_iter().skip_while(|version| version.id != kept).skip(1);
        let erase = |version: Version| async move {
            self.delete(key, Some(&version.id), None).await.map(drop)
        };
        stream::iter(earlier).map(erase).buffer_unordered(8).try_collect().await
    }

    /// With versioning suspended a write may get no version id, and older versions still exist.
    async fn versions_to_erase(&self, key: &str, revision: &Revision) -> Result<Vec<Version>> {
        if revision.version.is_some() {
            return self.list_versions(key).await;
        }
        let refused =
            |error: &Error| matches!(error.kind(), ErrorKind::Denied | ErrorKind::Unsupported);
        match self.versioning().await {
            Ok(None) => Ok(Vec::new()),
            Ok(Some(_)) => self.list_versions(key).await,
            // A policy for a bucket that was never versioned has no need to grant either.
            Err(error) if refused(&error) => match self.list_versions(key).await {
                Err(error) if refused(&error) => Ok(Vec::new()),
                listed => listed,
            },
            Err(error) => Err(error),
        }
    }

    /// `None` if versioning has never been on.
    pub(super) async fn versioning(&self) -> Result<Option<BucketVersioningStatus>> {
        let reply = self.call(Call::new("s3:GetBucketVersioning", ""), |client, _| {
            sent(client.get_bucket_versioning().bucket(&self.bucket).send())
        });
        Ok(reply.await?.status)
    }

    pub(super) async fn list_versions(&self, key: &str) -> Result<Vec<Version>> {
        let full_key = self.full_key(key);
        let mut versions = Vec::new();
        let mut markers = (None, None);
        loop {
            let page = self
                .call(Call::new("s3:ListBucketVersions", key), |client, _| {
                    let request =
                        client.list_object_versions().bucket(&self.bucket).prefix(&full_key);
                    sent(
                        request
                            .set_key_marker(markers.0.clone())
                            .set_version_id_marker(markers.1.clone())
                            .send(),
                    )
                })
                .await?;
            let of_key = page.versions().iter().filter(|version| version.key() == Some(&full_key));
            versions.extend(of_key.map(|version| Version {
                id: version.version_id().unwrap_or(UNVERSIONED).to_owned(),
                size: version.size().unwrap_or(0).unsigned_abs(),
                saved_at: time(version.last_modified()),
                is_latest: version.is_latest() == Some(true),
            }));
            if page.is_truncated() != Some(true) || page.next_key_marker.is_none() {
                return Ok(versions);
            }
            markers = (page.next_key_marker, page.next_version_id_marker);
        }
    }
}
