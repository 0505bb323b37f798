//! A call or a batch that has a `totalTimeout`, with all that is submitted inside it. It may be
//! refused as a whole until it has cost something, and after that it goes before new work.

use crate::ids::ScopeKey;
use crate::protocol::{Lane, PerLane};
use crate::time::{Instant, Millis};
use std::cell::Cell;

/// How far it has come in one lane. A task costs nothing until it starts, and its provider nothing
/// until its first request does, so there is a chance to refuse it in each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    New,
    Accepted,
    Begun,
}

#[derive(Debug, Default)]
pub struct Commitment {
    /// Of its first call.
    pub deadline: Instant,
    pub timeout: Millis,
    /// How many calls it queues at once.
    pub width: u32,
    /// A batch that would starve others if it went first. Only its beginning is judged.
    pub is_long: bool,
    pub stages: PerLane<Cell<Stage>>,
    /// When its first request was submitted, and when that started.
    pub first_request: Cell<(Instant, Instant)>,
}

/// What is noted of each call, to tell how fast its line moves.
#[derive(Debug, Default)]
pub struct Progress {
    /// It was submitted in this step, and its queue has yet to count it as ahead of others.
    pub is_arriving: bool,
    /// Its start was counted as progress of its line's backlog.
    pub has_left_backlog: bool,
    pub has_succeeded: bool,
    /// Of the outermost task of a commitment: the scope of its first request, and how many
    /// requests it has started there.
    pub requests_to: ScopeKey,
    pub requests: u32,
}

impl Commitment {
    pub fn goes_first(&self, lane: Lane) -> bool {
        !self.is_long && self.stages[lane].get() == Stage::Begun
    }
}
