//! Times and random ids for headers.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{SystemTime, UNIX_EPOCH},
};

pub(crate) fn micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

pub(crate) fn now_millis() -> u64 {
    micros(SystemTime::now()) / 1000
}

/// Never the same twice in a row, so two saves keep their order on a coarse clock.
pub(crate) fn now_micros() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = micros(SystemTime::now());
    let next = |last: u64| if (now..now + 1000).contains(&last) { last + 1 } else { now };
    next(LAST.update(Ordering::Relaxed, Ordering::Relaxed, next))
}

/// From the operating system, so that processes restored from one checkpoint still differ.
pub(crate) fn random_id() -> [u8; 8] {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low).to_le_bytes()
}
