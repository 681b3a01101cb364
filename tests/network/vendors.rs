//! Servers that differ from MinIO, most of them imitated by a front end to it.

use std::collections::HashSet;

use aws_sdk_s3::types::{
    DefaultRetention, ObjectLockConfiguration, ObjectLockEnabled, ObjectLockRetentionMode,
    ObjectLockRule,
};
use chatsnap::{CheckStatus, Erasure, ErrorKind, Force, Selection, SnapshotStorage};
use futures_util::future::try_join_all;

use crate::{
    assert_fails, builder, rig, said, say,
    support::{Action, Request, Server, next_second, results},
    through,
};

const KEY: &str = "chats/a.json.zst";

/// Saves, loads, the doctor and a deletion all work.
pub async fn assert_works(storage: &SnapshotStorage) {
    for text in ["one", "two", "three"] {
        say(storage, "a", text).await.unwrap();
    }
    assert_eq!(said(storage, "a").await, ["one", "two", "three"]);
    let checks = storage.diagnose().await;
    assert!(checks.iter().all(|check| check.status != CheckStatus::Failed), "{checks:#?}");
    assert_eq!(storage.delete(&"a".into(), Force::No).await.unwrap(), Erasure::Erased);
}

/// DigitalOcean Spaces and Hetzner.
pub fn refuse_quotes(request: &Request) -> Action {
    match request.header("if-match") {
        Some(etag) if etag.contains('"') => Action::Error(412, "PreconditionFailed"),
        _ => Action::Pass,
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_server_that_wants_etags_unquoted_works() {
    let (bucket, proxy) = rig().await;
    proxy.set_rule(refuse_quotes);
    assert_works(&through(&bucket, proxy.endpoint())).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_server_that_refuses_a_right_etag_is_refused_before_any_chat_is_written() {
    let (bucket, proxy) = rig().await;
    proxy.set_rule(|request| match request.header("if-match") {
        Some(_) => Action::Error(412, "PreconditionFailed"),
        None => Action::Pass,
    });
    let saved = say(&through(&bucket, proxy.endpoint()), "a", "one").await;
    assert_fails(saved, ErrorKind::Unsupported, "whose ETag is right");
    assert_eq!(bucket.get(KEY).await, None);
}

fn like_r2(request: &Request) -> Action {
    match request.target.contains("?versions") {
        true => Action::Error(501, "NotImplemented"),
        false => Action::EditReply(|head| head.set("x-amz-version-id", "7e5f")),
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_server_with_version_ids_and_no_versions_works() {
    let (bucket, proxy) = rig().await;
    proxy.set_rule(like_r2);
    let storage = through(&bucket, proxy.endpoint());
    assert_works(&storage).await;
    say(&storage, "b", "one").await.unwrap();
    let pruned = results(storage.prune(&Selection::All, next_second().await)).await;
    assert_eq!(pruned, [Ok(Erasure::Absent), Ok(Erasure::Erased)]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn an_erasure_is_not_finished_while_kept_versions_cannot_be_told_apart() {
    let bucket = Server::Minio.versioned_bucket().await;
    let proxy = bucket.proxy().await;
    let storage = through(&bucket, proxy.endpoint());
    say(&storage, "a", "one").await.unwrap();
    let delete = async || storage.delete(&"a".into(), Force::No).await;

    proxy.always(Action::EditReply(|head| head.set("x-amz-version-id", "not-yet-listed")));
    assert_fails(delete().await, ErrorKind::Unavailable, "listing of versions lacks");
    proxy.set_rule(like_r2);
    assert_fails(delete().await, ErrorKind::Unsupported, "not yet erased");
    assert_eq!(bucket.versions(KEY).await.len(), 3, "the chat, and a tombstone for each try");

    // The ETag finds the tombstone where the version id does not get through.
    proxy.always(Action::EditReply(|head| _ = head.remove("x-amz-version-id")));
    delete().await.unwrap();
    assert_eq!(bucket.versions(KEY).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn processes_that_start_together_probe_different_keys() {
    let (bucket, proxy) = rig().await;
    let start = async |n: u32| say(&through(&bucket, proxy.endpoint()), n.to_string(), "one").await;
    try_join_all((0..12).map(start)).await.unwrap();
    let probes = proxy.requests().into_iter().filter(Request::is_probe);
    let keys: HashSet<_> = probes.map(|request| request.path().to_owned()).collect();
    assert!(keys.len() > 6, "{keys:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_probe_works_on_an_object_that_another_left() {
    let (bucket, proxy) = rig().await;
    for n in 0..256 {
        bucket.put(&format!("chats/.chatsnap-probes/{n:02x}"), "earlier").await;
    }
    proxy.set_rule(refuse_quotes);
    assert_works(&through(&bucket, proxy.endpoint())).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs SeaweedFS: run scripts/test.sh"]
async fn prune_clears_a_tombstone_on_seaweedfs_unless_it_is_saved_over() {
    let bucket = Server::SeaweedFs.bucket().await;
    let proxy = bucket.proxy().await;
    let storage = through(&bucket, proxy.endpoint());
    assert_works(&storage).await;
    say(&storage, "b", "one").await.unwrap();
    storage.delete(&"b".into(), Force::No).await.unwrap();

    let gate = crate::support::Gate::new();
    let hold = Action::HoldRequest(gate.clone());
    proxy.set_rule(move |request| {
        let is_held = request.method == "DELETE" && request.path().ends_with("/b.json.zst");
        if is_held { hold.clone() } else { Action::Pass }
    });
    let pruning = results(storage.prune(&Selection::All, next_second().await));
    let saving = async {
        gate.reached().await;
        say(&storage, "b", "two").await.unwrap();
        gate.release();
    };
    let (pruned, ()) = tokio::join!(pruning, saving);
    assert_eq!(pruned, [Ok(Erasure::TombstoneCleared), Ok(Erasure::Absent)]);
    assert_eq!(bucket.get(KEY).await, None);
    assert_eq!(said(&storage, "b").await, ["two"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_bucket_with_object_lock_takes_saves_and_says_why_it_cannot_erase() {
    let (other, proxy) = rig().await;
    let (client, name) = (other.client(), format!("{}-locked", other.name()));
    client.create_bucket().bucket(&name).object_lock_enabled_for_bucket(true).send().await.unwrap();
    let retention = DefaultRetention::builder().mode(ObjectLockRetentionMode::Governance).days(1);
    let lock = ObjectLockConfiguration::builder()
        .object_lock_enabled(ObjectLockEnabled::Enabled)
        .rule(ObjectLockRule::builder().default_retention(retention.build()).build());
    let request = client.put_object_lock_configuration().bucket(&name);
    request.object_lock_configuration(lock.build()).send().await.unwrap();
    // What AWS asks of a write to such a bucket.
    proxy.set_rule(|request| match request.header("x-amz-sdk-checksum-algorithm") {
        None if request.method == "PUT" => Action::Error(400, "InvalidRequest"),
        _ => Action::Pass,
    });

    let storage = builder(&other, proxy.endpoint()).url(format!("s3://{name}")).build().unwrap();
    say(&storage, "a", "one").await.unwrap();
    say(&storage, "a", "two").await.unwrap();
    assert!(storage.diagnose().await.iter().all(|check| check.status != CheckStatus::Failed));
    assert_fails(storage.delete(&"a".into(), Force::No).await, ErrorKind::Denied, "Object Lock");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_policy_that_demands_signed_payloads_is_learnt_once() {
    let (bucket, proxy) = rig().await;
    proxy.set_rule(|request| match request.header("x-amz-content-sha256") {
        Some("UNSIGNED-PAYLOAD") => Action::Error(403, "AccessDenied"),
        _ => Action::Pass,
    });
    assert_works(&through(&bucket, proxy.endpoint())).await;
    assert_eq!(proxy.requests().iter().filter(|request| request.status == Some(403)).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_policy_that_demands_aes256_is_met_by_a_setting_that_the_denial_names() {
    let (bucket, proxy) = rig().await;
    proxy.set_rule(|request| match request.header("x-amz-server-side-encryption") {
        encryption if request.method == "PUT" && encryption != Some("AES256") => {
            Action::Error(403, "AccessDenied")
        }
        _ => Action::Pass,
    });
    let denied = say(&through(&bucket, proxy.endpoint()), "a", "one").await;
    assert_fails(denied, ErrorKind::Denied, "SSE-S3");
    assert_works(&builder(&bucket, proxy.endpoint()).sse_s3(true).build().unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_version_that_kms_will_not_open_is_not_taken_for_a_missing_one() {
    let bucket = Server::Minio.versioned_bucket().await;
    let proxy = bucket.proxy().await;
    let storage = through(&bucket, proxy.endpoint());
    say(&storage, "a", "one").await.unwrap();
    let version = &bucket.versions(KEY).await[0];
    for (refusal, kind) in [
        (Action::Error(400, "KMS.DisabledException"), ErrorKind::Config),
        (Action::Refuse(403, "AccessDenied", "not allowed: kms:Decrypt"), ErrorKind::Denied),
    ] {
        proxy.set_rule(move |request| match request.target.contains("versionId") {
            true => refusal.clone(),
            false => Action::Pass,
        });
        assert_fails(storage.restore(&"a".into(), version).await, kind, "KMS key");
    }
}
