//! Whether a scope's stop is the end of a batch.
//!
//! Which scope an item needs shows only when its worker makes a request. Running every worker to
//! find out would be slow, and endless with an endless source. So when items end with a stop, a few
//! *scouts* are run from further and further ahead. If one is served, the batch goes on.

use crate::attempt::precedes;
use crate::ids::ScopeKey;
use crate::protocol::{Handoff, InBatch};

/// Each scout is this many times as far ahead as the last, plus one, so that items that take turns
/// between scopes do not all look alike.
const STRIDE: u32 = 4;
/// The items in a row that may end with a stop, once some item has been seen to get by.
const TOLERATED: u32 = 64;

#[derive(Debug, Default)]
pub struct StopSearch {
    state: State,
    tolerated: u32,
    /// The number of the limiter's next start when an item first ended with a stop.
    first_stop: Option<u32>,
    stopped: Option<ScopeKey>,
    /// The last two scopes that items were served by.
    served_by: [Option<ScopeKey>; 2],
    scouts: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    /// The next scout is to be asked for, or has been.
    Choosing {
        distance: u32,
        is_asked: bool,
    },
    Awaiting {
        distance: u32,
    },
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Scout { distance: u32 },
    StopBatch,
}

impl StopSearch {
    /// No other item should be pulled.
    pub fn is_on(&self) -> bool {
        self.state != State::Idle
    }

    /// For an item whose request met a scope's stop. `started` and `next` are numbers of starts.
    pub fn on_stopped(&mut self, end: &Handoff, started: u32, next: u32) -> InBatch {
        let has_other_scope = self.served_by.iter().any(|&it| it.is_some() && it != end.request);
        if self.first_stop.is_none() && has_other_scope {
            self.tolerated = TOLERATED;
        }
        self.stopped = end.request;
        match self.tolerated.checked_sub(1) {
            Some(left) => self.tolerated = left,
            None if self.is_on() => {}
            None => self.state = State::Choosing { distance: 1, is_asked: false },
        }
        let is_in_vain = self.first_stop.is_some_and(|first| !precedes(started, first));
        self.first_stop.get_or_insert(next);
        if is_in_vain && !end.was_sent { InBatch::Skipped } else { InBatch::GoesOn }
    }

    /// For an item that ended with no stop, having last used `scope`.
    pub fn on_served(&mut self, scope: ScopeKey, is_scout: bool) {
        if self.served_by[0] != Some(scope) {
            self.served_by = [Some(scope), self.served_by[0]];
        }
        // Calls that were under way when their scope stopped are still served.
        if self.stopped.is_none() || (self.stopped == Some(scope) && !is_scout) {
            return;
        }
        self.tolerated = self.tolerated.max(TOLERATED);
        if let State::Choosing { distance, .. } | State::Awaiting { distance } = self.state {
            // The items up to the furthest scout may all be stopped, and are not searched again.
            (self.state, self.tolerated) = (State::Idle, self.tolerated.saturating_add(distance));
        }
    }

    /// `furthest` is the distance at which the search ends.
    pub fn on_scouted(&mut self, has_item: bool, is_last: bool, furthest: u32) {
        self.scouts += u32::from(has_item);
        if let State::Choosing { distance, .. } = self.state {
            self.state = if has_item && !is_last && distance < furthest {
                let distance = distance.saturating_mul(STRIDE).saturating_add(1).min(furthest);
                State::Choosing { distance, is_asked: false }
            } else {
                State::Awaiting { distance }
            };
        }
    }

    pub fn on_scout_ended(&mut self) {
        self.scouts -= 1;
    }

    pub fn poll(&mut self) -> Option<Move> {
        match self.state {
            State::Choosing { distance, is_asked: false } => {
                self.state = State::Choosing { distance, is_asked: true };
                Some(Move::Scout { distance })
            }
            State::Awaiting { .. } if self.scouts == 0 => {
                self.state = State::Over;
                Some(Move::StopBatch)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stop(search: &mut StopSearch, started: u32) -> InBatch {
        let end = Handoff { request: Some(ScopeKey::of("a")), ..Handoff::default() };
        search.on_stopped(&end, started, 10)
    }

    fn send_scouts(search: &mut StopSearch) -> Vec<u32> {
        let mut distances = Vec::new();
        while let Some(Move::Scout { distance }) = search.poll() {
            distances.push(distance);
            search.on_scouted(true, false, 1024);
        }
        distances
    }

    #[test]
    fn a_batch_stops_when_six_scouts_over_a_thousand_items_have_all_met_the_stop() {
        let mut search = StopSearch::default();
        assert_eq!(stop(&mut search, 0), InBatch::GoesOn);
        assert_eq!(send_scouts(&mut search), [1, 5, 21, 85, 341, 1024]);
        search.on_served(ScopeKey::of("a"), false);
        for _ in 0..6 {
            assert_eq!(search.poll(), None);
            assert_eq!(stop(&mut search, 10), InBatch::Skipped);
            search.on_scout_ended();
        }
        assert_eq!(search.poll(), Some(Move::StopBatch));
    }

    #[test]
    fn one_scout_that_is_served_clears_every_item_before_it() {
        let mut search = StopSearch::default();
        stop(&mut search, 0);
        send_scouts(&mut search);
        search.on_served(ScopeKey::of("b"), true);
        (0..1024).for_each(|_| _ = stop(&mut search, 10));
        assert!(!search.is_on());
    }

    #[test]
    fn a_batch_that_has_used_another_scope_needs_no_scout_at_first() {
        let mut search = StopSearch::default();
        search.on_served(ScopeKey::of("b"), false);
        (0..TOLERATED).for_each(|_| _ = stop(&mut search, 0));
        assert!(!search.is_on());
        stop(&mut search, 0);
        assert!(search.is_on());
    }
}
