//! What an operator does to a store of chats. Each is a method of
//! [`SnapshotStorage`](crate::SnapshotStorage).

mod copy;
mod erase;
mod inspect;
mod list;
mod replace;
mod rewrite;

pub use copy::Copied;
pub use erase::Erasure;
pub use list::{ChatInfo, Outcome, Outcomes, Selection};

use crate::{Error, ErrorKind};

/// Whether an operation may write over what a chat's key holds now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Force {
    /// Stop at a chat that would be lost, and at an object that is unreadable.
    #[default]
    No,
    /// Go on. A blob of a newer format is still never overwritten.
    Yes,
}

fn no_such_chat() -> Error {
    ErrorKind::NotFound.because("there is no such chat; check its id, the tenant and the URL")
}
