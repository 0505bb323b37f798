//! One limit on the rate: the shape that it is believed to have, and how firmly.

use super::bucket::Bucket;
use super::episode::RefusalEpisode;
use super::evidence::{EpisodeSummary, Fit, MOST_EPISODES};
use super::quota::{FEW, WindowKind};
use super::record::Record;
use super::window::Window;
use crate::pace::history::{History, Place};
use crate::pace::{AttemptRisk, Estimator, Next};
use crate::time::{Instant, MINUTE, Millis};

/// What is left of the doubt after each episode.
const DOUBT_KEPT: f64 = 0.85;
/// A limit that moves overturns one or two explanations. More doubt than that is noise.
const NOISY: f64 = 1.5;
/// The calls after an episode for which a last attempt waits for one that is not.
const SETTLING_CALLS: Place = 64;
/// A provider that is shut for longer than this many turns, or windows, has a second limit.
const OUTLASTED_TURNS: f64 = 6.0;
const OUTLASTED_WINDOWS: f64 = 2.0;
/// The turns that go unused before a last attempt: under a firm explanation, under one that may
/// be wrong, and for each usual call's worth of its size.
const TURNS_IF_FIRM: f64 = 2.0;
const TURNS_IF_SHAKY: f64 = 4.0;
const TURNS_PER_SIZE: f64 = 1.5;

#[derive(Clone, Copy, Debug, Default)]
pub enum Shape {
    #[default]
    Unknown,
    Bucket(Bucket),
    Window(Window),
}

#[derive(Clone, Debug, Default)]
pub struct Rate {
    pub record: Record,
    pub shape: Shape,
    fit: Fit,
    /// Rises by one with each episode that overturns the best explanation.
    doubt: f64,
    usual_size: f64,
}

impl Rate {
    /// Takes the shape that explains the most episodes in a row, if that is enough to be believed.
    pub fn learn(&mut self, history: &History, episode: RefusalEpisode, may_be_window: bool) {
        let in_force = self.gap().map(|_| self.window().map(|window| window.quota));
        let record = &mut self.record;
        record.add(history, episode.summary);
        let (quota, fit) = match may_be_window {
            true => record.best_fit(history, in_force, self.doubt >= NOISY),
            false => (None, record.bucket_fit()),
        };
        let is_first = record.summaries.len() == 1;
        let is_overturned = !is_first && fit.reach <= self.fit.reach.min(MOST_EPISODES / 2);
        self.doubt = DOUBT_KEPT * self.doubt + f64::from(is_overturned);
        (self.fit, self.usual_size) = (fit, record.average_size(history));
        // Where calls differ in cost, or others share the limit, any shape may fit a few by chance.
        let is_believed = fit.reach as f64 >= (NOISY * (self.doubt - 1.0)).max(1.0);
        let (old, has_risen) = (self.gap(), self.has_risen());
        let record = &mut self.record;
        self.shape = match quota {
            _ if is_first => Window::suspect(history, episode)
                .filter(|_| may_be_window)
                .map_or(Shape::Unknown, Shape::Window),
            Some(quota) if is_believed => {
                let calls = record.calls(fit.reach);
                Shape::Window(Window::new(history, quota, fit, episode, calls))
            }
            None if is_believed => Shape::Bucket(Bucket::fitted(history, record, fit, old)),
            _ => Shape::Bucket(Bucket::averaged(history, record, old, has_risen, self.usual_size)),
        };
    }

    /// Called before the call joins the history.
    pub fn on_start(&mut self, history: &History, now: Instant, size: f32) {
        let is_gone = match &mut self.shape {
            Shape::Unknown => false,
            Shape::Bucket(bucket) => !bucket.on_start(now, size),
            Shape::Window(window) => window.is_outgrown(history),
        };
        if is_gone {
            self.shape = Shape::Unknown;
        }
    }

    /// The time per call.
    pub fn gap(&self) -> Option<Millis> {
        match &self.shape {
            Shape::Bucket(bucket) => Some(bucket.gap),
            Shape::Window(it) if !it.is_suspected => Some(it.span() / it.quota.calls as f64),
            _ => None,
        }
    }

