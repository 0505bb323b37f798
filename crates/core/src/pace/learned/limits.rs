//! The limits in force, and which of them each episode is put down to.

use super::episode::RefusalEpisode;
use super::evidence::{EpisodeSummary, MOST_EPISODES};
use super::rate::{Rate, Shape};
use super::record::Record;
use super::slots::Slots;
use crate::pace::history::History;
use crate::pace::{Estimator, Next};
use crate::time::{Instant, Millis};

/// Any of them may hold at once.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    rate: Rate,
    /// One that shuts the provider for longer: so many a minute, beside so many a second.
    long_rate: Rate,
    slots: Option<Slots>,
    /// The latest episodes, whatever their cause.
    summaries: Vec<EpisodeSummary>,
    /// The record of `rate` with the refusals that were let pass, in case they were no strays.
    with_strays: Option<Record>,
}

impl Limits {
    pub fn learn(&mut self, history: &History, episode: RefusalEpisode, may_be_window: bool) {
        let summary = episode.summary;
        self.note(summary);
        let slots = Slots::fit(&self.summaries);
        if slots.is_some() && self.has_slots() {
            self.slots = slots;
            return;
        }
        if self.long_rate.expected(history, &summary) || self.rate.is_outlasted(&summary) {
            return self.long_rate.learn(history, episode, may_be_window);
        }
        let mut rate = self.rate.clone();
        if let Some(record) = self.with_strays.take() {
            rate.record = record;
        }
        rate.learn(history, episode, may_be_window);
        let unexplained =
            |slots: &Slots| self.summaries.iter().filter(|it| !slots.explains(it)).count();
        match slots.map(|slots| (slots, unexplained(&slots))) {
            Some((slots, others)) if others == 0 || !rate.rules_out_slots() => {
                self.slots = Some(slots);
                if others < 2 {
                    // One episode is too few to pace by, but may be the first of more.
                    self.rate = if slots.is_confirmed { Rate::default() } else { rate };
                    self.rate.shape = Shape::Unknown;
                }
            }
            _ => {
                self.slots.take_if(|slots| slots.is_refuted_by(&summary));
                self.rate = rate;
            }
        }
    }

    /// Keeps a stray refusal in mind, and changes nothing for it.
    pub fn let_pass(&mut self, history: &History, summary: EpisodeSummary) {
        self.note(summary);
        self.with_strays.get_or_insert_with(|| self.rate.record.clone()).add(history, summary);
    }

    /// The same episodes, with nothing read into their hints.
    pub fn untimed(&self, history: &History) -> Self {
        let mut new = Self::default();
        for mut summary in self.summaries.iter().copied() {
            (summary.first.shut_until, summary.last.shut_until) =
                (summary.first.at, summary.last.at);
            new.note(summary);
            new.rate.record.add(history, summary);
        }
        new
    }

    pub fn forget_strays(&mut self) {
        self.with_strays = None;
    }

    /// Called before the call joins the history.
    pub fn on_start(&mut self, history: &History, now: Instant, size: f32) {
        self.rate.on_start(history, now, size);
        self.long_rate.on_start(history, now, size);
        if self.slots.as_mut().is_some_and(|slots| !slots.on_start(history, now)) {
            self.slots = None;
        }
    }

    /// The time per call.
    pub fn gap(&self) -> Option<Millis> {
        self.rates().filter_map(Rate::gap).reduce(f64::max)
    }

    pub fn slots(&self) -> Option<u32> {
        self.slots.map(|slots| slots.limit)
    }

    pub fn episodes(&self) -> usize {
        self.summaries.len()
    }

    pub fn last_summary(&self) -> Option<&EpisodeSummary> {
        self.summaries.last()
    }

    pub fn longest_window(&self) -> Millis {
        self.rates().filter_map(Rate::window).map(|window| window.span()).fold(0.0, f64::max)
    }

    pub fn longest_shut(&self) -> Millis {
        self.rates().map(|rate| rate.record.longest_shut()).fold(0.0, f64::max)
    }

    pub fn are_lifted(&self) -> bool {
        self.gap().is_none() && self.slots.is_none()
    }

    pub fn is_steady(&self) -> bool {
        matches!(self.rate.shape, Shape::Bucket(_))
    }

    /// Whether the last episode was let pass, with nothing holding calls back since.
    pub fn has_let_pass(&self) -> bool {
        self.with_strays.is_some() && self.are_lifted()
    }

    /// Whether anything says how far the next call is from a refusal.
    pub fn are_charted(&self, history: &History) -> bool {
        self.gap().is_some()
            || self.has_slots()
            || self.rate.window().is_some_and(|window| window.is_clear(history))
    }

    /// Whether a last attempt would be safer later.
    pub fn are_unsettled(&self, history: &History) -> bool {
        self.rates().any(|rate| rate.is_unsettled(history))
    }

    /// Whether a refusal now is one that they have been looking for.
    pub fn is_testing(&self, history: &History) -> bool {
        self.rates().any(|rate| rate.is_testing(history))
            || self.slots.is_some_and(|slots| slots.is_testing())
    }

    /// Whether the calls in flight are near a count that may have caused the last episode.
    pub fn may_be_full(&self, history: &History, served: u32) -> bool {
        self.rate.is_shaky()
            && self.last_summary().is_some_and(|summary| Slots::may_recur(history, summary, served))
    }

    pub fn rates_open_at(&self, history: &History, next: Next) -> Instant {
        self.rate.opens_at(history, next).max(self.long_rate.opens_at(history, next))
    }

    fn has_slots(&self) -> bool {
        self.slots.is_some_and(|slots| slots.is_confirmed)
    }

    fn rates(&self) -> impl Iterator<Item = &Rate> {
        [&self.rate, &self.long_rate].into_iter()
    }

    fn note(&mut self, summary: EpisodeSummary) {
        if self.summaries.len() == MOST_EPISODES {
            self.summaries.remove(0);
        }
        self.summaries.push(summary);
    }
}

impl Estimator for Limits {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let slots = self.slots.map_or(Instant::LONG_AGO, |slots| slots.opens_at(history, next));
        self.rates_open_at(history, next).max(slots)
    }
}
