//! A transcript in compressed form, from which the next one is built.

use std::{ops::Range, sync::Arc};

use super::{
    lane::{self, Frame, Item, PACK_LEN, Packer, Piece},
    text,
};
use crate::{
    Entry, Result, Transcript,
    transcript::page::{IdHash, hash_id},
};

/// For what a save has to wait for.
pub(super) const QUICK_LEVEL: i32 = 3;
/// For packing older frames together, which no save waits for.
const PACK_LEVEL: i32 = 6;
/// Bounds one repack, which a runtime that shuts down has to wait for.
const PACKS_AT_ONCE: usize = 2;

/// The frames of one transcript. They are matched by content, so any `Frames` is a safe start for
/// any transcript; a related one is a fast start.
#[derive(Default)]
pub(crate) struct Frames {
    pub(super) transcript: Arc<Transcript>,
    pub(super) state: Vec<Frame>,
    pub(super) entries: Vec<Frame>,
    pub(super) hashes: Vec<IdHash>,
}

/// The frames of a transcript, with the changed ones still to be compressed.
pub(crate) struct Draft {
    transcript: Arc<Transcript>,
    state: Vec<Piece>,
    entries: Vec<Piece>,
    hashes: Vec<IdHash>,
}

impl Frames {
    /// Plans the frames of `transcript`, keeping each of these whose content is unchanged.
    pub fn draft(&self, transcript: &Arc<Transcript>) -> Draft {
        self.draft_with(transcript, Vec::new())
    }

    fn draft_with(&self, transcript: &Arc<Transcript>, mut offers: Vec<Frame>) -> Draft {
        let (old, new) = (&self.transcript.entries, &transcript.entries);
        offers.extend(lane::surviving(&self.entries, old, new));
        let state = state_bytes(transcript);
        let kept_state = lane::surviving(&self.state, state_bytes(&self.transcript), state);
        let hash = |(at, entry): (usize, &Entry)| match old.get(at) {
            Some(same) if same == entry => self.hashes[at],
            _ => hash_id(entry.id()),
        };
        Draft {
            transcript: Arc::clone(transcript),
            state: lane::cover(state, kept_state),
            entries: lane::cover(new, offers),
            hashes: new.iter().enumerate().map(hash).collect(),
        }
    }

    /// Whether small frames have piled up enough for [`repack`](Self::repack) to pay.
    pub fn wants_repack(&self) -> bool {
        !self.loose_runs().is_empty()
    }

    /// Compresses runs of small frames again, each as one. Slow.
    pub fn repack(&self) -> Result<Packs> {
        let mut packer = Packer::new(PACK_LEVEL)?;
        let pack = |run| packer.frame(&self.transcript.entries, run);
        let frames = self.loose_runs().into_iter().map(pack).collect::<Result<_>>()?;
        Ok(Packs { transcript: Arc::clone(&self.transcript), frames })
    }

    /// These frames, with `packs` in place of those that they cover.
    pub fn with_packs(&self, packs: &Packs) -> Result<Self> {
        let (old, new) = (&packs.transcript.entries, &self.transcript.entries);
        self.draft_with(&self.transcript, lane::surviving(&packs.frames, old, new)).compress()
    }

    /// A run is packed when it is full, or when its small frames have become a noticeable share of
    /// the blob. The newest frame is left out, as it is likely to change.
    fn loose_runs(&self) -> Vec<Range<usize>> {
        let mut rest = self.entries.split_last().map_or(&[][..], |(_newest, older)| older);
        let mut runs = Vec::new();
        while !rest.is_empty() && runs.len() < PACKS_AT_ONCE {
            let mut len = 0;
            let fits = |frame: &&Frame| {
                len += frame.raw_len;
                len <= PACK_LEN
            };
            let run;
            (run, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            if let [first, loose @ ..] = run
                && let Some(last) = loose.last()
                && (!rest.is_empty() || 6 * compressed_len(loose) >= compressed_len(&self.entries))
            {
                runs.push(first.items.start..last.items.end);
            }
        }
        runs
    }

    /// The size of the frames' text.
    pub fn raw_len(&self) -> usize {
        self.state.iter().chain(&self.entries).map(|frame| frame.raw_len).sum()
    }

    /// The size of the frames.
    pub fn compressed_len(&self) -> usize {
        compressed_len(&self.state) + compressed_len(&self.entries)
    }
}

/// The outcome of a repack.
pub(crate) struct Packs {
    transcript: Arc<Transcript>,
    frames: Vec<Frame>,
}

impl Draft {
    /// The bytes of text that are kept, and at least how many are still to be compressed.
    pub fn kept_and_fresh_len(&self) -> (usize, usize) {
        let state = measure(state_bytes(&self.transcript), &self.state);
        let entries = measure(&self.transcript.entries, &self.entries);
        (state.0 + entries.0, state.1 + entries.1)
    }

    pub fn compress(self) -> Result<Frames> {
        let mut packer = Packer::new(QUICK_LEVEL)?;
        Ok(Frames {
            state: packer.frames(state_bytes(&self.transcript), self.state)?,
            entries: packer.frames(&self.transcript.entries, self.entries)?,
            hashes: self.hashes,
            transcript: self.transcript,
        })
    }
}

fn measure<T: Item>(lane: &[T], pieces: &[Piece]) -> (usize, usize) {
    pieces.iter().fold((0, 0), |(kept, fresh), piece| match piece {
        Piece::Kept(frame) => (kept + frame.raw_len, fresh),
        Piece::Fresh(items) => (kept, fresh + T::text_len(&lane[items.clone()])),
    })
}

fn state_bytes(transcript: &Transcript) -> &[u8] {
    text::state_text(transcript.state.as_ref()).as_bytes()
}

fn compressed_len(frames: &[Frame]) -> usize {
    frames.iter().map(|frame| frame.bytes.len()).sum()
}
