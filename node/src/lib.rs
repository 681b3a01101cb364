//! The native half of the npm package. napi-rs generates its types, and only `lib/`
//! calls them. JSON crosses the boundary as text, which is much quicker than as values.

mod command;
mod conversation;
mod error;
mod feed;
mod keys;
mod loaded;
mod old_storage;
mod operations;
mod rules;
mod storage;
mod texts;

pub use command::run_command;
pub use keys::generate_key;
pub use rules::{diff, reduce};
