//! The pure rules, exported only so that tests can compare them with the SDK's.

use chatsnap::Change;
use napi::Result;
use napi_derive::napi;

#[napi]
pub fn diff(from: String, to: String) -> Result<String> {
    to_json(|| {
        let changes = chatsnap::diff(&serde_json::from_str(&from)?, &serde_json::from_str(&to)?);
        serde_json::to_string(&changes)
    })
}

#[napi]
pub fn reduce(transcript: String, changes: String) -> Result<String> {
    to_json(|| {
        let changes: Vec<Change> = serde_json::from_str(&changes)?;
        serde_json::to_string(&chatsnap::reduce(serde_json::from_str(&transcript)?, &changes))
    })
}

fn to_json(work: impl FnOnce() -> serde_json::Result<String>) -> Result<String> {
    work().map_err(|error| napi::Error::from_reason(error.to_string()))
}
