//! The blob, and the plain formats that readers also accept. Pure; docs/format.md has the bytes.

mod blob;
mod document;
mod frames;
mod index;
mod plain;
mod section;
mod text;

pub(crate) use blob::{
    Decoded, TOMBSTONE_LEN, decode, decode_entries, encode, expected_len, max_object_len,
};
pub use document::Document;
pub(crate) use frames::Frames;
pub(crate) use index::{Header, Index, Lineage, Migration, WriteId};

use crate::{Error, ErrorKind};

fn damaged(cause: impl Into<String>) -> Error {
    ErrorKind::Damaged.because(cause)
}
