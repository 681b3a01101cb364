use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use super::{Change, Entry, Transcript};

/// The changes that turn `from` into `to`: for distinct ids, [`reduce`](crate::reduce) gives `to`,
/// and so does applying them twice.
///
/// A turn is two puts, an undo one `truncateAfter`, a regenerate a `truncateAfter` and a put.
pub fn diff(from: &Transcript, to: &Transcript) -> Vec<Change> {
    Doubt::default().changes(from, to)
}

/// What was last saved. It advances only when a save succeeds, so a failed save folds into the next.
#[derive(Clone, Debug, Default)]
pub struct Shadow {
    saved: Arc<Transcript>,
    /// The save last begun, until it is confirmed.
    begun: Option<Arc<Transcript>>,
    doubt: Doubt,
}

impl Shadow {
    /// A shadow of a transcript that was just loaded or saved.
    pub fn new(saved: Arc<Transcript>) -> Self {
        Self { saved, ..Self::default() }
    }

    /// The changes for a save of `next`. Call [`confirm`](Self::confirm) once it has succeeded.
    ///
    /// They are right whether or not the storage applied the saves that failed.
    pub fn begin(&mut self, next: &Arc<Transcript>) -> Vec<Change> {
        if let Some(failed) = self.begun.replace(Arc::clone(next)) {
            self.doubt.add(&self.saved, failed);
        }
        self.doubt.changes(&self.saved, next)
    }

    /// Records that the save last begun has succeeded.
    pub fn confirm(&mut self) {
        if let Some(saved) = self.begun.take() {
            *self = Self::new(saved);
        }
    }
}

/// Where a storage may differ from the shadow, as a save that fails may have been applied.
#[derive(Clone, Debug, Default)]
struct Doubt {
    /// How many of the shadow's entries are surely in place, if not all.
    intact: Option<usize>,
    /// The ids that may have been put.
    put: BTreeSet<String>,
    state: bool,
    /// The last failed save, and whether each one only added to the one before.
    last: Option<(Arc<Transcript>, bool)>,
}

impl Doubt {
    fn add(&mut self, saved: &Transcript, failed: Arc<Transcript>) {
        let shared = same_ids_len(&saved.entries, &failed.entries);
        self.intact = Some(self.intact.map_or(shared, |intact| intact.min(shared)));
        let differs = |&(at, entry): &(usize, &Entry)| at >= shared || saved.entries[at] != *entry;
        self.put.extend(
            failed.entries.iter().enumerate().filter(differs).map(|(_, entry)| entry.id().into()),
        );
        self.state |= failed.state != saved.state;
        let grows = self.grows_into(saved, &failed);
        self.last = Some((failed, grows));
    }

    /// Whether `next` begins with all that the storage may hold.
    fn grows_into(&self, saved: &Transcript, next: &Transcript) -> bool {
        let (last, grew) = self.last.as_ref().map_or((saved, true), |(last, grew)| (last, *grew));
        grew && same_ids_len(&last.entries, &next.entries) == last.entries.len()
    }

    fn changes(&self, from: &Transcript, to: &Transcript) -> Vec<Change> {
        let shared =
            same_ids_len(&from.entries, &to.entries).min(self.intact.unwrap_or(usize::MAX));
        let (kept, added) = to.entries.split_at(shared);
        let differs = |(new, old): &(&Entry, &Entry)| {
            new != old || (!self.put.is_empty() && self.put.contains(new.id()))
        };
        let edits = kept.iter().zip(&from.entries).filter(differs);
        let mut changes: Vec<Change> = edits.map(|(new, _)| new.clone().into()).collect();

        let grows = if self.last.is_some() {
            self.grows_into(from, to)
        } else {
            shared == from.entries.len()
        };
        match kept.last() {
            _ if grows => {}
            Some(last) => changes.push(Change::TruncateAfter { after_id: last.id().into() }),
            None => changes.extend(self.removals(from, to)),
        }
        changes.extend(added.iter().cloned().map(Change::from));
        if self.state || from.state != to.state {
            changes.push(Change::State { value: to.state.clone() });
        }
        changes
    }

    /// Clears the way for a transcript that has no first entry in common with the stored one.
    fn removals(&self, from: &Transcript, to: &Transcript) -> Vec<Change> {
        let mut ids: Vec<&str> = from.entries.iter().map(Entry::id).collect();
        ids.extend(self.put.iter().map(String::as_str));
        // On a second application an id that is removed and put again moves to the end, so the
        // new ids after it have to move too. The SDK's diff leaves these out, and then reorders.
        let old: HashSet<&str> = ids.iter().copied().collect();
        let after_first_old = to.entries.iter().map(Entry::id).skip_while(|id| !old.contains(id));
        ids.extend(after_first_old.filter(|id| !old.contains(id)));
        ids.into_iter().map(|id| Change::Remove { id: id.into() }).collect()
    }
}

/// How many leading entries have the same ids.
fn same_ids_len(a: &[Entry], b: &[Entry]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b || a.id() == b.id()).count()
}
