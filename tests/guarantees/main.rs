//! The promises of docs/guarantees.md, on real servers, with faults injected at the HTTP level.

mod conflicts;
mod damage;
mod deletion;
mod faults;
mod harness;
mod limits;
mod migration;
mod odd_input;
mod paging;
mod processes;
mod refusals;
#[path = "../support/mod.rs"]
mod support;
