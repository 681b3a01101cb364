//! Finds text in messages.

use super::{Outcomes, Selection, list::Depth};
use crate::{
    error::{ErrorKind, Result},
    storage::snapshot::{SnapshotStorage, compute},
    transcript::Entry,
};

/// What to look for in the messages' [text](crate::Message::text).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search {
    text: String,
    ignores_case: bool,
}

/// A line of a message that holds the text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// The message's id, or `""` if it has none.
    pub message_id: String,
    /// The message's place in the chat, from 0.
    pub position: usize,
    /// The whole line.
    pub line: String,
    /// How many of the line's characters come before the text.
    pub column: usize,
}

impl Search {
    /// Looks for just these characters, which must be some, and on one line.
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() || text.contains('\n') {
            return Err(
                ErrorKind::Invalid.because("the text to find must be one line, and not empty")
            );
        }
        Ok(Self { text: text.to_owned(), ignores_case: false })
    }

    /// Takes capital and small letters for the same.
    #[must_use]
    pub fn ignoring_case(self) -> Self {
        Self { text: folded(&self.text), ignores_case: true }
    }

    fn in_entries(&self, entries: &[Entry]) -> Vec<Found> {
        let mut found = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            found.extend(entry.message.text().lines().filter_map(|line| {
                let column = self.column_in(line)?;
                Some(Found { message_id: entry.id().into(), position, line: line.into(), column })
            }));
        }
        found
    }

    fn column_in(&self, line: &str) -> Option<usize> {
        let folded = self.ignores_case.then(|| folded(line));
        let line = folded.as_deref().unwrap_or(line);
        let at = memchr::memmem::find(line.as_bytes(), self.text.as_bytes())?;
        Some(line[..at].chars().count())
    }
}

/// Character for character, so columns stay. The way through capitals makes `ς` and `σ` one.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let fold = |c: char| {
        let mut capitals = c.to_uppercase();
        let capital = capitals.next().filter(|_| capitals.len() == 0).unwrap_or(c);
        capital.to_lowercase().next().unwrap_or(c)
    };
    text.chars().map(fold).collect()
}

impl SnapshotStorage {
    /// Reads each chat, and gives the lines that `search` finds in it, however JSON spells them.
    pub fn grep(&self, selection: &Selection, search: &Search) -> Outcomes<'_, Vec<Found>> {
        let search = search.clone();
        self.for_each(self.objects(selection, Depth::Current), move |chat| {
            let search = search.clone();
            async move {
                let chat = self.existing(&chat.key).await?.1.snapshot;
                let len = chat.messages().map(|message| message.as_str().len()).sum();
                compute(len, move || Ok(Some(search.in_entries(chat.entries())))).await
            }
        })
    }
}
