//! Sizes and times, as people write them.

use std::time::{Duration, SystemTime};

use aws_smithy_types::date_time::{DateTime, Format};

pub fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::parse_size(text).ok().and_then(|bytes| usize::try_from(bytes).ok());
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as 64MiB or 2GB")
}

/// A bare number is seconds.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    let time =
        humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")));
    time.ok().filter(|time| !time.is_zero()).ok_or("expected a time such as 30s or 2min")
}

/// Read as minutes, `6m` would erase nearly everything that six months were meant to keep.
pub fn age(text: &str) -> Result<Duration, String> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m")) {
        return Err("m is ambiguous: write min or months".into());
    }
    humantime::parse_duration(text).map_err(|_| "expected an age such as 90d or 12h".into())
}

/// A time with no zone is refused: taken for UTC, it could be hours from the one that was meant.
pub fn moment(text: &str) -> Result<SystemTime, String> {
    let moment = match text.strip_suffix("ago") {
        Some(since) => SystemTime::now().checked_sub(age(since.trim())?),
        None => DateTime::from_str(&text.replacen(' ', "T", 1), Format::DateTimeWithOffset)
            .ok()
            .and_then(|moment| moment.try_into().ok()),
    };
    moment.ok_or_else(|| {
        "expected a time with its zone, such as 2027-01-04T09:30:00Z or \
         2027-01-04T10:30:00+01:00, or one such as '2h ago'"
            .into()
    })
}
