//! Holds calls back beyond what the beliefs ask, where being wrong would lose them.

use super::Learned;
use crate::pace::Source;
use crate::pace::history::History;
use crate::time::{Instant, Millis};

/// After a pause, one more call may be in doubt for each this many that have gone.
const CALLS_PER_RISK: u32 = 2;
/// Timers cannot keep calls apart by less.
const LEAST_GAP: Millis = 0.25;
/// After this many calls since the pause, the pace alone is trusted to space them.
const MOST_CAUTIOUS_CALLS: u32 = 256;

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
}
