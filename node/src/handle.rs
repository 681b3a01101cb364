//! One run's writer, and the texts that its next save may refer to instead of sending them again.

use std::sync::Arc;

use chatsnap::{Entry, Error, ErrorKind, Json, Message, Result, Transcript, Writer};
use napi::tokio::sync::{Mutex, MutexGuard};
use napi_derive::napi;

#[napi]
#[derive(Default)]
pub struct Handle {
    pub(crate) held: Mutex<Held>,
}

#[derive(Default)]
pub(crate) struct Held {
    pub writer: Writer,
    /// The messages last loaded or passed to a save, whether or not that save succeeded.
    pub messages: Vec<Message>,
    state_items: Vec<Arc<str>>,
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
impl Handle {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Roughly the bytes that it holds. Call it only between saves.
    #[napi]
    pub fn memory_len(&self) -> napi::Result<f64> {
        let held = self.idle()?;
        let state: usize = held.state_items.iter().map(|item| size_of_val(item) + item.len()).sum();
        Ok((held.writer.memory_len() + size_of_val(held.messages.as_slice()) + state) as f64)
    }

    /// Gives up nearly all the memory. Call it only between saves.
    #[napi]
    pub fn shrink(&self) -> napi::Result<()> {
        let mut held = self.idle()?;
        held.writer.shrink();
        (held.messages, held.state_items) = (Vec::new(), Vec::new());
        Ok(())
    }

    fn idle(&self) -> napi::Result<MutexGuard<'_, Held>> {
        self.held.try_lock().map_err(|_| napi::Error::from_reason("the handle is in use"))
    }
}

impl Held {
    pub fn apply(&mut self, patch: TranscriptPatch) -> Result<Transcript> {
        // Taken first: after a failure, later patches must fail too and not use the wrong list.
        let messages = std::mem::take(&mut self.messages);
        let state_items = std::mem::take(&mut self.state_items);
        self.messages = patch.messages.apply(&messages, Message::parse)?;
        self.state_items = patch.state_items.apply(&state_items, |text| Ok(text.into()))?;

        let mut entries: Vec<Entry> = self.messages.iter().cloned().map(Entry::finished).collect();
        for at in patch.partial {
            entries.get_mut(at as usize).ok_or_else(out_of_step)?.is_final = false;
        }
        let state = self.state_text(&patch.state_outline, &patch.state_lengths)?;
        let state = (state != "null").then(|| Json::parse(&state)).transpose()?;
        Ok(Transcript { entries, state })
    }

    fn state_text(&self, outline: &[String], lengths: &[u32]) -> Result<String> {
        let (first, rest) = outline.split_first().ok_or_else(out_of_step)?;
        let (mut text, mut items) = (first.clone(), self.state_items.as_slice());
        for (after, &len) in rest.iter().zip(lengths) {
            let list = items.split_off(..len as usize).ok_or_else(out_of_step)?;
            text.extend(["[", &list.join(","), "]", after]);
        }
        Ok(text)
    }
}

impl Patch {
    fn apply<T: Clone>(self, previous: &[T], parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        let mut list = Vec::with_capacity(self.spans.iter().map(|span| span.count as usize).sum());
        let mut fresh = self.fresh.into_iter();
        for Span { start, count } in self.spans {
            if let Some(start) = start {
                let kept = previous.get(start as usize..start as usize + count as usize);
                list.extend_from_slice(kept.ok_or_else(out_of_step)?);
            } else {
                for _ in 0..count {
                    list.push(parse(&fresh.next().ok_or_else(out_of_step)?)?);
                }
            }
        }
        Ok(list)
    }
}

fn out_of_step() -> Error {
    Error::new(ErrorKind::Other, "the save refers to one that was not read; save again")
}
