//! Drives an operation on many chats: its progress bar, its failures and its exit code.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use crate::{ChatInfo, Error, ErrorKind, Outcome, Outcomes};
use futures_util::{TryStreamExt, stream::BoxStream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::{
    failure::{Failure, Hints, Result, Status, hint_for},
    render::count,
    terminal,
};

/// After this many failures of the store in a row, the remaining chats would fail too.
const PATIENCE: usize = 16;

pub type Chats<'a> = BoxStream<'a, crate::Result<ChatInfo>>;

pub struct Bulk {
    bar: ProgressBar,
    hints: Hints,
    failed: u64,
    kinds: Vec<ErrorKind>,
    store_failures_in_a_row: usize,
    /// What ended the run before its end.
    stopped: Option<Failure>,
}

impl Bulk {
    /// `chats` are counted only if there is a terminal to draw the bar on.
    pub async fn start(verb: &'static str, mut chats: Chats<'_>, hints: Hints) -> Result<Self> {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.set_style(style("Counting chats: {human_pos}"));
            bar.enable_steady_tick(Duration::from_millis(200));
            while chats.try_next().await?.is_some() {
                bar.inc(1);
            }
            bar.set_length(bar.position());
            bar.set_message(verb);
            bar.set_style(style("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left"));
            bar.reset();
            bar.force_draw();
        }
        let kinds = Vec::new();
        Ok(Self { bar, hints, failed: 0, kinds, store_failures_in_a_row: 0, stopped: None })
    }

    /// The next chat's outcome. The caller reports a failure among them through [`Self::fail`].
    pub async fn next<T>(&mut self, outcomes: &mut Outcomes<'_, T>) -> Option<Outcome<T>> {
        if self.store_failures_in_a_row >= PATIENCE {
            let message = "stopped, as the store keeps failing; it is safe to run this again";
            self.stopped = Some(Failure::new(self.status(), message));
        }
        if self.stopped.is_some() {
            return None;
        }
        let outcome = outcomes.try_next().await.map_err(|error| self.stopped = Some(error.into()));
        let outcome = outcome.ok()??;
        match outcome.result.as_ref().map_err(|error| Status::from(error.kind())) {
            Err(Status::Setup | Status::Unavailable) => self.store_failures_in_a_row += 1,
            _ => self.store_failures_in_a_row = 0,
        }
        Some(outcome)
    }

    pub fn advance(&self) {
        self.bar.inc(1);
    }

    pub fn fail(&mut self, chat: &ChatInfo, error: &Error) {
        self.failed += 1;
        if !self.kinds.contains(&error.kind()) {
            self.kinds.push(error.kind());
        }
        self.bar.suspend(|| terminal::error(&of_tenant(chat, error)));
        self.advance();
    }

    pub fn warn(&self, chat: &ChatInfo, message: &str) {
        let message = format!("chat {:?}: {message}", chat.chat_id);
        self.bar.suspend(|| terminal::warning(&of_tenant(chat, message)));
    }

    /// Prints a line of data. A closed pipe does not stop the work, which would then seem done.
    pub fn print(&mut self, line: &str) {
        match self.bar.suspend(|| writeln!(anstream::stdout(), "{line}")) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.stopped = Some(error.into());
            }
            _ => {}
        }
    }

    pub fn finish(self, summary: &str) -> Result {
        self.bar.finish_and_clear();
        terminal::note(match self.failed {
            0 => format!("{summary}."),
            failed => format!("{summary}; {} failed.", count(failed, "chat")),
        });
        for hint in self.kinds.iter().filter_map(|&kind| hint_for(kind, self.hints)) {
            terminal::hint(hint);
        }
        let status = self.status();
        match self.stopped {
            Some(failure) => Err(failure),
            None if self.failed > 0 => Err(Failure::silent(status)),
            None => Ok(()),
        }
    }

    /// The failures' own code, if they agree on one.
    fn status(&self) -> Status {
        let statuses = self.kinds.iter().map(|&kind| Status::from(kind));
        statuses.reduce(|a, b| if a == b { a } else { Status::Failed }).unwrap_or(Status::Done)
    }
}

/// The library's errors name the chat alone, which is not enough in a run over many tenants.
fn of_tenant(chat: &ChatInfo, message: impl Display) -> String {
    match &chat.tenant {
        Some(tenant) => format!("tenant {tenant:?}, {message}"),
        None => message.to_string(),
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
