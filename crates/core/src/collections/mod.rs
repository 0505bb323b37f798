//! The few containers the limiter is built from.

mod by_id;
mod heap;
mod table;
mod timetable;

pub use by_id::{ById, Id};
pub use heap::{Heap, Rank};
pub use table::{Table, fingerprint, scatter};
pub use timetable::Timetable;
