//! What trying again cannot repair names its cause, and never reads as an empty chat.

use chatsnap::{
    ErrorKind, Force, PageOptions, SnapshotStorage, TranscriptStorage,
    aws_sdk_s3::config::Credentials,
};
use futures_util::future::join_all;

use crate::{
    harness::{CHAT, Disk, Rig, Run, builder},
    processes::{child, is_child, pass},
    support::{ACCESS_KEY, Action, SECRET_KEY, Server, on_servers},
};

on_servers!(
    a_missing_bucket_is_named,
    a_server_that_ignores_conditions_is_refused_before_any_chat_is_written,
    conditional_writes_are_tested_once_for_any_number_of_chats,
);

/// A load, a page read and a save all fail in this way.
async fn assert_refused(storage: &SnapshotStorage, kind: ErrorKind, cause: &str) {
    let load = Run::blind(storage).load().await.map(drop);
    let page = storage.load_page(&CHAT.into(), &PageOptions::newest(5)).await.map(drop);
    let save = Run::blind(storage).try_save("private").await;
    for error in [load, page, save].map(Result::unwrap_err) {
        let text = format!("{error} {error:?}");
        assert!(error.kind() == kind && text.contains(cause), "{text}");
        assert_eq!(error.chat_id(), Some(CHAT));
        assert!(
            ["private", ACCESS_KEY, SECRET_KEY].iter().all(|secret| !text.contains(secret)),
            "{text}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_refusal_is_explained_and_not_retried() {
    let rig = Rig::with(Server::Minio, "u1").await;
    for (status, code, kind, cause) in [
        (403, "AccessDenied", ErrorKind::Denied, "access is denied: grant s3:"),
        (400, "ExpiredToken", ErrorKind::Denied, "expired"),
        (403, "RequestTimeTooSkewed", ErrorKind::Denied, "clock"),
        (301, "PermanentRedirect", ErrorKind::Config, "the region is wrong"),
        (400, "AuthorizationHeaderMalformed", ErrorKind::Config, "the region is wrong"),
        (404, "NotAnS3Server", ErrorKind::Config, "check the endpoint"),
        (413, "", ErrorKind::Config, "client_max_body_size"),
        (403, "InvalidObjectState", ErrorKind::Config, "archived"),
    ] {
        rig.proxy.always(Action::Error(status, code));
        assert_refused(&rig.storage, kind, cause).await;
        // A policy may deny only unsigned payloads, so a save tries a signed one.
        let expected = if code == "AccessDenied" { "GET GET PUT PUT" } else { "GET GET PUT" };
        assert_eq!(rig.methods(), expected, "{code}");
    }
}

/// LocalStack accepts any signature.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn wrong_credentials_are_named() {
    let bucket = Server::Minio.bucket().await;
    let credentials = Credentials::new(ACCESS_KEY, "private", None, None, "tests");
    let storage = builder(&bucket).client(bucket.client()).credentials(credentials);
    assert_refused(&storage.build().unwrap(), ErrorKind::Denied, "credentials are wrong").await;

    for (id, token) in [("private\n", None), (ACCESS_KEY, Some("private\r".into()))] {
        let credentials = Credentials::new(id, SECRET_KEY, token, None, "tests");
        let storage = builder(&bucket).client(bucket.client()).credentials(credentials);
        assert_refused(&storage.build().unwrap(), ErrorKind::Denied, "line break").await;
    }
}

async fn a_missing_bucket_is_named(server: Server) {
    let bucket = server.bucket().await;
    let storage = builder(&bucket).url("s3://no-such-bucket/chats").client(bucket.client());
    assert_refused(&storage.build().unwrap(), ErrorKind::Config, "bucket does not exist").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn missing_credentials_are_named() {
    if is_child() {
        let storage = SnapshotStorage::from_env().unwrap();
        return assert_refused(&storage, ErrorKind::Denied, "no AWS credentials").await;
    }
    let rig = Rig::new(Server::Minio).await;
    let mut child =
        child("refusals::missing_credentials_are_named", &rig.bucket.url(""), rig.proxy.endpoint());
    child.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    pass(child).await;
    assert_eq!(rig.methods(), "");
}

#[tokio::test]
async fn a_missing_region_is_named() {
    if is_child() {
        let storage = SnapshotStorage::from_env().unwrap();
        return assert_refused(&storage, ErrorKind::Config, "set AWS_REGION").await;
    }
    let mut child =
        child("refusals::a_missing_region_is_named", "s3://bucket", "http://127.0.0.1:1");
    // With neither a region nor credentials, no request can be addressed or signed.
    for name in ["AWS_REGION", "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        child.env_remove(name);
    }
    pass(child).await;
}

#[tokio::test]
async fn a_folder_that_is_a_file_is_named() {
    let disk = Disk::with("u1").await;
    let storage = SnapshotStorage::open(disk.file().to_str().unwrap()).unwrap();
    assert_refused(&storage, ErrorKind::Config, "check the folder").await;
}

async fn a_server_that_ignores_conditions_is_refused_before_any_chat_is_written(server: Server) {
    for (flaw, cause) in [
        (Action::IGNORE_CONDITIONS, "ignores conditional writes"),
        (Action::Strip(&["if-match"]), "ignores conditional writes"),
        (Action::Strip(&["if-none-match"]), "ignores conditional writes"),
        (Action::Error(501, "NotImplemented"), "lacks conditional writes"),
    ] {
        let rig = Rig::new(server).await;
        rig.bucket.allow_unsigned().await;
        rig.proxy.next("PUT", usize::MAX, flaw);
        let save = Run::blind(&rig.storage).try_save("u1").await;
        rig.methods();
        let again = Run::blind(&rig.storage).try_save("u1").await;
        let delete = rig.storage.delete(&CHAT.into(), Force::No).await.map(drop);
        for error in [save, again, delete].map(Result::unwrap_err) {
            assert!(
                error.kind() == ErrorKind::Unsupported && error.to_string().contains(cause),
                "{error}"
            );
        }
        assert_eq!(rig.proxy.count("PUT"), 0, "the verdict is kept");
        assert!(rig.bucket.keys().await.iter().all(|key| key.starts_with("chats/.chatsnap-probe")));
    }
}

async fn conditional_writes_are_tested_once_for_any_number_of_chats(server: Server) {
    let rig = Rig::new(server).await;
    Run::open(&rig.storage).await;
    assert_eq!(rig.methods(), "GET", "a reader tests nothing");

    // A test that came to no verdict does not count.
    rig.proxy.next("PUT", 1, Action::Error(403, "InvalidAccessKeyId"));
    Run::blind(&rig.storage).try_save("u1").await.unwrap_err();
    rig.methods();

    let save = async |n| {
        Run { scope: format!("chat{n}").into(), ..Run::blind(&rig.storage) }.save("u1").await
    };
    join_all((0..10).map(&save)).await;
    save(10).await;
    let requests = rig.proxy.requests();
    let probes = requests.iter().filter(|request| request.is_probe()).count();
    assert_eq!((probes, requests.len()), (4, 4 + 11));
}
