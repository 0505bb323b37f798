//! One replica's part in an outage that a fleet has in common.
//!
//! Whoever is due to test the provider first bids for that through the store, which puts the bids
//! in order. The first wins, and the others wait for its result.

use crate::time::{Instant, Millis, SECOND};

/// With no word from the store for this long, a bid is as good as won.
const BID_PATIENCE: Millis = 2.0 * SECOND;
/// A replica bids later by this much for each test that it has failed, up to the most. So the
/// others get a turn, and a fault in one replica's own network cannot hold them all.
const HANDICAP: Millis = 40.0;
const MOST_HANDICAPS: u32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    /// The fleet has not been told, or there is none.
    #[default]
    Untold,
    Waiting,
    Bidding {
        until: Instant,
    },
    Won {
        until: Instant,
    },
    /// Another replica has been served.
    Lifted,
    /// This one has failed even so. The trouble is its own, and it says no more of it.
    Alone,
}

#[derive(Debug, Default)]
pub struct Shared {
    state: State,
    /// The soonest that the fleet's next test may go.
    test_at: Instant,
}

impl Shared {
    /// Some replica's test has failed.
    pub fn on_down(&mut self, test_at: Instant) {
        self.test_at = self.test_at.max(test_at);
        if self.state != State::Alone {
            self.state = State::Waiting;
        }
    }

    pub fn on_up(&mut self) {
        (self.state, self.test_at) = (State::Lifted, Instant::LONG_AGO);
    }

    /// Whether a failure here is news to the fleet.
    pub fn announce(&mut self) -> bool {
        self.state = match self.state {
            State::Lifted | State::Alone => State::Alone,
            _ => State::Waiting,
        };
        self.state == State::Waiting
    }

    /// When the last that the fleet has heard of the outage runs out, if it should hear of its end.
    pub fn known_until(&self) -> Option<Instant> {
        (!matches!(self.state, State::Untold | State::Lifted | State::Alone))
            .then_some(self.test_at)
    }

    /// When to test, or to bid, if `at` is when this replica would by itself.
    pub fn opens_at(&self, at: Instant, failed_tests: u32) -> Instant {
        match self.state {
            State::Waiting => {
                at.max(self.test_at) + HANDICAP * f64::from(failed_tests.min(MOST_HANDICAPS))
            }
            State::Bidding { until } => until,
            _ => at,
        }
    }

    /// False if the test needs no bid, or has won one.
    pub fn bid(&mut self, now: Instant) -> bool {
        let bids = match self.state {
            State::Won { until } => now >= until,
            state => state == State::Waiting,
        };
        if bids {
            self.state = State::Bidding { until: now + BID_PATIENCE };
        }
        bids
    }

    /// A bid asks the others to wait until `until`.
    pub fn on_bid(&mut self, now: Instant, until: Instant, is_own: bool) {
        self.test_at = self.test_at.max(until);
        match self.state {
            State::Bidding { .. } if is_own => {
                self.state = State::Won { until: now + BID_PATIENCE }
            }
            State::Bidding { .. } if until > now => self.state = State::Waiting,
            _ => {}
        }
    }

    pub fn on_start(&mut self) {
        if matches!(self.state, State::Bidding { .. } | State::Won { .. }) {
            self.state = State::Waiting;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant(1000.0);

    /// When a replica that has bid may test, once it has heard these bids.
    fn after_bids(are_own: [bool; 2]) -> Instant {
        let mut shared = Shared::default();
        shared.on_down(NOW);
        assert!(shared.bid(NOW));
        are_own.into_iter().for_each(|is_own| shared.on_bid(NOW, NOW + 500.0, is_own));
        shared.opens_at(NOW, 0)
    }

    #[test]
    fn the_bid_that_reaches_the_store_first_wins() {
        assert_eq!([[true, false], [false, true]].map(after_bids), [NOW, NOW + 500.0]);
    }

    #[test]
    fn a_replica_that_fails_after_another_was_served_keeps_that_to_itself() {
        let mut shared = Shared::default();
        assert!(shared.announce());
        shared.on_up();
        assert!(!shared.announce() && !shared.bid(NOW));
    }
}
