//! The limits that a provider publishes, and those that its refusals reveal. [`crate::pace`] works
//! them out from one history of calls, so here they are one gate.

use super::pause::within_max_wait;
use super::{Admission, Candidate, Gate, Observation, Reaction, Testing, View};
use crate::attempt::{Cost, Ticket};
use crate::classify::Signal;
use crate::pace::{Feedback, Pace, Pacer};
use crate::protocol::{Lane, Obstacle};
use crate::time::Instant;

impl Gate for Pacer {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        let pacer = self.in_view(view);
        pacer.review(view.now);
        let at = pacer.admits_at(view.now, next.size, next.risk, view.max_wait);
        match within_max_wait(at, view, Obstacle::Pace) {
            Admission::Wait(_) if pacer.is_full() => Admission::after_a_call(Obstacle::Pace, at),
            admission => admission,
        }
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        self.is_free() && self.paused_until() <= now
    }

    #[inline]
    fn on_start(&mut self, view: &View, sent: &Ticket) {
        self.in_view(view).count_start(sent);
    }

    #[inline]
    fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        let feedback = match seen.signal {
            Signal::Served | Signal::Unauthorized => Feedback::Accepted,
            Signal::Refused => Feedback::Refused { wait: seen.wait },
            Signal::Overloaded => Feedback::Overloaded,
            _ => Feedback::Ignored,
        };
        let pacer = self.in_view(view);
        pacer.count_answer(view.now, seen.sent, feedback, seen.published);
        matches!(feedback, Feedback::Refused { .. })
            .then(|| Reaction::PauseUntil(pacer.paused_until()))
    }

    fn on_usage(&mut self, _: &View, _: &Ticket, cost: Cost, tokens: f64) {
        self.calibrate(cost, tokens);
    }

    #[inline]
    fn testing(&mut self, view: &View) -> Testing {
        let pacer = self.in_view(view);
        pacer.review(view.now);
        if pacer.is_probing() { Testing::Limit } else { Testing::Nothing }
    }

    fn tighten(&self, _: Lane, pace: &mut Pace) {
        *pace = self.report(*pace);
    }
}
