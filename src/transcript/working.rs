//! A transcript that is edited here and shared, unchanged, with whatever has saved it.

use std::{
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{Transcript, common_len};

/// The copy whose turn is next. Clones share it, so it outlasts a conversation that serves one request.
#[derive(Clone, Default)]
pub(crate) struct Spare(Arc<Mutex<Arc<Transcript>>>);

impl Spare {
    fn lock(&self) -> MutexGuard<'_, Arc<Transcript>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Copy on write, with two copies that take turns. A plain `Arc::make_mut` would touch the count of
/// every message twice a turn; bringing the earlier copy up to date touches only the new ones.
pub(crate) struct Working {
    current: Arc<Transcript>,
    earlier: Spare,
}

impl Working {
    pub fn new(current: Arc<Transcript>, earlier: Spare) -> Self {
        Self { current, earlier }
    }

    pub fn make_mut(&mut self) -> &mut Transcript {
        if Arc::get_mut(&mut self.current).is_none() {
            let mut earlier = self.earlier.lock();
            let mut copy = Arc::into_inner(std::mem::take(&mut *earlier)).unwrap_or_default();
            let Transcript { entries, state } = &*self.current;
            let shared = common_len(&copy.entries, entries);
            copy.entries.truncate(shared);
            // Room for some turns: left to itself, the list would double.
            if copy.entries.capacity() < entries.len() + 4 {
                copy.entries.reserve_exact(entries.len() - shared + 4 + entries.len() / 32);
            }
            copy.entries.extend_from_slice(&entries[shared..]);
            copy.state.clone_from(state);
            *earlier = std::mem::replace(&mut self.current, Arc::new(copy));
        }
        Arc::make_mut(&mut self.current)
    }

    /// Once the edits are saved, lets go of all that the earlier copy alone keeps alive.
    pub fn release(&mut self) {
        if let Some(earlier) = Arc::get_mut(&mut self.earlier.lock()) {
            earlier.state = None;
            let shared = common_len(&earlier.entries, &self.current.entries);
            earlier.entries.truncate(shared);
            earlier.entries.shrink_to(self.current.entries.len() * 17 / 16 + 8);
        }
    }
}

impl Deref for Working {
    type Target = Arc<Transcript>;

    fn deref(&self) -> &Arc<Transcript> {
        &self.current
    }
}
