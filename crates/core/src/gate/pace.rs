//! The limits that a provider publishes, and those that its refusals reveal. [`crate::pace`] works
//! them out from one history of calls, so here they are one gate.

use super::pause::within_max_wait;
use super::{Admission, Candidate, Gate, Observation, Reaction, Used, View};
use crate::attempt::Ticket;
use crate::classify::Signal;
use crate::fleet::{FleetBox, SharedPace};
use crate::pace::{Feedback, Pace, Pacer};
use crate::protocol::{FailureCode, Lane, Obstacle};
use crate::time::Instant;

#[derive(Debug, Default)]
pub struct Paced {
    pub pacer: Pacer,
    /// With a store, once this replica or another has been refused.
    pub shared: Option<FleetBox<SharedPace>>,
}

impl Paced {
    pub fn split(&mut self, view: &View) -> Option<(&mut SharedPace, &mut Pacer)> {
        let shared = self.shared.as_deref_mut()?;
        // How many calls the whole fleet has in flight is not known.
        let in_flight = if shared.takes_turns() { 0 } else { view.in_flight };
        Some((shared, self.pacer.in_view(&View { in_flight, ..*view })))
    }

    pub fn takes_turns(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.takes_turns())
    }
}

impl Gate for Paced {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        if let Some(shared) = &mut self.shared
            && let Some(at) = shared.turn_at()
        {
            return match shared.has_waited_out(&self.pacer, view.now, view.max_wait) {
                true => Admission::Stop(FailureCode::WaitTooLong.until(self.pacer.paused_until())),
                false => Admission::at(at, view, Obstacle::Pace),
            };
        }
        let pacer = self.pacer.in_view(view);
        pacer.review(view.now);
        let at = pacer.admits_at(view.now, next, view.max_wait);
        if let Some(shared) = self.shared.as_mut().filter(|_| at > view.now) {
            shared.on_held(if at < Instant::NEVER { at } else { view.now });
        }
        match within_max_wait(at, view, Obstacle::Pace) {
            Admission::Wait(_) if pacer.is_full() => Admission::after_a_call(Obstacle::Pace, at),
            admission => admission,
        }
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        self.pacer.is_free() && self.pacer.paused_until() <= now && !self.takes_turns()
    }

    #[inline]
    fn on_start(&mut self, view: &View, sent: &Ticket) {
        match self.split(view) {
            Some((shared, pacer)) => shared.on_start(pacer, sent),
            None => self.pacer.in_view(view).count_start(sent),
        }
    }

    #[inline]
    fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        let feedback = match seen.signal {
            Signal::Served | Signal::Unauthorized => Feedback::Accepted,
            Signal::Refused => Feedback::Refused { wait: seen.wait },
            Signal::Overloaded => Feedback::Overloaded,
            _ => Feedback::Ignored,
        };
        let is_alone = match self.split(view) {
            Some((shared, pacer)) => {
                shared.on_answer(pacer, view.now, seen.sent, feedback, seen.published)
            }
            None => {
                self.pacer.in_view(view).count_answer(
                    view.now,
                    seen.sent,
                    feedback,
                    seen.published,
                );
                true
            }
        };
        let Feedback::Refused { wait } = feedback else { return None };
        // Any pause beyond the provider's own is for the leader to decide, by giving no turns.
        let until = if is_alone { self.pacer.paused_until() } else { view.now + wait? };
        Some(Reaction::PauseUntil(until))
    }

    fn on_usage(&mut self, _: &View, _: &Ticket, used: &Used) {
        self.pacer.calibrate(used);
    }

    fn tighten(&self, _: Lane, pace: &mut Pace) {
        *pace = self.pacer.report(*pace);
    }
}
