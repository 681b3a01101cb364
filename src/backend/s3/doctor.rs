//! Tries each request that the storage makes, on objects of its own.

use aws_sdk_s3::types::{BucketVersioningStatus, ExpirationStatus, LifecycleRule};

use super::{
    S3,
    failure::sent,
    probe::{BODY, PROBE},
    retry::Call,
    versions::UNVERSIONED,
};
use crate::{
    Error, ErrorKind, Result,
    backend::{Check, CheckStatus, Object, Want},
};

impl S3 {
    pub(super) async fn run_checks(&self) -> Vec<Check> {
        let host = self.host().await.map(|host| format!("found; requests go to {host}"));
        let mut checks = vec![Check::required("credentials", host)];
        if checks[0].status == CheckStatus::Failed {
            return checks;
        }
        let listing = self.list_page("", None).await;
        // One missing permission says nothing of the others; anything else would fail them all.
        let hopeless = listing.as_ref().is_err_and(|error| !is_missing(error, "s3:ListBucket"));
        checks.push(Check::required(
            "bucket",
            listing.map(|_| "exists, and s3:ListBucket is granted"),
        ));
        if !hopeless {
            checks.extend(self.object_checks().await);
        }
        checks
    }

    async fn object_checks(&self) -> Vec<Check> {
        let key = format!("{PROBE}-{:016x}", fastrand::u64(..));
        let written = self.upload(&key, BODY, None).await;
        let read = self.download(&key, Want::Whole, usize::MAX).await;
        let versioning = self.versioning().await;

        let is_written = written.is_ok();
        // A write whose reply was lost has no revision, but the read has.
        let revision = written.as_ref().ok().cloned().flatten();
        let revision = revision.or_else(|| Some(read.as_ref().ok()?.as_ref()?.revision.clone()));
        let ever_versioned = matches!(versioning, Ok(Some(_)));
        let version = revision.and_then(|revision| revision.version);
        let version = version.or_else(|| ever_versioned.then(|| UNVERSIONED.to_owned()));

        let granted = match self.options.kms_key_id {
            Some(_) => "s3:PutObject is granted, and the KMS key is accepted",
            None => "s3:PutObject is granted",
        };
        let read = read.and_then(|object| if is_written { as_written(object) } else { Ok(()) });
        let mut checks = vec![
            Check::required("write", written.map(|_| granted)),
            Check::required("read", read.map(|()| "s3:GetObject is granted")),
        ];
        if is_written {
            let conditions = self.probe_writes().await.and_then(|flaw| self.verdict(flaw));
            checks.push(Check::required("conditional writes", conditions.map(|()| "honoured")));
        }
        checks.push(versioning_check(versioning));
        if is_written {
            if let Some(version) = &version {
                checks.extend(self.version_checks(&key, version).await);
            }
            checks.push(Check::optional("delete", self.delete_without_trace(&key).await));
        }
        checks
    }

    async fn version_checks(&self, key: &str, version: &str) -> [Check; 4] {
        let listed = self.list_versions(key).await;
        let read = self.download(key, Want::Version(version), usize::MAX).await;
        let read = read.and_then(as_written);
        let erased = self.delete(key, Some(version), None).await;
        [
            Check::required("list versions", listed.map(|_| "s3:ListBucketVersions is granted")),
            Check::optional("read versions", read.map(|()| "s3:GetObjectVersion is granted")),
            Check::required("erase versions", erased.map(|_| "s3:DeleteObjectVersion is granted")),
            Check::optional("lifecycle", self.expiry().await),
        ]
    }

    async fn delete_without_trace(&self, key: &str) -> Result<&'static str> {
        let reply = self
            .call(Call::new("s3:DeleteObject", key), |client, _| {
                sent(client.delete_object().bucket(&self.bucket).key(self.full_key(key)).send())
            })
            .await?;
        if let Some(marker) = reply.version_id() {
            let _reported_by_another_check = self.delete(key, Some(marker), None).await;
        }
        Ok("s3:DeleteObject is granted")
    }

    async fn expiry(&self) -> Result<&'static str> {
        let rules = self
            .call(Call::new("s3:GetLifecycleConfiguration", ""), |client, _| async move {
                match sent(client.get_bucket_lifecycle_configuration().bucket(&self.bucket).send())
                    .await
                {
                    Err(failure) if failure.has_status(404) => Ok(Vec::new()),
                    reply => Ok(reply?.rules.unwrap_or_default()),
                }
            })
            .await?;
        if rules.iter().any(|rule| expires_versions_under(rule, &self.prefix)) {
            return Ok("a rule expires earlier versions");
        }
        Err(ErrorKind::Config.because(
            "every save leaves a version and no rule expires them; add a NoncurrentVersionExpiration rule",
        ))
    }
}

/// Rejected credentials are denied too, but only a missing permission is named in the error.
fn is_missing(error: &Error, permission: &str) -> bool {
    error.kind() == ErrorKind::Denied && error.to_string().contains(permission)
}

fn as_written(object: Option<Object>) -> Result<()> {
    if object.is_some_and(|object| object.bytes == BODY) {
        return Ok(());
    }
    Err(ErrorKind::Unsupported.because(
        "an object did not read back as it was written; bypass any cache in front of the server",
    ))
}

fn versioning_check(status: Result<Option<BucketVersioningStatus>>) -> Check {
    let off = |state| format!("{state}: turn it on for history and restore");
    match status {
        Ok(Some(BucketVersioningStatus::Enabled)) => Check::required("versioning", Ok("on")),
        Ok(Some(_)) => Check::warning("versioning", off("suspended")),
        Ok(None) => Check::warning("versioning", off("off")),
        Err(error) => Check::warning("versioning", error.to_string()),
    }
}

/// A rule that asks for tags covers no chat, and one that asks for a size covers only some.
fn expires_versions_under(rule: &LifecycleRule, prefix: &str) -> bool {
    let (filter, and) = (rule.filter(), rule.filter().and_then(|filter| filter.and()));
    let by_size = |above: Option<i64>, below: Option<i64>| above.max(below) > Some(0);
    let is_narrowed = filter.is_some_and(|filter| {
        filter.tag().is_some()
            || by_size(filter.object_size_greater_than(), filter.object_size_less_than())
    }) || and.is_some_and(|and| {
        !and.tags().is_empty()
            || by_size(and.object_size_greater_than(), and.object_size_less_than())
    });
    #[expect(deprecated, reason = "buckets still have rules in the older form")]
    let covered =
        filter.and_then(|filter| filter.prefix()).or_else(|| and?.prefix()).or(rule.prefix());
    *rule.status() == ExpirationStatus::Enabled
        && rule.noncurrent_version_expiration().is_some()
        && !is_narrowed
        && prefix.starts_with(covered.unwrap_or_default())
}
