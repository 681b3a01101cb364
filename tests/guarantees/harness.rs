//! Chats written as words: `a1` is a message, `a1'` an edit of it, and `a1?` a partial.

use std::{path::PathBuf, sync::Arc, time::Duration};

use chatsnap::{
    Builder, Changeset, Cursors, Entry, Json, Message, Reason, Result, Role, SaveContext, Scope,
    Snapshot, SnapshotStorage, Transcript, TranscriptStorage, Writer,
};
use tempfile::TempDir;

use crate::support::{Bucket, Proxy, Server};

pub const CHAT: &str = "chat";
pub const KEY: &str = "chats/chat.json.zst";
/// So long that a loaded machine causes no retry, which would upset a count of requests.
pub const PATIENT: Duration = Duration::from_secs(120);

/// A bucket, and a storage that reaches it through a proxy.
pub struct Rig {
    pub bucket: Bucket,
    pub proxy: Proxy,
    pub storage: SnapshotStorage,
}

impl Rig {
    pub async fn new(server: Server) -> Self {
        let bucket = server.bucket().await;
        let proxy = bucket.proxy().await;
        let storage = builder(&bucket).client(proxy.client()).build().unwrap();
        Self { bucket, proxy, storage }
    }

    /// With `words` stored, the server's conditional writes tested, and no request on record.
    pub async fn with(server: Server, words: &str) -> Self {
        let rig = Self::new(server).await;
        Run::blind(&rig.storage).save(words).await;
        rig.proxy.take_requests();
        rig
    }

    /// Another storage through the proxy, with connections of its own.
    pub fn with_timeout(&self, timeout: Duration) -> SnapshotStorage {
        builder(&self.bucket).client(self.proxy.client()).timeout(timeout).build().unwrap()
    }

    /// A storage that the proxy's faults do not touch.
    pub fn direct(&self) -> SnapshotStorage {
        builder(&self.bucket).client(self.bucket.client()).build().unwrap()
    }

    pub async fn stored(&self) -> String {
        stored(&self.direct()).await
    }

    /// The methods of the requests since the last call.
    pub fn methods(&self) -> String {
        let methods: Vec<_> =
            self.proxy.take_requests().into_iter().map(|sent| sent.method).collect();
        methods.join(" ")
    }
}

pub fn builder(bucket: &Bucket) -> Builder {
    SnapshotStorage::builder().url(bucket.url("chats")).timeout(PATIENT)
}

/// A storage in a folder, for what does not depend on a server.
pub struct Disk {
    pub folder: TempDir,
    pub storage: SnapshotStorage,
}

impl Disk {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let storage = SnapshotStorage::builder().url(folder.path().to_str().unwrap());
        Self { storage: storage.timeout(PATIENT).build().unwrap(), folder }
    }

    pub async fn with(words: &str) -> Self {
        let disk = Self::new();
        Run::blind(&disk.storage).save(words).await;
        disk
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("chat.json.zst")
    }

    pub async fn stored(&self) -> String {
        stored(&self.storage).await
    }
}

/// One run of an agent: a writer, and the state and cursors that its saves carry.
pub struct Run {
    pub storage: SnapshotStorage,
    pub scope: Scope,
    pub writer: Writer,
    pub state: Option<Json>,
    pub cursors: Cursors,
}

impl Run {
    /// A run that has not loaded the chat.
    pub fn blind(storage: &SnapshotStorage) -> Self {
        let (writer, state, cursors) = Default::default();
        Self { storage: storage.clone(), scope: CHAT.into(), writer, state, cursors }
    }

    pub async fn open(storage: &SnapshotStorage) -> Self {
        let mut run = Self::blind(storage);
        run.load().await.unwrap();
        run
    }

    pub async fn load(&mut self) -> Result<Snapshot> {
        let chat = self.storage.load(&self.scope, &mut self.writer).await?;
        (self.state, self.cursors) = (chat.state().cloned(), chat.cursors.clone());
        Ok(chat)
    }

    pub fn with_state(&mut self, state: &str) -> &mut Self {
        self.state = Json::parse(state).ok().filter(|_| state != "null");
        self
    }

    pub fn in_chat(&mut self, chat_id: &str) -> &mut Self {
        self.scope = chat_id.into();
        self
    }

    pub fn at(&mut self, cursor: u32) -> &mut Self {
        self.cursors = cursors(cursor);
        self
    }

    pub async fn save(&mut self, words: &str) {
        self.try_save(words).await.unwrap();
    }

    pub async fn try_save(&mut self, words: &str) -> Result<()> {
        self.save_entries(entries(words)).await
    }

    pub async fn save_entries(&mut self, entries: Vec<Entry>) -> Result<()> {
        let transcript = Arc::new(Transcript { entries, state: self.state.clone() });
        let cursors = self.cursors.clone();
        let changeset =
            Changeset::new(Reason::TurnComplete, Vec::new(), transcript).with_cursors(cursors);
        self.storage.save(&SaveContext::new(self.scope.clone()), &changeset, &mut self.writer).await
    }
}

pub fn cursors(at: u32) -> Cursors {
    Cursors {
        last_out_event_id: Some(format!("out{at}")),
        last_in_event_id: Some(format!("in{at}")),
    }
}

pub fn entries(words: &str) -> Vec<Entry> {
    let entry = |word: &str| {
        let message = Message::new(word.trim_end_matches(['\'', '?']), Role::User, word);
        Entry { is_final: !word.ends_with('?'), message }
    };
    words.split_whitespace().map(entry).collect()
}

pub fn words(entries: &[Entry]) -> String {
    entries.iter().map(|entry| entry.message.text()).collect::<Vec<_>>().join(" ")
}

pub async fn load(storage: &SnapshotStorage) -> Snapshot {
    Run::blind(storage).load().await.unwrap()
}

pub async fn stored(storage: &SnapshotStorage) -> String {
    words(load(storage).await.entries())
}

pub async fn stored_state(storage: &SnapshotStorage) -> String {
    load(storage).await.state().map_or("null", Json::as_str).to_owned()
}

/// Seeded letters and digits, which compress to three quarters of their size.
pub fn noise(seed: u64, len: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.alphanumeric()).collect()
}

/// `count` messages of `len` bytes of noise each.
pub fn bulk(count: u64, len: usize) -> Vec<Entry> {
    let message = |n| Message::new(&format!("m{n}"), Role::User, &noise(n, len));
    (0..count).map(message).map(Entry::finished).collect()
}
