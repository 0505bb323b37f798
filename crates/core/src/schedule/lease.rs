//! Notices hosts that ended without a word, as a Workers request does with calls pending.

use crate::collections::Timetable;
use crate::ids::LeaseId;
use crate::time::{Instant, Millis};

/// How often a live host renews its lease.
pub const HEARTBEAT: Millis = 250.0;
const TERM: Millis = 4.0 * HEARTBEAT;
/// After a long stretch of CPU work every lease is late, so each gets another chance to renew.
const GRACE: Millis = 2.0 * HEARTBEAT;

#[derive(Debug, Default)]
pub struct Leases {
    in_term: Timetable<LeaseId>,
    in_grace: Timetable<LeaseId>,
}

impl Leases {
    pub fn renew(&mut self, now: Instant, id: LeaseId) {
        self.in_term.set(id, now + TERM);
        self.in_grace.set(id, Instant::NEVER);
    }

    pub fn end(&mut self, id: LeaseId) {
        self.renew(Instant::NEVER, id);
    }

    #[inline]
    pub fn next_due(&self) -> Instant {
        self.in_term.next_due().min(self.in_grace.next_due())
    }

    #[inline]
    pub fn poll_lapsed(&mut self, now: Instant) -> Option<LeaseId> {
        while let Some(id) = self.in_term.pop_due(now) {
            self.in_grace.set(id, now + GRACE);
        }
        self.in_grace.pop_due(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: LeaseId = LeaseId(3);

    fn late_by_a_minute() -> Leases {
        let mut leases = Leases::default();
        leases.renew(Instant(0.0), LEASE);
        assert_eq!(leases.poll_lapsed(Instant(61_000.0)), None);
        leases
    }

    #[test]
    fn however_late_a_lease_is_it_lapses_only_after_its_grace_and_once() {
        let (mut leases, due) = (late_by_a_minute(), Instant(61_500.0));
        assert_eq!(leases.next_due(), due);
        assert_eq!([0, 1].map(|_| leases.poll_lapsed(due)), [Some(LEASE), None]);
    }

    #[test]
    fn a_renewal_in_the_grace_gives_a_whole_term() {
        let mut leases = late_by_a_minute();
        leases.renew(Instant(61_100.0), LEASE);
        assert_eq!(leases.next_due(), Instant(62_100.0));
    }

    #[test]
    fn a_lease_that_has_ended_needs_no_wake_up() {
        let mut leases = late_by_a_minute();
        leases.end(LEASE);
        assert_eq!(leases.next_due(), Instant::NEVER);
    }
}
