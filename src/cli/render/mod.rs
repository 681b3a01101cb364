//! Turns chats into text. Pure: everything here writes to what it is given.

pub mod conversation;
mod labels;
pub mod markdown;
pub mod text;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::ChatInfo;
use indicatif::{HumanBytes, HumanCount};

use crate::cli::terminal::DIM;
use text::Line;

/// The start of the year 9999, near the end of what RFC 3339 can spell.
const LATEST: Duration = Duration::from_secs(253_370_764_800);

/// "1 chat", "1,200 chats".
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// RFC 3339, in UTC.
pub fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST)).to_string()
}

/// A row of a listing. The name comes last, so rows line up without being held back.
pub fn row(saved_at: SystemTime, bytes: u64, name: &str) -> String {
    format!("{DIM}{}{DIM:#}  {:>11}  {name}", time(saved_at), size(bytes))
}

pub fn chat_name(chat: &ChatInfo, with_tenant: bool) -> String {
    match chat.tenant.as_deref().filter(|_| with_tenant) {
        Some(tenant) => format!("{}  {DIM}(tenant {}){DIM:#}", Line(&chat.chat_id), Line(tenant)),
        None => Line(&chat.chat_id).to_string(),
    }
}

pub fn chat_row(chat: &ChatInfo, with_tenant: bool) -> String {
    row(chat.saved_at, chat.size, &chat_name(chat, with_tenant))
}
