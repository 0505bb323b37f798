//! So many calls in any period. A window that begins with its first call looks the same to a client
//! that fills it at once.

use super::{Arrival, Past, Shape};
use crate::time::Millis;

#[derive(Debug)]
pub struct SlidingWindow(pub Millis);

impl Shape for SlidingWindow {
    fn load(&self, past: &Past, call: &Arrival) -> f64 {
        past.since(call.at + call.shift - self.0) + call.amount
    }

    fn period(&self) -> Option<Millis> {
        Some(self.0)
    }
}
