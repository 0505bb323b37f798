//! The evidence of an outage: calls that were sent one after another and all failed, with no later
//! call served. It goes by the order of sending, because failures come back sooner than successes.

use crate::attempt::{Ticket, precedes};
use std::collections::VecDeque;

/// First attempts in a row that must fail for an outage to be suspected, once any call has been
/// served. Before that, a mistake in the requests is the likelier cause.
const FEWEST: u32 = 3;
const FEWEST_AT_FIRST: u32 = 6;
/// However many bad items there have been. A batch reads further ahead than this.
const MOST: u32 = 128;
/// What is left of a false alarm after each success. It is all but gone after 300.
const FADING: f32 = 0.99;
/// Enough for the longest streak, with every retry of its calls.
const REMEMBERED: usize = 4 * MOST as usize;

/// Calls in a row, of which none was served.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Streak {
    pub from: u32,
    pub failures: u32,
    /// Only these count towards an outage. A retry that fails may only show a bad item again.
    pub first_attempts: u32,
}

#[derive(Clone, Copy, Debug)]
struct Unserved {
    serial: u32,
    has_failed: bool,
    is_retry: bool,
}

#[derive(Debug, Default)]
pub struct Streaks {
    /// Answers since the latest call that was served, in the order of sending.
    unserved: VecDeque<Unserved>,
    last_served: Option<u32>,
    /// The one that the latest failure belongs to.
    latest: Streak,
    /// The longest of late that turned out to be no outage.
    harmless: f32,
}

impl Streaks {
    #[inline]
    pub fn latest(&self) -> Streak {
        self.latest
    }

    /// The first attempts that a streak needs to be taken for an outage.
    pub fn threshold(&self) -> u32 {
        let fewest = if self.last_served.is_some() { FEWEST } else { FEWEST_AT_FIRST };
        ((2.0 * self.harmless) as u32 + 1).clamp(fewest, MOST)
    }

    /// A streak of that length was no outage, so the next has to be twice as long.
    pub fn on_false_alarm(&mut self) {
        self.harmless = self.threshold() as f32;
    }

    #[inline]
    pub fn on_served(&mut self, serial: u32) {
        if self.harmless >= 1.0 {
            self.harmless *= FADING;
        }
        if self.latest.failures > 0 && !precedes(serial, self.latest.from) {
            self.latest = Streak::default();
        }
        if !self.is_overtaken(serial) {
            self.last_served = Some(serial);
            while self.unserved.pop_front_if(|it| precedes(it.serial, serial)).is_some() {}
        }
    }

    /// An answer that is neither a success nor a failure, such as a refusal, does not break a streak.
    /// Returns whether this one is a failure that no later call has made up for.
    pub fn on_unserved(&mut self, sent: &Ticket, has_failed: bool) -> bool {
        let &Ticket { serial, is_retry, .. } = sent;
        if self.is_overtaken(serial) || (self.unserved.is_empty() && !has_failed) {
            return false;
        }
        if self.unserved.len() == REMEMBERED {
            self.unserved.pop_front();
        }
        let index = self.unserved.partition_point(|it| precedes(it.serial, serial));
        self.unserved.insert(index, Unserved { serial, has_failed, is_retry });
        if has_failed {
            self.latest = self.around(index);
        }
        has_failed
    }

    #[inline]
    fn is_overtaken(&self, serial: u32) -> bool {
        self.last_served.is_some_and(|served| precedes(serial, served))
    }

    fn around(&self, index: usize) -> Streak {
        let offset = |index: usize| self.unserved[index].serial.wrapping_sub(index as u32);
        let mut streak = Streak::default();
        for other in (0..self.unserved.len()).rev().filter(|&it| offset(it) == offset(index)) {
            let Unserved { serial, has_failed, is_retry } = self.unserved[other];
            streak.from = serial;
            streak.failures += u32::from(has_failed);
            streak.first_attempts += u32::from(has_failed && !is_retry);
        }
        streak
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(streaks: &mut Streaks, serials: impl IntoIterator<Item = u32>) -> u32 {
        for serial in serials {
            streaks.on_unserved(&Ticket { serial, ..Ticket::default() }, true);
        }
        streaks.latest().first_attempts
    }

    #[test]
    fn quick_failures_among_calls_still_in_flight_are_no_streak() {
        assert_eq!(fail(&mut Streaks::default(), (0..20).map(|n| 10 * n)), 1);
    }

    #[test]
    fn a_streak_is_found_in_whatever_order_its_answers_come() {
        assert_eq!(fail(&mut Streaks::default(), [9, 4, 7, 5, 8, 6]), 6);
    }

    #[test]
    fn only_a_later_call_that_is_served_ends_a_streak() {
        let mut streaks = Streaks::default();
        fail(&mut streaks, 5..8);
        streaks.on_served(4);
        assert_eq!(streaks.latest().first_attempts, 3);
        streaks.on_served(9);
        assert_eq!(fail(&mut streaks, [8]), 0);
    }

    #[test]
    fn each_false_alarm_doubles_the_threshold_and_successes_bring_it_back() {
        let mut streaks = Streaks::default();
        let thresholds = [0, 100, 200].map(|from| {
            streaks.on_false_alarm();
            streaks.on_served(from + 50);
            streaks.threshold()
        });
        assert_eq!(thresholds, [12, 24, 48]);
        (300..700).for_each(|serial| streaks.on_served(serial));
        assert_eq!(streaks.threshold(), FEWEST);
    }
}
