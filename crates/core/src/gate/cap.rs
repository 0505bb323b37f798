//! The `concurrency` that `perScope` gives a scope.

use super::{Admission, Candidate, Gate, View};
use crate::classify::Unit;
use crate::pace::{Pace, Source};
use crate::protocol::{Lane, Obstacle, ScopeLimits};
use crate::time::Instant;

#[derive(Debug, Default)]
pub struct Cap(Option<u32>);

impl Cap {
    pub fn is_filled_by(&self, slots: u32) -> bool {
        self.0.is_some_and(|cap| slots >= cap)
    }
}

impl Gate for Cap {
    #[inline]
    fn admit(&mut self, _: &View, next: &Candidate) -> Admission {
        if self.is_filled_by(next.slots_in_use) {
            return Admission::after_a_call(Obstacle::Concurrency, Instant::NEVER);
        }
        Admission::Start
    }

    fn is_transparent(&self, _: Instant) -> bool {
        self.0.is_none()
    }

    fn configure(&mut self, limits: &ScopeLimits) {
        self.0 = limits.concurrency;
    }

    fn tighten(&self, _: Lane, pace: &mut Pace) {
        pace.limit(Unit::InFlight, self.0.map(f64::from), 1.0, Source::Options);
    }
}
