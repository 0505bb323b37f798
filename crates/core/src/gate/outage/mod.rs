//! Holds the scope while its provider is down, so that the failures do not spend the items.
//!
//! A [streak](streak) of failures is met in steps. At two, last attempts let other calls go first. At a
//! few more, retries are held. At six, every call is, and one at a time tests the provider.

mod hold;
mod shared;
mod streak;

use super::{Admission, Candidate, Gate, Observation, Reaction, Testing, View};
use crate::attempt::{AttemptRisk, Ticket, precedes};
use crate::classify::Signal;
use crate::protocol::Obstacle;
use crate::retry::FIRST_BACKOFF;
use crate::time::{Instant, Millis};
use hold::Hold;
use streak::Streaks;

/// Failures in a row that put the provider in doubt.
const DOUBTFUL: u32 = 2;
/// A call that has been out this many times as long as the failures took, and a grace for a busy
/// process, is probably being served.
const OUTLIVES: f64 = 3.0;
const GRACE: Millis = 100.0;
/// The longest that a worker waits after a first failure, and so keeps a fresh one from starting.
const BACKOFF: Millis = FIRST_BACKOFF;
/// After an outage the calls in flight may double this often, until it no longer matters.
const RESTART_STEP: Millis = 150.0;
const RESTART_STEPS: f64 = 16.0;

#[derive(Debug, Default)]
pub struct Outage {
    streaks: Streaks,
    /// When a first attempt last failed, and the longest that the streak's failures have taken.
    failed_at: Instant,
    slowest: Millis,
    /// When a retry last failed.
    retry_failed_at: Instant,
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
    fn is_in_doubt(&self) -> bool {
        self.streaks.latest().failures >= DOUBTFUL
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
        *(if seen.sent.is_retry { &mut self.retry_failed_at } else { &mut self.failed_at }) =
            view.now;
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
        // A batch takes a moment to bring the fresh call that can go in place of a last attempt.
        let is_last = next.risk == AttemptRisk::Last && self.is_in_doubt();
        let fresh_by = if is_last { self.retry_failed_at + GRACE } else { Instant::LONG_AGO };
        if let Some(hold) = &mut self.hold {
            return hold.admit(view, next, patience).and(Admission::at(
                fresh_by,
                view,
                Obstacle::Outage,
            ));
        }
        let restart = self.restart.map(|at| at + RESTART_STEP * doublings(view.in_flight));
        let mut at = fresh_by.max(restart.unwrap_or(Instant::LONG_AGO));
        if is_last {
            // While other calls keep failing, it is about to be known whose fault that is.
            at = at
                .max(self.failed_at + BACKOFF + if view.in_flight > 0 { patience } else { GRACE });
        }
        Admission::at(at, view, Obstacle::Outage)
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        match &self.hold {
            Some(hold) => hold.is_stale(now),
            None => {
                !self.is_in_doubt()
                    && self.restart.is_none_or(|at| now > at + RESTART_STEP * RESTART_STEPS)
            }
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
    fn testing(&mut self, view: &View) -> Testing {
        match &self.hold {
            Some(hold) if hold.is_stale(view.now) => Testing::Nothing,
            Some(hold) => Testing::Outage(hold.tester(view)),
            None if self.is_in_doubt() => Testing::Health,
            None => Testing::Nothing,
        }
    }
}

/// How often one call must be doubled to be more than `calls`.
fn doublings(calls: u32) -> f64 {
    (u32::BITS - calls.leading_zeros()).into()
}

#[cfg(test)]
mod tests;
