//! One outage: when to test it, and when to give up.

use super::doublings;
use super::shared::Shared;
use crate::attempt::{Ticket, precedes};
use crate::classify::Signal;
use crate::fleet::NOTE_LIFE;
use crate::gate::{Admission, Candidate, Down, Observation, Reaction, View};
use crate::protocol::{FailureCode, Obstacle};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// Failed first attempts after which fresh calls are held too.
const TOTAL: u32 = 6;
/// Each test makes the outage this much older, so a recovery is noticed late by at most a fifth of
/// its length. Its age is counted from a little before it began, or the first gaps would be nothing.
const GROWTH: f64 = 1.2;
const FIRST_AGE: Millis = 500.0;
const LONGEST_GAP: Millis = 8.0 * SECOND;
/// Testers take turns. The failures may be the items' own until one of each has failed too.
const TESTERS: u32 = 3;
/// How long 401s may go on before the key is taken to be bad, in which time a token that has only
/// expired can be replaced, and the gap between them.
const KEY_PATIENCE: Millis = 2.0 * SECOND;
const KEY_GAP: Millis = 500.0;
/// With no call waiting or answered for this long, the next failure is a new outage.
const MEMORY: Millis = 2.0 * MINUTE;
/// How much sooner than the scope that has just failed a test another of its origin makes the next.
const HEAD_START: Millis = 400.0;
/// The least that a fleet waits for the result of one replica's test.
const SHORTEST_BID: Millis = 500.0;

#[derive(Debug)]
pub struct Hold {
    /// The serial of the first call that failed. Any later one that is served ends the hold.
    pub from: u32,
    pub since: Instant,
    first_attempts: u32,
    failed_tests: u32,
    /// The serial of the test that showed the failures to be the provider's.
    confirmed_by: Option<u32>,
    /// The soonest that the next test may go.
    pub test_at: Instant,
    /// The tests in flight, the serial of their first, and when that went or anything last failed.
    tests_out: u32,
    tests_from: u32,
    quiet_since: Instant,
    /// Since when every failure has been a 401.
    unauthorized_since: Option<Instant>,
    /// The latest time that a call is known to be waiting for.
    awaited_until: Instant,
    memory: Millis,
    /// Another scope of the same origin has been served since a call last failed here.
    pub is_hopeful: bool,
    pub shared: Shared,
}

impl Hold {
    pub fn new(now: Instant, from: u32, first_attempts: u32) -> Self {
        Self {
            from,
            since: now,
            first_attempts,
            failed_tests: 0,
            confirmed_by: None,
            test_at: now + gap(FIRST_AGE),
            tests_out: 0,
            tests_from: from,
            quiet_since: now,
            unauthorized_since: None,
            awaited_until: now,
            memory: MEMORY,
            is_hopeful: false,
            shared: Shared::default(),
        }
    }

    /// Until a call fails here too, it lasts only while calls wait or the news keeps coming.
    pub fn on_hearsay(now: Instant, from: u32) -> Self {
        Self { memory: NOTE_LIFE, ..Self::new(now, from, 0) }
    }

    /// Takes another replica's word for it.
    pub fn join(&mut self, test_at: Instant) {
        self.first_attempts = self.first_attempts.max(TOTAL);
        self.confirmed_by.get_or_insert(self.from);
        self.shared.on_down(test_at);
        self.awaited_until = self.awaited_until.max(test_at);
    }

    /// Takes another scope's word for it, and the next turn to test: the sooner, the fewer tests
    /// it has failed.
    pub fn follow(&mut self, test_at: Instant) {
        self.first_attempts = self.first_attempts.max(TOTAL);
        self.confirmed_by.get_or_insert(self.from);
        self.test_at = test_at - HEAD_START / f64::from(1 + self.failed_tests);
        self.awaited_until = self.awaited_until.max(test_at);
    }

    pub fn await_test(&mut self, now: Instant, slowest: Millis) {
        self.test_at = self.test_at.max(now + gap(self.age(now)).max(slowest).min(LONGEST_GAP));
    }

    pub fn test_now(&mut self, now: Instant) {
        (self.test_at, self.is_hopeful) = (now, true);
    }

    /// Has the next call go at once. Only its own success ends the hold, as the trouble may be local.
    pub fn lift(&mut self, now: Instant) {
        self.test_at = now;
        self.shared.on_up();
    }

