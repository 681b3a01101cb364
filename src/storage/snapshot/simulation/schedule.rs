//! One seeded run: who moves next, and what becomes of each request.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use fastrand::Rng;
use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::sync::Mutex;

use super::{
    agent::{Agent, Chat},
    link::{Conditions, Link, Put, Reply, Request, Server, outage},
    oracle::Oracle,
};
use crate::{
    Changeset, DEFAULT_SIZE_LIMIT, ErrorKind, Force, Reason, Result, SaveContext, Scope, Snapshot,
    SnapshotStorage, TranscriptStorage, Writer, format,
};

const STEPS: u32 = 80;

pub struct Failure {
    pub violation: String,
    pub steps: Vec<String>,
}

pub fn run(seed: u64, conditions: Conditions) -> Result<(), Failure> {
    let mut rng = Rng::with_seed(seed);
    let mut processes: Vec<_> = (0..rng.usize(2..=4)).map(|_| Process::new()).collect();
    let mut world = World {
        fault_percent: rng.choice([5, 20, 45]).unwrap(),
        deletes: rng.u8(..3) == 0,
        rng,
        server: Server::new(conditions),
        delayed: Vec::new(),
        oracle: Oracle::default(),
        serial: 0,
        steps: Vec::new(),
    };
    let outcome = (0..STEPS).try_for_each(|_| world.step(&mut processes));
    outcome.map_err(|violation| Failure { violation, steps: world.steps })
}

#[derive(Clone)]
enum Purpose {
    Load,
    /// With the agent as it was when the save began.
    Save(Rc<Agent>),
    Delete,
}

struct Process {
    link: Arc<Link>,
    storage: SnapshotStorage,
    writer: Arc<Mutex<Writer>>,
    agent: Agent,
    call: Option<(Purpose, LocalBoxFuture<'static, Result<Snapshot>>)>,
}

impl Process {
    fn new() -> Self {
        let link = Arc::new(Link::default());
        // With no time to spend, a refused save tries its three rounds without a pause.
        let storage = SnapshotStorage::over(link.clone(), DEFAULT_SIZE_LIMIT, Duration::ZERO);
        Self { link, storage, writer: Arc::default(), agent: Agent::default(), call: None }
    }

    fn begin(&mut self, purpose: Purpose) {
        let (storage, mut writer) =
            (self.storage.clone(), self.writer.clone().try_lock_owned().unwrap());
        let (scope, task) = (Scope::new("chat"), purpose.clone());
        let call = async move {
            match task {
                Purpose::Load => return storage.load(&scope, &mut writer).await,
                Purpose::Delete => storage.delete(&scope, Force::No).await.map(drop)?,
                Purpose::Save(agent) => {
                    let Snapshot { transcript, cursors } = agent.chat.snapshot();
                    let changeset = Changeset {
                        reason: Reason::Action,
                        changes: Vec::new(),
                        transcript,
                        cursors,
                    };
                    storage.save(&SaveContext::new(scope), &changeset, &mut writer).await?;
                }
            }
            Ok(Snapshot::default())
        };
        self.call = Some((purpose, call.boxed_local()));
    }
}

struct World {
    rng: Rng,
    fault_percent: u8,
    deletes: bool,
    server: Server,
    /// Writes that are still on their way, although their callers have given up.
    delayed: Vec<(Purpose, Put)>,
    oracle: Oracle,
    serial: u32,
    steps: Vec<String>,
}

impl World {
    fn step(&mut self, processes: &mut [Process]) -> Result<(), String> {
        if !self.delayed.is_empty() && self.rng.u8(..6) == 0 {
            let (purpose, put) = self.delayed.swap_remove(self.rng.usize(..self.delayed.len()));
            self.steps.push("a delayed write arrives".into());
            return self.apply(&purpose, put).map(drop);
        }
        let who = self.rng.usize(..processes.len());
        let process = &mut processes[who];
        match process.call.as_ref().map(|(purpose, _)| purpose.clone()) {
            Some(purpose) => self.serve(who, process, &purpose)?,
            None => self.act(who, process),
        }
        self.resume(who, process)
    }

