//! The links, loads, front ends and settings that people have, each imitated on loopback.

#[path = "../support/mod.rs"]
mod support;

mod burst;
mod credentials;
mod front_ends;
mod relay;
mod settings;
mod slow;
mod tls;
mod vendors;

use chatsnap::{Builder, Conversation, Message, Result, Role, Scope, SnapshotStorage};
use support::{Bucket, Proxy, Server};

/// With nothing of this process's environment, as an application would be set up for `endpoint`.
fn builder(bucket: &Bucket, endpoint: &str) -> Builder {
    SnapshotStorage::builder().url(bucket.url("chats")).environment(support::env(endpoint))
}

fn through(bucket: &Bucket, endpoint: &str) -> SnapshotStorage {
    builder(bucket, endpoint).build().unwrap()
}

/// A bucket on MinIO, and a proxy in front of it.
async fn rig() -> (Bucket, Proxy) {
    let bucket = Server::Minio.bucket().await;
    let proxy = bucket.proxy().await;
    (bucket, proxy)
}

/// Loads the chat, appends a message and saves.
async fn say(storage: &SnapshotStorage, scope: impl Into<Scope>, text: &str) -> Result<()> {
    let mut chat = Conversation::open_in(storage.clone(), scope).await?;
    chat.append(Message::new(&uuid::Uuid::new_v4().to_string(), Role::User, text));
    chat.save().await.map(drop)
}

/// The texts of the chat's messages.
async fn said(storage: &SnapshotStorage, scope: impl Into<Scope>) -> Vec<String> {
    let chat = storage.export(&scope.into()).await.unwrap().snapshot;
    chat.entries().iter().map(|entry| entry.message.text()).collect()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: chatsnap::ErrorKind, words: &str) {
    let Err(error) = outcome else { panic!("expected an error that says {words:?}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
