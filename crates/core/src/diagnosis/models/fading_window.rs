//! This period's calls, and a fading share of the last period's. HAProxy and Cloudflare count so.

use super::{Arrival, Past, Shape};
use crate::time::Millis;

/// Where the periods begin is not known, so this many beginnings are averaged.
const PHASES: u32 = 4;

#[derive(Debug)]
pub struct FadingWindow(pub Millis);

impl Shape for FadingWindow {
    fn load(&self, past: &Past, call: &Arrival) -> f64 {
        let count = |phase: u32| {
            let elapsed = (f64::from(phase) + 0.5) / f64::from(PHASES);
            let start = call.at + call.shift - elapsed * self.0;
            let current = past.since(start);
            current + (1.0 - elapsed) * (past.since(start - self.0) - current)
        };
        (0..PHASES).map(count).sum::<f64>() / f64::from(PHASES) + call.amount
    }

    fn period(&self) -> Option<Millis> {
        Some(self.0)
    }
}
