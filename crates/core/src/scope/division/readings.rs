//! Whether the budgets that two answers publish can be one and the same.

use crate::classify::PublishedLimit;
use crate::content::Labels;
use crate::ids::ScopeId;
use crate::time::{Instant, Millis, SECOND};

/// Requests that are sent closer together than this may arrive in any order.
const REORDERING: Millis = 250.0;
/// An answer is kept for this long, for later ones to be compared with.
const KEPT: Millis = SECOND;
/// What is left may seem to rise by this share of the limit through rounding and refunds.
const SLACK: f64 = 0.05;

/// The limits that one answer has published.
#[derive(Debug)]
pub struct Reading {
    pub labels: Labels,
    pub scope: ScopeId,
    pub sent_at: Instant,
    pub limits: Vec<PublishedLimit>,
}

impl Reading {
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.sent_at + KEPT < other.sent_at
    }

    /// One budget has one size, and gains no more than it takes to be full by its reset.
    pub fn is_contradicted_by(&self, later: &Self) -> bool {
        let elapsed = later.sent_at - self.sent_at;
        self.limits.iter().any(|old| {
            let Some(new) = later.limits.iter().find(|it| it.id == old.id) else { return false };
            let (limit, reset) = (old.limit.unwrap_or(old.remaining), old.reset.unwrap_or(0.0));
            let gained = (limit - old.remaining) * elapsed / reset.max(1.0);
            new.limit != old.limit
                || ((REORDERING..reset - old.reset_error).contains(&elapsed)
                    && new.remaining > old.remaining + gained + SLACK * limit + 1.0)
        })
    }
}
