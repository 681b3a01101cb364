//! Finds out what a server does with conditions. Some answer 200 and ignore them.

use std::time::Duration;

use aws_sdk_s3::presigning::PresigningConfig;
use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::{S3, failure::sent, retry::Call};
use crate::{Error, ErrorKind, Result, backend::Backend};

/// No chat's or tenant's name begins with a dot.
pub(super) const PROBE: &str = ".chatsnap-probe";
const MISSING_PROBE: &str = ".chatsnap-probe-missing";
const WRONG_ETAG: &str = "\"00000000000000000000000000000000\"";
pub(super) const BODY: Bytes =
    Bytes::from_static(b"chatsnap tests conditional writes on this object.\n");

impl S3 {
    pub(super) async fn probe_writes_once(&self) -> Result<()> {
        if let Some(flaw) = self.write_flaw.get() {
            return self.verdict(*flaw);
        }
        let began = Instant::now();
        let probe = || async {
            let probe =
                async { if self.is_aws().await? { Ok(None) } else { self.probe_writes().await } };
            if began.elapsed() < self.timeout / 10 {
                return probe.await;
            }
            // Callers queue here while the probe fails. Each must not take a timeout of its own.
            timeout_at(began + self.timeout, probe).await.unwrap_or_else(|_| {
                let cause = "the server did not answer the test of its conditional writes in time";
                Err(ErrorKind::Unavailable.because(cause).at(self.describe("")))
            })
        };
        self.verdict(*self.write_flaw.get_or_try_init(|| Box::pin(probe())).await?)
    }

    pub(super) fn verdict(&self, flaw: Option<&str>) -> Result<()> {
        let Some(flaw) = flaw else { return Ok(()) };
        let cause = format!(
            "the server {flaw} conditional writes, so concurrent saves could lose messages; \
             use one that honours If-Match and If-None-Match, such as S3 or MinIO"
        );
        Err(ErrorKind::Unsupported.because(cause).at(self.describe("")))
    }

    /// Two refused PUTs, after a third that creates the probe object if it is not there yet.
    pub(super) async fn probe_writes(&self) -> Result<Option<&'static str>> {
        let refuses = async |etag| Result::<_>::Ok(self.upload(PROBE, BODY, etag).await?.is_none());
        let honours = async {
            Result::<_>::Ok(
                (refuses(None).await? || refuses(None).await?) && refuses(Some(WRONG_ETAG)).await?,
            )
        };
        match honours.await {
            Ok(honours) => Ok((!honours).then_some("ignores")),
            // The one other thing that a PUT may ask for is encryption.
            Err(error)
                if error.kind() == ErrorKind::Unsupported && self.options.kms_key_id.is_some() =>
            {
                Err(error.at("the server lacks conditional writes or encryption with a KMS key"))
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Some("lacks")),
            Err(error) => Err(error),
        }
    }

    /// Removing an object is safe only if a DELETE honours its condition, and if a writer that
    /// still holds the old ETag is refused afterwards. MinIO does neither.
    pub(super) async fn probe_removal_once(&self) -> Result<bool> {
        let probe = || async {
            if self.upload(MISSING_PROBE, BODY, Some(WRONG_ETAG)).await?.is_some() {
                self.delete(MISSING_PROBE, None, None).await?;
                return Ok(false);
            }
            self.upload(PROBE, BODY, None).await?;
            match self.delete(PROBE, None, Some(WRONG_ETAG)).await {
                Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
                outcome => outcome.map(|deleted| !deleted),
            }
        };
        self.removes_safely.get_or_try_init(probe).await.copied()
    }

    /// Where a request would go. A client does not tell its endpoint, but presigning shows it,
    /// needs credentials, and sends nothing to S3.
    pub(super) async fn host(&self) -> Result<String> {
        let config = PresigningConfig::expires_in(Duration::from_secs(1)).map_err(Error::other)?;
        let request = self
            .call(Call::new("s3:GetObject", ""), |client, _| {
                sent(client.get_object().bucket(&self.bucket).key(PROBE).presigned(config.clone()))
            })
            .await?;
        Ok(request.uri().split('/').nth(2).unwrap_or_default().to_owned())
    }

    async fn is_aws(&self) -> Result<bool> {
        Ok(is_aws_s3(&self.host().await?))
    }
}

/// A load balancer or an instance also has a name under `amazonaws.com`, and may run any server.
fn is_aws_s3(host: &str) -> bool {
    let Some(name) =
        [".amazonaws.com", ".amazonaws.com.cn"].iter().find_map(|tld| host.strip_suffix(tld))
    else {
        return false;
    };
    let is_s3 =
        |label: &str| label == "s3" || label.starts_with("s3-") || label.starts_with("s3express-");
    name.split('.').any(is_s3) && !name.split('.').any(|label| label == "elb")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_s3_itself_counts_as_aws() {
        for (host, expected) in [
            ("chats.s3.eu-west-1.amazonaws.com", true),
            ("s3.cn-north-1.amazonaws.com.cn", true),
            ("s3-proxy.eu-west-1.elb.amazonaws.com", false),
            ("ec2-1-2-3-4.compute-1.amazonaws.com", false),
            ("s3.amazonaws.com.example.com", false),
        ] {
            assert_eq!(super::is_aws_s3(host), expected, "{host}");
        }
    }
}
