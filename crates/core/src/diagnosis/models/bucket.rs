//! A token bucket, which refills steadily. nginx, most gateways and the model providers use one.

use super::{Arrival, Past, Shape};
use crate::time::{MINUTE, Millis, SECOND};
use std::ops::Range;

/// The limit is what the bucket gains in this long.
const PERIOD: Millis = 2.0 * MINUTE;

/// It holds what it gains in so many seconds, give or take, and never less than one call.
#[derive(Debug)]
pub struct Bucket(pub Range<f64>);

impl Shape for Bucket {
    fn load(&self, past: &Past, call: &Arrival) -> f64 {
        let (at, total) = (call.at + call.shift, past.total() + call.amount);
        let depth = SECOND * if call.shift > 0.0 { self.0.end } else { self.0.start };
        // A rush is paid for by a full bucket, and by what that gains while the rush lasts.
        let rushes = past.rushes().map(|(from, before)| {
            let (amount, time) = (total - before, (at - from).max(f64::MIN_POSITIVE));
            (amount / (depth + time)).min((amount - call.amount) / time)
        });
        // An empty bucket may have held anything up to one call.
        let left = if call.shift > 0.0 { call.amount } else { 0.0 };
        let refill = past.emptied().map_or(0.0, |(from, before)| {
            (total - before - left) / (call.at + call.shift.max(0.0) - from).max(1.0)
        });
        PERIOD * rushes.fold(refill, f64::max)
    }

    fn period(&self) -> Option<Millis> {
        Some(PERIOD)
    }

    fn is_vague(&self) -> bool {
        self.0.start > 0.0
    }
}
