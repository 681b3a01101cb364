//! Sealed chats: in a folder, in memory, on real servers, and with the stock tools.

#[path = "../support/mod.rs"]
mod support;

mod damage;
mod features;
mod keys;
mod rekey;
mod stock;

use std::path::PathBuf;

use chatsnap::{
    Builder, Conversation, Entry, ErrorKind, Json, Key, Message, Metadata, PageOptions, Role,
    Scope, SnapshotStorage, TranscriptStorage,
};
use support::Bucket;
use tempfile::TempDir;

const SECRET: &str = "the-secret-word";

/// A folder, which each storage opens as another process would.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn builder(&self) -> Builder {
        SnapshotStorage::builder().url(self.0.path().to_str().unwrap()).environment([("", "")])
    }

    fn with(&self, keys: &[&Key]) -> SnapshotStorage {
        with(self.builder(), keys)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("{name}.json.zst"))
    }

    fn get(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }
}

fn in_bucket(bucket: &Bucket) -> Builder {
    let builder = SnapshotStorage::builder().url(bucket.url("chats")).client(bucket.client());
    builder.environment([("", "")])
}

fn with(builder: Builder, keys: &[&Key]) -> SnapshotStorage {
    let keys: Vec<Key> = keys.iter().copied().cloned().collect();
    if keys.is_empty() { builder } else { builder.keys(keys) }.build().unwrap()
}

fn is_sealed(object: &[u8]) -> bool {
    object.starts_with(b"age-encryption.org/v1\n")
}

fn user(id: &str) -> Message {
    Message::new(id, Role::User, SECRET)
}

fn title(text: &str) -> Metadata {
    Metadata::parse(&format!(r#"{{"title":"{text}"}}"#)).unwrap()
}

fn acme(chat_id: &str) -> Scope {
    Scope::new(chat_id).with_tenant("acme")
}

async fn open(
    storage: &SnapshotStorage,
    scope: impl Into<Scope>,
) -> chatsnap::Result<Conversation> {
    Conversation::open_in(storage.clone(), scope).await
}

/// Appends a message of this id, as an agent would.
async fn say(storage: &SnapshotStorage, scope: impl Into<Scope>, id: &str) -> Conversation {
    let mut chat = open(storage, scope).await.unwrap();
    chat.append(user(id));
    chat.set_state(Json::from_value(&SECRET).unwrap());
    chat.set_metadata(&title(SECRET)).unwrap();
    chat.save().await.unwrap();
    chat
}

/// A chat of `count` messages, each of which takes about 1 KB stored.
async fn fill(storage: &SnapshotStorage, scope: impl Into<Scope>, count: usize) -> Conversation {
    let (mut chat, mut random) = (open(storage, scope).await.unwrap(), fastrand::Rng::with_seed(1));
    for at in 0..count {
        let text: String = std::iter::repeat_with(|| random.alphanumeric()).take(1300).collect();
        chat.append(Message::new(&format!("m{at}"), Role::User, &text));
    }
    chat.save().await.unwrap();
    chat
}

fn joined(entries: &[Entry]) -> String {
    entries.iter().map(Entry::id).collect::<Vec<_>>().join(" ")
}

async fn ids(storage: &SnapshotStorage, scope: impl Into<Scope>) -> Result<String, ErrorKind> {
    open(storage, scope).await.map(|chat| joined(chat.entries())).map_err(|error| error.kind())
}

async fn newest(storage: &SnapshotStorage, scope: impl Into<Scope>) -> Result<String, ErrorKind> {
    let page = storage.load_page(&scope.into(), &PageOptions::newest(2)).await;
    page.map(|page| joined(&page.entries)).map_err(|error| error.kind())
}

#[track_caller]
fn kind<T>(result: chatsnap::Result<T>) -> ErrorKind {
    result.map(drop).unwrap_err().kind()
}
