//! The operations of the library, on a folder and on real servers, with races and faults.

#[path = "../support/mod.rs"]
mod support;

mod copy;
mod doctor;
mod encryption;
mod erase;
mod ledger;
mod lines;
mod list;
mod recent;
mod recover;
mod restore_at;
mod sync;
mod versions;

use chatsnap::{Builder, Conversation, Message, Role, Scope, Selection, SnapshotStorage};
use futures_util::TryStreamExt;
use support::{Bucket, Proxy, next_second, results};
use tempfile::TempDir;

fn folder() -> (TempDir, SnapshotStorage) {
    let folder = tempfile::tempdir().unwrap();
    let storage = SnapshotStorage::open(folder.path().to_str().unwrap()).unwrap();
    (folder, storage)
}

fn builder(bucket: &Bucket) -> Builder {
    SnapshotStorage::builder().url(bucket.url("chats")).client(bucket.client())
}

fn direct(bucket: &Bucket) -> SnapshotStorage {
    builder(bucket).build().unwrap()
}

async fn proxied(bucket: &Bucket) -> (Proxy, SnapshotStorage) {
    let proxy = bucket.proxy().await;
    let storage = builder(bucket).client(proxy.client()).build().unwrap();
    (proxy, storage)
}

/// Appends a message of this id, as an agent would.
async fn say(storage: &SnapshotStorage, scope: impl Into<Scope>, id: &str) -> Conversation {
    let mut chat = Conversation::open_in(storage.clone(), scope).await.unwrap();
    chat.append(Message::new(id, Role::User, "hello"));
    chat.save().await.unwrap();
    chat
}

async fn message_ids(storage: &SnapshotStorage, scope: impl Into<Scope>) -> Vec<String> {
    let chat = storage.export(&scope.into()).await.unwrap().snapshot;
    chat.entries().iter().map(|entry| entry.id().to_owned()).collect()
}

async fn chat_ids(storage: &SnapshotStorage, selection: Selection) -> Vec<String> {
    let ids = storage.list(&selection).map_ok(|chat| chat.chat_id).try_collect().await;
    let mut ids: Vec<String> = ids.unwrap();
    ids.sort();
    ids
}

fn acme(chat_id: &str) -> Scope {
    Scope::new(chat_id).with_tenant("acme")
}
