//! The rate that an episode shows.
//!
//! Between two episodes a limit lets through what it has gained, so counting calls gives its rate.
//! That is too low if the limit stood full for a while, as it does during a long pause. So there is
//! a second, bolder estimate: that it is a window of a second, as most short limits are.

use super::episode::Episode;
use crate::pace::history::{History, Place};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// The earlier episodes that the rate is measured from.
const MARKS: usize = 3;
/// Calls may have reached the provider this much further apart than they were sent.
const SLACK: Millis = 15.0;
/// A window of a second takes a little under its quota at an even pace, as calls arrive unevenly.
const UNDER_QUOTA: f64 = 0.97;
/// The limit may have stood full if the bolder rate would have left this much of its depth unused.
const OVERFLOW: f64 = 0.8;
/// A bold rate that is refused before this many times the depth has gone was too bold.
const SOON: f64 = 12.0;
/// Taken for the depth of a limit that other users had spent before our first call.
const USUAL_DEPTH: f64 = 12.0;
/// Estimates that differ by less are the same.
const SAME: f64 = 1.02;

/// A time at which the limit was spent, and the calls that had been accepted by then.
type Mark = (Instant, Place);

/// The burst that first spent the limit.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    calls: f64,
    took: Millis,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// Calls per millisecond, and the share by which that may be too low.
    pub rate: f64,
    pub error: f64,
    /// The calls that the limit lets through at once.
    pub depth: f64,
    /// Calls accepted since the episode before.
    pub run: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimator {
    opening: Opening,
    /// The latest first.
    marks: [Mark; MARKS],
    /// The last estimates: as counted, and as a window.
    counted: f64,
    window: f64,
    /// How far to go from the first towards the second, and whether the last estimate went at all.
    boldness: f64,
    pub is_bold: bool,
}

impl Opening {
    pub fn at_once(calls: f64) -> Self {
        Self { calls, took: 0.0 }
    }

    pub fn of(history: &History, episode: &Episode) -> Self {
        let (at, place) = mark(history, episode);
        let from = history.burst_start(place, MINUTE);
        let took = history.time(place.wrapping_sub(1)).min(at) - history.time(from);
        Self { calls: (place - from) as f64, took: if from < place { took.max(0.0) } else { 0.0 } }
    }

    /// What was taken, less what was gained meanwhile.
    pub fn depth(self, rate: f64) -> f64 {
        if self.calls == 0.0 { USUAL_DEPTH } else { (self.calls - self.took * rate).max(1.0) }
    }
}

impl Estimator {
    pub fn new(history: &History, episode: &Episode, opening: Opening) -> Self {
        let marks = [mark(history, episode); MARKS];
        Self { opening, marks, counted: 0.0, window: 0.0, boldness: 1.0, is_bold: false }
    }

    /// Counts from now on, as if the limit stood full, which can only make the rate too low.
    pub fn restart_unspent(&mut self, history: &History) {
        self.marks = [(history.last_sent(), history.end() + self.opening.calls as Place); MARKS];
    }

    /// Counts from this episode on.
    pub fn restart(&mut self, history: &History, episode: &Episode) {
        self.marks = [mark(history, episode); MARKS];
    }

    /// `is_early`: the episode came at a pace that was thought safe.
    pub fn add(&mut self, history: &History, episode: &Episode, is_early: bool) -> Estimate {
        if is_early && !self.is_bold {
            // The limit has fallen, so older marks describe another.
            self.marks = [self.marks[0]; MARKS];
        }
        let (at, place) = mark(history, episode);
        let since = |(from, first): Mark| (place.saturating_sub(first) as f64, at - from);
        // Each end of a count is uncertain by part of a call.
        let rates = self.marks.map(since).map(|(run, span)| (run - 0.5).max(0.5) / span.max(1.0));
        let counted = rates.into_iter().fold(0.0, f64::max);
        let depth = self.opening.depth(counted.max(self.counted));
        let counted = counted.max(self.fastest_accepted(history, episode, depth));
        let window = self.as_window(history, episode, depth);

        let (run, span) = since(self.marks[0]);
        if self.is_bold && is_early && run < SOON * depth {
            // A window would have shown the same quota again.
            self.boldness /= if window < 0.9 * self.window { 4.0 } else { 1.25 };
        } else if !is_early && counted > SAME * self.counted {
            self.boldness = (3.0 * self.boldness).min(1.0);
        }
        let may_have_overflowed = window * span - run > OVERFLOW * depth;
        let reach = if may_have_overflowed { (window - counted).max(0.0) } else { 0.0 };
        let rate = counted + self.boldness * reach;
        // A first count is of a burst or two. It may have missed one, and then the window is nearer the truth.
        let calls = since(self.marks[1]).0.max(1.0);
        let missed = if self.counted == 0.0 { (window / rate - 1.0) / 2.0 } else { 0.0 };
        let error = missed.max(1.0 / calls);

        (self.counted, self.window, self.is_bold) = (counted, window, rate > SAME * counted);
        self.marks.rotate_right(1);
        self.marks[0] = (at, place);
        Estimate { rate, error, depth, run }
    }

    /// Any run of accepted calls, less the depth, was gained in the time that it took.
    fn fastest_accepted(&self, history: &History, episode: &Episode, depth: f64) -> f64 {
        let end = history.place_of(episode.first.serial);
        let last = history.time(end.wrapping_sub(1));
        let runs = history.between(self.marks[0].1, end);
        let whole_depth = (depth - 0.05).ceil();
        let rates =
            runs.map(|(at, call)| ((end - at) as f64 - whole_depth) / (last - call.at + SLACK));
        // The call that was refused came sooner than the rate allows.
        rates.fold(0.0, f64::max).min((episode.first.sent_at - last).max(0.01).recip())
    }

    /// The rate of a window whose quota was filled by the last calls.
    fn as_window(&self, history: &History, episode: &Episode, depth: f64) -> f64 {
        let end = history.place_of(episode.first.serial);
        let quota = self.opening.calls.min(2.0 * depth).ceil().max(1.0);
        let from = end.saturating_sub(quota as Place);
        let at = episode.first.sent_at;
        // While the pace is rising, the last second holds more than its share of them.
        let in_last_second = history.sent_since(at - SECOND) - (history.end() - end) as f64;
        let latest = (in_last_second - 1.0).min(quota) / SECOND;
        UNDER_QUOTA * latest.max((end - from) as f64 / (at - history.time(from)).max(SECOND))
    }
}

fn mark(history: &History, episode: &Episode) -> Mark {
    (episode.last.sent_at, episode.place(history))
}
