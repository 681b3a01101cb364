//! Earlier saves on a versioned bucket.

use aws_sdk_s3::types::BucketVersioningStatus;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Bucket, failure::sent, retry::Call, time, transfer::bare};
use crate::{
    ErrorKind, Result,
    backend::{Revision, Version},
};

/// The version id of an object written while versioning was off.
pub(super) const UNVERSIONED: &str = "null";

impl Bucket {
    pub(super) async fn kept_versions(&self, key: &str) -> Result<Vec<Version>> {
        let versions: Vec<_> =
            self.list_versions(key).await?.into_iter().map(|(version, _)| version).collect();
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
        let Some(versions) = self.versions_if_kept(key, revision).await? else { return Ok(()) };
        let kept = versions.iter().position(|(version, etag)| match &revision.version {
            Some(id) => version.id == *id,
            None => *etag == revision.etag,
        });
        // Without it, nothing tells the versions that came before from those that came after.
        let Some(kept) = kept else {
            let cause = "the server's listing of versions lacks the one just written";
            return Err(ErrorKind::Unavailable.because(cause).at(self.describe(key)));
        };
        let erase = |(version, _): (Version, String)| async move {
            self.delete(key, Some(&version.id), None).await.map(drop)
        };
        let earlier = stream::iter(versions.into_iter().skip(kept + 1));
        earlier.map(erase).buffer_unordered(8).try_collect().await
    }

    pub(super) async fn erase_earlier_version(&self, key: &str, id: &str) -> Result<()> {
        // While versioning is suspended, the next save takes this id.
        if id == UNVERSIONED && self.versioning().await? != Some(BucketVersioningStatus::Enabled) {
            let cause = "its oldest version cannot be erased safely while versioning is suspended; \
                         turn versioning on, or save the chat";
            return Err(ErrorKind::Unsupported.because(cause).at(self.describe(key)));
        }
        self.delete(key, Some(id), None).await.map(drop)
    }

    /// `None` if the bucket keeps no versions. A version id alone does not tell: R2 gives one to
    /// every write, and with versioning suspended a write may get none.
    async fn versions_if_kept(
        &self,
        key: &str,
        revision: &Revision,
    ) -> Result<Option<Vec<(Version, String)>>> {
        let status = async || match self.versioning().await {
            Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Unsupported) => {
                Ok(None)
            }
            status => status.map(Some),
        };
        let has_id = revision.version.is_some();
        let known = if has_id { None } else { status().await? };
        if known == Some(None) {
            return Ok(None);
        }
        let error = match self.list_versions(key).await {
            Err(error) => error,
            listed => return listed.map(Some),
        };
        let keeps_none = match error.kind() {
            ErrorKind::Unsupported => {
                status().await?.flatten() != Some(BucketVersioningStatus::Enabled)
            }
            // A policy for a bucket that was never versioned has no need to grant either request.
            ErrorKind::Denied => !has_id && known.is_none(),
            _ => false,
        };
        if keeps_none { Ok(None) } else { Err(error) }
    }

    /// `None` if versioning has never been on.
    pub(super) async fn versioning(&self) -> Result<Option<BucketVersioningStatus>> {
        let reply = self.call(Call::new("s3:GetBucketVersioning", ""), |client| {
            sent(client.get_bucket_versioning().bucket(&self.name).send())
        });
        Ok(reply.await?.status)
    }

    /// Newest first, each with its ETag.
    pub(super) async fn list_versions(&self, key: &str) -> Result<Vec<(Version, String)>> {
        let full_key = self.full_key(key);
        let mut versions = Vec::new();
        let mut markers = (None, None);
        loop {
            let page = self
                .call(Call::new("s3:ListBucketVersions", key), |client| {
                    let request =
                        client.list_object_versions().bucket(&self.name).prefix(&full_key);
                    sent(
                        request
                            .set_key_marker(markers.0.clone())
                            .set_version_id_marker(markers.1.clone())
                            .send(),
                    )
                })
                .await?;
            let of_key = page.versions().iter().filter(|version| version.key() == Some(&full_key));
            versions.extend(of_key.map(|version| {
                (
                    Version {
                        id: version.version_id().unwrap_or(UNVERSIONED).to_owned(),
                        size: version.size().unwrap_or(0).unsigned_abs(),
                        saved_at: time(version.last_modified()),
                        is_latest: version.is_latest() == Some(true),
                    },
                    bare(version.e_tag().unwrap_or_default()).to_owned(),
                )
            }));
            if page.is_truncated() != Some(true) || page.next_key_marker.is_none() {
                return Ok(versions);
            }
            markers = (page.next_key_marker, page.next_version_id_marker);
        }
    }
}
