//! A steady rate, as a token bucket enforces it. Also the fallback for limits of no known shape.

use super::closure::{Closure, Mark};
use super::history::{History, Place};
use super::{Estimator, Next, Stake};
use crate::time::{Instant, Millis, SECOND};

/// A rate is trusted for this many times the calls it was measured over.
const TRUST: f64 = 3.0;
/// The most that it is trusted for: the largest of a time, a count, and a multiple of the time
/// that a probe's pause throws away.
const LONGEST_CRUISE: Millis = 20.0 * SECOND;
const MOST_CRUISED: f64 = 50.0;
const CRUISE_PER_LOSS: f64 = 50.0;
/// Past this multiple of the rate with no refusal, the limit is gone.
const GONE: f64 = 16.0;
/// How close to a one-second window's quota to cruise.
const WINDOW_SHARE: f64 = 0.98;
/// A few unlucky calls, as when processes share the limit, must not starve this one.
const DEEPEST_CUT: f64 = 0.4;
/// How late a timer may be without costing a turn.
const TIMER_SLACK: Millis = 3.0;

/// Cruises just under the measured rate, then speeds up until it is refused and measures again.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    /// Calls per millisecond.
    rate: f64,
    measured_from: Mark,
    /// The most calls that the provider has taken beyond its rate.
    depth: f64,
    slack: f64,
    per_second: bool,
    is_window: bool,
    /// Refusals that came while cruising: lately, and ever.
    doubt: f64,
    surprises: f64,
    /// Calls to send before speeding up, and calls sent.
    cruise: f64,
    sent: f64,
    due: Instant,
    /// Calls since one last had to wait its turn.
    unhindered: u32,
}

impl Bucket {
    /// A bucket is empty at every refusal, so what it let through between two is what it gained.
    pub fn fit(
        old: Option<Self>,
        history: &History,
        opening: Place,
        earlier: Mark,
        closure: &Closure,
    ) -> Self {
        let from = old.filter(Self::is_probing).map_or(earlier, |old| old.measured_from);
        let calls = closure.place.saturating_sub(from.place).max(1) as f64;
        let average = calls / (closure.last - from.at).max(1.0);
        let depth = old.map_or_else(|| depth(history, opening, average), |old| old.depth);
        let surprised = old.is_some_and(|old| !old.is_probing());
        let surprise = f64::from(surprised);
        let doubt =
            old.map_or(0.0, |old| if surprised { old.doubt + 1.0 } else { old.doubt / 2.0 });
        let surprises = old.map_or(0.0, |old| old.surprises) + surprise;

        let slack = old.filter(|_| !surprised).map_or(depth, |old| old.slack);
        // The average is too low if the bucket overflowed, but no stretch beats the rate by more
        // than the depth.
        let last = history.time(closure.place.wrapping_sub(1));
        let stretches = history.between(from.place, closure.place);
        let mut rate = stretches.fold(average, |rate, (place, call)| {
            rate.max(
                ((closure.place - place) as f64 - slack)
                    / (last - call.at).max(closure.last - last).max(1.0),
            )
        });
        rate = rate.min(old.map_or(rate, |old| old.rate * old.boost()));
        // A hint of one second hides a window of one second, which then looks like a bucket of that
        // depth with a lower rate. It stays possible while every refusal follows a full second.
        let full = depth.floor();
        let in_last_second =
            history.sent_since(closure.last + -SECOND) - (history.end() - closure.place) as f64;
        let per_second = old.is_none_or(|old| old.per_second && !(surprised && old.is_window))
            && in_last_second >= full
            && full > 2.0
            && closure.shut_until - closure.began < SECOND;
        // The count may be off by one.
        rate *= (calls / (calls + 0.5)).max(0.92) * (1.0 - (doubt * doubt / 200.0).min(0.2));
        let is_window = per_second && rate < WINDOW_SHARE * full / SECOND;
        if is_window {
            rate = WINDOW_SHARE * full / SECOND;
        }
        rate = rate.max(old.map_or(0.0, |old| old.rate * DEEPEST_CUT));

        let loss = (closure.paused_until - closure.last)
            - if is_window { 0.0 } else { depth / (2.0 * rate) };
        let longest =
            (rate * LONGEST_CRUISE.max(CRUISE_PER_LOSS * loss.min(2.0 * SECOND))).max(MOST_CRUISED);
        // A rate that creeps up with each probe is being held down by too large a depth.
        let creeps =
            !surprised && old.is_some_and(|old| rate > old.rate * (1.02 + 3.0 / old.cruise));
        let slack = if creeps { (slack * 0.7).max(1.0) } else { slack };
        let cruise = (calls * if doubt >= 2.0 { 1.0 } else { TRUST }).min(longest);
        // Calls differ in what they cost, and a reserve rides that out.
        let reserve =
            (surprises * (surprises - 1.0) / 2.0).min((depth - 1.0) / 2.0).min(calls / 2.0);
        let due = closure.paused_until.max(closure.last + (1.0 + reserve) / rate);
        let measured_from = closure.mark();
        Self {
            rate,
            measured_from,
            depth,
            slack,
            per_second,
            is_window,
            doubt,
            surprises,
            cruise,
            sent: 0.0,
            due,
            unhindered: 0,
        }
    }

    /// False once the limit is gone.
    pub fn on_start(&mut self, now: Instant) -> bool {
        let gap = 1.0 / (self.rate * self.boost());
        let burst = if self.is_window {
            0.0
        } else {
            (self.depth - 1.0) / (2.0 + self.surprises * self.surprises / 4.0)
        };
        self.unhindered = if now - self.due <= TIMER_SLACK { 0 } else { self.unhindered + 1 };
        self.due = self.due.max(now + -(burst * gap).max(TIMER_SLACK)) + gap;
        self.sent += 1.0;
        self.boost() < GONE
    }

    pub fn is_probing(&self) -> bool {
        self.sent > self.cruise
    }

    /// Whether a refusal now is the one that it has been speeding up to find.
    pub fn expects_refusal(&self) -> bool {
        self.is_probing() && self.unhindered < 8
    }

    pub fn per_second(&self) -> f64 {
        self.rate * SECOND
    }

    /// Linear in calls, and so exponential in time.
    fn boost(&self) -> f64 {
        1.0 + (self.sent - self.cruise).max(0.0) / (self.cruise / 5.0 + 4.0)
    }
}

impl Estimator for Bucket {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let turns = match next.stake {
            Stake::Last => 6.0,
            Stake::Retry if self.is_probing() || self.cruise < 20.0 => 2.0,
            _ => return self.due,
        };
        self.due.max(history.last_sent() + turns / self.rate)
    }
}

/// The furthest that the calls before `end` ran ahead of `rate`.
fn depth(history: &History, end: Place, rate: f64) -> f64 {
    let (mut deepest, mut ahead, mut previous) = (1.0_f64, 0.0, Instant::LONG_AGO);
    for (_, call) in history.between(0, end) {
        ahead = (ahead - rate * (call.at - previous)).max(0.0) + 1.0;
        (deepest, previous) = (deepest.max(ahead), call.at);
    }
    deepest
}
