//! Which buckets would have answered as the provider did.

use super::evidence::{Bracket, EpisodeSummary};
use crate::pace::history::{History, Place};
use crate::time::{Instant, MINUTE, Millis};

const SHORTEST_GAP: Millis = 0.01;
const LONGEST_GAP: Millis = 60.0 * MINUTE;
const PRECISION: f64 = 0.001;
const ROUNDING: f64 = 1e-6;

/// The calls before the first refusal, which emptied a full bucket and so show its depth.
#[derive(Clone, Copy, Debug, Default)]
pub struct Opening {
    end: Place,
    /// For when those calls have been forgotten.
    depth: Option<f64>,
}

/// A bucket that gains a call every `gap`. It refuses none, and notes how deep it had to be.
struct Replay {
    gap: Millis,
    drawn: f64,
    deepest: f64,
    at: Instant,
}

impl Opening {
    pub fn until(summary: &EpisodeSummary) -> Self {
        Self { end: summary.place, depth: None }
    }

    /// The depth that goes with `gap`, which is kept.
    pub fn settle(&mut self, history: &History, gap: Millis) -> f64 {
        *self.depth.insert(self.depth(history, gap))
    }

    /// The times per call that would have let in the calls since `earlier`, and then run out.
    /// A bucket is empty at both ends, but may have overflowed between them.
    pub fn refill(
        &self,
        history: &History,
        earlier: Option<&EpisodeSummary>,
        summary: &EpisodeSummary,
    ) -> Bracket {
        let Some(earlier) = earlier else { return self.first_refill(history, summary) };
        let (before, last, calls) =
            (earlier.last, summary.last, summary.calls_since(earlier) as f64);
        let longest = ((last.at - before.shut_until) / (calls - 1.0).max(0.0))
            .min((last.open_by - before.shut_until) / calls)
            .clamp(SHORTEST_GAP, LONGEST_GAP);
        if earlier.place < history.start() {
            return Bracket { too_short: longest * calls / (calls + 2.0), enough: longest };
        }
        let replay = |gap, depth: f64, reopened_at| {
            let replay = Replay { gap, drawn: depth - 1.0, deepest: depth, at: reopened_at };
            replay.send(history, earlier.place, summary.place)
        };
        let reopened_by = history.time(earlier.place).min(before.open_by);
        let too_short = least(SHORTEST_GAP, LONGEST_GAP, &|gap| {
            let depth = self.depth(history, gap);
            let emptiest = replay(gap, depth, reopened_by.min(before.shut_until + gap));
            emptiest.draw(last.shut_until) > emptiest.deepest
        });
        let enough = least(too_short / 2.0, longest, &|gap| {
            let depth = whole(self.depth(history, gap));
            let fullest = replay(gap, depth, before.shut_until);
            fullest.deepest.max(fullest.draw(last.open_by)) > depth + ROUNDING
        });
        Bracket { too_short, enough }
    }

    fn first_refill(&self, history: &History, summary: &EpisodeSummary) -> Bracket {
        let enough = least(SHORTEST_GAP, LONGEST_GAP, &|gap| {
            let replay = self.replay(history, gap);
            replay.draw(summary.last.open_by) > whole(replay.deepest) + ROUNDING
        });
        Bracket { too_short: summary.shut_for(), enough }
    }

    fn replay(&self, history: &History, gap: Millis) -> Replay {
        Replay { gap, drawn: 0.0, deepest: 1.0, at: Instant::LONG_AGO }.send(history, 0, self.end)
    }

    fn depth(&self, history: &History, gap: Millis) -> f64 {
        self.depth
            .filter(|_| history.start() > 0)
            .unwrap_or_else(|| self.replay(history, gap).deepest)
    }
}

impl Replay {
    fn send(mut self, history: &History, from: Place, to: Place) -> Self {
        for (_, call) in history.between(from, to) {
            (self.drawn, self.at) = (self.draw(call.at), call.at);
            self.deepest = self.deepest.max(self.drawn);
        }
        self
    }

    fn draw(&self, at: Instant) -> f64 {
        (self.drawn - (at - self.at) / self.gap).max(0.0) + 1.0
    }
}

/// A bucket holds a whole number of calls.
fn whole(depth: f64) -> f64 {
    (depth - ROUNDING).ceil()
}

/// The least gap of which something holds.
fn least(mut low: Millis, mut high: Millis, holds: &dyn Fn(Millis) -> bool) -> Millis {
    while high > low * (1.0 + PRECISION) {
        let middle = (low * high).sqrt();
        *(if holds(middle) { &mut high } else { &mut low }) = middle;
    }
    low.min(high)
}
