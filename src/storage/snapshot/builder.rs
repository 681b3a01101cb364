use std::{fmt, sync::Arc, time::Duration};

use aws_sdk_s3::{Client, config::Credentials};

use super::SnapshotStorage;
use crate::{
    ErrorKind, Result,
    backend::{Backend, Folder, Location, S3, S3Options},
};

/// The most bytes that a chat may have, uncompressed, unless configured otherwise: 512 MiB.
pub const DEFAULT_SIZE_LIMIT: usize = 512 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_hours(24);

/// Settings for a [`SnapshotStorage`]. Whatever is not set comes from the AWS environment.
///
/// ```
/// let storage = chatsnap::SnapshotStorage::builder()
///     .url("s3://my-bucket/chats")
///     .endpoint("http://127.0.0.1:9000")
///     .build()?;
/// # Ok::<(), chatsnap::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    url: Option<String>,
    s3: S3Options,
    size_limit: Option<usize>,
    timeout: Option<Duration>,
}

impl Builder {
    /// `s3://BUCKET/PREFIX`, or a folder. The default is `CHATSNAP_URL`.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// The address of a server other than AWS, such as `http://127.0.0.1:9000`.
    pub fn endpoint(mut self, endpoint: impl Into<String>) -> Self {
        self.s3.endpoint = Some(endpoint.into());
        self
    }

    /// The bucket's region.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.s3.region = Some(region.into());
        self
    }

    /// Fixed credentials.
    pub fn credentials(mut self, credentials: Credentials) -> Self {
        self.s3.credentials = Some(credentials);
        self
    }

    /// Takes the settings of a client of yours in place of the AWS environment. Retries stay with
    /// the storage.
    pub fn client(mut self, client: Client) -> Self {
        self.s3.client = Some(client);
        self
    }

    /// Has the server encrypt every write with this KMS key: an id, an ARN or an alias.
    pub fn kms_key_id(mut self, key_id: impl Into<String>) -> Self {
        self.s3.kms_key_id = Some(key_id.into());
        self
    }

    /// The most bytes that a chat may have, uncompressed, on save and on load.
    pub fn size_limit(mut self, bytes: usize) -> Self {
        self.size_limit = Some(bytes);
        self
    }

    /// How long a request is retried: 10 seconds by default. A transfer that is still moving is
    /// never cut off.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Checks the settings. Makes no request.
    pub fn build(self) -> Result<SnapshotStorage> {
        let bad = |cause| Err(ErrorKind::Config.because(cause));
        let Some(url) = self.url.or_else(|| std::env::var("CHATSNAP_URL").ok()) else {
            return bad(
                "no storage URL; pass one or set CHATSNAP_URL, to s3://BUCKET/PREFIX or a folder",
            );
        };
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return bad("the timeout must be more than zero and at most a day");
        }
        let backend: Arc<dyn Backend> = match Location::parse(&url)? {
            Location::S3 { bucket, prefix } => Arc::new(S3::new(bucket, prefix, self.s3, timeout)?),
            Location::Folder(_) if self.s3.kms_key_id.is_some() => {
                return bad("a folder cannot be encrypted with a KMS key; use an s3:// URL");
            }
            Location::Folder(root) => Arc::new(Folder::new(root, timeout)),
        };
        Ok(SnapshotStorage::over(backend, self.size_limit.unwrap_or(DEFAULT_SIZE_LIMIT), timeout))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
