//! The age header, with a stanza of our own that holds the chat's label.

use std::{cell::Cell, collections::HashSet, io::Write, iter};

use age::{DecryptError, Decryptor, EncryptError, Encryptor};
use age_core::format::{FileKey, Stanza};
use bytes::Bytes;

use super::{Key, Opened, broken, opened::SEALED_CHUNK_LEN};
use crate::{
    error::{Error, Result},
    format::{Header, is_sealed, label},
};

/// The most bytes that an age header may have: room for some 80 recipients.
pub(crate) const HEAD_LEN: usize = 8 << 10;
const LAST_LINE: &[u8] = b"\n--- ";
/// What follows that: the MAC in Base64, a line break and the payload's nonce.
const MAC_AND_NONCE_LEN: usize = 43 + 1 + 16;
const LABEL_TAG: &str = "chatsnap";

/// The header and the nonce, with which any chunk can be opened, if `start` holds them.
pub(crate) fn head_of(start: &[u8]) -> Option<&[u8]> {
    let start = is_sealed(start).then(|| &start[..start.len().min(HEAD_LEN)])?;
    start.get(..memchr::memmem::find(start, LAST_LINE)? + LAST_LINE.len() + MAC_AND_NONCE_LEN)
}

/// Seals a blob under `key`, labelled with what [`label`] leaves readable of its header.
pub(crate) fn seal(blob: &[u8], header: &Header, key: &Key) -> Result<Bytes> {
    let recipient = Labelled(key, label::write(header, key.id())?);
    let encryptor = Encryptor::with_recipients(iter::once(&recipient as _));
    let room = blob.len() + blob.len() / (SEALED_CHUNK_LEN / 32) + HEAD_LEN;
    let writer = encryptor.map_err(Error::other)?.wrap_output(Vec::with_capacity(room));
    let sealed =
        writer.and_then(|mut writer| writer.write_all(blob).and_then(|()| writer.finish()));
    sealed.map(Bytes::from).map_err(Error::other)
}

/// What a sealed object shows with no key.
pub(crate) struct Envelope {
    head: Bytes,
    /// `None` if another program sealed it.
    pub label: Option<Header>,
}

impl Envelope {
    /// `None` if `start`, the beginning of an object, is not that of an age file.
    pub fn of(start: &Bytes) -> Result<Option<Self>> {
        if !is_sealed(start) {
            return Ok(None);
        }
        let head = start.slice_ref(head_of(start).ok_or_else(broken)?);
        let finder = LabelFinder::default();
        let decryptor = Decryptor::new_buffered(&*head).map_err(|_| broken())?;
        let _never_opens = decryptor.decrypt(iter::once(&finder as _));
        let label = finder.0.take().map(|bytes| label::read(&bytes)).transpose()?;
        Ok(Some(Self { head, label }))
    }

    /// Opens `bytes`, which lie at `start` in an object of `len` bytes.
    pub fn open(&self, keys: &[Key], bytes: &Bytes, start: usize, len: usize) -> Result<Opened> {
        let named = self.label.as_ref().and_then(|label| label.sealed_under);
        for key in keys.iter().filter(|key| named.is_none_or(|id| id == key.id())) {
            match Opened::new(key, self.head.clone(), bytes.clone(), start, len) {
                Err(DecryptError::NoMatchingKeys) if named.is_none() => {}
                opened => return opened.map_err(|_| broken()),
            }
        }
        Err(Error::wrong_key())
    }
}

/// Adds the label's stanza, which the header's MAC covers and other programs pass over.
struct Labelled<'a>(&'a Key, Vec<u8>);

impl age::Recipient for Labelled<'_> {
    fn wrap_file_key(
        &self,
        file_key: &FileKey,
    ) -> Result<(Vec<Stanza>, HashSet<String>), EncryptError> {
        let (mut stanzas, labels) = self.0.sealer().wrap_file_key(file_key)?;
        stanzas.push(Stanza { tag: LABEL_TAG.into(), args: Vec::new(), body: self.1.clone() });
        Ok((stanzas, labels))
    }
}

/// age shows a file's stanzas only to an identity.
#[derive(Default)]
struct LabelFinder(Cell<Option<Vec<u8>>>);

impl age::Identity for LabelFinder {
    fn unwrap_stanza(&self, stanza: &Stanza) -> Option<Result<FileKey, DecryptError>> {
        if stanza.tag == LABEL_TAG {
            self.0.set(Some(stanza.body.clone()));
        }
        None
    }
}
