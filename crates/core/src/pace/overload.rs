//! Tells sustained overload from the odd 503.

use super::history::History;

/// Overload is sustained at this share of recent calls, and no fewer than this many.
const SHARE: f64 = 0.4;
const FEWEST: f64 = 8.0;
/// The share that counts while a known limit is being tested.
const SHARE_WHEN_PROBING: f64 = 0.08;
const RECENT_CALLS: f64 = 32.0;

/// Failures are weighed against calls sent, not answers, because they come back sooner.
#[derive(Debug, Default)]
pub struct Overload {
    sent: f64,
    failed: f64,
    counted: u32,
}

impl Overload {
    /// Counts one overloaded answer, and says whether to treat it as a refusal.
    pub fn is_sustained(&mut self, history: &History, probing: bool) -> bool {
        let fresh = f64::from(history.next_serial().wrapping_sub(self.counted));
        let recent =
            (RECENT_CALLS + f64::from(history.in_flight)).max(self.sent.min(self.sent - fresh));
        let keep = ((recent - fresh) / self.sent.max(1.0)).clamp(0.0, 1.0);
        self.counted = history.next_serial();
        self.sent = (self.sent * keep + fresh).min(recent);
        self.failed = self.failed * keep + 1.0;
        if probing {
            self.failed >= SHARE_WHEN_PROBING * self.sent
        } else {
            self.failed >= FEWEST.max(SHARE * self.sent)
        }
    }
}
