//! What a load hands to JavaScript, in the form that V8 parses fastest.

use chatsnap::{Cursors, Entry, Json, Message};
use napi_derive::napi;

/// Strings of about this size are allocated in V8's young generation, where they die cheaply.
const CHUNK_LEN: usize = 64 << 10;
/// Escapes can triple a text, and no string in V8 has more than 2^29 characters.
const MOST_ESCAPED: usize = 64 << 20;

#[napi(object, object_from_js = false)]
pub struct Loaded {
    /// JSON arrays which, end to end, hold the messages.
    pub chunks: Vec<String>,
    /// The positions of the entries that are not final.
    pub partial: Vec<u32>,
    pub state: Option<String>,
    pub last_out_event_id: Option<String>,
    pub last_in_event_id: Option<String>,
    pub next_cursor: Option<String>,
}

impl Loaded {
    pub fn of(entries: &[Entry], state: Option<&Json>, cursors: Cursors) -> Self {
        let chunks = chunks(entries.iter().map(|entry| &entry.message));
        let state = state.map(|state| {
            let mut text = String::with_capacity(state.as_str().len());
            push_ascii(&mut text, state.as_str());
            text
        });
        let partial = (0..).zip(entries).filter(|(_, entry)| !entry.is_final).map(|(at, _)| at);
        Self {
            chunks,
            partial: partial.collect(),
            state,
            last_out_event_id: cursors.last_out_event_id,
            last_in_event_id: cursors.last_in_event_id,
            next_cursor: None,
        }
    }
}

/// JSON arrays which, end to end, hold the messages.
pub fn chunks<'a>(messages: impl Iterator<Item = &'a Message>) -> Vec<String> {
    let (mut chunks, mut messages) = (Vec::new(), messages.map(Message::as_str).peekable());
    while messages.peek().is_some() {
        let mut chunk = String::with_capacity(CHUNK_LEN + CHUNK_LEN / 4);
        while let Some(message) = messages.next_if(|_| chunk.len() < CHUNK_LEN) {
            chunk.push(if chunk.is_empty() { '[' } else { ',' });
            push_ascii(&mut chunk, message);
        }
        chunks.push(chunk + "]");
    }
    chunks
}

/// Appends `json` with all but ASCII escaped. V8 copies ASCII, whereas one other character makes it
/// decode the whole text, slowly and on the event loop.
fn push_ascii(out: &mut String, mut json: &str) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    if json.len() > MOST_ESCAPED {
        return out.push_str(json);
    }
    while !json.is_empty() {
        let (ascii, rest) = json.split_at(ascii_len(json.as_bytes()));
        let (other, rest) =
            rest.split_at(rest.bytes().position(|byte| byte.is_ascii()).unwrap_or(rest.len()));
        out.push_str(ascii);
        for unit in other.encode_utf16() {
            out.push_str("\\u");
            out.extend([12, 8, 4, 0].map(|shift| char::from(HEX[usize::from(unit >> shift & 15)])));
        }
        json = rest;
    }
}

fn ascii_len(bytes: &[u8]) -> usize {
    let blocks = bytes.as_chunks::<32>().0.iter().take_while(|block| block.is_ascii()).count();
    32 * blocks + bytes[32 * blocks..].iter().take_while(|byte| byte.is_ascii()).count()
}
