//! Holds calls back beyond what the beliefs ask, where being wrong would lose them.

use super::episode::JITTER;
use super::{Learned, TIMER_GRAIN};
use crate::gate::{Candidate, Testing};
use crate::pace::Source;
use crate::pace::history::History;
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// After a pause, one more call may be in doubt for each this many that have gone.
const CALLS_PER_RISK: u32 = 2;
/// Timers cannot keep calls apart by less.
const LEAST_GAP: Millis = 0.25;
/// After this many calls since the pause, the pace alone is trusted to space them.
const MOST_CAUTIOUS_CALLS: u32 = 256;
/// Enough that a last attempt does not catch up with the call before it on the way.
const LEAST_SILENCE: Millis = 180.0;
/// The longest that a last attempt waits after a pause, unless it is waiting out a window.
const LONGEST_GRACE: Millis = 15.0 * SECOND;

impl Learned {
    /// In the unknown, few calls are on their way when the next refusal comes: one at first, and
    /// more as they are accepted.
    pub(super) fn feel_ahead(&self, history: &History) -> Instant {
        let Some(sent) = self.ventured else { return Instant::LONG_AGO };
        let gap = self.echo / f64::from(1 + sent / CALLS_PER_RISK);
        let gap = self.beliefs.window.map_or(gap, |window| gap.min(window.longest_gap()));
        // A published budget that one call has missed by a moment still says how many may go.
        let is_near_miss = self.episode.refusals == 1 && self.episode.longest_hint < self.echo;
        let is_unknown = match self.beliefs.steady {
            Some(steady) => steady.is_young(),
            None if self.source == Source::Headers && is_near_miss => false,
            None => self.beliefs.slots.is_none(),
        };
        if is_unknown && history.in_flight > 0 && sent <= MOST_CAUTIOUS_CALLS && gap >= LEAST_GAP {
            return history.last_sent() + gap;
        }
        Instant::LONG_AGO
    }

    /// A slot comes free a moment before its batch can bring a fresh call, which is a better tester.
    pub(super) fn wait_for_fresh(&self, history: &History, next: &Candidate) -> Instant {
        if next.was_refused && self.testing(history) != Testing::Nothing {
            return (history.active_at + TIMER_GRAIN).min(history.last_sent() + JITTER);
        }
        Instant::LONG_AGO
    }

    /// When a last attempt can go with the least chance of a refusal.
    pub(super) fn safe_at(&self, history: &History, next: &Candidate) -> Instant {
        let beliefs = &self.beliefs;
        let last = history.last_sent().max(self.episode.last.sent_at);
        let spare_slots = beliefs.suspected_slots().map(|slots| (slots * 3 / 4).max(1));
        if spare_slots.is_some_and(|slots| history.in_flight >= slots) {
            // The end of a call in flight has this asked again.
            return last + MINUTE;
        }
        let has_limit = self.source == Source::Headers || beliefs.window.is_some();
        let spaced = match &beliefs.steady {
            // A call that has failed for other reasons is not worth holding up the rest for.
            Some(steady) if !next.was_refused => last + 2.0 * steady.gap,
            Some(steady) => steady.safe_at(history, next.size).max(last + self.clearance()),
            None if has_limit => last + self.clearance(),
            None => Instant::LONG_AGO,
        };
        let window = beliefs.window.map_or(spaced, |window| window.safe_at(history));
        spaced.max(window).max(self.reopens_at(history))
    }

    /// Until the call before is known to have got in.
    fn clearance(&self) -> Millis {
        self.patience().max(LEAST_SILENCE)
    }

    /// With no hint, and no other call to find out, when a provider that has shut is likely open.
    fn reopens_at(&self, history: &History) -> Instant {
        let episode = &self.episode;
        let is_unknown = self.is_shut(history) && episode.hint.is_none();
        if !is_unknown || self.source == Source::Overload || self.noise.has_lost_calls() {
            return Instant::LONG_AGO;
        }
        let is_measured = self.beliefs.steady.is_some_and(|it| !it.is_guess);
        let is_familiar =
            episode.rounds <= if self.noise.has_strays { 2 } else { is_measured.into() };
        // Few windows are longer than a minute.
        let window = if is_familiar || history.end() == 0 { 0.0 } else { MINUTE };
        let grace = episode.length().min(LONGEST_GRACE);
        (episode.first.sent_at + window).max(episode.paused_until + grace)
    }
}
