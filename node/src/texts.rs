//! A transcript that JavaScript has sent or received, which its next save may refer to instead of
//! sending the same texts again.

use std::{
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use chatsnap::{Entry, Json, Message, Transcript};
use napi_derive::napi;

use crate::error::to_js;

#[napi]
#[derive(Default)]
pub struct Texts {
    held: Mutex<Held>,
    /// Where the items of the state's lists are in its text.
    state_items: Vec<Range<usize>>,
}

#[derive(Default)]
struct Held {
    /// Weak, so that the storage's cache alone decides how long it stays in memory.
    transcript: Weak<Transcript>,
    unsaved: Option<Arc<Transcript>>,
}

/// A list, told in terms of the one before it.
#[napi(object, object_to_js = false)]
pub struct Patch {
    pub spans: Vec<Span>,
    /// The JSON of the items that are new, in order.
    pub fresh: Vec<String>,
}

/// The next `count` items: those from `start` in the previous list or, without one, fresh ones.
#[napi(object, object_to_js = false)]
pub struct Span {
    pub start: Option<u32>,
    pub count: u32,
}

#[napi(object, object_to_js = false)]
pub struct TranscriptPatch {
    pub messages: Patch,
    /// The positions of the entries that are not final.
    pub partial: Vec<u32>,
    /// The state's JSON, cut wherever a list was taken out.
    pub state_outline: Vec<String>,
    /// The length of each of those lists.
    pub state_lengths: Vec<u32>,
    /// Their items, end to end.
    pub state_items: Patch,
}

#[napi]
impl Texts {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// The transcript after `patch`, for one save. `null` if it refers to texts that have gone.
    #[napi]
    pub fn patched(&self, patch: TranscriptPatch) -> napi::Result<Option<Texts>> {
        let previous = self.held().transcript.upgrade().unwrap_or_default();
        let old_state = previous.state.as_ref().map_or("", Json::as_str);
        let old_item = |at: usize| old_state.get(self.state_items.get(at)?.clone());
        let old_message = |at: usize| Some(Ok(previous.entries.get(at)?.message.clone()));
        let messages = patch.messages.apply(old_message, Message::parse);
        let (Some(messages), Some(items)) = (messages, patch.state_items.apply(old_item, |t| t))
        else {
            return Ok(None);
        };
        let entries = messages.into_iter().map(|message| message.map(Entry::finished));
        let mut entries: Vec<Entry> = entries.collect::<Result<_, _>>().map_err(to_js)?;
        for at in patch.partial {
            entries.get_mut(at as usize).into_iter().for_each(|entry| entry.is_final = false);
        }
        let (state, state_items) = join(&patch.state_outline, &patch.state_lengths, &items);
        let state = (state != "null").then(|| Json::parse(&state)).transpose().map_err(to_js)?;
        let transcript = Arc::new(Transcript { entries, state });
        let held = Held { transcript: Arc::downgrade(&transcript), unsaved: Some(transcript) };
        Ok(Some(Self { held: Mutex::new(held), state_items }))
    }

    pub(crate) fn loaded(&self, transcript: &Arc<Transcript>) {
        self.held().transcript = Arc::downgrade(transcript);
    }

    pub(crate) fn take_unsaved(&self) -> Option<Arc<Transcript>> {
        self.held().unsaved.take()
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Patch {
    fn apply<'a, T>(
        &'a self,
        old: impl Fn(usize) -> Option<T>,
        read: impl Fn(&'a str) -> T,
    ) -> Option<Vec<T>> {
        let mut list = Vec::with_capacity(self.spans.iter().map(|span| span.count as usize).sum());
        let mut fresh = self.fresh.iter();
        for Span { start, count } in &self.spans {
            for offset in 0..*count {
                list.push(match start {
                    Some(start) => old((start + offset) as usize)?,
                    None => read(fresh.next()?),
                });
            }
        }
        Some(list)
    }
}

/// The state's text, and where each item is in it.
fn join(outline: &[String], lengths: &[u32], items: &[&str]) -> (String, Vec<Range<usize>>) {
    let (mut pieces, mut items) = (outline.iter(), items.iter());
    let (mut text, mut places) = (pieces.next().cloned().unwrap_or_default(), Vec::new());
    for (after, &len) in pieces.zip(lengths) {
        text.push('[');
        for (at, item) in items.by_ref().take(len as usize).enumerate() {
            text.extend([if at == 0 { "" } else { "," }, item]);
            places.push(text.len() - item.len()..text.len());
        }
        text.extend(["]", after]);
    }
    (text, places)
}
