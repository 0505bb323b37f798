//! A gate for each lane, as one.

use super::{Admission, Candidate, Gate, Observation, Reaction, Used, View};
use crate::attempt::Ticket;
use crate::pace::Pace;
use crate::protocol::{Lane, PerLane, ScopeLimits};
use crate::time::Instant;

impl<G: Gate> Gate for PerLane<G> {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        self[view.lane].admit(view, next)
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        self.0.iter().all(|gate| gate.is_transparent(now))
    }

    #[inline]
    fn on_start(&mut self, view: &View, sent: &Ticket) {
        self[view.lane].on_start(view, sent);
    }

    #[inline]
    fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        self[view.lane].on_answer(view, seen)
    }

    fn on_body_ended(&mut self, view: &View, sent: &Ticket) {
        self[view.lane].on_body_ended(view, sent);
    }

    fn on_usage(&mut self, view: &View, sent: &Ticket, used: &Used) {
        self[view.lane].on_usage(view, sent, used);
    }

    fn configure(&mut self, limits: &ScopeLimits) {
        self.0.iter_mut().for_each(|gate| gate.configure(limits));
    }

    fn tighten(&self, lane: Lane, pace: &mut Pace) {
        self[lane].tighten(lane, pace);
    }
}
