//! Finds out what a server does with conditions. Some answer 200 and ignore them.

use std::{
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use aws_sdk_s3::presigning::PresigningConfig;
use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::{sync::OnceCell, time::Instant};

use super::{Bucket, failure::sent, retry::Call, transfer::revision};
use crate::{Error, ErrorKind, Result, backend::Revision};

/// No chat's or tenant's name begins with a dot.
pub(super) const PROBES: &str = ".chatsnap-probes";
const WRONG_ETAG: &str = "00000000000000000000000000000000";
pub(super) const BODY: Bytes =
    Bytes::from_static(b"chatsnap tests conditional writes on this object.\n");

/// How a server wants an ETag in a condition. DigitalOcean Spaces and Hetzner refuse the quotes
/// that HTTP asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Quoted,
    Bare,
}

/// The form that a server takes, or what is wrong with its conditional writes.
pub(super) type Finding = Result<Form, &'static str>;

#[derive(Default)]
pub(super) struct Probes {
    writes: OnceCell<Finding>,
    /// What stands in for that finding: the server is AWS, or a stored object has its fingerprint.
    assumed: OnceLock<Form>,
    /// The ETag of the last write that was refused.
    refused: Mutex<String>,
    removes_safely: OnceCell<bool>,
    address: OnceCell<String>,
    /// The fingerprint last found in a stored object.
    recalled: AtomicU64,
}

impl Probes {
    pub fn recall(&self, fingerprint: u64) {
        self.recalled.store(fingerprint, Relaxed);
    }
}

impl Form {
    const ALL: [Self; 2] = [Self::Quoted, Self::Bare];

    pub fn of(self, etag: &str) -> String {
        match self {
            Self::Quoted => format!("\"{etag}\""),
            Self::Bare => etag.to_owned(),
        }
    }
}

impl Bucket {
    /// The ETag of `revision`, as this server wants it.
    pub(super) fn condition(&self, revision: &Revision) -> String {
        self.form().unwrap_or(Form::Quoted).of(&revision.etag)
    }

    pub(super) fn fingerprint(&self) -> Option<u64> {
        Some(server_of(self.probes.address.get()?) | self.form()? as u64)
    }

    fn form(&self) -> Option<Form> {
        self.finding()?.ok()
    }

    fn finding(&self) -> Option<Finding> {
        self.probes.writes.get().copied().or_else(|| self.probes.assumed.get().copied().map(Ok))
    }

    pub(super) fn known_verdict(&self) -> Option<Result<()>> {
        self.finding().map(|finding| self.verdict(finding).map(drop))
    }

    /// Probes, unless the answer can be assumed.
    pub(super) async fn ensure_conditions(&self) -> Result<()> {
        let address = self.address().await?;
        let server = server_of(address);
        let recalled = self.probes.recalled.load(Relaxed);
        let recalled = Form::ALL.into_iter().find(|&form| recalled == server | form as u64);
        let Some(form) = recalled.or(is_aws_s3(host(address)).then_some(Form::Quoted)) else {
            return self.probe_writes_once().await;
        };
        self.probes.assumed.get_or_init(|| form);
        self.known_verdict().unwrap_or(Ok(()))
    }

    /// A writer reads the object after a refusal. If the same ETag is then refused again, the server
    /// behind the endpoint may have changed since its fingerprint was stored.
    pub(super) async fn reconsider(&self, refused: String) -> Result<()> {
        let is_repeated = {
            let mut last = self.probes.refused.lock().unwrap_or_else(PoisonError::into_inner);
            std::mem::replace(&mut *last, refused) == *last
        };
        let is_assumed = self.probes.assumed.get().is_some();
        if is_repeated && is_assumed && !is_aws_s3(host(self.address().await?)) {
            self.probe_writes_once().await?;
        }
        Ok(())
    }

    async fn probe_writes_once(&self) -> Result<()> {
        let queued = Instant::now();
        let probe = async || {
            self.link.check_outage(queued).map_err(|error| error.at(self.describe("")))?;
            self.probe_writes().await
        };
        self.verdict(*self.probes.writes.get_or_try_init(|| Box::pin(probe())).await?).map(drop)
    }

    pub(super) fn verdict(&self, finding: Finding) -> Result<Form> {
        finding.map_err(|flaw| {
            let cause = format!(
                "the server {flaw}; use one that honours If-Match and If-None-Match, such as S3 \
                 or MinIO"
            );
            ErrorKind::Unsupported.because(cause).at(self.describe(""))
        })
    }

