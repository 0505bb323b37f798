//! A limit on the calls in flight, whatever their rate.

use super::evidence::EpisodeSummary;
use crate::pace::history::{History, Place};
use crate::pace::{AttemptRisk, Estimator, Next};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// Each confirmation makes the wait for the next probe this many times longer.
const TRUST: f64 = 3.0;
/// The longest such wait: this many rounds of the slots, or a multiple of a probe's pause.
const MOST_ROUNDS: f64 = 16.0;
const CRUISE_PER_LOSS: f64 = 60.0;
/// While probing, one slot is added for this many calls.
const CALLS_PER_SLOT: f64 = 4.0;
/// With this many times more slots, and no refusal, the limit is gone.
const GONE: u32 = 4;
/// The limit may have fallen, so more calls served this many episodes ago do not rule it out.
const OUTDATED: usize = 2;
/// The calls in flight may be streams that never end, so after this long one more is tried.
pub const LONGEST_FULL: Millis = MINUTE;
const LONGEST_FULL_IF_UNCONFIRMED: Millis = 5.0 * SECOND;

/// Holds the count that was in flight at the last refusal, then adds slots until the next.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub limit: u32,
    /// A third episode has come at the same count.
    pub is_confirmed: bool,
    /// Calls to send before adding slots, and calls sent.
    cruise: f64,
    sent: f64,
    refused_at: Instant,
    probe_from: Instant,
}

impl Slots {
    /// The limit, if the provider has shut twice while serving as many calls as it ever has.
    pub fn fit(summaries: &[EpisodeSummary]) -> Option<Self> {
        let (summary, earlier) =
            summaries.split_last().filter(|(summary, _)| was_full(summary, summary.served))?;
        let (limit, mut repeats) = (summary.busy, 0);
        for (age, earlier) in earlier.iter().rev().enumerate() {
            repeats += u32::from(is_near(earlier, limit) && earlier.busy <= limit + limit / 16);
            match earlier.served > limit {
                true if age < OUTDATED => return None,
                true => break,
                false => {}
            }
        }
        let rounds = (1..repeats).fold(1.0, |rounds: f64, _| rounds * TRUST).min(MOST_ROUNDS);
        let loss =
            if repeats > 1 { summary.pause().min(summary.rounding().max(SECOND)) } else { 0.0 };
        (repeats > 0).then(|| Self {
            limit,
            is_confirmed: repeats > 1,
            cruise: rounds * (f64::from(limit) + CALLS_PER_SLOT),
            sent: 0.0,
            refused_at: summary.last.at,
            probe_from: summary.last.at + CRUISE_PER_LOSS * loss,
        })
    }

    /// Whether too few of the calls have ended to be sure that `summary` will not come again.
    pub fn may_recur(history: &History, summary: &EpisodeSummary, served_since: u32) -> bool {
        was_full(summary, summary.served.max(served_since))
            && history.in_flight >= with_room(summary.busy)
    }

    pub fn explains(&self, summary: &EpisodeSummary) -> bool {
        is_near(summary, self.limit)
    }

    /// For an episode that it does not explain.
    pub fn is_refuted_by(&self, summary: &EpisodeSummary) -> bool {
        !self.is_confirmed || summary.served > self.limit + self.limit / 16
    }

    /// False once the limit is gone.
    pub fn on_start(&mut self, history: &History, now: Instant) -> bool {
        if history.in_flight >= self.limit + self.extra() {
            (self.sent, self.probe_from) = (self.sent.max(self.cruise) + CALLS_PER_SLOT, now);
        } else if self.sent < self.cruise || now >= self.probe_from {
            self.sent += 1.0;
        }
        self.extra() < GONE * (self.limit + GONE)
    }

    pub fn is_testing(&self) -> bool {
        self.extra() > 0
    }

    fn extra(&self) -> u32 {
        ((self.sent - self.cruise) / CALLS_PER_SLOT).ceil() as u32
    }
}

impl Estimator for Slots {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let slots = match next.risk {
            AttemptRisk::Fresh => self.limit + self.extra(),
            AttemptRisk::Retry => self.limit,
            AttemptRisk::Last => with_room(self.limit),
        };
        if history.in_flight >= slots {
            let is_firm = self.is_confirmed || next.risk != AttemptRisk::Fresh;
            let last = history.last_sent().max(self.refused_at);
            last + if is_firm { LONGEST_FULL } else { LONGEST_FULL_IF_UNCONFIRMED }
        } else if history.in_flight < self.limit {
            Instant::LONG_AGO
        } else {
            // Hard on the heels of another call, an extra one could be refused for its rate. So it
            // leaves most of the usual gap.
            let (last, calls) = (history.last_sent(), Place::from(self.limit) + 1);
            let first = history.time(history.end().saturating_sub(calls + 1).max(history.start()));
            last + (0.75 * (last - first) / calls as f64).min(LONGEST_FULL_IF_UNCONFIRMED)
        }
    }
}

/// Whether the provider was serving at least so many, and did not know when one would end.
fn was_full(summary: &EpisodeSummary, calls: u32) -> bool {
    summary.busy >= calls.max(1) && summary.last.shut_until == summary.last.at
}

fn is_near(summary: &EpisodeSummary, limit: u32) -> bool {
    was_full(summary, limit - limit / 32)
}

fn with_room(limit: u32) -> u32 {
    (limit * 3 / 4).max(1)
}
