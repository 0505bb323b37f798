//! Whether a call may run again, how soon, and on whose budget.

use super::{Order, RequestFacts};
use crate::classify::Kind;
use crate::time::{Instant, Millis};

const FIRST_BACKOFF: Millis = 500.0;
const LONGEST_BACKOFF: Millis = 30_000.0;

/// Retries that may fail in a row before the limiter stops making them.
const BUDGET: f64 = 100.0;
/// A retry that worked pays for one that did not; other successes pay a share of one.
const EARNED_BY_RETRY: f64 = 1.0;
const EARNED_BY_SUCCESS: f64 = 0.2;
/// So that a quiet limiter has its retries back after an outage.
const EARNED_PER_MILLISECOND: f64 = 1.0 / 5000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// The caller forbade it.
    Forbidden,
    /// Nothing says that it is safe.
    Unsafe,
    /// Only when the provider turned it away without acting on it.
    IfRefused,
    Safe,
}

impl Repeat {
    pub fn of(order: &Order) -> Self {
        match (order.idempotent, order.request) {
            (Some(false), _) => Self::Forbidden,
            (_, Some(RequestFacts { has_one_shot_body: true, .. })) => Self::Unsafe,
            (Some(true), _) => Self::Safe,
            (None, None) => Self::Unsafe,
            (None, Some(request)) if request.is_idempotent() => Self::Safe,
            (None, Some(_)) => Self::IfRefused,
        }
    }

    pub fn allows(self, kind: Kind, redirected: bool) -> bool {
        match kind {
            // The first hop of a redirected request may have acted on it.
            Kind::Throttled => self == Self::Safe || (self == Self::IfRefused && !redirected),
            Kind::Transient => self == Self::Safe,
            Kind::Ok | Kind::Quota | Kind::Permanent => false,
        }
    }
}

impl RequestFacts<'_> {
    fn is_idempotent(&self) -> bool {
        self.has_idempotency_key
            || ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"]
                .iter()
                .any(|method| method.eq_ignore_ascii_case(self.method))
    }
}

/// Doubles with each attempt made. Half of it is jitter, so that failures do not return together.
pub fn backoff(attempts: u32, jitter: f64) -> Millis {
    let doubled = FIRST_BACKOFF * f64::from(1u32 << attempts.saturating_sub(1).min(16));
    (doubled.min(LONGEST_BACKOFF) * (1.0 + jitter) / 2.0).ceil()
}

/// Keeps an outage from multiplying the load. Only retries that fail spend it.
#[derive(Debug, Default)]
pub struct RetryBudget {
    spent: f64,
    spent_at: Instant,
}

impl RetryBudget {
    pub fn has_room(&self, now: Instant) -> bool {
        self.spent_by(now) + 1.0 <= BUDGET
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

    fn spent_by(&self, now: Instant) -> f64 {
        (self.spent - (now - self.spent_at) * EARNED_PER_MILLISECOND).max(0.0)
    }
}
