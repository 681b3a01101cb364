// age would have new keys be post-quantum. Their header does not fit in an object's metadata, and
// the `age` of today's distributions does not read them.
#![allow(deprecated)]

use std::{fmt, fs::File, io::Read, path::Path, str::FromStr, sync::Arc};

use age::{
    secrecy::{ExposeSecret, zeroize::Zeroizing},
    x25519,
};
use sha2::{Digest, Sha256};

use crate::{
    error::{Error, ErrorKind, Result},
    format::KeyId,
};

const PREFIX: &str = "AGE-SECRET-KEY-";
const MAX_FILE_LEN: u64 = 1 << 20;

/// A key that seals and opens chats: an age identity, `AGE-SECRET-KEY-1…`. Cheap to clone.
///
/// ```
/// use chatsnap::{Key, SnapshotStorage};
///
/// let key = Key::generate();
/// assert_eq!(key.expose_secret().parse::<Key>()?.recipient(), key.recipient());
/// let storage = SnapshotStorage::builder().url("memory://").keys([key]).build()?;
/// # Ok::<(), chatsnap::Error>(())
/// ```
#[derive(Clone)]
pub struct Key(Arc<Pair>);

struct Pair {
    identity: x25519::Identity,
    recipient: x25519::Recipient,
    id: KeyId,
}

impl Key {
    /// A new random key.
    pub fn generate() -> Self {
        Self::new(x25519::Identity::generate())
    }

    /// The keys in a text as `age-keygen` writes it: one a line, with `#` before a comment.
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let keys: Vec<Self> = lines
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, n)| line.parse().map_err(|error: Error| error.at(format!("line {n}"))))
            .collect::<Result<_>>()?;
        if keys.is_empty() { Err(ErrorKind::Config.because("it holds no key")) } else { Ok(keys) }
    }

    /// The keys in a file as `age-keygen` writes it.
    pub fn read_file(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let (path, mut text) = (path.as_ref(), Zeroizing::new(String::new()));
        if path.to_string_lossy().to_uppercase().contains(PREFIX) {
            return Err(ErrorKind::Config.because("a key was given in place of a key file's path"));
        }
        let read = File::open(path).and_then(|it| it.take(MAX_FILE_LEN).read_to_string(&mut text));
        read.map_err(|error| ErrorKind::Config.because(error.to_string()))
            .and_then(|_| Self::parse_all(&text))
            .map_err(|error| error.at(format!("the key file {path:?}")))
    }

    /// The public half, `age1…`, as `age -r` takes it.
    pub fn recipient(&self) -> String {
        self.0.recipient.to_string()
    }

    /// The key itself, to put in a vault.
    pub fn expose_secret(&self) -> String {
        self.0.identity.to_string().expose_secret().to_owned()
    }

    pub(crate) fn id(&self) -> KeyId {
        self.0.id
    }

    pub(super) fn opener(&self) -> &dyn age::Identity {
        &self.0.identity
    }

    pub(super) fn sealer(&self) -> &dyn age::Recipient {
        &self.0.recipient
    }

    fn new(identity: x25519::Identity) -> Self {
        let recipient = identity.to_public();
        let digest = Sha256::digest(recipient.to_string());
        Self(Arc::new(Pair { identity, recipient, id: std::array::from_fn(|at| digest[at]) }))
    }
}

/// The error never quotes the text.
impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.trim().parse().map(Self::new).map_err(|_| {
            ErrorKind::Config.because(format!(
                "not a key; expected an X25519 age identity, {PREFIX}1…, as `chatsnap keygen` makes"
            ))
        })
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}
