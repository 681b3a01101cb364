//! The library, through its public interface.

mod after_deletion;
mod conformance;
mod conversation;
mod corpus;
mod format;
mod requests;
mod seam;
mod shapes;
#[path = "../support/mod.rs"]
mod support;
mod writers;

use chatsnap::{Message, Role, SnapshotStorage};
use tempfile::TempDir;

fn folder() -> (TempDir, SnapshotStorage) {
    let folder = tempfile::tempdir().unwrap();
    let storage = SnapshotStorage::open(folder.path().to_str().unwrap()).unwrap();
    (folder, storage)
}

/// A storage in `bucket`, reached at `endpoint`: the server's or a proxy's.
fn through(bucket: &support::Bucket, endpoint: &str) -> SnapshotStorage {
    SnapshotStorage::builder()
        .url(bucket.url("chats"))
        .client(support::client(endpoint))
        .build()
        .unwrap()
}

/// An assistant's message if `id` begins with `a`, else a user's.
fn message(id: &str) -> Message {
    Message::new(id, if id.starts_with('a') { Role::Assistant } else { Role::User }, id)
}

/// Seeded text that compresses about as well as prose.
fn prose(seed: u64, len: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = String::new();
    while text.len() < len {
        let mut word = fastrand::Rng::with_seed(2000_f64.powf(random.f64()) as u64);
        text.extend((0..word.usize(2..9)).map(|_| word.lowercase()).chain([' ']));
    }
    text
}

fn ids<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    messages.into_iter().map(Message::id).collect::<Vec<_>>().join(" ")
}
