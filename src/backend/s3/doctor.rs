//! Tries each request that the storage makes, on objects of its own.

use aws_sdk_s3::types::{BucketVersioningStatus, ExpirationStatus, LifecycleRule};
use bytes::Bytes;

use super::{
    Bucket,
    failure::sent,
    probe::{BODY, Form, PROBES, host},
    retry::Call,
};
use crate::{
    ErrorKind, Result,
    backend::{Check, CheckStatus, Object, UNVERSIONED, Want},
};

impl Bucket {
    pub(super) async fn run_checks(&self) -> Vec<Check> {
        let found = self.address().await.map(|to| format!("found; requests go to {}", host(to)));
        let mut checks = vec![Check::required("credentials", found)];
        if checks[0].status == CheckStatus::Failed {
            return checks;
        }
        let listing = self.may_list().await;
        // One missing permission says nothing of the others; anything else would fail them all.
        let hopeless = listing.is_err();
        let listed = listing.flatten().map(|()| "exists, and s3:ListBucket is granted");
        checks.push(Check::required("bucket", listed));
        if !hopeless {
            checks.extend(self.object_checks().await);
        }
        checks
    }

    /// The inner error is that of a missing permission.
    async fn may_list(&self) -> Result<Result<()>> {
        const LIST: &str = "s3:ListBucket";
        self.call(Call::new(LIST, ""), |client| async move {
            let request = client.list_objects_v2().bucket(&self.name).prefix(&self.prefix);
            match sent(request.delimiter("/").max_keys(1).send()).await {
                Err(failure) if failure.is_access_denied() => Ok(Err(failure.explain(LIST, 1))),
                reply => reply.map(|_| Ok(())),
            }
        })
        .await
    }

    async fn object_checks(&self) -> Vec<Check> {
        // CDNs cache by extension, so it is that of a chat.
        let key = format!("{PROBES}/doctor-{:016x}.json.zst", fastrand::u64(..));
        let written = self.upload(&key, BODY, None).await.map(drop);
        let read = self.read(&key, Want::Whole).await;
        let loaded = read.as_ref().ok().cloned().flatten();
        let versioning = self.versioning().await;

        let is_written = written.is_ok();
        let granted = match self.options.kms_key_id {
            Some(_) => "s3:PutObject is granted, and the KMS key is accepted",
            None => "s3:PutObject is granted",
        };
        let read = read.and_then(|object| if is_written { holds(object, &BODY) } else { Ok(()) });
        let loaded = loaded.filter(|_| is_written && read.is_ok());
        let mut checks = vec![
            Check::required("write", written.map(|()| granted)),
            Check::required("read", read.map(|()| "s3:GetObject is granted")),
        ];
        if let Some(loaded) = &loaded {
            checks.push(Check::optional("ranged read", self.ranged_read(&key).await));
            let form = self.probe_writes().await.and_then(|finding| self.verdict(finding));
            let usable = form.as_ref().ok().copied();
            let honoured = form.map(|form| match form {
                Form::Quoted => "honoured",
                Form::Bare => "honoured, with ETags unquoted",
            });
            checks.push(Check::required("conditional writes", honoured));
            if let Some(form) = usable {
                let saved = self.save_after_load(&key, loaded, form).await;
                checks.push(Check::required("save after load", saved));
            }
        }
        let has_id = loaded.as_ref().is_some_and(|object| object.revision.version.is_some());
        let may_keep_versions = versioning.as_ref().map_or(has_id, Option::is_some);
        let is_enabled = matches!(versioning, Ok(Some(BucketVersioningStatus::Enabled)));
        checks.push(versioning_check(versioning));
        if is_written {
            if may_keep_versions {
                checks.extend(self.version_checks(&key, loaded, is_enabled).await);
            }
            let deleted = self.delete_without_trace(&key).await;
            checks.push(needed_for(
                "prune, and for removing this check's object",
                "delete",
                deleted,
            ));
        }
        checks
    }

