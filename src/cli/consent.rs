//! The question before chats are overwritten or erased.

use crate::Mode;

use crate::cli::{
    args::Consent,
    bulk::Bulk,
    failure::{Failure, Result, Status},
    render::count,
    terminal,
};

/// One run over the chats.
pub struct Pass {
    /// How many it changed, or would.
    pub changes: u64,
    pub outcome: Result,
}

impl Pass {
    /// A dry run that was cut short is no ground for a question.
    pub fn of(bulk: Bulk, changes: u64, summary: &str) -> Self {
        Self { changes: if bulk.is_stopped() { 0 } else { changes }, outcome: bulk.finish(summary) }
    }
}

impl Consent {
    /// Lists what `pass` would change, asks, and then runs it. `place` ends the question.
    pub async fn guard(&self, place: &str, pass: impl AsyncFn(Mode) -> Result<Pass>) -> Result {
        if !self.yes {
            let Pass { changes, outcome } = pass(Mode::DryRun).await?;
            if self.dry_run || changes == 0 {
                return outcome;
            }
            let these = format!("{} {place}", count(changes, "chat"));
            ask(&format!("Change {these}?"), &format!("changing {these}"), "changed")?;
        }
        pass(Mode::Apply).await?.outcome
    }
}

pub fn ask_to_erase(these: &str) -> Result {
    ask(&format!("Erase {these}, for good?"), &format!("erasing {these}"), "erased")
}

pub fn ask(question: &str, doing: &str, done: &str) -> Result {
    match terminal::confirm(question) {
        Some(true) => Ok(()),
        Some(false) => Err(Failure::new(Status::Failed, format!("nothing was {done}"))),
        None => Err(Failure::new(Status::Usage, format!("{doing} needs a confirmation"))
            .with_hint("pass --yes, or run it on a terminal")),
    }
}
