//! When a call that has been refused before may go, while no limit can be relied on.

use super::Learned;
use super::slots::LONGEST_FULL;
use crate::pace::history::{History, Place};
use crate::pace::{AttemptRisk, Source};
use crate::time::{Instant, MINUTE};

/// The calls after an episode in which the next may come without warning.
const UNCHARTED_CALLS: f64 = 32.0;
/// Before this many, a last attempt waits for calls in flight, whose successors may chart the way.
const FIRST_CALLS: f64 = 8.0;
/// After this many episodes, the next is unlikely to last much longer than they did.
const FAMILIAR: usize = 3;
/// One call's own refusals say little of a limit, unless this many have got in before it.
const MANY_ACCEPTED: Place = 10;

impl Learned {
    pub(super) fn safe_at(&self, history: &History, risk: AttemptRisk) -> Instant {
        let sent = self.episode.restarted(history);
        // The end of a call in flight has this asked again.
        let after_a_call = history.last_sent().max(self.episode.summary.last.at) + LONGEST_FULL;
        if self.source == Source::Overload && sent == 0.0 {
            Instant::LONG_AGO
        } else if risk == AttemptRisk::Last && self.limits.may_be_full(history, self.served) {
            after_a_call
        } else if sent == 0.0 {
            self.safe_while_shut(history)
        } else if sent > UNCHARTED_CALLS
            || self.source == Source::Headers
            || self.limits.are_charted(history)
        {
            Instant::LONG_AGO
        } else if risk == AttemptRisk::Last && sent < FIRST_CALLS && history.in_flight > 0 {
            after_a_call
        } else if risk == AttemptRisk::Last {
            // Twice the time that each call has needed since the episode.
            let taken = history.last_sent() - self.episode.summary.first.at;
            history.last_sent() + 2.0 * taken.min(self.episode.length()) / sent
        } else {
            history.last_sent() + self.episode.patience()
        }
    }

    /// Until a call has got through, only a hint says that the provider has opened.
    fn safe_while_shut(&self, history: &History) -> Instant {
        let (episode, summary, accepted) = (&self.episode, &self.episode.summary, history.end());
        let is_familiar =
            self.limits.episodes() > FAMILIAR || (episode.rounds == 1 && self.limits.is_steady());
        let is_limit = (episode.refusals > 2 && accepted > 0)
            || (episode.rounds > 1 && accepted >= MANY_ACCEPTED);
        if summary.is_hinted() {
            Instant::LONG_AGO
        } else if is_familiar {
            summary.paused_until + 2.0 * episode.length().max(self.limits.longest_shut())
        } else if is_limit {
            // Few windows are longer.
            (summary.first.at + MINUTE).max(summary.paused_until + episode.length() / 4.0)
        } else {
            summary.paused_until + episode.length()
        }
    }
}
