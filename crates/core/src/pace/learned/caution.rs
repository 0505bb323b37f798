//! When a call that has been refused before may go, while no limit can be relied on.

use super::Learned;
use super::slots::LONGEST_FULL;
use crate::pace::history::{History, Place};
use crate::pace::{Source, Stake};
use crate::time::{Instant, MINUTE};

/// The calls after a closure in which the next may come without warning.
const UNCHARTED_CALLS: f64 = 32.0;
/// Before this many, a last attempt waits for calls in flight, whose successors may chart the way.
const FIRST_CALLS: f64 = 8.0;
/// After this many closures, the next is unlikely to last much longer than they did.
const FAMILIAR: usize = 3;
/// One call's own refusals say little of a limit, unless this many have got in before it.
const MANY_ACCEPTED: Place = 10;

impl Learned {
    pub(super) fn safe_at(&self, history: &History, stake: Stake) -> Instant {
        let sent = self.closure.restarted(history);
        // The end of a call in flight has this asked again.
        let after_a_call = history.last_sent().max(self.closure.mark.last.at) + LONGEST_FULL;
        if self.source == Source::Overload && sent == 0.0 {
            Instant::LONG_AGO
        } else if stake == Stake::Last && self.limits.may_be_full(history, self.served) {
            after_a_call
        } else if sent == 0.0 {
            self.safe_while_shut(history)
        } else if sent > UNCHARTED_CALLS
            || self.source == Source::Headers
            || self.limits.are_charted(history)
        {
            Instant::LONG_AGO
        } else if stake == Stake::Last && sent < FIRST_CALLS && history.in_flight > 0 {
            after_a_call
        } else if stake == Stake::Last {
            // Twice the time that each call has needed since the closure.
            let taken = history.last_sent() - self.closure.mark.first.at;
            history.last_sent() + 2.0 * taken.min(self.closure.length()) / sent
        } else {
            history.last_sent() + self.closure.patience()
        }
    }

    /// Until a call has got through, only a hint says that the provider has opened.
    fn safe_while_shut(&self, history: &History) -> Instant {
        let (closure, mark, accepted) = (&self.closure, &self.closure.mark, history.end());
        let is_familiar =
            self.limits.closures() > FAMILIAR || (closure.rounds == 1 && self.limits.is_steady());
        let is_limit = (closure.refusals > 2 && accepted > 0)
            || (closure.rounds > 1 && accepted >= MANY_ACCEPTED);
        if mark.is_hinted() {
            Instant::LONG_AGO
        } else if is_familiar {
            mark.paused_until + 2.0 * closure.length().max(self.limits.longest_shut())
        } else if is_limit {
            // Few windows are longer.
            (mark.first.at + MINUTE).max(mark.paused_until + closure.length() / 4.0)
        } else {
            mark.paused_until + closure.length()
        }
    }
}
