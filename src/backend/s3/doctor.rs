//! Tries each request that the storage makes, on objects of its own.

use aws_sdk_s3::types::{BucketVersioningStatus, ExpirationStatus, LifecycleRule};

use super::{
    S3,
    failure::sent,
    probe::{BODY, PROBE},
    retry::Call,
};
use crate::{
    ErrorKind, Result,
    backend::{Check, CheckStatus, Want},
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
        let hopeless = listing.as_ref().is_err_and(|error| error.kind() != ErrorKind::Denied);
        checks.push(Check::required(
            "bucket",
            listing.map(|_| "exists, and s3:ListBucket is granted"),
        ));
        if hopeless {
            return checks;
        }

        let key = format!("{PROBE}-{:016x}", fastrand::u64(..));
        let written = self.upload(&key, BODY, None).await;
        let stamp = written.as_ref().ok().cloned().flatten();
        checks.push(Check::required("write", written.map(|_| "s3:PutObject is granted")));
        let read = self.download(&key, Want::Whole, usize::MAX).await;
        checks.push(Check::required("read", read.map(|_| "s3:GetObject is granted")));
        let Some(stamp) = stamp else { return checks };

        let conditions = self.probe_writes().await.and_then(|flaw| self.verdict(flaw));
        checks.push(Check::required("conditional writes", conditions.map(|()| "honoured")));
        let deleted = self.delete(&key, None, None).await;
        checks.push(Check::optional("delete", deleted.map(|_| "s3:DeleteObject is granted")));
        checks.push(match self.versioning().await {
            Ok(Some(BucketVersioningStatus::Enabled)) => Check::required("versioning", Ok("on")),
            Ok(_) => Check::warning("versioning", "off: turn it on for history and restore"),
            Err(error) => Check::warning("versioning", error.to_string()),
        });
        if let Some(version) = &stamp.version {
            checks.extend(self.version_checks(&key, version).await);
        }
        checks
    }

    async fn version_checks(&self, key: &str, version: &str) -> [Check; 4] {
        let listed = self.list_versions(key).await;
        let read = self.download(key, Want::Version(version), usize::MAX).await;
        let erased = self.delete(key, Some(version), None).await;
        [
            Check::required("list versions", listed.map(|_| "s3:ListBucketVersions is granted")),
            Check::optional("read versions", read.map(|_| "s3:GetObjectVersion is granted")),
            Check::required("erase versions", erased.map(|_| "s3:DeleteObjectVersion is granted")),
            Check::optional("lifecycle", self.expiry().await),
        ]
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
        let expires_versions = |rule: &LifecycleRule| {
            let prefix =
                rule.filter().and_then(|filter| filter.prefix().or_else(|| filter.and()?.prefix()));
            *rule.status() == ExpirationStatus::Enabled
                && rule.noncurrent_version_expiration().is_some()
                && self.prefix.starts_with(prefix.unwrap_or_default())
        };
        if rules.iter().any(expires_versions) {
            return Ok("a rule expires earlier versions");
        }
        Err(ErrorKind::Config.because(
            "every save leaves a version and no rule expires them; add a NoncurrentVersionExpiration rule",
        ))
    }
}
