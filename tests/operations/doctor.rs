use std::time::Duration;

use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, BucketVersioningStatus, ExpirationStatus, LifecycleRule,
    LifecycleRuleFilter, NoncurrentVersionExpiration, Tag,
};
use chatsnap::{
    CheckStatus::{self, Failed, Passed, Warning},
    SnapshotStorage,
};

use crate::{
    builder, direct,
    erase::set_versioning,
    proxied,
    support::{Action, Bucket, Request, Server, on_servers},
};

/// Asserts that exactly these checks do not pass, and that each says these words.
async fn assert_findings(storage: &SnapshotStorage, expected: &[(&str, CheckStatus, &str)]) {
    let mut checks = storage.diagnose().await;
    checks.retain(|check| check.status != Passed);
    let agree = checks.iter().zip(expected).all(|(check, (name, status, words))| {
        (check.name, check.status) == (name, *status) && check.detail.contains(words)
    });
    assert!(agree && checks.len() == expected.len(), "{checks:#?}\nexpected {expected:?}");
}

async fn expire_versions(bucket: &Bucket, filter: LifecycleRuleFilter) {
    let after_a_week = NoncurrentVersionExpiration::builder().noncurrent_days(7).build();
    let rule = LifecycleRule::builder().id("versions").status(ExpirationStatus::Enabled);
    let rule = rule.filter(filter).noncurrent_version_expiration(after_a_week).build().unwrap();
    let rules = BucketLifecycleConfiguration::builder().rules(rule).build().unwrap();
    let request = bucket.client().put_bucket_lifecycle_configuration().bucket(bucket.name());
    request.lifecycle_configuration(rules).send().await.unwrap();
}

fn under(prefix: &str) -> LifecycleRuleFilter {
    LifecycleRuleFilter::builder().prefix(prefix).build()
}

async fn sound_bucket(server: Server) -> Bucket {
    let bucket = server.versioned_bucket().await;
    expire_versions(&bucket, under("chats/")).await;
    bucket
}

on_servers!(
    a_sound_bucket_passes_and_keeps_only_the_shared_probe,
    only_a_lifecycle_rule_that_covers_the_chats_counts,
    each_missing_permission_is_named,
    an_agents_policy_passes_and_is_told_what_it_cannot_do,
    a_front_end_that_breaks_reads_is_named,
    a_server_that_ignores_conditions_fails,
    a_fault_that_would_fail_every_check_is_reported_once,
    erasure_is_still_checked_when_versioning_is_suspended,
);

async fn a_sound_bucket_passes_and_keeps_only_the_shared_probe(server: Server) {
    let bucket = sound_bucket(server).await;
    let (proxy, storage) = proxied(&bucket).await;
    proxy.next("PUT", 1, Action::DropReply);
    assert_findings(&storage, &[]).await;
    assert_eq!(storage.diagnose().await.len(), 13);
    let left = bucket.client().list_object_versions().bucket(bucket.name()).send().await.unwrap();
    let keys: Vec<_> = left.versions().iter().filter_map(|version| version.key()).collect();
    assert!(keys.iter().all(|key| key.len() == "chats/.chatsnap-probes/00".len()), "{keys:?}");
    assert_eq!(left.delete_markers().len(), 0);
}

async fn only_a_lifecycle_rule_that_covers_the_chats_counts(server: Server) {
    let bucket = server.versioned_bucket().await;
    let missing = [("lifecycle", Warning, "NoncurrentVersionExpiration")];
    assert_findings(&direct(&bucket), &missing).await;
    let tag = Tag::builder().key("kind").value("log").build().unwrap();
    for filter in [under("logs/"), LifecycleRuleFilter::builder().tag(tag).build()] {
        expire_versions(&bucket, filter).await;
        assert_findings(&direct(&bucket), &missing).await;
    }
    expire_versions(&bucket, under("")).await;
    assert_findings(&direct(&bucket), &[]).await;
}

fn permission_for(request: &Request) -> &'static str {
    let has = |word| request.target.contains(word);
    match request.method.as_str() {
        "PUT" => "s3:PutObject",
        "DELETE" if has("versionId") => "s3:DeleteObjectVersion",
        "DELETE" => "s3:DeleteObject",
        _ if has("versionId") => "s3:GetObjectVersion",
        _ if has("list-type") => "s3:ListBucket",
        _ if has("?versioning") => "s3:GetBucketVersioning",
        _ if has("?versions") => "s3:ListBucketVersions",
        _ if has("?lifecycle") => "s3:GetLifecycleConfiguration",
        _ => "s3:GetObject",
    }
}

