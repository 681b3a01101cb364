//! One seeded run: who moves next, and what becomes of each request.

use std::{
    rc::Rc,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use fastrand::Rng;
use futures_util::FutureExt;

use super::{
    agent::Agent,
    chat::{Chat, Note},
    link::{Put, Reply, Request, Server, outage},
    oracle::{Oracle, Written},
    process::{Answer, Flaw, Host, Old, Process, Purpose},
};
use crate::{
    error::ErrorKind,
    format::{self, Migration},
};

const STEPS: u32 = 120;

pub struct Failure {
    pub violation: String,
    pub steps: Vec<String>,
}

pub fn run(seed: u64, flaw: Option<Flaw>) -> Result<(), Failure> {
    let mut rng = Rng::with_seed(seed);
    let old = (rng.u8(..4) == 0).then(|| Arc::new(Old(Mutex::new(rng.fork()))));
    let mut world = World {
        fault_percent: rng.choice([5, 20, 45]).unwrap(),
        has_operator: rng.bool(),
        oracle: Oracle::new(old.is_some()),
        hosts: [Host::new(), Host::new()],
        rng,
        old,
        flaw,
        server: Server::default(),
        delayed: Vec::new(),
        last_answer: None,
        serial: 0,
        steps: Vec::new(),
    };
    let mut processes: Vec<_> = (0..world.rng.usize(3..=5)).map(|_| world.start()).collect();
    let outcome = (0..STEPS).try_for_each(|_| world.step(&mut processes));
    outcome.map_err(|violation| Failure { violation, steps: world.steps })
}

struct World {
    rng: Rng,
    fault_percent: u8,
    has_operator: bool,
    flaw: Option<Flaw>,
    hosts: [Host; 2],
    old: Option<Arc<Old>>,
    server: Server,
    /// Writes that are still on their way, although their callers have given up.
    delayed: Vec<(Purpose, Put)>,
    /// The tail of the chat's output stream, which a deletion does not touch.
    last_answer: Option<Note>,
    oracle: Oracle,
    serial: u32,
    steps: Vec<String>,
}

impl World {
    fn start(&mut self) -> Process {
        self.serial += 1;
        let host = self.rng.usize(..self.hosts.len());
        let agent = Agent { id: self.serial, host, is_run: self.rng.bool(), ..Agent::default() };
        Process::new(&self.hosts[host], self.old.as_ref(), agent, self.flaw)
    }

    fn step(&mut self, processes: &mut [Process]) -> Result<(), String> {
        if !self.delayed.is_empty() && self.rng.u8(..6) == 0 {
            let (purpose, put) = self.delayed.swap_remove(self.rng.usize(..self.delayed.len()));
            self.steps.push("a delayed write arrives".into());
            return self.apply(&purpose, put).map(drop);
        }
        let (who, had_object) = (self.rng.usize(..processes.len()), self.server.header.is_some());
        let process = &mut processes[who];
        match process.call.as_ref().map(|(purpose, _)| purpose.clone()) {
            Some(purpose) => self.serve(who, process, &purpose)?,
            None if who == 0 => self.operate(process),
            None => self.act(who, process),
        }
        self.resume(who, process)?;
        if had_object && self.server.header.is_none() {
            (self.delayed, self.last_answer) = Default::default();
            for process in processes {
                if !self.oracle.outlasts_a_tombstone(&process.agent) {
                    *process = self.start();
                }
            }
        }
        Ok(())
    }

    fn operate(&mut self, process: &mut Process) {
        self.serial += 1;
        let version = self.rng.choice(&self.server.versions).map(|object| {
            let chat = Chat::of(&format::decode(&object.bytes, usize::MAX).unwrap().snapshot);
            Purpose::Restore(object.revision.etag.clone(), chat)
        });
        let notes = vec![Note(2 * self.serial, self.serial, true)];
        let (deed, purpose) = match (self.rng.u8(..8), version) {
            (0..2, _) if self.has_operator => ("deletes", Purpose::Delete),
            (2..4, _) if self.has_operator && self.oracle.is_tombstone => {
                ("prunes", Purpose::Prune)
            }
            (4, Some(restore)) if self.has_operator => ("restores", restore),
            (5, _) if self.has_operator => {
                ("imports", Purpose::Import(Chat { notes, ..Chat::default() }))
            }
            _ => ("loads", Purpose::StrayLoad),
        };
        self.steps.push(format!("the operator {deed}"));
        process.begin(purpose);
    }

    fn act(&mut self, who: usize, process: &mut Process) {
        self.serial += 1;
        let (version, is_final) = (self.serial, self.rng.u8(..4) > 0);
        let len = process.agent.chat.notes.len();
        let (deed, saves) = match self.rng.u8(..24) {
            0..4 => {
                *process = self.start();
                if self.rng.u8(..4) > 0 {
                    process.begin(Purpose::Load);
                }
                ("restarts", false)
            }
            4 | 5 => {
                process.evict();
                ("is evicted", false)
            }
            6 => {
                process.begin(Purpose::StrayLoad);
                ("has a hook load", false)
            }
            7 => {
                process.start_over();
                process.agent.truncate(0);
                ("clears", true)
            }
            8..11 if len > 0 => {
                process.agent.truncate(len - 1);
                ("undoes", true)
            }
            11..14 if len > 0 => {
                let at = if self.rng.bool() { len - 1 } else { self.rng.usize(..len) };
                process.agent.rewrite(at, version, is_final);
                ("rewrites", true)
            }
            14..16 if len > 0 => {
                process.agent.summarise(version);
                ("summarises", true)
            }
            _ => {
                // The runtime saves a question before it answers it.
                let may_answer = len > 0 && (process.agent.saves > 0 || !process.agent.is_run);
                let id = 2 * version + u32::from(may_answer && self.rng.bool());
                process.agent.append(Note(id, version, is_final));
                ("appends", true)
            }
        };
        let agent = &mut process.agent;
        let kind = if agent.is_run { "run" } else { "handle" };
        self.steps.push(format!("{who} ({kind} on {}) {deed}: {:?}", agent.host, agent.chat));
        if saves && self.rng.u8(..5) > 0 {
            self.steps.push(format!("{who} saves"));
            agent.saves += 1;
            agent.first_saved_in.get_or_insert(self.oracle.life);
            let saving = Rc::new(agent.clone());
            process.begin(Purpose::Save(saving));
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
            (Request::Put(put), None) => ("PUT is answered", self.apply(purpose, put)?),
            (Request::Put(put), Some(0)) => {
                ("PUT loses its reply", self.apply(purpose, put)?.and(outage()))
            }
            (Request::Put(put), Some(1)) => {
                ("PUT is sent twice", self.apply(purpose, put)?.and(Ok(Vec::new())))
            }
            (Request::Put(put), Some(2)) => {
                self.delayed.push((purpose.clone(), put));
                ("PUT is delayed", outage())
            }
            (_, Some(_)) => ("request fails", outage()),
            (Request::Get(id), None) => ("GET is answered", Ok(self.server.find(id.as_deref()))),
            (Request::Versions, None) => {
                ("versions are listed", Ok(self.server.versions.iter().rev().cloned().collect()))
            }
            (Request::EraseBefore(kept), None) => {
                let at = self.server.versions.iter().position(|object| object.revision == kept);
                ("versions are erased", Ok(self.server.versions.drain(..at.unwrap_or(0)).collect()))
            }
            (Request::Remove(at), None) if self.server.revision() == Some(&at) => {
                self.oracle.cleared()?;
                self.server.header = None;
                ("tombstone is cleared", Ok(std::mem::take(&mut self.server.versions)))
            }
            (Request::Remove(_), None) => ("DELETE is refused", Ok(Vec::new())),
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

    fn apply(&mut self, purpose: &Purpose, Put { body, expected }: Put) -> Result<Reply, String> {
        if self.server.revision() != expected.as_ref() && self.flaw != Some(Flaw::IgnoresConditions)
        {
            return Ok(Ok(Vec::new()));
        }
        let decoded = format::decode(&body, usize::MAX).map_err(|error| error.to_string())?;
        let after = Written {
            chat: Chat::of(&decoded.snapshot),
            is_tombstone: decoded.header.deleted,
            awaits_history: decoded.header.migration == Migration::AwaitsHistory,
        };
        let kind = if after.is_tombstone { "tombstone" } else { "stored" };
        self.steps.push(format!("    {kind}: {:?}", after.chat));
        self.server.push(body, decoded.header);
        let answer = after.chat.notes.iter().rev().find(|note| note.is_answer());
        self.last_answer = answer.copied().or(self.last_answer);
        match purpose {
            Purpose::Save(agent) => self.oracle.landed(agent, after)?,
            Purpose::Delete | Purpose::Prune => self.oracle.erased(after)?,
            Purpose::Import(chat) => self.oracle.replaced(chat, false, after)?,
            Purpose::Restore(_, chat) => self.oracle.replaced(chat, true, after)?,
            Purpose::Load | Purpose::StrayLoad => return Err("a load wrote".into()),
        }
        Ok(Ok(self.server.find(None)))
    }

    /// Runs the process's call up to its next request, or to its end.
    fn resume(&mut self, who: usize, process: &mut Process) -> Result<(), String> {
        let Some((purpose, call)) = &mut process.call else { return Ok(()) };
        let mut call = tokio::task::coop::unconstrained(call);
        let outcome = loop {
            match call.poll_unpin(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(outcome) => break outcome,
                Poll::Pending if process.link.is_waiting() => return Ok(()),
                Poll::Pending => {}
            }
        };
        let (purpose, agent) = (purpose.clone(), &mut process.agent);
        let outcome = outcome.map_err(|error| error.kind());
        self.steps.push(format!("{who}'s call ends: {:?}", outcome.as_ref().err()));
        process.call = None;
        match (purpose, outcome) {
            (Purpose::Load, Ok(Answer::Loaded(chat))) => {
                self.oracle.loaded(agent.host, Some(agent), &chat)?;
                let replays = agent.is_run && self.oracle.is_tombstone && chat.cursor.is_some();
                agent.loaded(chat);
                agent.replay(self.last_answer.filter(|_| replays && self.rng.bool()));
            }
            (_, Ok(Answer::Loaded(chat))) => self.oracle.loaded(agent.host, None, &chat)?,
            (Purpose::Save(saved), Ok(Answer::Saved(report))) => {
                self.oracle.acknowledged(&saved, &report)?;
                agent.acknowledged = saved.chat.clone();
            }
            (Purpose::Save(saved), Err(ErrorKind::Deleted)) => self.oracle.refused(&saved)?,
            (Purpose::Restore(..), Err(ErrorKind::NotFound)) | (_, Ok(_)) => {}
            (purpose, Err(ErrorKind::Unavailable | ErrorKind::Conflict | ErrorKind::Other)) => {
                if matches!(purpose, Purpose::Load) {
                    agent.load_failed = true;
                    agent.replay(self.last_answer);
                }
            }
            (_, Err(kind)) => return Err(format!("a call failed for no fault: {kind:?}")),
        }
        Ok(())
    }
}
