//! An even pace, which suits buckets, short windows and limits of no known shape.
//!
//! Each episode measures the rate. The pace cruises just under it, and then speeds up until it is
//! refused again, which measures it better or finds that the limit has risen.

use super::episode::Episode;
use super::estimate::{Estimate, Estimator, Opening};
use super::lesson::Lesson;
use crate::attempt::Ticket;
use crate::pace::history::{History, Place};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// How far under the estimate to cruise. An early refusal widens it, and a late one narrows it.
const LEAST_MARGIN: f64 = 0.006;
const MOST_MARGIN: f64 = 0.25;
/// What is left of the margin after a refusal that came no sooner than expected.
const NARROWING: f64 = 0.3;
/// Whatever an episode seems to show, the estimate stays above this share of what the latest calls
/// achieved, their pauses included. With the widest margin, the pace is then 0.48 of it.
const LEAST_OF_GOODPUT: f64 = 0.6;
const GOODPUT_CALLS: Place = 40;
/// How far under the speed that drew a penalty to stay.
const PENALTY_MARGIN: f64 = 0.08;
/// A cruise lasts no longer than the largest of: this time, this many calls, and a multiple of the
/// time that an episode wastes. So no belief goes untested for longer.
const CRUISE: Millis = 18.0 * SECOND;
const CRUISE_CALLS: f64 = 40.0;
pub const CRUISE_PER_LOSS: f64 = 40.0;
const SHORTEST_CRUISE: f64 = 4.0;
/// How much faster than the rate a cruise ends. The speed grows as the fourth power of the calls
/// sent, so it is all but level for the first half.
const OVERSHOOT: f64 = 0.08;
/// The most that it grows from one call to the next.
const STEEPEST: f64 = 0.12;
/// Past this much faster, the pace is a test.
const TESTING: f64 = 1.01;
/// Past this much faster, the limit has risen.
const RISEN: f64 = 1.25;
/// The time in which the speed grows e-fold from a mere guess, and once the limit has risen.
const RISE_FROM_GUESS: Millis = 450.0;
const RISE: Millis = 2.5 * SECOND;
/// A pace that holds no call back for this long is forgotten.
const UNPRESSED: Millis = 2.0 * MINUTE;
/// How late a timer may be without costing a turn.
const TIMER_SLACK: Millis = 3.0;
/// A limit that lets through this long's worth of calls at once, and more than a few, is no short window.
const DEEP: Millis = 3.0 * SECOND;
const DEEP_CALLS: f64 = 4.0;
/// Calls wait in proportion to their size once this many more early refusals have fallen on large
/// calls than on small ones.
const SIZED: u32 = 2;
const SHUT_FADING: f64 = 0.99;

#[derive(Clone, Copy, Debug)]
pub struct Steady {
    /// The time per call.
    pub gap: Millis,
    pub is_guess: bool,
    /// How long the provider shuts for after one call too many, if that is long.
    pub penalty: Millis,
    estimator: Estimator,
    /// The place of the first call at this pace.
    began_at: Place,
    /// The calls that the limit lets through at once.
    depth: f64,
    margin: f64,
    longest_shut: Millis,
    /// How many more early refusals have fallen on large calls than on small ones.
    sized: u32,
    usual_size: f64,
    /// The calls that may go at once to make up for lost time.
    burst: f64,
    /// The calls in this cruise, and those that have been sent on time.
    cruise: f64,
    sent: f64,
    /// How many times faster than `gap` it is going, and the rate at which it was last refused.
    boost: f64,
    refused_rate: f64,
    due: Instant,
    /// When it last held a call back, and the calls that have gone since.
    pressed_at: Instant,
    unpressed: f64,
}

impl Steady {
    /// After a first episode, when `gap` is only a guess.
    pub fn guess(history: &History, episode: &Episode, gap: Millis, opening: Opening) -> Self {
        Self {
            gap,
            is_guess: true,
            penalty: 0.0,
            estimator: Estimator::new(history, episode, opening),
            began_at: history.end(),
            depth: opening.depth(gap.recip()),
            margin: LEAST_MARGIN,
            longest_shut: 0.0,
            sized: 0,
            usual_size: episode.first.size.into(),
            burst: 0.0,
            cruise: SHORTEST_CRUISE,
            sent: 0.0,
            boost: 1.0,
            refused_rate: 0.0,
            due: episode.paused_until.max(history.last_sent() + gap),
            pressed_at: episode.paused_until,
            unpressed: 0.0,
        }
    }

