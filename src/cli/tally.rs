//! Counts what became of the chats, for a summary.

use crate::cli::render::count;

pub struct Tally<T>(Vec<(T, u64)>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + PartialEq> Tally<T> {
    pub fn add(&mut self, fate: T) {
        match self.0.iter_mut().find(|(known, _)| *known == fate) {
            Some((_, number)) => *number += 1,
            None => self.0.push((fate, 1)),
        }
    }

    pub fn of(&self, fate: T) -> u64 {
        self.0.iter().find(|(known, _)| *known == fate).map_or(0, |(_, number)| *number)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// "; 2 chats merged; 1 chat erased", for those of `fates` that came about.
    pub fn clauses(&self, noun: &str, fates: &[(T, &str)]) -> String {
        let met = fates.iter().filter(|(fate, _)| self.of(*fate) > 0);
        met.map(|(fate, words)| format!("; {} {words}", count(self.of(*fate), noun))).collect()
    }
}
