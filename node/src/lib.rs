//! The native half of the npm package. `lib/native.ts` declares these exports, and only `lib/`
//! calls them. JSON crosses the boundary as text, which is much quicker than as values.

mod error;
mod handle;
mod listing;
mod loaded;
mod old_storage;
mod rules;
mod storage;

pub use rules::{diff, reduce};
