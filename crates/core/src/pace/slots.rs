//! A limit on the calls in flight, whatever their rate.

use super::closure::Closure;
use super::history::History;
use super::{Estimator, Next, Stake};
use crate::time::{Instant, SECOND};

/// Each confirmation makes the wait for the next probe this many times longer.
const TRUST: f64 = 3.0;
/// The longest such wait: this many rounds of the slots, or a multiple of a probe's pause.
const MOST_ROUNDS: f64 = 16.0;
const CRUISE_PER_LOSS: f64 = 60.0;
/// While probing, one slot is added for this many calls.
const CALLS_PER_SLOT: f64 = 4.0;

/// Holds the count that was in flight at the last refusal, then adds slots until the next.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub limit: u32,
    /// A second closure has come at the same count.
    pub confirmed: bool,
    /// Calls to send before adding slots, and calls sent.
    cruise: f64,
    sent: f64,
    probe_from: Instant,
}

impl Slots {
    /// Not if the provider has served more at once, or stayed shut for a known time.
    pub fn may_explain(closure: &Closure, served_at_once: u32) -> bool {
        closure.shut_until == closure.last
            && closure.beside.max(closure.sent_beside) >= served_at_once.max(1)
    }

    /// Whether two closures came at about the same count in flight.
    pub fn are_alike(earlier: &Closure, closure: &Closure) -> bool {
        // Calls that ended while the refusal was on its way may or may not have counted.
        let most = |it: &Closure| it.beside.max(it.sent_beside) + it.beside / 16;
        let least = |it: &Closure| it.beside.min(it.sent_beside);
        least(earlier) <= most(closure) && least(closure) <= most(earlier)
    }

    pub fn fit(old: Option<Self>, closure: &Closure, served_at_once: u32) -> Self {
        let limit = closure
            .sent_beside
            .clamp(closure.beside - closure.beside / 8, closure.beside)
            .max(served_at_once)
            .max(1);
        let round = f64::from(limit) + CALLS_PER_SLOT;
        let confirmed = old.filter(|old| limit <= old.limit + old.limit / 8);
        let cruise = confirmed.map_or(round, |old| (old.cruise * TRUST).min(MOST_ROUNDS * round));
        let loss = if confirmed.is_some() { closure.paused_until - closure.last } else { 0.0 };
        Self {
            limit,
            confirmed: confirmed.is_some(),
            cruise,
            sent: 0.0,
            probe_from: closure.last + CRUISE_PER_LOSS * loss.min(SECOND),
        }
    }

    /// False once the limit is gone.
    pub fn on_start(&mut self, now: Instant) -> bool {
        if self.sent < self.cruise || now >= self.probe_from {
            self.sent += 1.0;
        }
        self.extra() < 4 * self.limit + 16
    }

    /// Whether the refused call was one of the extra ones.
    pub fn expected(&self, closure: &Closure) -> bool {
        closure.sent_beside >= self.limit
            && (self.confirmed || closure.beside <= self.limit + self.limit / 8)
    }

    fn extra(&self) -> u32 {
        ((self.sent - self.cruise) / CALLS_PER_SLOT).ceil() as u32
    }
}

impl Estimator for Slots {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let slots = match next.stake {
            Stake::Fresh => self.limit + self.extra(),
            Stake::Retry => self.limit,
            Stake::Last => (self.limit * 3 / 4).max(1),
        };
        if history.in_flight >= slots {
            Instant::NEVER
        } else if history.in_flight < self.limit {
            Instant::LONG_AGO
        } else {
            // Hard on the heels of another call, an extra one could be refused for its rate.
            let (last, calls) = (history.last_sent(), u64::from(self.limit) + 1);
            let first = history.time(history.end().saturating_sub(calls + 1).max(history.start()));
            last + (last - first) / (2 * calls) as f64
        }
    }
}
