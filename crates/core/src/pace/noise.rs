//! Tells the odd failure, which should cost no throughput, from a limit.

use super::history::History;

/// The calls that it takes to forget one refusal.
const CALLS_PER_STRAY: f64 = 12.0;
/// The refusals close together that are let pass: under a learned pace, with none, and on top of
/// either once strays are known.
const TOLERATED_IF_PACED: f64 = 1.0;
const TOLERATED: f64 = 2.0;
const TOLERATED_IF_KNOWN: f64 = 1.5;
/// So that a large wave is forgotten as soon as a small one.
const MOST_CROWDING: f64 = 6.0;

/// Overload is sustained at this share of recent calls, and no fewer than this many.
const OVERLOAD_SHARE: f64 = 0.4;
const FEWEST_OVERLOADED: f64 = 8.0;
const RECENT_CALLS: f64 = 32.0;

/// A limit refuses again as soon as the pace picks up. Stray refusals come far apart.
#[derive(Debug, Default)]
pub struct IsolatedRefusals {
    /// Rises by one with each refusal, and drains as calls are sent.
    crowding: f64,
    /// One has been let pass at full speed, and no more came close behind.
    are_known: bool,
    last_refused: u32,
}

impl IsolatedRefusals {
    pub fn on_refusal(&mut self, serial: u32, last_was_let_pass: bool) {
        let since = serial.wrapping_sub(std::mem::replace(&mut self.last_refused, serial));
        let forgotten = f64::from(since.cast_signed().max(0)) / CALLS_PER_STRAY;
        self.are_known |= last_was_let_pass && forgotten > 2.0;
        self.crowding = (self.crowding.min(MOST_CROWDING) - forgotten).max(0.0) + 1.0;
    }

    /// The less reason there is to expect a refusal, the more of them it takes to be believed.
    pub fn explain(&self, rounds: u32, is_paced: bool) -> bool {
        let tolerated = if is_paced { TOLERATED_IF_PACED } else { TOLERATED }
            + if self.are_known { TOLERATED_IF_KNOWN } else { 0.0 };
        rounds <= 1 + u32::from(self.are_known) && self.crowding <= tolerated
    }

    pub fn are_crowded(&self) -> bool {
        self.crowding > 1.0
    }
}

/// Failures are weighed against calls sent, not answers, because they come back sooner.
#[derive(Debug, Default)]
pub struct Overload {
    sent: f64,
    failed: f64,
    counted: u32,
}

impl Overload {
    /// Counts one overloaded answer, and says whether to treat it as a refusal.
    /// It takes fewer once the provider is known to answer overload this way.
    pub fn count(&mut self, history: &History, is_known: bool) -> bool {
        let fresh = f64::from(history.next_serial().wrapping_sub(self.counted));
        let recent = (RECENT_CALLS + f64::from(history.in_flight)).max(self.sent - fresh);
        let keep = ((recent - fresh) / self.sent.max(1.0)).clamp(0.0, 1.0);
        self.counted = history.next_serial();
        self.sent = (self.sent * keep + fresh).min(recent);
        self.failed = self.failed * keep + 1.0;
        let enough = FEWEST_OVERLOADED.max(OVERLOAD_SHARE * self.sent);
        self.failed >= if is_known { enough / 3.0 } else { enough }
    }
}