    pub fn window(&self) -> Option<&Window> {
        if let Shape::Window(window) = &self.shape { Some(window) } else { None }
    }

    /// Whether it is a window whose quota had run out at the episode.
    pub fn expected(&self, history: &History, summary: &EpisodeSummary) -> bool {
        self.window().is_some_and(|window| window.expected(history, summary))
    }

    /// Whether the provider has stayed shut for too long for this limit to be the cause.
    pub fn is_outlasted(&self, summary: &EpisodeSummary) -> bool {
        let window = self.window().map(|window| OUTLASTED_WINDOWS * window.span());
        self.gap().is_some_and(|gap| summary.shut_for() > window.unwrap_or(OUTLASTED_TURNS * gap))
    }

    pub fn is_testing(&self, history: &History) -> bool {
        match &self.shape {
            Shape::Unknown => false,
            Shape::Bucket(bucket) => bucket.is_testing(),
            Shape::Window(window) => window.is_testing(history),
        }
    }

    /// Any rate explains two episodes, and a fixed window almost any number.
    pub fn rules_out_slots(&self) -> bool {
        self.fit.reach > 2
            && self.window().is_none_or(|window| window.quota.kind != WindowKind::Fixed)
    }

    pub fn is_shaky(&self) -> bool {
        !self.fit.is_firm() || self.fit.period.is_crossed() || self.doubt >= NOISY
    }

    /// Whether a last attempt would be safer later.
    pub fn is_unsettled(&self, history: &History) -> bool {
        let summaries = &self.record.summaries;
        let is_young = self.is_shaky()
            && summaries.len() < MOST_EPISODES
            && summaries
                .last()
                .is_some_and(|summary| history.end() < summary.place + SETTLING_CALLS);
        let is_near_an_end =
            |it: &Window| !it.is_clear(history) && (is_young || it.quota.calls > FEW);
        self.window().map_or(is_young, is_near_an_end)
    }

    fn has_risen(&self) -> bool {
        match &self.shape {
            Shape::Unknown => true,
            Shape::Bucket(bucket) => bucket.has_risen(),
            Shape::Window(_) => false,
        }
    }

    /// The silence to keep before a last attempt, so that it fits even if the shape is wrong.
    fn silence(&self, history: &History, size: f32) -> Millis {
        if self.record.summaries.len() < 2 {
            return 0.0;
        }
        let average = self.record.average(MOST_EPISODES);
        let Some(gap) = self.gap() else { return (TURNS_IF_SHAKY * average).min(MINUTE) };
        let (is_noisy, window) = (self.doubt >= NOISY, self.window());
        if let Some(window) = window.filter(|_| !is_noisy && self.record.longest_shut() > 2.0 * gap)
        {
            // It has been seen to be a window, which makes room by the quota and not by the turn.
            let is_small = window.quota.calls <= FEW;
            return if window.is_clear(history) {
                0.0
            } else if is_small {
                TURNS_IF_FIRM * gap
            } else {
                gap
            };
        }
        let for_size = TURNS_PER_SIZE * Bucket::weight(size, self.usual_size) * gap;
        // A quota of one or two is emptied in as many turns.
        let is_tiny = window.is_some_and(|window| window.quota.calls <= 2);
        let is_exact = !is_noisy && !self.fit.period.is_crossed();
        for_size.max(if self.is_shaky() && !(is_tiny && is_exact) {
            TURNS_IF_SHAKY.max(self.doubt) * average.max(gap).min(2.0 * gap)
        } else {
            TURNS_IF_FIRM * gap
        })
    }
}

impl Estimator for Rate {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let at = match &self.shape {
            Shape::Unknown => Instant::LONG_AGO,
            Shape::Bucket(bucket) => bucket.opens_at(history, next),
            Shape::Window(window) => window.opens_at(history, next),
        };
        match self.record.summaries.last().filter(|_| next.risk == AttemptRisk::Last) {
            Some(summary) => {
                at.max(summary.last.at.max(history.last_sent()) + self.silence(history, next.size))
            }
            None => at,
        }
    }
}
