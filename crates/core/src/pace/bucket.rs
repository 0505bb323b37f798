//! A steady rate, as a token bucket enforces it. Also the fallback for limits of no known shape.

use super::closure::{Closure, Mark};
use super::history::{History, Place};
use super::{Estimator, Next, Stake};
use crate::time::{Instant, Millis, SECOND};

/// A rate is trusted for this many times the calls that it was measured over.
const TRUST: f64 = 3.0;
/// But for no longer than the largest of: this time, a multiple of the time that a probe's pause
/// throws away, and a number of calls for each probe in a row that has confirmed it.
const LONGEST_CRUISE: Millis = 20.0 * SECOND;
const CRUISE_PER_LOSS: f64 = 50.0;
const CALLS_PER_CONFIRMATION: f64 = 20.0;
const MOST_CONFIRMATIONS: f64 = 3.0;
/// Past this multiple of the rate with no refusal, the limit is gone.
const GONE: f64 = 16.0;
/// A few unlucky calls, as when processes share the limit, must not starve this one.
const DEEPEST_CUT: f64 = 0.4;
/// Bare refusals come in quicker succession, as their pauses are shorter.
const DEEPEST_BARE_CUT: f64 = 0.7;
/// How close to the quota of a one-second window to cruise.
const WINDOW_SHARE: f64 = 0.98;
/// The turns that go unused before a call's last attempt, so that even a costly call fits.
const TURNS_BEFORE_LAST: f64 = 6.0;
/// How late a timer may be without costing a turn.
const TIMER_SLACK: Millis = 3.0;

/// Cruises just under the measured rate, then speeds up until it is refused, and measures again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bucket {
    /// Calls per millisecond.
    rate: f64,
    measured_from: Option<Mark>,
    /// How far the first burst ran ahead of the rate, and how much of that a probe may draw on.
    depth: f64,
    slack: f64,
    second: Second,
    /// Refusals that came while cruising: lately, and ever.
    doubt: f64,
    surprises: f64,
    confirmations: f64,
    /// Calls to send before speeding up, and calls sent.
    cruise: f64,
    sent: f64,
    due: Instant,
    /// Calls since one last had to wait its turn.
    unhindered: u32,
}

/// A hint of one second hides a window of one second, which then looks like a bucket as deep as
/// its quota and with a lower rate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Second {
    #[default]
    Possible,
    SetsTheRate,
    RuledOut,
}

impl Bucket {
    /// A bucket is empty at every refusal, so what it let through between two is what it gained.
    /// `opening` is where the first burst ended, and `earlier` is the last refusal before these.
    pub fn fit(
        old: Option<Self>,
        history: &History,
        opening: Place,
        earlier: Mark,
        closure: &Closure,
    ) -> Self {
        let from =
            old.filter(Self::is_probing).and_then(|old| old.measured_from).unwrap_or(earlier);
        let calls = closure.place.saturating_sub(from.place).max(1) as f64;
        let average = calls / (closure.last - from.at).max(1.0);
        let mut new = old.map_or_else(|| Self::first(history, opening, average), Self::reviewed);

        let mut ceiling = old.map_or(f64::INFINITY, |old| old.rate * old.boost());
        let has_risen = old.is_some_and(|old| old.cruise > 100.0 && old.boost() > 2.5);
        if new.doubt > 1.2 && !has_risen {
            // Others draw on the limit, or it is no bucket, so a lucky stretch proves little.
            ceiling = ceiling.min(1.15 * average);
        }
        // The count may be off by one.
        let margin = (0.5 / (calls + 0.5)).min(0.08) + (new.doubt * new.doubt / 200.0).min(0.2);
        let measured = new.steepest(history, from.place, closure).max(average).min(ceiling);
        let deepest_cut = match closure.hinted {
            // The rate held for many calls, so it cannot be far out.
            false if calls > 12.0 && new.doubt > 1.2 => (1.0 - 3.0 / calls).min(0.95),
            true => DEEPEST_CUT,
            false => DEEPEST_BARE_CUT,
        };
        new.rate = (measured * (1.0 - margin)).max(new.rate * deepest_cut);
        new.consider_second(history, closure);

        if let Some(old) = old.filter(Self::is_probing) {
            let change = new.rate / old.rate - 1.0;
            // A rate that creeps up with every probe is being held down by too much slack.
            if change > 0.02 + 3.0 / old.cruise {
                new.slack = (new.slack * 0.7).max(1.0);
            }
            new.confirmations = if change.abs() < 0.1 { old.confirmations + 1.0 } else { 0.0 };
        }
        // One bucketful got in, so any more that the pause could have added was spilled.
        let is_a_floor = old.is_none()
            && closure.hinted
            && (calls - new.depth).abs() < 1.5
            && closure.shut_until == closure.last;
        let trusted = match new.second {
            Second::SetsTheRate => f64::INFINITY,
            _ if is_a_floor => 0.0,
            _ => calls * TRUST,
        };
        // Calls differ in what they cost, and a reserve rides that out.
        let wanted = new.surprises * (new.surprises - 1.0);
        let reserve = wanted.min(new.depth - 1.0).min(calls) / 2.0;
        Self {
            measured_from: Some(closure.mark()),
            cruise: trusted.min(new.longest(closure)),
            sent: 0.0,
            due: closure.paused_until.max(closure.last + (1.0 + reserve) / new.rate),
            ..new
        }
    }

