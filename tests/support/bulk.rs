//! For tests of the operations on many chats.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chatsnap::{ErrorKind, Outcomes};
use futures_util::TryStreamExt;

/// Runs a bulk operation. The results come in the order of the chats' ids.
pub async fn results<T>(outcomes: Outcomes<'_, T>) -> Vec<Result<T, ErrorKind>> {
    let mut outcomes: Vec<_> = outcomes.try_collect().await.unwrap();
    outcomes.sort_by(|a, b| a.chat.chat_id.cmp(&b.chat.chat_id));
    outcomes.into_iter().map(|outcome| outcome.result.map_err(|error| error.kind())).collect()
}

/// A cutoff after every save so far. Servers tell the time in whole seconds.
pub async fn next_second() -> SystemTime {
    let into_second = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().subsec_millis();
    tokio::time::sleep(Duration::from_millis(u64::from(1020 - into_second))).await;
    SystemTime::now()
}