    pub(super) async fn probe_writes(&self) -> Result<Finding> {
        // Where each write has a new ETag, another process's probe of the same key upsets this one.
        let mut outcome = self.probe_a_key().await;
        for _ in 0..2 {
            if matches!(outcome, Ok(Err(REFUSES))) {
                outcome = self.probe_a_key().await;
            }
        }
        match outcome {
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            // The one other thing that a PUT may ask for is encryption.
            Err(error) if self.options.kms_key_id.is_some() => {
                Err(error.at("the server lacks conditional writes or encryption with a KMS key"))
            }
            Err(error) if self.options.sse_s3 => {
                Err(error.at("the server lacks conditional writes or SSE-S3"))
            }
            Err(_) => Ok(Err("lacks conditional writes")),
            finding => finding,
        }
    }

    /// Four requests: a wrong condition of either kind must be refused, and a right ETag accepted.
    async fn probe_a_key(&self) -> Result<Finding> {
        let key = &any_key();
        let right = match self.upload(key, BODY, None).await? {
            Some(_) if self.upload(key, BODY, None).await?.is_some() => return Ok(Err(IGNORES)),
            Some(created) => created,
            None => self.head(key).await?,
        };
        for form in Form::ALL {
            if self.upload(key, BODY, Some(&form.of(WRONG_ETAG))).await?.is_some() {
                return Ok(Err(IGNORES));
            }
            if self.upload(key, BODY, Some(&form.of(&right.etag))).await?.is_some() {
                return Ok(Ok(form));
            }
        }
        Ok(Err(REFUSES))
    }

    async fn head(&self, key: &str) -> Result<Revision> {
        self.call(Call::new("s3:GetObject", key), |client| async move {
            let request = client.head_object().bucket(&self.name).key(self.full_key(key));
            let reply = sent(request.send()).await?;
            revision(reply.e_tag, reply.version_id)
        })
        .await
    }

    /// Removing an object is safe only if a DELETE honours its condition, and if a writer that
    /// still holds the old ETag is refused afterwards. MinIO does neither.
    pub(super) async fn probe_removal_once(&self) -> Result<bool> {
        self.ensure_conditions().await?;
        let wrong = self.condition(&Revision { etag: WRONG_ETAG.into(), version: None });
        let probe = async || {
            let missing = format!("{PROBES}/missing-{:016x}", fastrand::u64(..));
            if let Some(created) = self.upload(&missing, BODY, Some(&wrong)).await? {
                // By version, which leaves no trace, if the server knows the ids that it gives.
                if self.delete(&missing, created.version.as_deref(), None).await.is_err() {
                    self.delete(&missing, None, None).await?;
                }
                return Ok(false);
            }
            let present = format!("{PROBES}/present");
            self.upload(&present, BODY, None).await?;
            match self.delete(&present, None, Some(&wrong)).await {
                Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
                outcome => outcome.map(|deleted| !deleted),
            }
        };
        self.probes.removes_safely.get_or_try_init(probe).await.copied()
    }

    /// The URL of the bucket's probes. A client does not tell its endpoint, but presigning shows
    /// it, needs credentials, and sends nothing to S3.
    pub(super) async fn address(&self) -> Result<&str> {
        let queued = Instant::now();
        let presign = async || {
            self.link.check_outage(queued).map_err(|error| error.at(self.describe("")))?;
            self.presign().await
        };
        Ok(self.probes.address.get_or_try_init(presign).await?)
    }

    async fn presign(&self) -> Result<String> {
        let config = PresigningConfig::expires_in(Duration::from_secs(1)).map_err(Error::other)?;
        let request = self
            .call(Call::new("s3:GetObject", ""), |client| {
                sent(client.get_object().bucket(&self.name).key(PROBES).presigned(config.clone()))
            })
            .await?;
        Ok(request.uri().split('?').next().unwrap_or_default().to_owned())
    }
}

const IGNORES: &str = "ignores conditional writes, so concurrent saves could lose messages";
const REFUSES: &str =
    "refuses conditional writes whose ETag is right, so no chat could be saved twice";

/// One of 256: R2 takes one write a second to a key, and an agent may not delete what it leaves.
fn any_key() -> String {
    format!("{PROBES}/{:02x}", fastrand::u8(..))
}

/// A hash of the endpoint and the bucket, whose lowest bit is left clear for the [`Form`].
fn server_of(address: &str) -> u64 {
    Sha256::digest(address)[..8].iter().fold(0, |all, &byte| all << 8 | u64::from(byte)) & !1
}

pub(super) fn host(address: &str) -> &str {
    address.split('/').nth(2).unwrap_or_default()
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
