//! Joins frames and an index into a blob, and takes a stored object apart again.

use std::sync::Arc;

use bytes::Bytes;
use zstd::bulk::Decompressor;

use super::{
    Frames, Header, Index, Lineage, WriteId, damaged,
    frames::QUICK_LEVEL,
    index::{FrameSize, Span},
    lane::{Frame, compress},
    plain, text,
};
use crate::{Cursors, Entry, Error, Json, Result, Snapshot, Transcript, transcript::page::hash_id};

/// Every tombstone has this length and no other blob does, so a listing can tell them apart.
pub(crate) const TOMBSTONE_LEN: usize = 400;

/// No object is longer than this unless its document is over `limit`.
pub(crate) fn max_object_len(limit: usize) -> usize {
    limit.saturating_add(limit / 8).saturating_add(64 << 10)
}

pub(crate) fn encode(
    frames: &Frames,
    cursors: &Cursors,
    header: Header,
    limit: usize,
) -> Result<Bytes> {
    let closing_text = text::closing(!frames.entries.is_empty(), header.saved_at, cursors);
    let closing = compress(closing_text.as_bytes(), QUICK_LEVEL)?;
    let index = Index {
        header,
        cursors: [cursors.last_out_event_id.clone(), cursors.last_in_event_id.clone()],
        state: frames.state.iter().map(Frame::size).collect(),
        entries: frames.entries.iter().map(Frame::size).collect(),
        closing: FrameSize { compressed: closing.len(), raw: closing_text.len(), items: 0 },
        hashes: frames.hashes.clone(),
    };
    let index_room = 3 * index.hashes.len() + 16 * (index.state.len() + index.entries.len()) + 4096;
    let mut blob = Vec::with_capacity(frames.compressed_len() + closing.len() + index_room);
    for frame in frames.state.iter().chain(&frames.entries) {
        blob.extend_from_slice(&frame.bytes);
    }
    blob.extend_from_slice(&closing);
    index.append_to(&mut blob, |len| {
        if index.header.deleted { TOMBSTONE_LEN - len } else { usize::from(len == TOMBSTONE_LEN) }
    })?;
    // The same two tests as on load, so whatever saves also loads.
    if index.raw_len() > limit || blob.len() > max_object_len(limit) {
        return Err(Error::too_large(limit));
    }
    Ok(blob.into())
}

/// A stored object, read whole.
#[derive(Default)]
pub(crate) struct Decoded {
    /// The plain formats name no chat.
    pub header: Header,
    pub snapshot: Snapshot,
    pub frames: Arc<Frames>,
}

/// Roughly how many bytes decoding `object` will produce.
pub(crate) fn expected_len(object: &[u8]) -> usize {
    Index::parse(object, object.len(), usize::MAX).map_or(usize::MAX, |index| index.raw_len())
}

/// Reads a blob, or any of the plain formats, compressed or not.
pub(crate) fn decode(object: &[u8], limit: usize) -> Result<Decoded> {
    if Index::len_at_end_of(object).is_none() {
        let (snapshot, saved_at) = plain::read_object(object, limit)?;
        // The content stands in for a write id, so that a copy can tell whether it has changed.
        let write =
            WriteId { writer: u64::from(crc32fast::hash(object)).to_le_bytes(), attempt: 0 };
        let header =
            Header { saved_at, lineage: Lineage::default().then(write), ..Header::default() };
        return Ok(Decoded { header, snapshot, frames: Arc::default() });
    }
    let index = Index::parse(object, object.len(), limit)?;
    let mut reader = FrameReader::new(object)?;

    let mut head = Vec::new();
    let state = reader.lane(&index.state, |raw, _| {
        head.extend_from_slice(raw);
        Ok(())
    })?;
    let state_text = utf8(&head)?.strip_prefix(text::OPENING);
    let state_text = state_text.ok_or_else(|| damaged("it does not open as a snapshot"))?;
    let opening_len = |frame: &Frame| if frame.items.start == 0 { text::OPENING.len() } else { 0 };
    let state_is_as_listed = state.iter().all(|f| f.raw_len == opening_len(f) + f.items.len());

    let mut entries = Vec::with_capacity(index.hashes.len());
    let entry_frames = reader
        .lane(&index.entries, |raw, count| text::read_entries(utf8(raw)?, count, &mut entries))?;

    let cursors = index.cursors();
    let closing = text::closing(!entries.is_empty(), index.header.saved_at, &cursors);
    if reader.next(&index.closing)?.1 != closing.as_bytes() || !state_is_as_listed {
        return Err(damaged("its frames do not agree with its index"));
    }
    let transcript = Transcript { entries, state: Json::trusted(state_text).non_null() };
    let snapshot = Snapshot::new(transcript, cursors);
    let transcript = Arc::clone(&snapshot.transcript);
    let frames = Frames { transcript, state, entries: entry_frames, hashes: index.hashes };
    Ok(Decoded { header: index.header, snapshot, frames: Arc::new(frames) })
}

impl Decoded {
    /// Parses the object as any other program would, which a load skips, and compares.
    pub fn audit(&self, object: &[u8], limit: usize) -> Result<()> {
        let hashes = self.frames.transcript.entries.iter().map(|entry| hash_id(entry.id()));
        let agree = hashes.eq(self.frames.hashes.iter().copied())
            && plain::read_object(object, limit)?.0 == self.snapshot;
        if agree { Ok(()) } else { Err(damaged("its document does not agree with its index")) }
    }
}

/// Reads the entries of `span`, given the bytes that it covers.
pub(crate) fn decode_entries(index: &Index, span: &Span, bytes: &[u8]) -> Result<Vec<Entry>> {
    let mut reader = FrameReader::new(bytes)?;
    let mut entries = Vec::new();
    for size in &index.entries[span.frames.clone()] {
        text::read_entries(utf8(reader.next(size)?.1)?, size.items, &mut entries)?;
    }
    Ok(entries)
}

struct FrameReader<'a> {
    rest: &'a [u8],
    decompressor: Decompressor<'static>,
    raw: Vec<u8>,
}

impl<'a> FrameReader<'a> {
    fn new(frames: &'a [u8]) -> Result<Self> {
        Ok(Self {
            rest: frames,
            decompressor: Decompressor::new().map_err(Error::other)?,
            raw: Vec::new(),
        })
    }

    /// The next frame, and its text. It never expands past the size that the index gives.
    fn next(&mut self, size: &FrameSize) -> Result<(&'a [u8], &[u8])> {
        let frame =
            self.rest.split_off(..size.compressed).ok_or_else(|| damaged("it is cut short"))?;
        self.raw.clear();
        self.raw.reserve_exact(size.raw);
        match self.decompressor.decompress_to_buffer(frame, &mut self.raw) {
            Ok(len) if len == size.raw => Ok((frame, &self.raw)),
            Ok(_) => Err(damaged("a frame's size is not the one that the index gives")),
            Err(error) => Err(damaged(format!("a frame does not decompress ({error})"))),
        }
    }

    fn lane(
        &mut self,
        sizes: &[FrameSize],
        mut read: impl FnMut(&[u8], usize) -> Result<()>,
    ) -> Result<Vec<Frame>> {
        let mut end = 0;
        let frame = |size: &FrameSize| {
            let (frame, raw) = self.next(size)?;
            read(raw, size.items)?;
            end += size.items;
            // A copy, or the last surviving frame would keep the whole download alive.
            let bytes = Bytes::copy_from_slice(frame);
            Ok(Frame { items: end - size.items..end, bytes, raw_len: size.raw, settled: true })
        };
        sizes.iter().map(frame).collect()
    }
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| damaged("it is not UTF-8 text"))
}