    /// What another replica has measured.
    pub fn taught(history: &History, lesson: Lesson, opening: Opening) -> Self {
        let Lesson { gap, penalty, cruise, .. } = lesson;
        let mut guess = Self::guess(history, &Episode::default(), gap, opening);
        guess.estimator.restart_unspent(history);
        Self { penalty, cruise, is_guess: false, pressed_at: history.last_sent(), ..guess }
    }

    pub fn lesson(self) -> Lesson {
        // Once the limit has risen, the last measurement is no longer the best that is known.
        let gap = if self.boost > RISEN { self.gap / self.boost } else { self.gap };
        Lesson { gap, depth: self.depth, penalty: self.penalty, cruise: self.cruise }
    }

    /// Cruises for `times` the length of the penalty before it risks another.
    pub fn with_penalty(self, penalty: Millis, times: f64) -> Self {
        let cruise = (times * penalty / self.gap).max(SHORTEST_CRUISE);
        Self { penalty, is_guess: false, cruise, ..self }
    }

    pub fn learn(&mut self, history: &History, episode: &Episode) {
        let (old, is_early) = (self.gap.recip(), !self.is_testing());
        let was_bold = self.estimator.is_bold;
        let estimate = self.estimator.add(history, episode, is_early);
        let shut = if self.penalty > 0.0 { 0.0 } else { episode.shut_for(history) };
        self.longest_shut = (SHUT_FADING * self.longest_shut).max(shut.min(MINUTE));
        self.refused_rate = self.boost / self.gap;
        if is_early {
            self.on_early_refusal(episode, estimate.run, was_bold);
        } else {
            self.margin = (NARROWING * self.margin).max(LEAST_MARGIN);
        }
        let rate = if is_early { estimate.rate.min(old) } else { estimate.rate };
        let rate = rate.max(self.least_rate(history, episode, estimate));

        (self.gap, self.depth, self.is_guess) = ((1.0 + self.margin) / rate, estimate.depth, false);
        let deep = if self.is_deep() { self.depth / 2.0 } else { 0.0 };
        self.burst = deep.max((self.depth - 1.0).min(TIMER_SLACK / self.gap));
        self.restart(history, episode, self.cruise_for(episode, estimate));
    }

    /// Takes up the pace again after it has been set aside.
    pub fn resume(&mut self, history: &History, episode: &Episode) {
        self.estimator.restart(history, episode);
        self.restart(history, episode, self.cruise);
    }

    /// For when the pace has drawn a penalty.
    pub fn back_off(&mut self, history: &History, episode: &Episode) {
        self.margin = self.margin.max(PENALTY_MARGIN / NARROWING);
        self.learn(history, episode);
        *self = self.with_penalty(episode.length(), CRUISE_PER_LOSS);
    }

    /// For when the pace was cut in vain. It is a guess again, and so rises fast.
    pub fn doubt(&mut self, history: &History, episode: &Episode) {
        (self.is_guess, self.margin, self.cruise) = (true, LEAST_MARGIN, SHORTEST_CRUISE);
        (self.refused_rate, self.depth) = (0.0, 1.0);
        self.resume(history, episode);
    }

    /// False once the limit is gone.
    pub fn on_start(&mut self, history: &History, ticket: &Ticket, patience: Millis) -> bool {
        let (now, gap, due) =
            (ticket.sent_at, self.gap / self.boost, self.opens_at(ticket.size, ticket.is_retry));
        self.usual_size += (f64::from(ticket.size) - self.usual_size) / 32.0;
        self.due = due.max(now - self.burst * gap) + gap;
        self.unpressed += 1.0;
        // A trickle tests nothing. But a retry is late only because it was told to wait.
        let is_on_time = now - due < 0.9 * gap + TIMER_SLACK;
        if is_on_time || ticket.is_retry {
            (self.pressed_at, self.unpressed) = (now, 0.0);
        }
        if is_on_time && !(self.is_testing() && self.spares(ticket.is_retry)) {
            self.sent += 1.0;
            self.boost = self.next_boost(patience).min((self.gap / history.ceiling_gap).max(1.0));
        }
        !self.is_outrun() && now < self.pressed_at + UNPRESSED.max(CRUISE_CALLS * self.gap)
    }

    /// Whether it has sped up until something else holds the calls back.
    pub fn is_outrun(&self) -> bool {
        self.boost > RISEN && (self.unpressed > CRUISE_CALLS || self.gap / self.boost < 0.05)
    }

    pub fn opens_at(&self, size: f32, is_retry: bool) -> Instant {
        let weight = if self.sized >= SIZED { self.weight(size) } else { 1.0 };
        let boost = if self.spares(is_retry) { 1.0 } else { self.boost };
        self.due + (weight / boost - 1.0 / self.boost) * self.gap
    }

