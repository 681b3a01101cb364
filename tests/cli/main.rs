//! The real binary, end to end.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod conventions;
mod import;
mod keys;
mod lifecycle;
mod markdown;
mod metadata;
mod reading;
mod store;
mod tasks;
#[cfg(target_os = "linux")]
mod terminal;
