//! What refusals have taught.
//!
//! A run of refusals is a [`RefusalEpisode`]. Each is replayed against the calls that were accepted, to
//! see which limits would have answered as the provider did. The limit that explains the most
//! episodes in a row sets the pace, and is tested now and then in case it has risen.

mod bucket;
mod caution;
mod episode;
mod evidence;
mod limits;
mod quota;
mod rate;
mod record;
mod refill;
mod slots;
mod window;

use super::history::{History, Place};
use super::noise::IsolatedRefusals;
use super::{AttemptRisk, Estimator, Next, Source, Ticket};
use crate::time::{Instant, MINUTE, Millis, SECOND};
use episode::RefusalEpisode;
use limits::Limits;

/// Nothing learned outlives a silence this long, or two windows.
const MEMORY: Millis = 2.0 * MINUTE;
/// With no limit in force, a refusal is forgotten after this many calls.
const MEMORY_CALLS: f64 = 4096.0;
/// Overload for longer than this is an outage, which more pausing would only hide.
const OUTAGE: Millis = 5.0 * SECOND;
/// Headers are not the whole story after this many episodes, each within so many calls of the last.
const MOST_REPEATS: u32 = 3;
const REPEAT_CALLS: Place = 16;
/// A provider that gives the same hint at this many episodes is not working it out.
const FIXED_HINTS: u32 = 3;
/// A hinted refusal may be a stray if its pause is no more than this share of the time between them.
const NEGLIGIBLE: f64 = 0.02;
/// A last attempt holds up the calls behind it for no longer than this, or this many turns.
const LONGEST_BLOCK: Millis = 2.0 * SECOND;
const LONGEST_BLOCK_TURNS: f64 = 8.0;

#[derive(Debug, Default)]
pub struct Learned {
    pub source: Source,
    pub limits: Limits,
    episode: RefusalEpisode,
    /// An episode shows its cause only as it grows, so each round judges it afresh from this.
    before: Limits,
    is_reviewed: bool,
    /// The episode is one that a limit was being tested for.
    was_expected: bool,
    repeats: u32,
    /// The first hint, and the episodes since while every hint has been the same.
    same_hints: Option<(Option<Millis>, u32)>,
    strays: IsolatedRefusals,
    /// The most calls that the provider has certainly served at once, since the episode.
    served: u32,
}

impl Learned {
    pub fn new(ticket: Ticket, hint: Option<Millis>) -> Self {
        Self {
            episode: RefusalEpisode::begin(ticket, 0),
            same_hints: Some((hint, 1)),
            ..Self::default()
        }
    }

    /// Returns the end of the pause.
    pub fn on_refusal(
        &mut self,
        history: &History,
        now: Instant,
        ticket: Ticket,
        hint: Option<Millis>,
        source: Source,
    ) -> Instant {
        self.strays.on_refusal(ticket.serial, self.limits.has_let_pass());
        self.same_hints.take_if(|(first, _)| *first != hint);
        if !self.episode.includes(history, ticket) {
            self.same_hints = self.same_hints.map(|(hint, episodes)| (hint, episodes + 1));
            let is_soon =
                history.place_of(ticket.serial) < self.episode.summary.place + REPEAT_CALLS;
            self.repeats = if is_soon { self.repeats + 1 } else { 0 };
            self.was_expected = self.limits.is_testing(history);
            self.before = match self.same_hints {
                Some((Some(hint), FIXED_HINTS)) if hint > SECOND => self.limits.untimed(history),
                _ => self.limits.clone(),
            };
            self.episode = RefusalEpisode::begin(ticket, std::mem::take(&mut self.served));
        }
        let rounds = self.episode.rounds;
        let is_misled = source == Source::Headers && (rounds > 1 || self.repeats >= MOST_REPEATS);
        self.source = if is_misled { Source::Refusals } else { source };
        let is_timed = self.same_hints.is_none_or(|(_, episodes)| episodes < FIXED_HINTS);
        self.episode.add(history, now, ticket, hint, is_timed);
        let is_outage = source == Source::Overload && now > self.episode.summary.first.at + OUTAGE;
        self.is_reviewed &= is_outage;
        if is_outage {
            self.episode.summary.paused_until = now;
        } else if self.episode.rounds > rounds.max(2) && hint.is_none() {
            let burst = self.before.last_summary().map_or(0, |summary| summary.place);
            self.episode.aim(now, history.time(burst.max(history.start())));
        }
        self.episode.summary.paused_until
    }

    /// Draws the lesson from the episode, unless a published budget explains it.
    pub fn review(&mut self, history: &History) {
        if std::mem::replace(&mut self.is_reviewed, true) || self.source == Source::Headers {
            return;
        }
        let summary = self.episode.summary;
        let since =
            self.before.last_summary().map_or(history.time(history.start()), |it| it.last.at);
        let is_stray = self.source == Source::Refusals
            && (!summary.is_hinted() || summary.pause() < NEGLIGIBLE * (summary.first.at - since))
            && !self.was_expected
            && self.strays.explain(self.episode.rounds, self.before.gap().is_some());
        self.limits = self.before.clone();
        if is_stray {
            return self.limits.let_pass(history, summary);
        } else if !self.strays.are_crowded() {
            self.limits.forget_strays();
        }
        self.limits.learn(history, self.episode, self.source != Source::Overload);
    }

    /// For when budgets turn out to be published, and to explain the refusals so far.
    pub fn unlearn(&mut self) {
        (self.limits, self.before) = Default::default();
        self.source = Source::Headers;
    }

    /// Called while the call still counts as in flight.
    pub fn on_accepted(&mut self, history: &History, now: Instant, ticket: Ticket) {
        if self.episode.restarted(history) > 0.0 {
            // Other calls that are this recent may yet be refused.
            let since = now - self.episode.patience();
            let unproven = history.sent_since(since) - f64::from(ticket.sent_at >= since);
            self.served = self.served.max(history.in_flight.saturating_sub(unproven as u32));
        }
    }

    /// Whether it is better forgotten, which also puts calls back on the fast path.
    pub fn is_stale(&self, history: &History, now: Instant) -> bool {
        let memory = MEMORY.max(2.0 * self.limits.longest_window());
        // A silence that was asked for is not idleness.
        let is_idle = now > history.last_sent() + memory
            && now > self.opens_at(history, Next::at(AttemptRisk::Last)) + memory;
        is_idle || (self.limits.are_lifted() && self.episode.restarted(history) > MEMORY_CALLS)
    }

    /// Whether a call that has been refused before had better let others go first.
    pub fn is_probing(&self, history: &History, now: Instant) -> bool {
        let fresh = self.opens_at(history, Next::at(AttemptRisk::Fresh)).max(now);
        let last = self
            .limits
            .rates_open_at(history, Next::at(AttemptRisk::Last))
            .max(self.safe_at(history, AttemptRisk::Last));
        let block = LONGEST_BLOCK.max(LONGEST_BLOCK_TURNS * self.limits.gap().unwrap_or(0.0));
        self.limits.are_unsettled(history)
            || self.opens_at(history, Next::at(AttemptRisk::Retry)) > fresh
            || last > fresh + block
    }
}

impl Estimator for Learned {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let restart = self.episode.feel_ahead(history, self.episode.restarted(history));
        let at =
            self.episode.summary.paused_until.max(restart).max(self.limits.opens_at(history, next));
        if next.risk == AttemptRisk::Fresh { at } else { at.max(self.safe_at(history, next.risk)) }
    }
}
