//! A time before which nothing in the scope starts, after a refusal here or in another replica.

use super::{Admission, Candidate, Gate, Observation, Reaction, View};
use crate::classify::Signal;
use crate::protocol::{Failure, FailureCode, Obstacle};
use crate::time::{Instant, Millis};

#[derive(Debug, Default)]
pub struct Pause {
    until: Instant,
    /// Time lost to refusals since the last success.
    refused_for: Millis,
}

impl Pause {
    pub fn until(&self) -> Instant {
        self.until
    }

    /// A pause is never shortened. Says whether it has grown.
    pub fn extend(&mut self, until: Instant) -> bool {
        let grows = until > self.until;
        self.until = self.until.max(until);
        grows
    }

    /// Extends the pause for a refusal, and gives up once refusals have cost more than `max_wait`.
    pub fn on_refusal(
        &mut self,
        view: &View,
        seen: &Observation,
        until: Instant,
    ) -> Option<Failure> {
        self.refused_for += (until - self.until.max(seen.sent.sent_at)).max(0.0);
        self.extend(until);
        // The time that the first refusal took to arrive is not a wait.
        let (lost, ahead) = (self.refused_for - seen.latency, self.until - view.now);
        // Without a hint the pause is our own guess, so only the time that has passed counts.
        let is_too_long = match seen.wait {
            Some(_) => lost.max(ahead) > view.max_wait,
            None => lost - ahead >= view.max_wait,
        };
        is_too_long.then(|| FailureCode::WaitTooLong.until(self.until))
    }

    /// The calls that come after a stop get a whole `max_wait` of their own.
    pub fn on_stop(&mut self) {
        self.refused_for = 0.0;
    }
}

impl Gate for Pause {
    #[inline]
    fn admit(&mut self, view: &View, _: &Candidate) -> Admission {
        within_max_wait(self.until, view, Obstacle::Throttled)
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        self.until <= now
    }

    #[inline]
    fn on_answer(&mut self, _: &View, seen: &Observation) -> Option<Reaction> {
        if seen.signal == Signal::Served {
            self.refused_for = 0.0;
        }
        None
    }
}

/// For a time that the provider has set: calls fail rather than wait longer than `max_wait`.
#[inline]
pub fn within_max_wait(at: Instant, view: &View, reason: Obstacle) -> Admission {
    if at > view.now + view.max_wait && at < Instant::NEVER {
        return Admission::Stop(FailureCode::WaitTooLong.until(at));
    }
    Admission::at(at, view, reason)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attempt::Ticket;
    use crate::gate::testing::*;

    /// Refuses a call at once, with a minute's pause.
    fn refuse(pause: &mut Pause, now: Millis) -> Option<Failure> {
        let (view, sent) = (at(now, 1), Ticket { sent_at: Instant(now), ..Ticket::default() });
        pause.on_refusal(&view, &seen(Signal::Refused, sent, &view), view.now + 60_000.0)
    }

    #[test]
    fn a_shorter_pause_does_not_end_a_longer_one() {
        let mut pause = Pause::default();
        assert!(pause.extend(Instant(2000.0)) && !pause.extend(Instant(1000.0)));
        assert_eq!(opens_at(&mut pause, at(0.0, 0)), 2000.0);
    }

    #[test]
    fn a_pause_that_would_end_past_max_wait_gives_up_only_if_the_provider_named_it() {
        let gives_up = |wait| {
            let mut pause = Pause::default();
            (0..4).for_each(|minute| _ = refuse(&mut pause, f64::from(minute) * 60_000.0));
            let view = at(240_000.0, 1);
            let sent = Ticket { sent_at: view.now, ..Ticket::default() };
            let seen = Observation { wait, ..seen(Signal::Refused, sent, &view) };
            pause.on_refusal(&view, &seen, view.now + 120_000.0).is_some()
        };
        assert_eq!([None, Some(120_000.0)].map(gives_up), [false, true]);
    }

    #[test]
    fn pauses_add_up_to_max_wait_unless_a_call_is_served() {
        let mut pause = Pause::default();
        assert!((0..5).all(|minute| refuse(&mut pause, f64::from(minute) * 60_000.0).is_none()));
        assert!(refuse(&mut pause, 300_000.0).is_some());
        let view = at(360_000.0, 1);
        pause.on_answer(&view, &seen(Signal::Served, Ticket::default(), &view));
        assert_eq!(refuse(&mut pause, 360_000.0), None);
    }
}