    /// False once the limit is gone.
    pub fn on_start(&mut self, now: Instant) -> bool {
        let gap = 1.0 / (self.rate * self.boost());
        let burst = match self.second {
            Second::SetsTheRate => 0.0,
            _ => (self.depth - 1.0) / (2.0 + self.surprises * self.surprises / 4.0),
        };
        // A trickle tests nothing.
        self.sent += f64::from((now - self.due) * self.rate < 1.0);
        self.unhindered = if now - self.due <= TIMER_SLACK { 0 } else { self.unhindered + 1 };
        self.due = self.due.max(now - (burst * gap).max(TIMER_SLACK)) + gap;
        self.boost() < GONE
    }

    /// Whether a refusal now is the one that it has been speeding up to find.
    pub fn expects_refusal(&self) -> bool {
        self.is_probing() && self.unhindered < 8
    }

    /// What looks like a stray refusal may be a rate that is just too high.
    pub fn eased(self) -> Self {
        Self { rate: self.rate * if self.is_probing() { 1.0 } else { 0.985 }, ..self }
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmations > 0.0
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    fn first(history: &History, opening: Place, rate: f64) -> Self {
        let (mut depth, mut ahead, mut previous) = (1.0_f64, 0.0, Instant::LONG_AGO);
        for (_, call) in history.between(0, opening) {
            ahead = (ahead - rate * (call.at - previous)).max(0.0) + 1.0;
            (depth, previous) = (depth.max(ahead), call.at);
        }
        Self { depth, slack: depth, ..Self::default() }
    }

    /// Takes stock of whether the refusal came when it was meant to.
    fn reviewed(self) -> Self {
        if self.is_probing() {
            return Self { doubt: self.doubt * 0.7, ..self };
        }
        Self {
            doubt: self.doubt + 1.0,
            surprises: self.surprises + 1.0,
            confirmations: 0.0,
            slack: self.depth,
            second: if self.second == Second::SetsTheRate { Second::RuledOut } else { self.second },
            ..self
        }
    }

    /// The average is too low if the bucket overflowed, but no stretch of calls can beat the rate
    /// by more than the slack.
    fn steepest(&self, history: &History, from: Place, closure: &Closure) -> f64 {
        let last = history.time(closure.place.wrapping_sub(1));
        let shortest = (closure.last - last).max(1.0);
        history.between(from, closure.place).fold(0.0, |rate, (place, call)| {
            let beyond_slack = (closure.place - place) as f64 - self.slack;
            rate.max(beyond_slack / (last - call.at).max(shortest))
        })
    }

    /// Such a window stays possible while every refusal follows a second that held its quota.
    fn consider_second(&mut self, history: &History, closure: &Closure) {
        let quota = self.depth.floor();
        let sent_later = (history.end() - closure.place) as f64;
        let was_full = history.sent_since(closure.last - SECOND) - sent_later >= quota;
        let is_brief = closure.shut_until - closure.began < SECOND;
        let rate = WINDOW_SHARE * quota / SECOND;
        self.second = match self.second != Second::RuledOut && was_full && is_brief && quota > 2.0 {
            false => Second::RuledOut,
            true if rate > self.rate => Second::SetsTheRate,
            true => Second::Possible,
        };
        if self.second == Second::SetsTheRate {
            self.rate = rate;
        }
    }

    fn longest(&self, closure: &Closure) -> f64 {
        // A bucket saves up what it gains in a pause, as far as it has room.
        let saved = if self.second == Second::SetsTheRate { 0.0 } else { self.depth / 2.0 };
        let loss = (closure.paused_until - closure.last - saved / self.rate).min(2.0 * SECOND);
        let earned = CALLS_PER_CONFIRMATION * self.confirmations.min(MOST_CONFIRMATIONS);
        (self.rate * LONGEST_CRUISE.max(CRUISE_PER_LOSS * loss)).max(earned)
    }

    fn is_probing(&self) -> bool {
        self.sent > self.cruise
    }

    /// Linear in calls, and so exponential in time.
    fn boost(&self) -> f64 {
        1.0 + (self.sent - self.cruise).max(0.0) / (self.cruise / 5.0 + 4.0)
    }
}

impl Estimator for Bucket {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let turns = match next.stake {
            Stake::Last if self.depth > 1.5 || self.surprises > 2.0 => TURNS_BEFORE_LAST,
            Stake::Last => 2.5,
            Stake::Retry if self.is_probing() || self.cruise < CALLS_PER_CONFIRMATION => 2.0,
            Stake::Retry | Stake::Fresh => return self.due,
        };
        self.due.max(history.last_sent() + turns / self.rate)
    }
}
