//! What a failed request means. Servers' own messages are left out: they can repeat a key id or
//! a signature.

use std::{error::Error as StdError, iter};

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use crate::{Error, ErrorKind};

pub(super) enum Failure {
    /// The server answered with an error.
    Status { status: u16, code: String, bucket_region: Option<String> },
    /// The request or the reply was lost.
    Broken(String),
    /// Nothing moved for too long.
    Stalled,
    /// Trying again cannot help.
    Final(Error),
}

pub(super) async fn sent<T, E>(
    request: impl Future<Output = Result<T, SdkError<E>>>,
) -> Result<T, Failure>
where
    E: ProvideErrorMetadata + StdError + 'static,
{
    // The SDK's futures are large enough to overflow a stack when nested.
    Box::pin(request).await.map_err(Failure::from)
}

impl<E: ProvideErrorMetadata + StdError + 'static> From<SdkError<E>> for Failure {
    fn from(error: SdkError<E>) -> Self {
        // An error whose body was cut short has lost its code, and may have been a missing key.
        let is_whole = !matches!(error, SdkError::ResponseError(_));
        if let Some(reply) =
            error.raw_response().filter(|reply| is_whole && !reply.status().is_success())
        {
            let word = |text: &str| text.chars().filter(char::is_ascii_graphic).take(64).collect();
            return Self::Status {
                status: reply.status().as_u16(),
                code: word(error.code().unwrap_or_default()),
                bucket_region: reply.headers().get("x-amz-bucket-region").map(word),
            };
        }
        let credentials = causes(&error).find_map(|cause| cause.downcast_ref::<CredentialsError>());
        let denied = |cause| Self::Final(ErrorKind::Denied.because(cause));
        match (credentials, &error) {
            (Some(CredentialsError::ProviderTimedOut(_)), _) => {
                Self::Broken("fetching AWS credentials timed out".into())
            }
            (Some(CredentialsError::CredentialsNotLoaded(_)), _) => denied(NO_CREDENTIALS),
            (Some(_), _) => denied(
                "AWS credentials could not be loaded; check the profile, the role or the SSO login",
            ),
            (None, SdkError::DispatchFailure(failure))
                if failure.is_other() || failure.is_user() =>
            {
                match root_cause(&error) {
                    cause if cause.contains("auth scheme") => denied(NO_CREDENTIALS),
                    cause if cause.contains("header value") => denied(
                        "the access key id, session token or region holds a line break or another control character",
                    ),
                    cause => Self::Broken(cause),
                }
            }
            (None, SdkError::ConstructionFailure(_)) => Self::Final(
                ErrorKind::Config
                    .because(format!("the request could not be made ({})", root_cause(&error))),
            ),
            _ => Self::broken(&error),
        }
    }
}

const NO_CREDENTIALS: &str = "no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";

impl Failure {
    pub fn broken(error: &(dyn StdError + 'static)) -> Self {
        Self::Broken(root_cause(error))
    }

    pub fn has_status(&self, wanted: u16) -> bool {
        matches!(self, Self::Status { status, .. } if *status == wanted)
    }

    /// A 404 with another code may be a missing bucket, or no S3 server at all.
    pub fn is_missing_object(&self) -> bool {
        matches!(self, Self::Status { status: 404, code, .. } if code == "NoSuchKey" || code == "NoSuchVersion")
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::Status { status: 400, code, .. } => matches!(
                code.as_str(),
                "RequestTimeout" | "IncompleteBody" | "BadDigest" | "KMS.ThrottlingException"
            ),
            Self::Status { status, .. } => matches!(status, 408 | 409 | 429 | 499 | 500 | 502..),
            Self::Broken(_) | Self::Stalled => true,
            Self::Final(_) => false,
        }
    }

    /// What happened, without advice.
    pub fn summary(&self) -> String {
        match self {
            Self::Status { status, code, .. } => {
                format!("the server answered {status} {code}").trim_end().to_owned()
            }
            Self::Broken(cause) => format!("the connection failed ({cause})"),
            Self::Stalled => "the server did not answer in time".into(),
            Self::Final(error) => error.to_string(),
        }
    }

    /// `permission` is the IAM action that the request needs.
    pub fn explain(self, permission: &str, tries: u32) -> Error {
        let (answer, transient) = (self.summary(), self.is_transient());
        let (status, code, bucket_region) = match self {
            Self::Final(error) => return error,
            Self::Status { status, code, bucket_region } if !transient => {
                (status, code, bucket_region)
            }
            _ => return ErrorKind::Unavailable.because(format!("{answer}, after {tries} tries")),
        };
        let (kind, advice) = match (status, code.as_str()) {
            (_, "NoSuchBucket" | "InvalidBucketName") => (
                ErrorKind::Config,
                "the bucket does not exist: create it, or correct the URL".into(),
            ),
            (301 | 307, _)
            | (
                _,
                "AuthorizationHeaderMalformed"
                | "IllegalLocationConstraintException"
                | "InvalidRegion",
            ) => {
                let region = bucket_region.unwrap_or_else(|| "the bucket's region".into());
                (ErrorKind::Config, format!("the region is wrong: set AWS_REGION to {region}"))
            }
            (
                _,
                "InvalidAccessKeyId"
                | "SignatureDoesNotMatch"
                | "ExpiredToken"
                | "InvalidToken"
                | "InvalidTokenId",
            ) => (ErrorKind::Denied, "the credentials are wrong or have expired".into()),
            (_, "RequestTimeTooSkewed") => (ErrorKind::Denied, "set this machine's clock".into()),
            (_, code) if code.to_ascii_lowercase().starts_with("kms") => {
                (ErrorKind::Config, "check the KMS key's id, state and policy".into())
            }
            (401 | 403, _) => {
                // Without it, AWS reports a new chat's missing key as forbidden.
                let also = if permission == "s3:GetObject" { " and s3:ListBucket" } else { "" };
                (ErrorKind::Denied, format!("access is denied: grant {permission}{also}"))
            }
            (501, _) | (_, "NotImplemented") => (
                ErrorKind::Unsupported,
                format!("it does not implement {permission} as it was asked"),
            ),
            _ => {
                (ErrorKind::Config, "check the endpoint, the bucket and the KMS key, if any".into())
            }
        };
        kind.because(format!("{answer}; {advice}"))
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error)
        .last()
        .unwrap_or(error)
        .to_string()
        .chars()
        .filter(|c| !c.is_control())
        .take(200)
        .collect()
}
