//! What is in the way of a call, and until when.

use super::Obstacle;
use crate::time::Instant;

/// Gates are asked again at `until`, and whenever a call of the scope is answered or ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wait {
    pub reason: Obstacle,
    pub until: Instant,
    /// It is a call that is awaited, so `until` is only the latest time to ask again.
    pub is_for_call: bool,
}

impl Wait {
    pub fn for_a_call(reason: Obstacle, at_the_latest: Instant) -> Self {
        Self { reason, until: at_the_latest, is_for_call: true }
    }
}
