//! Credentials that take time to get.

use std::time::{Duration, SystemTime};

use aws_credential_types::{Credentials, credential_fn::provide_credentials_fn};

use crate::{
    builder, rig, say,
    support::{ACCESS_KEY, SECRET_KEY, config},
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn credentials_that_take_longer_than_the_timeout_are_waited_for() {
    let (bucket, proxy) = rig().await;
    let slow = provide_credentials_fn(async || {
        tokio::time::sleep(Duration::from_secs(4)).await;
        let expiry = SystemTime::now() + Duration::from_secs(3600);
        Ok(Credentials::new(ACCESS_KEY, SECRET_KEY, None, Some(expiry), "tests"))
    });
    let client = config(proxy.endpoint()).credentials_provider(slow).build();
    let storage = builder(&bucket, proxy.endpoint()).client(aws_sdk_s3::Client::from_conf(client));
    say(&storage.timeout(Duration::from_secs(3)).build().unwrap(), "a", "one").await.unwrap();
}

/// A container's credentials endpoint, which answers once and then never.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_refresh_that_hangs_falls_back_to_the_cached_credentials() {
    use aws_sdk_s3::primitives::{DateTime, DateTimeFormat};

    let (bucket, proxy) = rig().await;
    // So near their end that the next request must refresh them.
    let expiry = DateTime::from(SystemTime::now() + Duration::from_secs(55));
    let document = serde_json::json!({
        "AccessKeyId": ACCESS_KEY,
        "SecretAccessKey": SECRET_KEY,
        "Token": "token",
        "Expiration": expiry.fmt(DateTimeFormat::DateTime).unwrap(),
    });
    bucket.put("credentials", document.to_string()).await;
    bucket.allow_unsigned().await;
    let source = bucket.proxy().await;
    // MinIO knows no such token.
    proxy.always(crate::support::Action::Strip(&["x-amz-security-token"]));
    let variables = [
        ("AWS_ENDPOINT_URL", proxy.endpoint().to_owned()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        (
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            format!("{}/{}/credentials", source.endpoint(), bucket.name()),
        ),
    ];
    let storage = builder(&bucket, proxy.endpoint()).environment(variables).build().unwrap();
    storage.exists(&"a".into()).await.unwrap();
    source.always(crate::support::Action::Hang);
    storage.exists(&"a".into()).await.unwrap();
    assert!(source.requests().len() > 1, "no refresh was tried");
}

#[cfg(all(unix, feature = "cli"))]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MinIO: run scripts/test.sh"]
async fn a_login_profile_gets_its_credentials_from_the_aws_command() {
    use std::{fs, os::unix::fs::PermissionsExt, process::Command};

    let (bucket, _) = rig().await;
    let home = tempfile::tempdir().unwrap();
    let (profiles, aws) = (home.path().join("config"), home.path().join("aws"));
    fs::write(&profiles, "[profile me]\nlogin_session = arn:aws:iam::000000000000:user/me\n")
        .unwrap();
    let script = format!(
        "#!/bin/sh\n[ \"$*\" = 'configure export-credentials --profile=me' ] &&\n\
         echo '{{\"Version\":1,\"AccessKeyId\":\"{ACCESS_KEY}\",\"SecretAccessKey\":\"{SECRET_KEY}\"}}'"
    );
    fs::write(&aws, script).unwrap();
    fs::set_permissions(&aws, fs::Permissions::from_mode(0o700)).unwrap();

    let mut command = Command::new(env!("CARGO_BIN_EXE_chatsnap"));
    crate::support::isolate(&mut command, bucket.endpoint())
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .env("AWS_CONFIG_FILE", profiles)
        .env("AWS_PROFILE", "me")
        .env("PATH", format!("{}:/usr/bin:/bin", home.path().display()));
    let output = command.args(["ls", "--url", &bucket.url("chats")]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
