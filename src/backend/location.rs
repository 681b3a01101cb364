use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::{ErrorKind, Result};

/// Leaves room in S3's 1,024-byte key for a tenant and a chat id.
const MAX_PREFIX_LEN: usize = 500;

/// A parsed storage URL.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// `prefix` is empty or ends with one slash.
    S3 {
        bucket: String,
        prefix: String,
    },
    Folder(PathBuf),
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        // The URL is never repeated: a wrong one may hold credentials.
        let bad = |cause: &str| {
            ErrorKind::Config
                .because(format!("the storage URL {cause}; use s3://BUCKET/PREFIX or a folder"))
        };
        let folder = |path: &str| {
            std::path::absolute(path)
                .map(Self::Folder)
                .map_err(|error| bad(&format!("is no path ({error})")))
        };
        let url = url.trim();
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
            _ if url.is_empty() => Err(bad("is empty")),
            ("s3", Some(rest)) => Self::parse_s3(rest).map_err(bad),
            ("file", Some(path)) if path.starts_with('/') => {
                folder(&percent_decode_str(path).decode_utf8().map_err(|_| bad("is not UTF-8"))?)
            }
            ("http" | "https", _) => {
                Err(bad("is a web address, which belongs in AWS_ENDPOINT_URL"))
            }
            ("s3" | "arn" | "file", _) | (_, Some(_)) => Err(bad("has an unknown form")),
            _ => folder(url),
        }
    }

    fn parse_s3(rest: &str) -> Result<Self, &'static str> {
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(in_name)
        {
            return Err("does not begin with a bucket's name");
        }
        let segments = || path.split('/').filter(|segment| !segment.is_empty());
        if segments().any(|segment| segment == "." || segment == "..")
            || path.contains(|c: char| c.is_control() || c == '?' || c == '#')
        {
            return Err("has `.`, `..`, `?`, `#` or a control character in its prefix");
        }
        let prefix: String = segments().flat_map(|segment| [segment, "/"]).collect();
        if prefix.len() > MAX_PREFIX_LEN {
            return Err("has a prefix of more than 500 bytes");
        }
        Ok(Self::S3 { bucket: bucket.to_owned(), prefix })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_have_no_leading_or_doubled_slash() {
        for (url, prefix) in
            [("s3://b", ""), ("s3://b/", ""), ("S3://b/x/", "x/"), ("s3://b//x//y\n", "x/y/")]
        {
            let expected = Location::S3 { bucket: "b".into(), prefix: prefix.into() };
            assert_eq!(Location::parse(url).unwrap(), expected);
        }
        assert_eq!(Location::parse("file:///a%20b").unwrap(), Location::Folder("/a b".into()));
    }

    #[test]
    fn a_mistyped_url_never_becomes_a_folder_and_is_not_repeated() {
        for url in
            ["", "s3:/b", "s3://", "gs://b", "https://host/b", "s3://key:secret@b", "s3://b/../x"]
        {
            let error = Location::parse(url).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Config, "{url}");
            assert!(!error.to_string().contains("secret"));
        }
    }
}
