use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{Change, Entry, Transcript};

/// The changes that turn `from` into `to`: for distinct ids, [`reduce`](crate::reduce) gives `to`.
///
/// A turn is two puts, an undo one `truncateAfter`, a regenerate a `truncateAfter` and a put.
pub fn diff(from: &Transcript, to: &Transcript) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut shared = 0;
    for (old, new) in from.entries.iter().zip(&to.entries) {
        if old != new {
            if old.id() != new.id() {
                break;
            }
            changes.push(new.clone().into());
        }
        shared += 1;
    }
    match from.entries[..shared].last() {
        _ if shared == from.entries.len() => {}
        Some(last) => changes.push(Change::TruncateAfter { after_id: last.id().into() }),
        None => {
            changes.extend(from.entries.iter().map(|old| Change::Remove { id: old.id().into() }))
        }
    }
    changes.extend(to.entries[shared..].iter().cloned().map(Change::from));
    if from.state != to.state {
        changes.push(Change::State { value: to.state.clone() });
    }
    changes
}

/// What was last saved. It advances only when a save succeeds, so a failed save folds into the next.
#[derive(Clone, Debug, Default)]
pub struct Shadow {
    saved: Arc<Transcript>,
    /// What the last unconfirmed save held. The storage may have applied it all the same.
    unconfirmed: Option<Arc<Transcript>>,
    /// The ids that unconfirmed saves put.
    unconfirmed_ids: BTreeSet<String>,
}

impl Shadow {
    /// A shadow of a transcript that was just loaded or saved.
    pub fn new(saved: Arc<Transcript>) -> Self {
        Self { saved, ..Self::default() }
    }

    /// The changes for a save of `next`. Call [`confirm`](Self::confirm) once it has succeeded.
    pub fn begin(&mut self, next: &Arc<Transcript>) -> Vec<Change> {
        let mut changes = Vec::new();
        if self.unconfirmed.replace(Arc::clone(next)).is_some() {
            let kept: HashSet<&str> = next.entries.iter().map(Entry::id).collect();
            let undone = self.unconfirmed_ids.iter().filter(|id| !kept.contains(id.as_str()));
            changes.extend(undone.map(|id| Change::Remove { id: id.clone() }));
        }
        changes.extend(diff(&self.saved, next));
        self.unconfirmed_ids.extend(changes.iter().filter_map(|change| match change {
            Change::Put { message, .. } => Some(message.id().to_owned()),
            _ => None,
        }));
        changes
    }

    /// Records that the save last begun has succeeded.
    pub fn confirm(&mut self) {
        if let Some(saved) = self.unconfirmed.take() {
            *self = Self::new(saved);
        }
    }
}
