//! Keeps a scope's failures from multiplying its load. Only retries that fail spend it, and
//! while it is spent, retries wait.

use crate::time::Instant;

/// Retries that may fail in a row before the scope slows them down.
const BUDGET: f64 = 100.0;
/// A retry that worked pays for one that did not; other successes pay a share of one.
const EARNED_BY_RETRY: f64 = 1.0;
const EARNED_BY_SUCCESS: f64 = 0.5;
/// So that a quiet scope has its retries back after an outage.
const EARNED_PER_MILLISECOND: f64 = 1.0 / 1000.0;

#[derive(Debug, Default)]
pub struct RetryBudget {
    spent: f64,
    spent_at: Instant,
}

impl RetryBudget {
    /// When a retry may next go, if no call succeeds meanwhile.
    pub fn room_at(&self, now: Instant) -> Instant {
        now + ((self.spent_by(now) + 1.0 - BUDGET).max(0.0) / EARNED_PER_MILLISECOND).ceil()
    }

    pub fn is_whole(&self, now: Instant) -> bool {
        self.spent_by(now) == 0.0
    }

    pub fn on_failed_retry(&mut self, now: Instant) {
        self.spent = (self.spent_by(now) + 1.0).min(BUDGET);
        self.spent_at = now;
    }

    #[inline]
    pub fn on_success(&mut self, was_retry: bool) {
        self.spent -= if was_retry { EARNED_BY_RETRY } else { EARNED_BY_SUCCESS };
    }

    /// So many failed retries were a bad call's, and no sign of a provider in trouble.
    pub fn refund(&mut self, retries: u32) {
        self.spent -= f64::from(retries);
    }

    fn spent_by(&self, now: Instant) -> f64 {
        (self.spent - (now - self.spent_at) * EARNED_PER_MILLISECOND).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundred_failed_retries_spend_it_and_two_successes_or_a_second_earn_one() {
        let (mut budget, now) = (RetryBudget::default(), Instant(0.0));
        (0..100).for_each(|_| budget.on_failed_retry(now));
        assert_eq!(budget.room_at(now), now + 1000.0);
        (0..2).for_each(|_| budget.on_success(false));
        assert_eq!(budget.room_at(now), now);
    }
}