    fn act(&mut self, who: usize, process: &mut Process) {
        self.serial += 1;
        let (agent, version, is_final) = (&mut process.agent, self.serial, self.rng.u8(..4) > 0);
        let len = agent.chat.notes.len();
        let (deed, saves) = match self.rng.u8(..20) {
            0..3 => {
                *process = Process::new();
                process.begin(Purpose::Load);
                ("restarts", false)
            }
            3 => {
                process.writer.try_lock().unwrap().shrink();
                agent.lose_handle();
                ("shrinks", false)
            }
            4 if self.deletes => {
                process.begin(Purpose::Delete);
                ("deletes", false)
            }
            5..8 if len > 0 => {
                agent.undo();
                ("undoes", true)
            }
            8..12 if len > 0 => {
                let at = if self.rng.bool() { len - 1 } else { self.rng.usize(..len) };
                agent.rewrite(at, version, is_final);
                ("rewrites", true)
            }
            12..14 if len > 0 => {
                agent.summarise();
                ("summarises", true)
            }
            _ => {
                agent.append(version, is_final);
                ("appends", true)
            }
        };
        self.steps.push(format!("{who} {deed}: {:?}", process.agent.chat));
        if saves && self.rng.u8(..5) > 0 {
            self.steps.push(format!("{who} saves"));
            process.begin(Purpose::Save(Rc::new(process.agent.clone())));
        }
    }

    /// Decides the fate of the request that `process` waits on.
    fn serve(
        &mut self,
        who: usize,
        process: &mut Process,
        purpose: &Purpose,
    ) -> Result<(), String> {
        let fault = (self.rng.u8(..100) < self.fault_percent).then(|| self.rng.u8(..4));
        let (fate, reply) = match (process.link.take_request(), fault) {
            (Request::Get, None) => ("GET is answered", Ok(self.server.object.clone())),
            (Request::Get, Some(_)) => ("GET fails", outage()),
            (Request::Put(put), None) => ("PUT is answered", self.apply(purpose, put)?),
            (Request::Put(put), Some(0)) => {
                ("PUT loses its reply", self.apply(purpose, put)?.and(outage()))
            }
            (Request::Put(put), Some(1)) => {
                ("PUT is sent twice", self.apply(purpose, put)?.and(Ok(None)))
            }
            (Request::Put(put), Some(2)) => {
                self.delayed.push((purpose.clone(), put));
                ("PUT is delayed", outage())
            }
            (Request::Put(_), Some(_)) => ("PUT fails", outage()),
        };
        self.steps.push(format!("{who}'s {fate}"));
        if fault.is_some() && matches!(purpose, Purpose::Save(_)) && self.rng.u8(..3) == 0 {
            self.steps.push(format!("{who} cancels its save"));
            process.call = None;
        } else {
            process.link.answer(reply);
        }
        Ok(())
    }

    fn apply(&mut self, purpose: &Purpose, put: Put) -> Result<Reply, String> {
        let body = put.body.clone();
        if !self.server.put(put) {
            return Ok(Ok(None));
        }
        let decoded =
            format::decode(&body, DEFAULT_SIZE_LIMIT).map_err(|error| error.to_string())?;
        let after = Chat::of(&decoded.snapshot);
        self.steps.push(format!("    stored: {after:?}"));
        match purpose {
            Purpose::Save(agent) => self.oracle.landed(agent, after)?,
            Purpose::Delete => self.oracle.tombstone(after)?,
            Purpose::Load => return Err("a load wrote".into()),
        }
        Ok(Ok(self.server.object.clone()))
    }

    /// Runs the process's call up to its next request, or to its end.
    fn resume(&mut self, who: usize, process: &mut Process) -> Result<(), String> {
        let Some((purpose, mut call)) = process.call.take() else { return Ok(()) };
        let Poll::Ready(outcome) = call.poll_unpin(&mut Context::from_waker(Waker::noop())) else {
            process.call = Some((purpose, call));
            return Ok(());
        };
        self.steps
            .push(format!("{who}'s call {}", if outcome.is_ok() { "succeeds" } else { "fails" }));
        match (purpose, outcome) {
            (_, Err(error))
                if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Conflict) =>
            {
                return Err(format!("a call failed for no fault: {error}"));
            }
            (Purpose::Load, Ok(loaded)) if Chat::of(&loaded) != self.oracle.stored => {
                return Err(format!("a load gave {:?}", Chat::of(&loaded)));
            }
            (Purpose::Load, Ok(loaded)) => process.agent = Agent::loaded(Chat::of(&loaded)),
            (Purpose::Load, Err(_)) => {
                let last = self.oracle.stored.notes.last().copied();
                process.agent = Agent::without_history(last.filter(|_| self.rng.bool()));
            }
            (Purpose::Save(agent), Ok(_)) => {
                self.oracle.acknowledged(&agent)?;
                process.agent.acknowledged();
            }
            (Purpose::Save(_), Err(_)) | (Purpose::Delete, _) => {}
        }
        Ok(())
    }
}
