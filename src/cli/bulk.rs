//! Drives an operation on many chats: its progress bar, its failures and its exit code.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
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
    /// What it works on.
    noun: &'static str,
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
        Ok(Self::with(bar, hints, "chat"))
    }

    /// For work whose end is not known beforehand.
    pub fn open_ended(verb: &str, noun: &'static str, hints: Hints) -> Self {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        bar.set_style(style(&format!("{verb} {noun}s: {{human_pos}}")));
        Self::with(bar, hints, noun)
    }

    fn with(bar: ProgressBar, hints: Hints, noun: &'static str) -> Self {
        let kinds = Vec::new();
        Self { bar, hints, noun, failed: 0, kinds, store_failures_in_a_row: 0, stopped: None }
    }

    /// Hands each success to `done`, and reports each failure.
    pub async fn each<T>(
        &mut self,
        mut outcomes: Outcomes<'_, T>,
        mut done: impl FnMut(&mut Self, &ChatInfo, T),
    ) {
        while let Some(Outcome { chat, result }) = self.next(&mut outcomes).await {
            match result {
                Ok(value) => {
                    done(self, &chat, value);
                    self.advance();
                }
                Err(error) => self.fail(&chat, &error),
            }
        }
    }

    /// The next chat's outcome. The caller reports a failure among them through [`Self::fail`].
    pub async fn next<T>(&mut self, outcomes: &mut Outcomes<'_, T>) -> Option<Outcome<T>> {
        self.next_of(outcomes, |outcome| outcome.result.as_ref().err()).await
    }

    pub async fn next_of<T>(
        &mut self,
        outcomes: &mut BoxStream<'_, crate::Result<T>>,
        error: fn(&T) -> Option<&Error>,
    ) -> Option<T> {
        if self.store_failures_in_a_row >= PATIENCE {
            let message = "stopped, as the store keeps failing; it is safe to run this again";
            self.stopped = Some(Failure::new(self.status(), message));
        }
        if self.stopped.is_some() {
            return None;
        }
        let outcome = outcomes.try_next().await.map_err(|error| self.stopped = Some(error.into()));
        let outcome = outcome.ok()??;
        match error(&outcome).map(|error| Status::from(error.kind())) {
            Some(Status::Setup | Status::Unavailable) => self.store_failures_in_a_row += 1,
            _ => self.store_failures_in_a_row = 0,
        }
        Some(outcome)
    }

    pub fn advance(&self) {
        self.bar.inc(1);
    }

    pub fn fail(&mut self, chat: &ChatInfo, error: &Error) {
        self.report(error, &of_tenant(chat, error));
    }

    /// A failure, in these words.
    pub fn report(&mut self, error: &Error, message: &str) {
        self.failed += 1;
        if !self.kinds.contains(&error.kind()) {
            self.kinds.push(error.kind());
        }
        self.bar.suspend(|| terminal::error(message));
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

    /// Writes data that is all the work's purpose, so a closed pipe ends it.
    pub fn write(&mut self, data: &[u8]) {
        let write = || io::stdout().write_all(data);
        let is_shared = !self.bar.is_hidden() && io::stdout().is_terminal();
        if let Err(error) = if is_shared { self.bar.suspend(write) } else { write() } {
            self.stopped = Some(error.into());
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    pub fn finish(self, summary: &str) -> Result {
        self.bar.finish_and_clear();
        // The reader has gone.
        if self.failed == 0 && self.stopped.as_ref().is_some_and(Failure::is_harmless) {
            return Ok(());
        }
        terminal::note(match self.failed {
            0 => format!("{summary}."),
            failed => format!("{summary}; {} failed.", count(failed, self.noun)),
        });
        for hint in self.kinds.iter().filter_map(|&kind| hint_for(kind, self.hints)) {
            terminal::hint(hint);
        }
        let status = self.status();
        match self.stopped {
            Some(failure) if !failure.is_harmless() => Err(failure),
            _ if self.failed > 0 => Err(Failure::silent(status)),
            _ => Ok(()),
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
