//! GET, PUT and DELETE of one object.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use aws_sdk_s3::{
    operation::get_object::GetObjectOutput, primitives::ByteStream, types::ServerSideEncryption,
};
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::{
    S3,
    failure::{Failure, sent},
    retry::{Call, Progress},
    time,
};
use crate::{
    ErrorKind, Result,
    backend::{Object, Revision, Want, too_long},
};

impl S3 {
    pub(super) async fn download(
        &self,
        key: &str,
        want: Want<'_>,
        max_len: usize,
    ) -> Result<Option<Object>> {
        let (range, version) = match want {
            Want::Whole | Want::Unless(_) => (None, None),
            Want::Tail(len) => (Some(format!("bytes=-{len}")), None),
            Want::Range(range) => (Some(format!("bytes={}-{}", range.start, range.end - 1)), None),
            Want::Version(id) => (None, Some(id.to_owned())),
        };
        let permission = if version.is_some() { "s3:GetObjectVersion" } else { "s3:GetObject" };
        self.call(Call::new(permission, key), |client, progress| {
            let whole = client.get_object().bucket(&self.bucket).key(self.full_key(key));
            let whole = whole.set_version_id(version.clone());
            let (range, by_version) = (range.clone(), version.is_some());
            async move {
                let mut reply = sent(whole.clone().set_range(range).send()).await;
                // The object is empty, or has shrunk since the range was chosen.
                if reply.as_ref().is_err_and(|failure| failure.has_status(416)) {
                    reply = sent(whole.send()).await;
                }
                match reply {
                    Err(failure) if failure.is_missing_object() => Ok(None),
                    // A malformed version id, or that of a delete marker.
                    Err(failure)
                        if by_version && (failure.has_status(400) || failure.has_status(405)) =>
                    {
                        Ok(None)
                    }
                    reply => receive(reply?, max_len, &progress).await.map(Some),
                }
            }
        })
        .await
    }

    /// `etag` is the condition: `None` asks that there be no object.
    pub(super) async fn upload(
        &self,
        key: &str,
        body: Bytes,
        etag: Option<&str>,
    ) -> Result<Option<Revision>> {
        // With the checksum given, the SDK sends the body as it is: no SHA-256, no chunk encoding.
        let checksum = aws_smithy_types::base64::encode(crc32fast::hash(&body).to_be_bytes());
        let kms_key_id = &self.options.kms_key_id;
        self.call(Call::new("s3:PutObject", key).uploading(body.len()), |client, progress| {
            let request = (client.put_object().bucket(&self.bucket).key(self.full_key(key)))
                .set_if_match(etag.map(str::to_owned))
                .set_if_none_match(etag.is_none().then(|| "*".to_owned()))
                .content_type("application/zstd")
                .checksum_crc32(&checksum)
                .set_server_side_encryption(
                    kms_key_id.as_ref().map(|_| ServerSideEncryption::AwsKms),
                )
                .set_ssekms_key_id(kms_key_id.clone())
                .body(ByteStream::from_body_1_x(Upload { rest: body.clone(), progress }));
            async move {
                match sent(request.customize().disable_payload_signing().send()).await {
                    Ok(reply) => revision(reply.e_tag, reply.version_id).map(Some),
                    Err(failure) if failure.has_status(412) || failure.is_missing_object() => {
                        Ok(None)
                    }
                    Err(failure) => Err(failure),
                }
            }
        })
        .await
    }

    /// False if the object was not at `etag`, or not there.
    pub(super) async fn delete(
        &self,
        key: &str,
        version: Option<&str>,
        etag: Option<&str>,
    ) -> Result<bool> {
        let permission =
            if version.is_some() { "s3:DeleteObjectVersion" } else { "s3:DeleteObject" };
        self.call(Call::new(permission, key), |client, _| async move {
            let request = (client.delete_object().bucket(&self.bucket).key(self.full_key(key)))
                .set_version_id(version.map(str::to_owned))
                .set_if_match(etag.map(str::to_owned));
            match sent(request.send()).await {
                Err(failure) if failure.has_status(412) || failure.is_missing_object() => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
        .await
    }
}

async fn receive(
    mut reply: GetObjectOutput,
    max_len: usize,
    progress: &Progress,
) -> Result<Object, Failure> {
    let announced = reply.content_length().and_then(|len| usize::try_from(len).ok());
    let range = reply.content_range().and_then(|range| {
        let (start, rest) = range.strip_prefix("bytes ")?.split_once('-')?;
        Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()?))
    });
    let within_limit =
        |len| if len > max_len { Err(Failure::Final(too_long(len))) } else { Ok(()) };
    within_limit(range.map(|(_, len)| len).max(announced).unwrap_or(0))?;

    let mut bytes = Vec::with_capacity(announced.unwrap_or(0));
    while let Some(chunk) = reply.body.try_next().await.map_err(|error| Failure::broken(&error))? {
        within_limit(bytes.len() + chunk.len())?;
        progress.advance(chunk.len());
        bytes.extend_from_slice(&chunk);
    }
    if announced.is_some_and(|len| len != bytes.len()) {
        return Err(Failure::Broken("the reply was cut short".into()));
    }
    let (start, len) = range.unwrap_or((0, bytes.len()));
    let modified = time(reply.last_modified());
    Ok(Object {
        bytes: bytes.into(),
        start,
        len,
        modified,
        revision: revision(reply.e_tag, reply.version_id)?,
    })
}

fn revision(etag: Option<String>, version: Option<String>) -> Result<Revision, Failure> {
    let cause = "the reply has no ETag; check that the endpoint is an S3 server";
    Ok(Revision {
        etag: etag.ok_or_else(|| Failure::Final(ErrorKind::Config.because(cause)))?,
        version,
    })
}

/// A body that reports how fast the connection takes it.
struct Upload {
    rest: Bytes,
    progress: Progress,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let len = self.rest.len().min(512 << 10);
        self.progress.advance(len);
        Poll::Ready((len > 0).then(|| Ok(Frame::data(self.rest.split_to(len)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}
