//! Reads the blob inside an age file, of which only a part need be at hand.

use std::{
    io::{self, BufRead, Read, Seek, SeekFrom},
    iter,
    ops::Range,
};

use age::{DecryptError, Decryptor, stream::StreamReader};
use bytes::Bytes;
use rayon::prelude::*;

use super::{Key, broken};
use crate::error::Result;

const CHUNK_LEN: usize = 64 << 10;
/// A chunk and its tag.
pub(crate) const SEALED_CHUNK_LEN: usize = CHUNK_LEN + 16;
/// The least that is worth a core of its own, which has to open the header again.
const SHARE_LEN: usize = 4 * CHUNK_LEN;

/// Each chunk is checked as it is read, with its position and whether it is the last.
pub(crate) struct Opened {
    /// The key that opened it.
    pub key: Key,
    reader: StreamReader<Sparse>,
    source: Sparse,
}

impl Opened {
    pub(super) fn new(
        key: &Key,
        head: Bytes,
        part: Bytes,
        start: usize,
        len: usize,
    ) -> Result<Self, DecryptError> {
        let source = Sparse { head, part, start, len, position: 0 };
        Ok(Self { key: key.clone(), reader: source.open(key)?, source })
    }

    /// The whole blob.
    pub fn into_blob(mut self) -> Result<Bytes> {
        let shares = self.source.len / SHARE_LEN;
        if shares < 2 {
            let mut blob = Vec::with_capacity(self.source.len);
            self.reader.read_to_end(&mut blob).map_err(|_| broken())?;
            return Ok(blob.into());
        }
        let mut blob = vec![0; self.blob_len()?];
        let shares = shares.min(rayon::current_num_threads());
        let share_len = blob.len().div_ceil(shares).next_multiple_of(CHUNK_LEN);
        blob.par_chunks_mut(share_len).enumerate().try_for_each(|(at, share)| {
            read_at(&mut self.source.open(&self.key).map_err(|_| broken())?, at * share_len, share)
        })?;
        Ok(blob.into())
    }

    /// The blob's length, to which the last chunk attests.
    pub fn blob_len(&mut self) -> Result<usize> {
        self.reader.seek(SeekFrom::End(0)).map(|len| len as usize).map_err(|_| broken())
    }

    /// Where in the object the chunks lie that hold `range` of the blob.
    pub fn locate(&self, range: &Range<usize>) -> Range<usize> {
        let at =
            |chunk: usize| (self.source.head.len() + chunk * SEALED_CHUNK_LEN).min(self.source.len);
        at(range.start / CHUNK_LEN)..at(range.end.div_ceil(CHUNK_LEN))
    }

    /// `range` of the blob. It is not empty, and its chunks are at hand.
    pub fn read(&mut self, range: &Range<usize>) -> Result<Bytes> {
        let mut bytes = vec![0; range.len()];
        read_at(&mut self.reader, range.start, &mut bytes)?;
        Ok(bytes.into())
    }
}

fn read_at(reader: &mut StreamReader<Sparse>, start: usize, bytes: &mut [u8]) -> Result<()> {
    // Sent straight to a chunk's first byte, age would look at the file's last chunk too.
    (reader.seek(SeekFrom::Start(start as u64 | 1)))
        .and_then(|_| reader.seek(SeekFrom::Start(start as u64)))
        .and_then(|_| reader.read_exact(bytes))
        .map_err(|_| broken())
}

/// A file of `len` bytes, of which `head` and the `part` at `start` can be read.
#[derive(Clone)]
struct Sparse {
    head: Bytes,
    part: Bytes,
    start: usize,
    len: usize,
    position: usize,
}

impl Sparse {
    fn open(&self, key: &Key) -> Result<StreamReader<Self>, DecryptError> {
        Decryptor::new_buffered(self.clone())?.decrypt(iter::once(key.opener()))
    }
}

impl BufRead for Sparse {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position < self.head.len() {
            return Ok(&self.head[self.position..]);
        }
        let rest = self.position.checked_sub(self.start).and_then(|at| self.part.get(at..));
        rest.filter(|rest| !rest.is_empty() || self.position == self.len)
            .ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    fn consume(&mut self, len: usize) {
        self.position += len;
    }
}

impl Read for Sparse {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&len| self.consume(len))
    }
}

impl Seek for Sparse {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => (self.position as u64).checked_add_signed(by),
            SeekFrom::End(by) => (self.len as u64).checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)? as usize;
        Ok(self.position as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        error::ErrorKind,
        format::Header,
        seal::{Envelope, seal},
    };

    #[test]
    fn any_range_is_read_from_its_own_chunks_alone() {
        let keys = [Key::generate()];
        for len in [2, 10].into_iter().flat_map(|n| n * CHUNK_LEN - 1..=n * CHUNK_LEN + 1) {
            let blob: Vec<u8> = (0..len).map(|at| (at % 251) as u8).collect();
            let sealed = seal(&blob, &Header::default(), &keys[0]).unwrap();
            let envelope = Envelope::of(&sealed).unwrap().unwrap();
            let open = |part: Range<usize>| {
                envelope.open(&keys, &sealed.slice(part.clone()), part.start, sealed.len()).unwrap()
            };
            let mut whole = open(0..sealed.len());
            assert_eq!(whole.blob_len().unwrap(), len);
            let edges = [0, 1, CHUNK_LEN - 1, CHUNK_LEN, CHUNK_LEN + 1, len - 1, len];
            for range in edges.iter().flat_map(|&start| edges.map(|end| start..end)) {
                if !range.is_empty() {
                    assert!(
                        open(whole.locate(&range)).read(&range).unwrap() == blob[range.clone()]
                    );
                    assert!(whole.read(&range).unwrap() == blob[range]);
                }
            }
            assert!(open(0..sealed.len()).into_blob().unwrap() == blob);
        }
    }

    #[test]
    fn a_cut_at_the_end_of_a_chunk_is_noticed() {
        let keys = [Key::generate()];
        let sealed = seal(&[7; 2 * CHUNK_LEN], &Header::default(), &keys[0]).unwrap();
        for chunks in [1, 2] {
            let cut = sealed.slice(..sealed.len() - chunks * SEALED_CHUNK_LEN);
            let envelope = Envelope::of(&cut).unwrap().unwrap();
            let open = || envelope.open(&keys, &cut, 0, cut.len()).unwrap();
            assert_eq!(open().blob_len().unwrap_err().kind(), ErrorKind::Damaged);
            assert_eq!(open().into_blob().unwrap_err().kind(), ErrorKind::Damaged);
        }
    }
}
