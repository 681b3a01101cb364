//! What an operator does to a store of chats. Each is a method of
//! [`SnapshotStorage`](crate::SnapshotStorage).

mod copy;
mod erase;
mod inspect;
mod list;
mod recent;
mod rekey;
mod replace;

pub use copy::Copied;
pub use erase::Erasure;
pub use list::{ChatInfo, Outcome, Outcomes, Selection};
pub use recent::{Recent, RecentChat, RecentOptions};
pub use rekey::Sealing;

use crate::error::{Error, ErrorKind};

fn no_such_chat() -> Error {
    ErrorKind::NotFound.because("there is no such chat; check its id, the tenant and the URL")
}
