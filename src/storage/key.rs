//! Chat ids and tenants as key segments: ASCII, at most 255 bytes, one to one.

use percent_encoding::{percent_decode_str, percent_encode_byte};
use sha2::{Digest, Sha256};

use crate::{ErrorKind, Result};

const SUFFIX: &str = ".json.zst";
const MAX_NAME_LEN: usize = 1024;
/// With the suffix, that is the 255 bytes that file systems and MinIO allow a segment.
const MAX_STEM_LEN: usize = 255 - SUFFIX.len();
/// `~` and a SHA-256 in hex.
const HASH_LEN: usize = 65;

#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// Spell `A` as `+a`, for disks that cannot tell it from `a`.
    pub mark_capitals: bool,
}

/// What a listed segment stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Known(String),
    /// The name was too long for a segment; only the blob has it.
    Hashed,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Chat,
    Tenant,
}

impl Keys {
    pub fn chat(self, tenant: Option<&str>, chat_id: &str) -> Result<String> {
        let name = self.encode(Kind::Chat, checked("chat id", chat_id)?) + SUFFIX;
        Ok(match tenant {
            Some(tenant) => format!("{}/{name}", self.tenant(tenant)?),
            None => name,
        })
    }

    pub fn tenant(self, tenant: &str) -> Result<String> {
        Ok(self.encode(Kind::Tenant, checked("tenant", tenant)?))
    }

    /// `None` if no chat has a segment like this.
    pub fn chat_name(self, segment: &str) -> Option<Name> {
        self.decode(Kind::Chat, segment.strip_suffix(SUFFIX)?)
    }

    /// `None` if no tenant has a segment like this.
    pub fn tenant_name(self, segment: &str) -> Option<Name> {
        self.decode(Kind::Tenant, segment)
    }

    fn encode(self, kind: Kind, name: &str) -> String {
        let mut stem = String::with_capacity(name.len() + SUFFIX.len());
        for (at, byte) in name.bytes().enumerate() {
            match byte {
                b'A'..=b'Z' if self.mark_capitals => {
                    stem.extend(['+', byte.to_ascii_lowercase().into()])
                }
                b'A'..=b'Z' | b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => stem.push(byte.into()),
                // A tenant has no dots, so its folder never has the name of a chat or of a
                // server's own files.
                b'.' if kind == Kind::Chat && at > 0 => stem.push('.'),
                _ => stem.push_str(percent_encode_byte(byte)),
            }
        }
        if stem.len() > MAX_STEM_LEN {
            stem.truncate(MAX_STEM_LEN - HASH_LEN);
            stem.push('~');
            stem.extend(Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")));
        }
        stem
    }

    fn decode(self, kind: Kind, stem: &str) -> Option<Name> {
        if stem.len() == MAX_STEM_LEN && stem.as_bytes()[MAX_STEM_LEN - HASH_LEN] == b'~' {
            return stem.bytes().all(|byte| byte.is_ascii_graphic()).then_some(Name::Hashed);
        }
        let mut pieces = stem.split('+');
        let mut unmarked = pieces.next()?.to_owned();
        for piece in pieces {
            let (capital, rest) = piece.split_at_checked(1)?;
            unmarked.extend([&capital.to_ascii_uppercase(), rest]);
        }
        let name = percent_decode_str(&unmarked).decode_utf8().ok()?;
        (!name.is_empty() && self.encode(kind, &name) == stem)
            .then(|| Name::Known(name.into_owned()))
    }
}

fn checked<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    if (1..=MAX_NAME_LEN).contains(&name.len()) {
        return Ok(name);
    }
    let cause =
        format!("a {what} must have 1 to {MAX_NAME_LEN} bytes, and this one has {}", name.len());
    Err(ErrorKind::Invalid.because(cause))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn keys_are_spelled_as_documented() {
        let (bucket, folder) = (Keys { mark_capitals: false }, Keys { mark_capitals: true });
        assert_eq!(bucket.chat(None, "Chat_1.a-b").unwrap(), "Chat_1.a-b.json.zst");
        assert_eq!(folder.chat(None, "Chat").unwrap(), "+chat.json.zst");
        assert_eq!(bucket.chat(Some("a.b"), "../é%").unwrap(), "a%2Eb/%2E.%2F%C3%A9%25.json.zst");
        let hash = "44f8354494a5ba03ba1792a8d3e9c534c47a9181980fde7a3f44b06ef2ae7c7f";
        let expected = format!("{}~{hash}.json.zst", "x".repeat(181));
        assert_eq!(bucket.chat(None, &"x".repeat(1000)).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_segment_is_safe_and_gives_its_name_back(name in "[aA./%+~é😀\\x00 ]{1,120}", mark_capitals: bool) {
            let keys = Keys { mark_capitals };
            let (chat, tenant) = (keys.chat(None, &name).unwrap(), keys.tenant(&name).unwrap());
            for (segment, decoded) in [(&chat, keys.chat_name(&chat)), (&tenant, keys.tenant_name(&tenant))] {
                prop_assert!(segment.is_ascii() && segment.len() <= 255);
                prop_assert!(!segment.contains('/') && !segment.starts_with('.'));
                let expected = if segment.contains('~') { Name::Hashed } else { Name::Known(name.clone()) };
                prop_assert_eq!(decoded, Some(expected));
            }
        }
    }
}
