//! The promises, checked against what each write did to the object. It computes no merge: it only
//! asks whether the writer was entitled to each difference.

use std::collections::BTreeSet;

use super::agent::{Agent, Chat, Note};

pub const LOST: &str = "a message was lost";

macro_rules! ensure {
    ($holds:expr, $($violation:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)+));
        }
    };
}

#[derive(Default)]
pub struct Oracle {
    pub stored: Chat,
    ever_stored: BTreeSet<Note>,
    /// Ids that were put back, or put back to an earlier version, by a writer entitled to.
    returned: BTreeSet<u32>,
    /// Ids that a deletion covers now, and those that one ever did.
    deleted: BTreeSet<u32>,
    ever_deleted: BTreeSet<u32>,
}

impl Oracle {
    pub fn tombstone(&mut self, after: Chat) -> Result<(), String> {
        ensure!(after == Chat::default(), "the tombstone holds {after:?}");
        self.deleted.extend(self.stored.notes.iter().map(|note| note.id));
        self.ever_deleted.extend(self.ever_stored.iter().map(|note| note.id));
        self.stored = after;
        Ok(())
    }

    /// A save of `agent`'s, as it was when the save began, has changed the object to `after`.
    pub fn landed(&mut self, agent: &Agent, after: Chat) -> Result<(), String> {
        self.check_losses(agent, &after)?;
        self.check_arrivals(agent, &after)?;
        self.check_order_and_undos(agent, &after)?;
        self.check_state_and_cursor(agent, &after)?;
        self.ever_stored.extend(&after.notes);
        self.stored = after;
        Ok(())
    }

    /// With [`landed`](Self::landed), this is the promise: what is acknowledged was stored, and
    /// what was stored stays until a writer that has seen it removes it.
    pub fn acknowledged(&self, agent: &Agent) -> Result<(), String> {
        for note in agent.chat.notes.iter().filter(|note| agent.unsaved.contains(note)) {
            let is_finished = |other: &Note| other.id == note.id && other.is_final;
            let is_stale = !note.is_final && self.ever_stored.iter().any(is_finished);
            ensure!(
                self.ever_stored.contains(note) || is_stale || self.ever_deleted.contains(&note.id),
                "{LOST}: {note:?} was acknowledged and never stored"
            );
        }
        Ok(())
    }

    fn check_losses(&self, agent: &Agent, after: &Chat) -> Result<(), String> {
        for old in &self.stored.notes {
            let has_seen = agent.seen.contains(old);
            let Some(new) = after.find(old.id) else {
                ensure!(has_seen, "{LOST}: {old:?} was removed by a writer that had not seen it");
                ensure!(
                    agent.chat.find(old.id).is_none(),
                    "{LOST}: its writer still holds {old:?}"
                );
                continue;
            };
            ensure!(
                new == old || agent.unsaved.contains(new) || agent.replayed == Some(new.id),
                "{LOST}: {old:?} was replaced by {new:?}, which its writer had not changed"
            );
            ensure!(
                new.is_final || !old.is_final || has_seen,
                "{LOST}: the partial {new:?} replaced {old:?}"
            );
        }
        Ok(())
    }

    fn check_arrivals(&mut self, agent: &Agent, after: &Chat) -> Result<(), String> {
        // Holding no deleted message as it was, a writer may be a new chat that reuses the ids.
        let is_deleted =
            |note: &Note| self.deleted.contains(&note.id) && self.ever_stored.contains(note);
        let has_started_over = !agent.chat.notes.iter().any(|note| {
            agent.replayed != Some(note.id) && is_deleted(note) && !agent.unsaved.contains(note)
        });
        for new in after.notes.iter().filter(|new| !self.stored.notes.contains(new)) {
            ensure!(agent.chat.notes.contains(new), "{new:?} was stored by a writer that lacks it");
            ensure!(
                agent.unsaved.contains(new) || agent.is_adrift,
                "{new:?} was brought back by a writer that had not changed it"
            );
            if self.deleted.remove(&new.id) {
                let is_rewritten = agent.unsaved.contains(new) || self.returned.contains(&new.id);
                let is_excused =
                    agent.replayed == Some(new.id) || (has_started_over && is_rewritten);
                ensure!(is_excused, "{new:?} came back after it was deleted");
            }
            let is_known = self.ever_stored.iter().any(|old| old.id == new.id);
            if self.ever_stored.contains(new) || (is_known && self.stored.find(new.id).is_none()) {
                self.returned.insert(new.id);
            }
        }
        Ok(())
    }

    fn check_order_and_undos(&self, agent: &Agent, after: &Chat) -> Result<(), String> {
        let ids: BTreeSet<u32> = after.notes.iter().map(|note| note.id).collect();
        ensure!(ids.len() == after.notes.len(), "a message is stored twice in {after:?}");

        let settled = |note: &&Note| !self.returned.contains(&note.id);
        let places = agent.chat.notes.iter().filter(settled);
        let places = places.filter_map(|note| after.notes.iter().position(|new| new.id == note.id));
        ensure!(places.is_sorted(), "{after:?} is not in its writer's order");

        let kept = after.notes.iter().filter(settled).find(|note| agent.undone.contains(note));
        ensure!(kept.is_none(), "the undo of {kept:?} did not last");
        Ok(())
    }

    fn check_state_and_cursor(&self, agent: &Agent, after: &Chat) -> Result<(), String> {
        if after.summary != self.stored.summary {
            let is_held = |note: &Note| agent.chat.notes.contains(note);
            ensure!(
                after.notes.iter().all(is_held),
                "the state was replaced by a writer that lacks some of {after:?}"
            );
            let told = after.summary.iter().flatten().find(|id| self.deleted.contains(id));
            ensure!(told.is_none(), "the state tells of the deleted message {told:?}");
        }
        ensure!(
            after.cursor == self.stored.cursor
                || (after.cursor.is_some() && after.cursor == agent.chat.cursor),
            "the cursor became {:?}",
            after.cursor
        );
        Ok(())
    }
}