async fn each_missing_permission_is_named(server: Server) {
    let (proxy, storage) = proxied(&sound_bucket(server).await).await;
    for finding @ (_, _, denied) in [
        ("bucket", Failed, "s3:ListBucket"),
        ("write", Failed, "s3:PutObject"),
        ("read", Failed, "s3:GetObject"),
        ("versioning", Warning, "s3:GetBucketVersioning"),
        ("list versions", Warning, "s3:ListBucketVersions"),
        ("read versions", Warning, "s3:GetObjectVersion"),
        ("erase versions", Warning, "s3:DeleteObjectVersion"),
        ("lifecycle", Warning, "s3:GetLifecycleConfiguration"),
        ("delete", Warning, "s3:DeleteObject"),
    ] {
        proxy.set_rule(move |request| match permission_for(request) == denied {
            true => Action::Error(403, "AccessDenied"),
            false => Action::Pass,
        });
        assert_findings(&storage, &[finding]).await;
    }
}

async fn an_agents_policy_passes_and_is_told_what_it_cannot_do(server: Server) {
    let (proxy, storage) = proxied(&sound_bucket(server).await).await;
    proxy.set_rule(|request| match permission_for(request) {
        "s3:GetObject" | "s3:PutObject" | "s3:ListBucket" => Action::Pass,
        _ => Action::Error(403, "AccessDenied"),
    });
    let expected = [
        ("versioning", Warning, "s3:GetBucketVersioning"),
        ("list versions", Warning, "delete, prune, history and restore"),
        ("read versions", Warning, "restore"),
        ("erase versions", Warning, "delete and prune"),
        ("lifecycle", Warning, "s3:GetLifecycleConfiguration"),
        ("delete", Warning, "prune"),
    ];
    assert_findings(&storage, &expected).await;
}

async fn a_front_end_that_breaks_reads_is_named(server: Server) {
    let (proxy, storage) = proxied(&sound_bucket(server).await).await;
    proxy.always(Action::EditRequest(|head| _ = head.remove("range")));
    assert_findings(&storage, &[("ranged read", Warning, "drops the Range header")]).await;
    proxy.next("GET", usize::MAX, Action::EditReply(|head| head.set("etag", "\"0123-gzip\"")));
    assert_findings(&storage, &[("save after load", Failed, "ETag")]).await;
}

async fn a_server_that_ignores_conditions_fails(server: Server) {
    let bucket = sound_bucket(server).await;
    bucket.allow_unsigned().await;
    let (proxy, storage) = proxied(&bucket).await;
    proxy.always(Action::IGNORE_CONDITIONS);
    assert_findings(&storage, &[("conditional writes", Failed, "ignores")]).await;
}

async fn a_fault_that_would_fail_every_check_is_reported_once(server: Server) {
    let bucket = server.bucket().await;
    let missing = builder(&bucket).url(format!("s3://{}-missing", bucket.name())).build().unwrap();
    assert_findings(&missing, &[("bucket", Failed, "does not exist")]).await;

    let proxy = bucket.proxy().await;
    let impatient = builder(&bucket).client(proxy.client()).timeout(Duration::from_secs(3));
    let storage = impatient.build().unwrap();
    for (fault, words) in [
        (Action::Error(403, "InvalidAccessKeyId"), "credentials are wrong"),
        (Action::Error(301, "PermanentRedirect"), "AWS_REGION"),
        (Action::Reset, "check the endpoint"),
    ] {
        proxy.always(fault);
        assert_findings(&storage, &[("bucket", Failed, words)]).await;
    }
}

async fn erasure_is_still_checked_when_versioning_is_suspended(server: Server) {
    let bucket = sound_bucket(server).await;
    set_versioning(&bucket, BucketVersioningStatus::Suspended).await;
    assert_findings(&direct(&bucket), &[("versioning", Warning, "suspended")]).await;
    assert!(direct(&bucket).diagnose().await.iter().any(|check| check.name == "erase versions"));
}
