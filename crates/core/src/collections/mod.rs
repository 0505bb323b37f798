//! The few containers the limiter is built from.

mod heap;
mod table;

pub use heap::{Heap, Rank};
pub use table::{Table, fingerprint};
