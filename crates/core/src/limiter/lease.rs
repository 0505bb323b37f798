//! Notices hosts that ended without a word, as a Workers request does with calls pending.

use super::LeaseId;
use super::alarms::next_due;
use crate::collections::{Heap, Rank};
use crate::time::{Instant, Millis};

/// How often a live host renews its lease.
pub const HEARTBEAT: Millis = 250.0;
const TERM: Millis = 4.0 * HEARTBEAT;
/// After a long stretch of CPU work every lease is late, so each gets another chance to renew.
const GRACE: Millis = 2.0 * HEARTBEAT;

const IN_TERM: u64 = 0;
const IN_GRACE: u64 = 1;

#[derive(Debug, Default)]
pub struct Leases(Heap);

impl Leases {
    pub fn renew(&mut self, now: Instant, id: LeaseId) {
        self.0.set(id, Rank(now.0 + TERM, IN_TERM));
    }

    pub fn end(&mut self, id: LeaseId) {
        self.0.remove(id);
    }

    #[inline]
    pub fn next_due(&self) -> Instant {
        next_due(&self.0)
    }

    #[inline]
    pub fn poll_lapsed(&mut self, now: Instant) -> Option<LeaseId> {
        loop {
            let (Rank(_, stage), id) = self.0.first().filter(|(rank, _)| rank.0 <= now.0)?;
            if stage == IN_GRACE {
                self.end(id);
                return Some(id);
            }
            self.0.set(id, Rank(now.0 + GRACE, IN_GRACE));
        }
    }
}
