//! A downloaded part of an object, read as a part of its blob whether or not that is sealed.

use std::ops::Range;

use bytes::Bytes;

use crate::{
    backend::Object,
    error::Result,
    format::KeyId,
    seal::{Envelope, Key, Opened},
};

pub(super) struct Part {
    object: Object,
    seal: Option<(Envelope, Opened)>,
}

impl Part {
    pub fn plain(object: Object) -> Self {
        Self { object, seal: None }
    }

    pub fn sealed(object: Object, envelope: Envelope, keys: &[Key]) -> Result<Self> {
        let opened = envelope.open(keys, &object.bytes, object.start, object.len)?;
        Ok(Self { object, seal: Some((envelope, opened)) })
    }

    /// Another part of the same write.
    pub fn beside(self, object: Object) -> Result<Self> {
        match self.seal {
            Some((envelope, opened)) => Self::sealed(object, envelope, &[opened.key]),
            None => Ok(Self::plain(object)),
        }
    }

    pub fn sealed_under(&self) -> Option<KeyId> {
        self.seal.as_ref().map(|(_, opened)| opened.key.id())
    }

    /// The blob, if this is the whole object.
    pub fn into_blob(self) -> Result<Bytes> {
        self.seal.map_or(Ok(self.object.bytes), |(_, opened)| opened.into_blob())
    }

    /// The blob's length, if this is the object's end.
    pub fn blob_len(&mut self) -> Result<usize> {
        self.seal.as_mut().map_or(Ok(self.object.len), |(_, opened)| opened.blob_len())
    }

    /// What it takes of the object to read `range` of the blob.
    pub fn locate(&self, range: &Range<usize>) -> Range<usize> {
        self.seal.as_ref().map_or_else(|| range.clone(), |(_, opened)| opened.locate(range))
    }

    /// `range` of the blob, if it is all here.
    pub fn read(&mut self, range: &Range<usize>) -> Result<Option<Bytes>> {
        if range.is_empty() {
            return Ok(Some(Bytes::new()));
        }
        match (self.object.slice(&self.locate(range)), &mut self.seal) {
            (Some(_), Some((_, opened))) => opened.read(range).map(Some),
            (bytes, _) => Ok(bytes),
        }
    }
}