    /// Whether it is going faster than it believes to be safe.
    pub fn is_testing(&self) -> bool {
        self.boost > TESTING || self.is_guess
    }

    /// Whether the rate rests on so few calls that it may be far out.
    pub fn is_young(&self) -> bool {
        self.cruise < CRUISE_CALLS
    }

    pub fn is_deep(&self) -> bool {
        self.depth * self.gap > DEEP && self.depth > DEEP_CALLS
    }

    pub fn is_bold(&self) -> bool {
        self.estimator.is_bold
    }

    /// A retry takes no part in a test, unless the rate may be far out.
    fn spares(&self, is_retry: bool) -> bool {
        is_retry && !self.is_young() && self.boost <= RISEN
    }

    /// Estimates are judged by what has really got through.
    fn least_rate(&self, history: &History, episode: &Episode, estimate: Estimate) -> f64 {
        // The burst that first spent the limit says nothing of its rate.
        let calls = history.end().saturating_sub(self.began_at).clamp(2, GOODPUT_CALLS);
        let goodput = history.goodput(calls, episode.paused_until);
        // A call that waited for its turn and for the whole pause was let in.
        let least = (LEAST_OF_GOODPUT * goodput).max((self.gap + episode.length()).recip());
        // One refusal cuts the pace by a quarter at most. With no hint it may be a stray. And a
        // limit that has given its whole depth since the last pause may have stood full in it.
        let is_weak =
            episode.may_be_stray() || (episode.refusals == 1 && estimate.run >= estimate.depth);
        if is_weak { least.max(0.75 / self.gap) } else { least }
    }

    fn on_early_refusal(&mut self, episode: &Episode, run: f64, was_bold: bool) {
        let is_large = self.weight(episode.first.size) > 1.2;
        self.sized = if is_large { self.sized + 1 } else { self.sized.saturating_sub(1) };
        self.sized = self.sized.min(2 * SIZED);
        // A bold estimate answers for its own mistakes.
        if !was_bold {
            let growth = if run < CRUISE_CALLS { 3.0 } else { 1.5 };
            self.margin = (growth * self.margin.max(0.01)).min(MOST_MARGIN);
        }
    }

    /// Long enough that what the next episode wastes is about what the estimate's error does.
    fn cruise_for(&self, episode: &Episode, estimate: Estimate) -> f64 {
        let loss = (episode.length() - self.burst * self.gap).max(0.0);
        let longest = (CRUISE.max(CRUISE_PER_LOSS * loss) / self.gap).max(CRUISE_CALLS);
        let error = estimate.error.max(self.margin - LEAST_MARGIN);
        (1.25 * (2.0 + loss / self.gap) / error).clamp(SHORTEST_CRUISE, longest)
    }

    fn next_boost(&self, patience: Millis) -> f64 {
        let (gap, progress) = (self.gap / self.boost, self.sent / self.cruise);
        // A deep limit hides a speed that is too high for longer, so it is climbed more slowly.
        // So is one whose refusals are slow to come back.
        let steepest = 1.0 + (0.5 / self.depth).min(gap / (2.0 * patience)).min(STEEPEST);
        let curve = 1.0 + OVERSHOOT * (progress * progress) * (progress * progress);
        let rise = if self.is_guess {
            // It must not run far ahead in the time that a refusal takes to come back.
            (1.0 + gap / RISE_FROM_GUESS.max(patience)).min(1.6)
        } else if self.boost > RISEN || (progress > 1.0 && self.is_young()) {
            (1.0 + gap / RISE).min(RISEN)
        } else {
            1.0
        };
        let boost = curve.min(self.boost * steepest).max(self.boost * rise);
        // A shallow limit shows its rate only by the speed that it refuses, so the way up to the
        // last such speed is taken in small steps.
        let known = self.refused_rate * self.gap;
        if self.boost < known && self.depth < 3.0 {
            return boost.min(self.boost + ((known - 1.0) / 20.0).max(0.015));
        }
        boost
    }

    /// How many usual calls a call of `size` is worth.
    fn weight(&self, size: f32) -> f64 {
        if size > 0.0 { (f64::from(size) / self.usual_size).clamp(0.1, 10.0) } else { 1.0 }
    }

    fn restart(&mut self, history: &History, episode: &Episode, cruise: f64) {
        (self.cruise, self.sent, self.boost) = (cruise, 0.0, 1.0);
        let next_turn = episode.shut_until.max(history.last_sent()) + self.gap;
        (self.due, self.pressed_at) = (next_turn.max(episode.paused_until), episode.paused_until);
    }
}