    async fn read(&self, key: &str, want: Want<'_>) -> Result<Option<Object>> {
        self.download(key, want.into(), usize::MAX).await
    }

    async fn ranged_read(&self, key: &str) -> Result<&'static str> {
        let tail = self.read(key, Want::Tail(8)).await?;
        if tail.as_ref().is_some_and(Object::is_whole) {
            return Err(ErrorKind::Unsupported.because(
                "the server or a proxy drops the Range header, so each page of history downloads \
                 its whole chat",
            ));
        }
        holds(tail, &BODY[BODY.len() - 8..]).map(|()| "honoured")
    }

    async fn save_after_load(
        &self,
        key: &str,
        loaded: &Object,
        form: Form,
    ) -> Result<&'static str> {
        const CHANGED: Bytes = Bytes::from_static(b"chatsnap has changed this object.\n");
        // A refusal may be that of a second try, after the first had landed.
        let saved = self.upload(key, CHANGED, Some(&form.of(&loaded.revision.etag))).await?;
        match holds(self.read(key, Want::Whole).await?, &CHANGED) {
            Err(_) if saved.is_none() => Err(ErrorKind::Unsupported.because(
                "the ETag of a read is refused by a write; stop the proxy in front of the server \
                 from changing it, as compression does",
            )),
            outcome => outcome.map(|()| "accepted, and the next load returns it"),
        }
    }

    /// An agent needs none of these, so their lack is a warning.
    async fn version_checks(
        &self,
        key: &str,
        loaded: Option<Object>,
        is_enabled: bool,
    ) -> Vec<Check> {
        let listed = self.list_versions(key).await;
        // R2 gives version ids, and keeps no versions.
        if !is_enabled && listed.as_ref().is_err_and(|it| it.kind() == ErrorKind::Unsupported) {
            return Vec::new();
        }
        let mut ids: Vec<_> = listed.iter().flatten().map(|it| it.id.clone()).collect();
        if ids.is_empty() {
            let id = loaded.and_then(|object| object.revision.version);
            ids.push(id.unwrap_or_else(|| UNVERSIONED.to_owned()));
        }
        let read = self.read(key, Want::Version(&ids[0])).await.and_then(|object| {
            object
                .ok_or_else(|| ErrorKind::Unsupported.because("a version was not found by its id"))
        });
        let mut erased = Ok(true);
        for id in &ids {
            erased = erased.and(self.delete(key, Some(id), None).await);
        }
        vec![
            needed_for(
                "delete, prune, history and restore",
                "list versions",
                listed.map(|_| "s3:ListBucketVersions is granted"),
            ),
            needed_for("restore", "read versions", read.map(|_| "s3:GetObjectVersion is granted")),
            needed_for(
                "delete and prune",
                "erase versions",
                erased.map(|_| "s3:DeleteObjectVersion is granted"),
            ),
            Check::optional("lifecycle", self.expiry().await),
        ]
    }

    async fn delete_without_trace(&self, key: &str) -> Result<&'static str> {
        let reply = self
            .call(Call::new("s3:DeleteObject", key), |client| {
                sent(client.delete_object().bucket(&self.name).key(self.full_key(key)).send())
            })
            .await?;
        if let Some(marker) = reply.version_id() {
            let _reported_by_another_check = self.delete(key, Some(marker), None).await;
        }
        Ok("s3:DeleteObject is granted")
    }

    async fn expiry(&self) -> Result<&'static str> {
        let rules = self
            .call(Call::new("s3:GetLifecycleConfiguration", ""), |client| async move {
                match sent(client.get_bucket_lifecycle_configuration().bucket(&self.name).send())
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

fn needed_for(operations: &str, name: &'static str, outcome: Result<&str>) -> Check {
    Check::optional(
        name,
        outcome.map_err(|error| error.at(format!("needed only for {operations}"))),
    )
}

fn holds(object: Option<Object>, written: &[u8]) -> Result<()> {
    if object.is_some_and(|object| object.bytes == written) {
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
