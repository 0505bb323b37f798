//! A window of any length, which is measured from how long the provider stays shut.

use super::{Arrival, Past, Shape};
use crate::time::{Instant, Millis};

#[derive(Debug)]
pub struct MeasuredWindow;

impl Shape for MeasuredWindow {
    fn load(&self, past: &Past, call: &Arrival) -> f64 {
        let (shortest, longest) = call.measured;
        past.since(call.at + call.shift - if call.shift > 0.0 { shortest } else { longest })
            + call.amount
    }

    fn period(&self) -> Option<Millis> {
        Some(MEASURED)
    }
}

/// Stands for the measured length, which a shape cannot know.
pub const MEASURED: Millis = 0.0;

/// The shortest and the longest that the window can be, going by the calls served so far.
#[derive(Debug, Default)]
pub struct Ruler {
    pub length: (Millis, Millis),
    /// The calls that had been served when the provider last opened again.
    served_before: f64,
}

impl Ruler {
    /// The provider was still shut at `shut_at`, and open by `open_at`. Returns the calls that such a
    /// window would hold: the `quota` that is believed in, or else all since it last opened.
    pub fn measure(
        &mut self,
        past: &Past,
        quota: Option<f64>,
        shut_at: Instant,
        open_at: Instant,
    ) -> Option<f64> {
        let since_opening = past.total() - std::mem::replace(&mut self.served_before, past.total());
        let calls = quota.unwrap_or(since_opening);
        let start = past.time_of_last(calls)?;
        let (new, old) = ((shut_at - start, open_at - start), self.length);
        let both = (new.0.max(old.0), new.1.min(old.1));
        self.length = if both.0 <= both.1 { both } else { new };
        Some(calls)
    }

    /// Whether the length has changed by more than a tenth.
    pub fn differs_from(&self, (shortest, longest): (Millis, Millis)) -> bool {
        self.length.0 > 1.1 * longest || shortest > 1.1 * self.length.1
    }
}
