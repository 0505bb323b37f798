//! So many calls in each second or minute of the clock.

use super::{Arrival, Past, Shape};
use crate::time::{Instant, Millis};

#[derive(Debug)]
pub struct ClockWindow(pub Millis);

impl Shape for ClockWindow {
    fn load(&self, past: &Past, call: &Arrival) -> f64 {
        // A call arrives after it is sent, so one from the end of a window may land in the next.
        let time_of_day = call.at.0 + call.wall_clock + call.shift.max(0.0);
        let start = Instant((time_of_day / self.0).floor() * self.0 - call.wall_clock);
        past.since(start + call.shift.min(0.0)) + call.amount
    }

    fn period(&self) -> Option<Millis> {
        Some(self.0)
    }
}
