//! The calls that an agent or an operator makes, on the real storage.

use std::{
    rc::Rc,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture};

use super::{
    agent::Agent,
    chat::{Chat, HISTORY, Note},
    link::Link,
};
use crate::{
    error::{Error, Result},
    operations::Selection,
    storage::{
        DEFAULT_SIZE_LIMIT, Force, Runs, SaveContext, Scope, SnapshotStorage, TranscriptStorage,
        Writer, snapshot::cache::Cache,
    },
    transcript::{Changeset, Page, PageOptions, Reason, SaveReport, Snapshot, diff},
};

const KEY: &str = "chat.json.zst";

/// A design that the oracle has to catch. All but the first are those of release 0.1.0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    IgnoresConditions,
    /// What a writer has seen goes with the cache.
    ForgetsWhenEvicted,
    /// A deleted chat's writer goes on saving its new messages.
    FiltersAfterDeletion,
    /// A run is granted all that some load in its process has seen.
    TrustsAnyLoad,
}

#[derive(Clone)]
pub enum Purpose {
    Load,
    /// By a hook or a server, whose result no run goes on from.
    StrayLoad,
    /// With the agent as it was when the save began.
    Save(Rc<Agent>),
    Delete,
    Prune,
    Import(Chat),
    /// With the version's id and content.
    Restore(String, Chat),
}

pub enum Answer {
    Done,
    Loaded(Chat),
    Saved(SaveReport),
}

/// What the processes of one machine share.
#[derive(Clone)]
pub struct Host {
    cache: Arc<Cache>,
    runs: Rc<Runs>,
}

impl Host {
    pub fn new() -> Self {
        Self { cache: Arc::new(Cache::new(usize::MAX)), runs: Rc::default() }
    }
}

pub struct Process {
    pub link: Arc<Link>,
    storage: SnapshotStorage,
    runs: Rc<Runs>,
    writer: Arc<tokio::sync::Mutex<Writer>>,
    flaw: Option<Flaw>,
    pub agent: Agent,
    pub call: Option<(Purpose, LocalBoxFuture<'static, Result<Answer>>)>,
}

impl Process {
    pub fn new(host: &Host, old: Option<&Arc<Old>>, agent: Agent, flaw: Option<Flaw>) -> Self {
        let link = Arc::new(Link::default());
        // With no time to spend, a refused save tries its three rounds without a pause.
        let mut storage =
            SnapshotStorage::over(link.clone(), DEFAULT_SIZE_LIMIT, Duration::ZERO, 0);
        storage.cache = Arc::clone(&host.cache);
        storage.old = old.map(|old| Arc::clone(old) as _);
        let (runs, writer) = (Rc::clone(&host.runs), Arc::default());
        Self { link, storage, runs, writer, flaw, agent, call: None }
    }

    pub fn evict(&self) {
        self.storage.cache.forget(KEY);
        let mut writer = self.writer.try_lock().unwrap();
        writer.shrink();
        if self.flaw == Some(Flaw::ForgetsWhenEvicted) {
            writer.base = Default::default();
        }
    }

    pub fn start_over(&self) {
        self.writer.try_lock().unwrap().start_over();
    }

    pub fn begin(&mut self, purpose: Purpose) {
        let (storage, runs, task) = (self.storage.clone(), Rc::clone(&self.runs), purpose.clone());
        let mut writer = self.writer.clone().try_lock_owned().unwrap();
        let (scope, is_run, flaw) = (Scope::new("chat"), self.agent.is_run, self.flaw);
        let call = async move {
            let loaded = |chat| Answer::Loaded(Chat::of(&chat));
            match task {
                Purpose::Load if !is_run => storage.load(&scope, &mut writer).await.map(loaded),
                Purpose::Load | Purpose::StrayLoad => runs.load(&storage, &scope).await.map(loaded),
                Purpose::Save(agent) => {
                    let (mut context, mut changeset) = (SaveContext::new(scope), changeset(&agent));
                    context.run_id = agent.id.to_string();
                    if is_run && flaw != Some(Flaw::TrustsAnyLoad) {
                        return runs.save(&storage, &context, &changeset).await.map(Answer::Saved);
                    } else if is_run && agent.acknowledged.cursor == agent.chat.cursor {
                        storage.load(&context.scope, &mut writer).await?;
                    } else if flaw == Some(Flaw::FiltersAfterDeletion) {
                        let mut new = agent.chat.clone();
                        new.notes.retain(|note| agent.acknowledged.find(note.id()).is_none());
                        if storage.save(&context, &changeset, &mut writer).await.is_err() {
                            changeset.transcript =
                                Chat { summary: None, ..new }.snapshot().transcript;
                            writer.start_over();
                        }
                    }
                    storage.save(&context, &changeset, &mut writer).await?;
                    Ok(Answer::Saved(writer.report().clone()))
                }
                Purpose::Delete => storage.delete(&scope, Force::No).await.map(|_| Answer::Done),
                Purpose::Prune => {
                    let mut pruned = storage.prune(&Selection::NoTenant, SystemTime::now());
                    pruned.next().await.unwrap()?.result.map(|_| Answer::Done)
                }
                Purpose::Import(chat) => storage
                    .import(&scope, &chat.snapshot(), Force::Yes)
                    .await
                    .map(|()| Answer::Done),
                Purpose::Restore(id, _) => {
                    storage.restore(&scope, &id).await.map(|()| Answer::Done)
                }
            }
        };
        self.call = Some((purpose, call.boxed_local()));
    }
}

/// As the runtime makes it: the changes are those since the last save that succeeded.
fn changeset(agent: &Agent) -> Changeset {
    let Snapshot { transcript, cursors, .. } = agent.chat.snapshot();
    let changes = diff(&agent.acknowledged.snapshot().transcript, &transcript);
    let is_question = agent.chat.notes.last().is_some_and(|note| !note.is_answer());
    let reason = match (is_question, agent.saves) {
        (true, _) => Reason::TurnStart,
        (false, 1) => Reason::Action,
        (false, _) => Reason::TurnComplete,
    };
    Changeset::new(reason, changes, transcript).with_cursors(cursors)
}

/// The storage being migrated from. Now and then it fails, or passes the chat off as empty.
pub struct Old(pub Mutex<fastrand::Rng>);

#[async_trait]
impl TranscriptStorage for Old {
    async fn load(&self, _: &Scope, _: &mut Writer) -> Result<Snapshot> {
        let notes: &[Note] = match self.0.lock().unwrap().u8(..4) {
            0 => return Err(Error::other("it is down")),
            1 => &[],
            _ => &HISTORY,
        };
        Ok(Chat { notes: notes.to_vec(), ..Chat::default() }.snapshot())
    }

    async fn load_page(&self, _: &Scope, _: &PageOptions) -> Result<Page> {
        unreachable!("a migration reads whole chats")
    }

    async fn save(&self, _: &SaveContext, _: &Changeset, _: &mut Writer) -> Result<()> {
        unreachable!("the old storage is only read")
    }
}
