use aws_sdk_s3::types::ServerSideEncryption;
use chatsnap::{CheckStatus, ErrorKind, Force, Scope, Selection, SnapshotStorage};

use crate::{
    builder, folder, message_ids, results, say,
    support::{KMS_KEY, Server, on_servers},
};

on_servers!(every_kind_of_write_asks_for_the_kms_key);
async fn every_kind_of_write_asks_for_the_kms_key(server: Server) {
    let bucket = server.versioned_bucket().await;
    let proxy = bucket.proxy().await;
    let storage = builder(&bucket).client(proxy.client()).kms_key_id(KMS_KEY).build().unwrap();
    let (scope, fork) = (Scope::new("a"), Scope::new("fork"));
    let (_folder, source) = folder();
    say(&source, "a", "m1").await;

    results(source.copy_to(&storage, &Selection::All, Force::No)).await;
    say(&storage, "a", "m2").await;
    assert_eq!(message_ids(&storage, "a").await, ["m1", "m2"]);
    storage.restore(&scope, &storage.history(&scope).await.unwrap()[1].id).await.unwrap();
    storage.fork(&scope, &fork, None).await.unwrap();
    storage.delete(&fork, Force::No).await.unwrap();
    assert!(storage.diagnose().await.iter().all(|check| check.status != CheckStatus::Failed));

    assert!(proxy.count("PUT") >= 6);
    for request in proxy.requests() {
        let asked = (
            request.header("x-amz-server-side-encryption"),
            request.header("x-amz-server-side-encryption-aws-kms-key-id"),
        );
        let expected =
            if request.method == "PUT" { (Some("aws:kms"), Some(KMS_KEY)) } else { (None, None) };
        assert_eq!(asked, expected, "{} {}", request.method, request.target);
    }
    let head = bucket.client().head_object().bucket(bucket.name()).key("chats/a.json.zst");
    let encryption = head.send().await.unwrap().server_side_encryption;
    assert_eq!(encryption, Some(ServerSideEncryption::AwsKms));
}

#[tokio::test]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_wrong_kms_key_fails_the_write_and_stores_nothing() {
    let bucket = Server::Minio.bucket().await;
    let storage = builder(&bucket).kms_key_id("unknown").build().unwrap();
    let error = storage.import(&"a".into(), &Default::default(), Force::No).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains("KMS key"), "{error}");
    assert_eq!(bucket.keys().await, [""; 0]);
}

#[test]
fn a_folder_refuses_a_kms_key() {
    let built = SnapshotStorage::builder().url("chats").kms_key_id(KMS_KEY).build();
    assert_eq!(built.unwrap_err().kind(), ErrorKind::Config);
}