    pub fn bid(&mut self, now: Instant, slowest: Millis) -> Option<Instant> {
        let span = gap(self.age(now)).max(slowest).clamp(SHORTEST_BID, LONGEST_GAP);
        self.shared.bid(now).then_some(now + span)
    }

    pub fn is_total(&self) -> bool {
        self.first_attempts >= TOTAL
    }

    /// Whether the failures were known to be the provider's by the time that a call was sent.
    pub fn was_confirmed_at(&self, serial: u32) -> bool {
        self.confirmed_by.is_some_and(|test| !precedes(serial, test))
    }

    pub fn is_stale(&self, now: Instant) -> bool {
        self.tests_out == 0 && now > self.awaited_until + self.memory
    }

    /// A test that is unanswered after `patience` is probably being served.
    pub fn admit(&mut self, view: &View, next: &Candidate, patience: Millis) -> Admission {
        if !self.is_total() && !next.is_retry {
            return Admission::Start;
        }
        // A few calls that fail are no evidence against the rest.
        let deadline = if self.is_total() { self.since + view.max_wait } else { Instant::NEVER };
        let mut at = self.test_at;
        if self.tests_out == 0 {
            // One last test goes at the deadline.
            at = at.min(deadline);
        } else if view.now >= deadline && self.quiet_since < deadline {
            return Admission::Stop(FailureCode::Unavailable.into());
        } else if view.now >= deadline {
            // The last test may be a task that is waiting for this very call.
            at = self.quiet_since + patience.max(LONGEST_GAP) * doublings(self.tests_out);
        } else {
            // So a provider whose calls are slow need not wait for the first of them to end.
            at = at.max(self.quiet_since + patience * doublings(self.tests_out)).min(deadline);
        }
        at = self.shared.opens_at(at, self.failed_tests);
        self.awaited_until = at.max(view.now);
        Admission::at(at, view, Obstacle::Outage)
    }

    pub fn on_start(&mut self, sent: &Ticket) {
        self.shared.on_start();
        if self.tests_out == 0 {
            (self.tests_from, self.quiet_since) = (sent.serial, sent.sent_at);
        }
        self.tests_out += u32::from(self.tests_out > 0 || self.is_total() || sent.is_retry);
    }

    /// Returns whether the call was a test.
    pub fn on_ended(&mut self, now: Instant, sent: &Ticket) -> bool {
        let is_test = self.tests_out > 0 && !precedes(sent.serial, self.tests_from);
        self.tests_out -= u32::from(is_test);
        self.awaited_until = self.awaited_until.max(now);
        is_test
    }

    pub fn on_failure(
        &mut self,
        view: &View,
        seen: &Observation,
        is_test: bool,
    ) -> Option<Reaction> {
        let (now, was_total) = (view.now, self.is_total());
        (self.memory, self.is_hopeful) = (MEMORY, false);
        self.first_attempts += u32::from(!seen.sent.is_retry);
        self.unauthorized_since =
            (seen.signal == Signal::Unauthorized).then(|| self.unauthorized_since.unwrap_or(now));
        if is_test {
            if was_total && self.unauthorized_since.is_some_and(|it| now >= it + KEY_PATIENCE) {
                return Some(Reaction::Stop(FailureCode::Unauthorized.into()));
            } else if was_total
                && now >= self.since + view.max_wait
                && self.unauthorized_since.is_none()
            {
                return Some(Reaction::Stop(FailureCode::Unavailable.into()));
            }
            // Until the hold is total, tests are retries, which may fail for reasons of their own.
            self.failed_tests += u32::from(was_total);
            if self.failed_tests >= TESTERS && self.tests_out == 0 {
                self.confirmed_by.get_or_insert(seen.sent.serial);
            }
            self.quiet_since = now;
        } else if was_total || !self.is_total() {
            return None;
        }
        // The time that a test took to fail is part of the gap.
        let waited = if is_test { seen.latency } else { 0.0 };
        let gap = self.unauthorized_since.map_or(gap(self.age(now)) - waited, |_| KEY_GAP);
        self.test_at = self.test_at.max(now + gap.max(0.0));
        let is_confirmed = self.confirmed_by.is_some();
        Some(Reaction::Down(Down { test_at: self.test_at, is_confirmed }))
    }

    fn age(&self, at: Instant) -> Millis {
        at - self.since + FIRST_AGE
    }
}

fn gap(age: Millis) -> Millis {
    (age * (GROWTH - 1.0)).min(LONGEST_GAP)
}
