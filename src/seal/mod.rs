//! A blob as a standard age file. Pure; docs/encryption.md has the bytes.

mod envelope;
mod key;
mod opened;

pub(crate) use envelope::{Envelope, HEAD_LEN, head_of, seal};
pub use key::Key;
pub(crate) use opened::{Opened, SEALED_CHUNK_LEN};

use crate::error::{Error, ErrorKind};

fn broken() -> Error {
    ErrorKind::Damaged.because("its seal is broken: it was cut or changed after it was written")
}
