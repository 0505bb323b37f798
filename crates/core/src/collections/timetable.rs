//! Ids by the time that each is due.

use super::Id;
use super::{Heap, Rank};
use crate::time::Instant;

/// Ids that are due together come in the order that they were set.
#[derive(Debug, Default)]
pub struct Timetable<I> {
    heap: Heap<I>,
    turn: u64,
}

impl<I: Id> Timetable<I> {
    /// [`Instant::NEVER`] takes the id out.
    #[inline]
    pub fn set(&mut self, id: I, due: Instant) {
        if due == Instant::NEVER {
            return self.heap.remove(id);
        }
        self.turn += 1;
        self.heap.set(id, Rank(due.0, self.turn));
    }

    pub fn due(&self, id: I) -> Instant {
        self.heap.rank(id).map_or(Instant::NEVER, |rank| Instant(rank.0))
    }

    #[inline]
    pub fn next_due(&self) -> Instant {
        self.heap.first().map_or(Instant::NEVER, |(rank, _)| Instant(rank.0))
    }

    /// Takes the first id, if its time has come.
    #[inline]
    pub fn pop_due(&mut self, now: Instant) -> Option<I> {
        let (_, id) = self.heap.first().filter(|(rank, _)| rank.0 <= now.0)?;
        self.heap.remove(id);
        Some(id)
    }
}
