//! Holds the scope while an answer that looks like a refusal is still being read or judged, as its
//! body or the user's `verdict` may yet give a wait.

use super::{Admission, Candidate, Gate, View};
use crate::protocol::Obstacle;
use crate::time::{Instant, Millis, SECOND};

/// The driver reads a body for a second. A `verdict` that takes much longer may be waiting for a
/// call that is not known to be its own.
const LONGEST_HOLD: Millis = 3.0 * SECOND;

#[derive(Debug, Default)]
pub struct PendingRefusals {
    count: u32,
    until: Instant,
}

impl PendingRefusals {
    pub fn add(&mut self, now: Instant) {
        (self.count, self.until) = (self.count + 1, now + LONGEST_HOLD);
    }

    pub fn remove(&mut self) {
        self.count -= 1;
    }
}

impl Gate for PendingRefusals {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        if self.is_transparent(view.now) || next.is_for_verdict {
            return Admission::Start;
        }
        Admission::after_a_call(Obstacle::Throttled, self.until)
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        self.count == 0 || self.until <= now
    }
}
