//! Holds calls back beyond what the beliefs ask, where being wrong would lose them.

use super::{Learned, Review};
use crate::gate::Candidate;
use crate::pace::Source;
use crate::pace::history::History;
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// After a pause, one more call may be in doubt for each this many that have gone.
const CALLS_PER_RISK: u32 = 2;
/// Timers cannot keep calls apart by less.
const LEAST_GAP: Millis = 0.25;
const FELT_AHEAD: u32 = 256;
/// Enough that a last attempt does not catch up with the call before it on the way.
const LEAST_SILENCE: Millis = 180.0;
/// The longest that a last attempt waits after a pause, unless it is waiting out a window.
const LONGEST_GRACE: Millis = 15.0 * SECOND;

impl Learned {
    /// In the unknown, few calls are on their way when the next refusal comes: one at first, and
    /// more as they are accepted.
    pub(super) fn feel_ahead(&self, history: &History) -> Instant {
        let is_unknown = match self.beliefs.steady {
            Some(steady) => steady.is_young(),
            None => self.review == Review::Learned && self.beliefs.slots.is_none(),
        };
        let sent = self.episode.restarted(history);
        let gap = self.echo / f64::from(1 + sent / CALLS_PER_RISK);
        if is_unknown && history.in_flight > 0 && sent <= FELT_AHEAD && gap >= LEAST_GAP {
            return history.last_sent() + gap;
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
        let steady = self.silence(next).map(|it| last + it.max(self.patience()));
        let window = beliefs.window.map(|window| window.safe_at(history));
        steady.into_iter().chain(window).fold(self.reopens_at(history), Instant::max)
    }

    /// How long to send nothing before a last attempt, if a limit is at work.
    fn silence(&self, next: &Candidate) -> Option<Millis> {
        let silence = match &self.beliefs.steady {
            // A call that has failed for other reasons is not worth holding up the rest for.
            Some(steady) if !next.was_refused => return Some(2.0 * steady.gap),
            Some(steady) => steady.silence(next.size),
            _ if self.source == Source::Headers || self.beliefs.window.is_some() => 0.0,
            _ => return None,
        };
        Some(silence.max(LEAST_SILENCE))
    }

    /// With no hint, and no other call to find out, when a provider that has shut is likely open.
    fn reopens_at(&self, history: &History) -> Instant {
        let episode = &self.episode;
        let is_unknown = self.is_shut(history) && episode.hint.is_none();
        if !is_unknown || self.source == Source::Overload || self.noise.has_lost_calls() {
            return Instant::LONG_AGO;
        }
        let is_familiar =
            episode.rounds == 1 && self.beliefs.steady.is_some_and(|it| !it.is_young());
        // Few windows are longer than a minute.
        let window = if is_familiar || history.end() == 0 { 0.0 } else { MINUTE };
        let grace = episode.length().min(LONGEST_GRACE);
        (episode.first.sent_at + window).max(episode.paused_until + grace)
    }
}
