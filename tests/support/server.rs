//! The servers that `scripts/servers.sh` starts, and how clients and child processes reach them.

use std::net::SocketAddr;
use std::process::Command;

use aws_sdk_s3::config::{BehaviorVersion, Builder, Credentials, Region};
use aws_sdk_s3::{Client, Config};

use super::Bucket;

pub const ACCESS_KEY: &str = "chatsnap-test";
pub const SECRET_KEY: &str = "chatsnap-test-secret";
pub const REGION: &str = "us-east-1";
/// The name of MinIO's static SSE-KMS key.
pub const KMS_KEY: &str = "chatsnap-test";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Minio,
    LocalStack,
    /// The one that honours a condition on a DELETE. Only the tests of that use it.
    SeaweedFs,
}

impl Server {
    /// The server's URL, such as `http://127.0.0.1:9000`.
    pub fn endpoint(self) -> String {
        let variable = match self {
            Self::Minio => "CHATSNAP_TEST_MINIO",
            Self::LocalStack => "CHATSNAP_TEST_LOCALSTACK",
            Self::SeaweedFs => "CHATSNAP_TEST_SEAWEEDFS",
        };
        let Ok(endpoint) = std::env::var(variable) else {
            panic!("{variable} is not set: run this under `scripts/servers.sh run`");
        };
        format!("http://{}", loopback(&endpoint))
    }

    /// A new, empty bucket.
    pub async fn bucket(self) -> Bucket {
        // Without versioning, a write that LocalStack refuses can destroy the old body.
        Bucket::create(self, self == Self::LocalStack).await
    }

    /// A new, empty bucket that keeps every version.
    pub async fn versioned_bucket(self) -> Bucket {
        Bucket::create(self, true).await
    }
}

/// The address in `endpoint`. Panics unless it is on this machine: tests write and delete freely.
pub(super) fn loopback(endpoint: &str) -> SocketAddr {
    endpoint
        .strip_prefix("http://")
        .map(|rest| rest.trim_end_matches('/').replace("localhost", "127.0.0.1"))
        .and_then(|address| address.parse::<SocketAddr>().ok())
        .filter(|address| address.ip().is_loopback())
        .unwrap_or_else(|| panic!("tests only use http://127.0.0.1:PORT, not {endpoint:?}"))
}

/// The settings of [`client`], for a test that changes one.
pub fn config(endpoint: &str) -> Builder {
    loopback(endpoint);
    Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(REGION))
        .credentials_provider(Credentials::new(ACCESS_KEY, SECRET_KEY, None, None, "tests"))
        .endpoint_url(endpoint)
        .force_path_style(true)
}

/// A client with the test credentials, for a server or a proxy.
pub fn client(endpoint: &str) -> Client {
    Client::from_conf(config(endpoint).build())
}

/// The variables that point a child process at `endpoint`.
pub fn env(endpoint: &str) -> Vec<(&'static str, String)> {
    loopback(endpoint);
    [
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
        ("AWS_REGION", REGION),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]
    .map(|(name, value)| (name, value.to_owned()))
    .into()
}

/// Gives `command` [`env`] in place of any inherited `AWS_*` variables, store and keys.
pub fn isolate<'a>(command: &'a mut Command, endpoint: &str) -> &'a mut Command {
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"AWS_")
            || name == "CHATSNAP_URL"
            || name == "CHATSNAP_KEY_FILE"
        {
            command.env_remove(name);
        }
    }
    command.envs(env(endpoint))
}

/// Turns each `async fn name(server: Server)` into the tests `name::minio` and
/// `name::localstack`, which run only with `--include-ignored`.
macro_rules! on_servers {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs MinIO: run scripts/test.sh"]
            async fn minio() {
                super::$name($crate::support::Server::Minio).await
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs LocalStack: run scripts/test.sh"]
            async fn localstack() {
                super::$name($crate::support::Server::LocalStack).await
            }
        }
    )+};
}
pub(crate) use on_servers;
