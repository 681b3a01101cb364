//! Several writers on one chat, under every fault, in an order that a seed decides.
//!
//! The real storage runs over a link on which each request waits until the schedule answers it.
//! There is no runtime and no clock, so a seed always gives the same run. `CHATSNAP_SCHEDULES`
//! sets how many seeds are tried, and `CHATSNAP_FIRST_SEED` where they begin.

mod agent;
mod link;
mod oracle;
mod schedule;

use link::Conditions;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

#[test]
fn no_schedule_loses_an_acknowledged_message() {
    let first = setting("CHATSNAP_FIRST_SEED", 0);
    for seed in first..first + setting("CHATSNAP_SCHEDULES", 500) {
        if let Err(failure) = schedule::run(seed, Conditions::Honoured) {
            panic!("seed {seed}: {}\n{}", failure.violation, failure.steps.join("\n"));
        }
    }
}

#[test]
fn an_unconditional_put_is_caught_losing_messages() {
    let failures = (0..50).filter_map(|seed| schedule::run(seed, Conditions::Ignored).err());
    let losses = failures.filter(|failure| failure.violation.starts_with(oracle::LOST)).count();
    assert!(losses >= 25, "only {losses} of 50 schedules showed a loss");
}
