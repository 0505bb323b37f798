//! Where a limit of our own making has led to timeouts, which it would otherwise do again and again.

use super::{FIRST_REST, HEADROOM};

/// So that a server that has grown is noticed within a few hundred waves of calls.
const MOST_DOUBLINGS: u32 = 5;

#[derive(Debug, Default)]
pub struct Ceiling {
    calls: u32,
    answers_left: u32,
    times_hit: u32,
}

impl Ceiling {
    /// Stays under `limit` for some waves of calls, twice as many as the time before.
    pub fn on_timeouts(&mut self, limit: u32) {
        self.calls = (f64::from(limit) / HEADROOM).ceil() as u32;
        self.answers_left = self.calls.saturating_mul(FIRST_REST << self.times_hit);
        self.times_hit = (self.times_hit + 1).min(MOST_DOUBLINGS);
    }

    #[inline]
    pub fn on_served(&mut self) {
        self.answers_left = self.answers_left.saturating_sub(1);
    }

    #[inline]
    pub fn lower(&self, limit: u32) -> u32 {
        if self.answers_left > 0 { limit.min(self.calls) } else { limit }
    }
}
