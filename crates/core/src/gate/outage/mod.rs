//! Holds the scope while its provider is down, so that the failures do not spend the items.
//!
//! A [streak](streak) of failures is met in steps. At a few,
//! retries are held. At six, every call is, and one at a time tests the provider.

mod hold;
mod shared;
mod streak;

use super::{Admission, Candidate, Gate, Observation, Reaction, View};
use crate::attempt::{Ticket, precedes};
use crate::classify::Signal;
use crate::protocol::Obstacle;
use crate::time::{Instant, Millis};
use hold::Hold;
use streak::Streaks;

/// A call that has been out this many times as long as the failures took, and a grace for a busy
/// process, is probably being served.
const OUTLIVES: f64 = 3.0;
const GRACE: Millis = 100.0;
/// After an outage the calls in flight may double this often, until it no longer matters.
const RESTART_STEP: Millis = 150.0;
const RESTART_STEPS: f64 = 16.0;

#[derive(Debug, Default)]
pub struct Outage {
    streaks: Streaks,
    /// The longest that the streak's failures have taken.
    slowest: Millis,
    /// When the latest call to be served was sent.
    served_at: Instant,
    hold: Option<Box<Hold>>,
    /// When a restart with no call in flight would have begun.
    restart: Option<Instant>,
    /// An outage that the fleet knows of has just ended. Until when its last news is good.
    recovery: Option<Instant>,
}

impl Outage {
    /// Another replica has found the provider down, and the next test is due at `test_at`.
    pub fn join(&mut self, now: Instant, test_at: Instant, next_serial: u32) {
        self.forget_if_stale(now);
        self.hold.get_or_insert_with(|| Hold::on_hearsay(now, next_serial).into()).join(test_at);
    }

    /// Another replica has been served.
    pub fn on_recovery(&mut self, now: Instant) {
        if let Some(hold) = &mut self.hold {
            hold.lift(now);
        }
    }

    /// While every call is held, and not only the retries.
    pub fn next_test(&self, now: Instant) -> Option<Instant> {
        self.hold
            .as_ref()
            .filter(|hold| hold.is_total() && !hold.is_stale(now))
            .map(|it| it.test_at)
    }

    /// Not once another scope has been served, as each then tests for itself.
    #[inline]
    pub fn is_origins_test(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.is_total() && !hold.is_hopeful)
    }

    /// Another scope of the same origin has begun a test.
    pub fn await_test(&mut self, now: Instant) {
        if let Some(hold) = &mut self.hold {
            hold.await_test(now, self.slowest);
        }
    }

    pub fn down_since(&self) -> Option<Instant> {
        self.hold.as_ref().map(|hold| hold.since)
    }

    /// Another scope of the same origin has been down `since` then, and next tests at `test_at`.
    pub fn follow(&mut self, now: Instant, since: Instant, test_at: Instant, next_serial: u32) {
        self.forget_if_stale(now);
        if self.served_at <= since {
            let hold = self.hold.get_or_insert_with(|| Hold::on_hearsay(now, next_serial).into());
            hold.follow(test_at);
        }
    }

    /// Another scope of the same origin has been served.
    pub fn test_now(&mut self, now: Instant) {
        if let Some(hold) = &mut self.hold {
            hold.test_now(now);
        }
    }

    /// Whether to tell the fleet of the latest failure.
    pub fn announce(&mut self) -> bool {
        self.hold.as_mut().is_some_and(|hold| hold.shared.announce())
    }

    pub fn take_recovery(&mut self) -> Option<Instant> {
        self.recovery.take()
    }

    /// If the next call has to bid for the fleet's test, until when the others should wait for it.
    #[inline]
    pub fn bid(&mut self, now: Instant) -> Option<Instant> {
        self.hold.as_mut().filter(|hold| !hold.is_stale(now))?.bid(now, self.slowest)
    }

    pub fn on_bid(&mut self, now: Instant, until: Instant, is_own: bool) {
        if let Some(hold) = &mut self.hold {
            hold.shared.on_bid(now, until, is_own);
        }
    }

    fn patience(&self) -> Millis {
        OUTLIVES * self.slowest + GRACE
    }

    #[inline]
    fn forget_if_stale(&mut self, now: Instant) {
        if self.hold.as_ref().is_some_and(|hold| hold.is_stale(now)) {
            *self = Self::default();
        }
    }

    #[inline]
    fn on_served(&mut self, view: &View, serial: u32) {
        let ended = self.hold.take_if(|hold| !precedes(serial, hold.from));
        self.recovery = ended.as_ref().and_then(|hold| hold.shared.known_until());
        match ended {
            Some(hold) if hold.was_confirmed_at(serial) => {
                self.restart = Some(view.now - RESTART_STEP * doublings(view.in_flight));
            }
            Some(_) => self.streaks.on_false_alarm(),
            None => {}
        }
        self.streaks.on_served(serial);
    }

    fn on_unserved(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        let was_test = self.hold.as_mut().is_some_and(|hold| hold.on_ended(view.now, &seen.sent));
        if !self.streaks.on_unserved(&seen.sent, seen.signal.is_trouble()) {
            return None;
        }
        let streak = self.streaks.latest();
        let is_new = streak.failures == 1 && self.hold.is_none();
        self.slowest = seen.latency.max(if is_new { 0.0 } else { self.slowest });
        if self.hold.is_none() && streak.first_attempts >= self.streaks.threshold() {
            let earlier = streak.first_attempts - u32::from(!seen.sent.is_retry);
            self.hold = Some(Hold::new(view.now, streak.from, earlier).into());
        }
        self.hold.as_mut()?.on_failure(view, seen, was_test)
    }
}

impl Gate for Outage {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        if self.is_transparent(view.now) {
            return Admission::Start;
        }
        let patience = self.patience();
        if let Some(hold) = &mut self.hold {
            return hold.admit(view, next, patience);
        }
        let restart = self.restart.map(|at| at + RESTART_STEP * doublings(view.in_flight));
        Admission::at(restart.unwrap_or(Instant::LONG_AGO), view, Obstacle::Outage)
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        match &self.hold {
            Some(hold) => hold.is_stale(now),
            None => self.restart.is_none_or(|at| now > at + RESTART_STEP * RESTART_STEPS),
        }
    }

    #[inline]
    fn on_start(&mut self, view: &View, sent: &Ticket) {
        self.forget_if_stale(view.now);
        if let Some(hold) = &mut self.hold {
            hold.on_start(sent);
        }
    }

    #[inline]
    fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        if seen.signal != Signal::Served {
            return self.on_unserved(view, seen);
        }
        self.served_at = self.served_at.max(seen.sent.sent_at);
        self.on_served(view, seen.sent.serial);
        None
    }

    #[inline]
    fn is_testing(&self, view: &View) -> bool {
        self.next_test(view.now).is_some()
    }
}

/// How often one call must be doubled to be more than `calls`.
fn doublings(calls: u32) -> f64 {
    (u32::BITS - calls.leading_zeros()).into()
}

#[cfg(test)]
mod tests;
