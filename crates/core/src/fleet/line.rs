//! The state of the line to the store, and so how far the last reply can be trusted.

use crate::time::{Instant, Millis};

/// Calls start only on news this recent, so that a pause reaches every replica within 250 ms.
const FRESH: Millis = 180.0;
const RETRY: Millis = 200.0;

#[derive(Debug, Default)]
pub struct Line {
    /// How long the store keeps a lease that is not renewed.
    pub term: Millis,
    pub sent_at: Instant,
    pub is_waiting: bool,
    /// Counted from when the request left, as the reply may have lain unread for any time.
    valid_until: Instant,
    fresh_until: Instant,
    pub latency: Millis,
    last_latency: Millis,
    /// Requests in a row that have come to nothing, and when the first of them left.
    failures: u32,
    failing_since: Instant,
}

impl Line {
    pub fn new(term: Millis) -> Self {
        let past = Instant::LONG_AGO;
        Self { term, sent_at: past, valid_until: past, fresh_until: past, ..Self::default() }
    }

    /// How long calls may start on one reply. The rest of the term is for them to be renewed in.
    pub fn validity(&self) -> Millis {
        self.term / 4.0
    }

    pub fn is_valid(&self, now: Instant) -> bool {
        now < self.valid_until
    }

    /// Whether the store should still have the last lease that it granted.
    pub fn is_on_record(&self, now: Instant) -> bool {
        now < self.valid_until + (self.term - self.validity())
    }

    /// From when calls may start: on a valid lease, with fresh news or none to be had.
    pub fn opens_at(&self, now: Instant) -> Instant {
        if !self.is_valid(now) {
            Instant::NEVER
        } else if now < self.fresh_until || self.failures > 0 {
            now
        } else if self.is_waiting {
            self.sent_at + self.validity() / 4.0
        } else {
            Instant::NEVER
        }
    }

    /// How long the store has been silent. One failure proves nothing: this process may have been
    /// frozen with the reply on its way.
    pub fn outage(&self, now: Instant) -> Millis {
        if self.failures > 1 { now - self.failing_since } else { 0.0 }
    }

    /// When a request has to be sent again, if one is unanswered or has failed.
    pub fn retry_at(&self) -> Option<Instant> {
        let delay = if self.is_waiting { self.validity() } else { RETRY.min(self.validity()) };
        (self.is_waiting || self.failures > 0).then_some(self.sent_at + delay)
    }

    pub fn on_send(&mut self, now: Instant) {
        (self.sent_at, self.is_waiting) = (now, true);
    }

    /// `was_busy`: calls ran meanwhile, and may have kept the reply from being read.
    pub fn on_reply(&mut self, now: Instant, was_busy: bool) {
        let latency = now - self.sent_at;
        self.latency = latency.min(if was_busy { self.latency } else { self.last_latency });
        self.last_latency = latency;
        self.valid_until = self.sent_at + self.validity();
        // A distant store would otherwise have no news that is fresh enough.
        self.fresh_until = self.sent_at + (FRESH + 2.0 * self.latency);
        self.hang_up();
    }

    pub fn on_failure(&mut self) {
        if self.failures == 0 {
            self.failing_since = self.sent_at;
        }
        (self.failures, self.is_waiting) = (self.failures.saturating_add(1), false);
    }

    pub fn hang_up(&mut self) {
        (self.failures, self.is_waiting) = (0, false);
    }

    /// The store holds nothing for this replica, and any failures were in another time.
    pub fn join(&mut self) {
        (self.valid_until, self.failures) = (Instant::LONG_AGO, 0);
    }

    pub fn distrust(&mut self) {
        self.fresh_until = Instant::LONG_AGO;
    }
}
