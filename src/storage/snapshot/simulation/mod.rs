//! Several writers and an operator on one chat, under every fault, in an order that a seed decides.
//!
//! The real storage runs over a link on which each request waits until the schedule answers it, so a
//! seed always gives the same run. `CHATSNAP_SCHEDULES` sets how many seeds are tried, and
//! `CHATSNAP_FIRST_SEED` where they begin.

mod agent;
mod chat;
mod link;
mod oracle;
mod process;
mod schedule;

use process::Flaw;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

#[tokio::test]
async fn no_schedule_breaks_a_promise() {
    let first = setting("CHATSNAP_FIRST_SEED", 0);
    for seed in first..first + setting("CHATSNAP_SCHEDULES", 500) {
        if let Err(failure) = schedule::run(seed, None) {
            panic!("{}\nseed {seed}: {}", failure.steps.join("\n"), failure.violation);
        }
    }
}

#[tokio::test]
async fn each_flawed_design_is_caught() {
    for (flaw, violation) in [
        (Flaw::IgnoresConditions, oracle::LOST),
        (Flaw::ForgetsWhenEvicted, oracle::UNDO_LOST),
        (Flaw::FiltersAfterDeletion, oracle::RETURNED),
        (Flaw::TrustsAnyLoad, oracle::LOST),
    ] {
        let mut failures = (0..500).filter_map(|seed| schedule::run(seed, Some(flaw)).err());
        assert!(failures.any(|failure| failure.violation.starts_with(violation)), "{flaw:?}");
    }
}
