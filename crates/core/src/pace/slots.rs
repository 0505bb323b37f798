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
    pub confirmed: bool,
    cruise: f64,
    sent: f64,
    probe_from: Instant,
}

impl Slots {
    /// Whether two closures came at about the same count in flight.
    pub fn explains(before: &Closure, now: &Closure) -> bool {
        now.beside > 0 && before.beside.abs_diff(now.beside) <= now.beside / 12
    }

    pub fn fit(old: Option<Self>, closure: &Closure) -> Self {
        let limit = closure.beside.max(1);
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
        if history.in_flight < slots { Instant::LONG_AGO } else { Instant::NEVER }
    }
}
