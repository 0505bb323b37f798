//! The few containers the limiter is built from.

mod heap;
mod table;
mod timetable;

pub use heap::{Heap, Rank};
pub use table::{Table, fingerprint, scatter};
pub use timetable::Timetable;
