use std::{borrow::Cow, io::Read};

use super::{Header, Index, blob, loose, plain, text};
use crate::{
    Entry, Error, ErrorKind, Json, Message, Result, Snapshot, Transcript, transcript::json::compact,
};

/// A chat as a file: what an export writes and an import reads.
///
/// ```
/// use chatsnap::{DEFAULT_SIZE_LIMIT, Document};
///
/// let file = br#"[{"id": "u1", "role": "user", "parts": []}]"#;
/// let document = Document::parse(file, DEFAULT_SIZE_LIMIT)?;
/// assert_eq!(document.snapshot.entries()[0].id(), "u1");
/// assert!(document.to_v2().starts_with(br#"{"version":2,"#));
/// # Ok::<(), chatsnap::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// The chat.
    pub snapshot: Snapshot,
    /// When it was saved, in milliseconds since 1970. Zero if the file does not say.
    pub saved_at: u64,
    /// The chat's id, if the file says.
    pub chat_id: Option<String>,
    /// The chat's tenant, if the file says.
    pub tenant: Option<String>,
    /// When it was first saved, in milliseconds since 1970.
    pub created_at: Option<u64>,
    /// When its last message was saved, in milliseconds since 1970.
    pub updated_at: Option<u64>,
}

impl Document {
    /// A document that says nothing beyond the chat.
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, ..Self::default() }
    }

    /// The document of a blob that has these messages. A tombstone's holds only its time.
    pub(crate) fn described_by(chat: Snapshot, header: &Header) -> Self {
        let saved_at = header.saved_at;
        if header.deleted {
            return Self { saved_at, ..Self::default() };
        }
        let (cursors, metadata) = (header.cursors.clone(), header.metadata.clone());
        Self {
            snapshot: Snapshot { cursors, metadata, ..chat },
            saved_at,
            chat_id: Some(header.chat_id.clone()).filter(|id| !id.is_empty()),
            tenant: header.tenant.clone(),
            created_at: Some(header.created_at).filter(|&time| time > 0),
            updated_at: Some(header.last_message_at / 1000).filter(|&time| time > 0),
        }
    }

    /// Reads a blob, a version 1 or 2 document, the SDK's line format, or one chat's messages: an
    /// array, `{"messages":[…]}` or JSON Lines. The file may be compressed, and holds at most
    /// `size_limit` bytes uncompressed. A file of many conversations is refused.
    ///
    /// Whitespace between JSON tokens is dropped, so a pretty-printed file reads like a compact
    /// one. Blobs and [`to_v2`](Self::to_v2)'s output keep their messages byte for byte.
    pub fn parse(file: &[u8], size_limit: usize) -> Result<Self> {
        Self::parse_noting(file, size_limit, &mut Vec::new())
    }

    fn parse_noting(file: &[u8], size_limit: usize, left_out: &mut Vec<String>) -> Result<Self> {
        if super::is_sealed(file) {
            return Err(
                ErrorKind::Invalid.because("it is sealed; open it with `age -d -i KEY` first")
            );
        }
        let mut read = || {
            if Index::len_at_end_of(file).is_some() {
                let decoded = blob::decode(file, size_limit)?;
                if decoded.header.deleted {
                    return Err(ErrorKind::Invalid.because("it is the tombstone of a deleted chat"));
                }
                decoded.audit(file, size_limit)?;
                return Ok(Self::described_by(decoded.snapshot, &decoded.header));
            }
            let read =
                |file: &str| Ok((loose::read(file, left_out)?, file.starts_with(text::OPENING)));
            let (document, is_ours) = plain::with_text(file, size_limit, read)?;
            Ok(if is_ours {
                document
            } else {
                Self { snapshot: compacted(document.snapshot), ..document }
            })
        };
        read().map_err(|error: Error| match error.kind() {
            ErrorKind::Damaged => error.with_kind(ErrorKind::Invalid),
            _ => error,
        })
    }

    /// [Parses](Self::parse) what `input` yields, and stops reading once that is too much. A `len`
    /// that is known beforehand, such as a file's, lets it refuse without reading at all.
    pub fn read(input: impl Read, len: Option<u64>, size_limit: usize) -> Result<Self> {
        Self::read_noting(input, len, size_limit, &mut Vec::new())
    }

    /// Also names the members beside `messages`, in a file that is not a snapshot.
    pub(crate) fn read_noting(
        input: impl Read,
        len: Option<u64>,
        size_limit: usize,
        left_out: &mut Vec<String>,
    ) -> Result<Self> {
        let most = blob::max_object_len(size_limit) as u64;
        let check = |len| if len > most { Err(Error::too_large(size_limit)) } else { Ok(()) };
        check(len.unwrap_or(0))?;
        let mut file = Vec::with_capacity(len.unwrap_or(0) as usize);
        let read = input.take(most.saturating_add(1)).read_to_end(&mut file);
        check(read.map_err(|error| ErrorKind::Invalid.because(error.to_string()))? as u64)?;
        Self::parse_noting(&file, size_limit, left_out)
    }

    /// The version 2 document: the same bytes that `zstd -d` makes of the blob.
    pub fn to_v2(&self) -> Vec<u8> {
        let mut out =
            [text::OPENING, text::state_text(self.snapshot.state())].concat().into_bytes();
        text::write_entries(self.snapshot.entries(), true, &mut out);
        out.extend(text::closing(!self.snapshot.entries().is_empty(), self).bytes());
        out
    }

    /// The version 1 document, for older SDKs. It cannot hold state or `final` flags.
    pub fn to_v1(&self) -> Vec<u8> {
        let messages: Vec<&str> = self.snapshot.messages().map(Message::as_str).collect();
        let closing = text::closing(true, self);
        format!("{{\"version\":1,\"messages\":[\n{}{closing}", messages.join(",\n")).into_bytes()
    }
}

pub(super) fn compacted(chat: Snapshot) -> Snapshot {
    let entry = |Entry { is_final, message }: &Entry| Entry {
        is_final: *is_final,
        message: match compact(message.as_str()) {
            Cow::Borrowed(_) => message.clone(),
            Cow::Owned(json) => Message::trusted(message.id(), &json),
        },
    };
    let entries = chat.entries().iter().map(entry).collect();
    let state = chat.state().map(|state| Json::trusted(&compact(state.as_str())));
    Snapshot::new(Transcript { entries, state }, chat.cursors).with_metadata(chat.metadata)
}
