//! Fuzz targets for each parser. The library's pure modules are compiled in directly, which reaches
//! their private parts and leaves the AWS SDK out.

// Only the parsers of these modules are used, and `text` is needed outside its parent as well.
#![allow(dead_code, unused_imports, unexpected_cfgs, clippy::duplicate_mod)]

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/format/mod.rs"]
mod format;
#[path = "../../src/storage/key.rs"]
mod key;
#[path = "../../src/backend/location.rs"]
mod location;
#[path = "../../src/format/text.rs"]
mod text;
#[path = "../../src/transcript/mod.rs"]
mod transcript;

use error::{Error, ErrorKind, Result};
use format::{Document, Frames, Header, Index};
use transcript::{page::Pager, *};

const LIMIT: usize = 1 << 20;

/// Stands in for the library's, which needs the AWS SDK.
struct Environment;

impl Environment {
    fn get(&self, _name: &str) -> Option<String> {
        Some("/home".into())
    }
}

fn damaged(cause: &str) -> Error {
    ErrorKind::Damaged.because(cause)
}

/// The index and the frames, whole and by page.
pub fn blob(data: &[u8]) {
    // The index's checksum is put right, or no mutation would get past it.
    let mut blob = data.to_vec();
    let end = blob.len();
    if let Some(len) = Index::len_at_end_of(&blob).filter(|len| (20..=end).contains(len)) {
        let checksum = crc32fast::hash(&blob[end - len..end - 12]);
        blob[end - 12..end - 8].copy_from_slice(&checksum.to_le_bytes());
    }
    let whole = format::decode(&blob, LIMIT).ok();
    let whole =
        whole.inspect(|whole| drop(whole.frames.draft(&whole.snapshot.transcript).compress()));
    let sound = whole.filter(|whole| whole.audit(&blob, LIMIT).is_ok());
    let Ok(index) = Index::parse(&blob, end, LIMIT) else { return };
    for options in
        [PageOptions::newest(1), PageOptions::newest(1).before("a2"), PageOptions::default()]
    {
        let pager = Pager { hashes: &index.hashes, options: &options };
        let span = index.locate(&pager.needed());
        let window = format::decode_entries(&index, &span, &blob[span.bytes.clone()]);
        let page = window
            .map(|window| pager.select(&window, span.first_entry, index.header.cursors.clone()));
        if let Some(sound) = &sound {
            assert_eq!(page.unwrap(), Page::of(&sound.snapshot, &options));
        }
    }
}

/// The plain formats and imported files. Whatever is accepted survives a save and a load.
pub fn plain(data: &[u8]) {
    drop(format::decode(data, LIMIT));
    let Ok(document) = Document::parse(data, LIMIT) else { return };
    let chat = &document.snapshot;
    assert_eq!(&Document::parse(&document.to_v2(), usize::MAX).unwrap().snapshot, chat);
    let frames = Frames::default().draft(&chat.transcript).compress().unwrap();
    let (cursors, metadata) = (chat.cursors.clone(), chat.metadata.clone());
    let header = Header { chat_id: "chat".into(), cursors, metadata, ..Header::default() };
    let blob = format::encode(&frames, header, usize::MAX).unwrap();
    assert_eq!(&format::decode(&blob, usize::MAX).unwrap().snapshot, chat);
}

/// A frame's lines, and a single message.
pub fn entries(data: &[u8]) {
    let Ok(input) = str::from_utf8(data) else { return };
    for count in 1..4 {
        drop(text::read_entries(input, count));
    }
    let Ok(message) = Message::parse(input) else { return };
    let _ = (message.text(), message.role(), shape::is_blank_answer(&message));
    let _ = shape::belongs_to_previous(&message, &message);
    assert_eq!(Message::parse(&json::compact(message.as_str())).unwrap().id(), message.id());
    if let Some(settled) = shape::settle_partial(message.clone()) {
        assert_eq!(Message::parse(settled.as_str()).unwrap(), settled);
    }
    let entries = [Entry::partial(message.clone()), Entry::finished(message)];
    let mut frame = Vec::new();
    text::write_entries(&entries, true, &mut frame);
    assert_eq!(text::read_entries(str::from_utf8(&frame).unwrap(), 2).unwrap(), entries);
}

/// Key segments, storage URLs and page cursors.
pub fn names(data: &[u8]) {
    let Ok(input) = str::from_utf8(data) else { return };
    drop(location::Location::parse(input, &Environment));
    for keys in [true, false].map(|mark_capitals| key::Keys { mark_capitals }) {
        drop((keys.chat_name(input), keys.tenant_name(input)));
        if let Ok(segment) = keys.chat(None, input) {
            let name = keys.chat_name(&segment).unwrap();
            assert!(name == key::Name::Hashed || name == key::Name::Known(input.into()));
        }
    }
    // With the input's words as ids, paging visits each entry once.
    let messages = input.split(' ').take(12).map(|id| Message::new(id, Role::User, ""));
    let chat = Snapshot::new(messages.collect(), Cursors::default());
    Page::of(&chat, &PageOptions::newest(1).before(input));
    let mut options = PageOptions::newest(1);
    for (at, entry) in chat.entries().iter().enumerate().rev() {
        let page = Page::of(&chat, &options);
        assert_eq!(
            (&page.entries[..], page.next_cursor.is_some()),
            (std::slice::from_ref(entry), at > 0)
        );
        options.before = page.next_cursor;
    }
}
