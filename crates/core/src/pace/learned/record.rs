//! The episodes that one limit on the rate has caused, and the shape that explains them best.

use super::evidence::{Bracket, EpisodeSummary, FIRM, Fit, MOST_EPISODES};
use super::quota::{FEW, Quota, WindowKind};
use super::refill::Opening;
use crate::pace::history::{History, Place};
use crate::time::{MINUTE, Millis, SECOND};

/// A bucket is never shut for longer than one call's worth of time. This many rule it out.
const SHUT_FOR_CALLS: f64 = 1.5;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub summaries: Vec<EpisodeSummary>,
    pub opening: Opening,
    /// For each summary, the buckets that would explain it.
    refills: Vec<Bracket>,
    /// The first call that still counts as evidence.
    from: Place,
}

impl Record {
    pub fn add(&mut self, history: &History, summary: EpisodeSummary) {
        if self.summaries.len() == MOST_EPISODES {
            self.from = self.summaries.remove(0).place;
            self.refills.remove(0);
        } else if self.summaries.is_empty() {
            self.opening = Opening::until(&summary);
        }
        self.refills.push(self.opening.refill(history, self.summaries.last(), &summary));
        self.summaries.push(summary);
    }

    /// The window, or with `None` the bucket, that explains the most episodes in a row.
    /// Of equal fits, one that contradicts nothing wins, then the one in force, then the likeliest.
    pub fn best_fit(
        &self,
        history: &History,
        in_force: Option<Option<Quota>>,
        is_in_doubt: bool,
    ) -> (Option<Quota>, Fit) {
        let rank = |quota: Option<Quota>, fit: Fit| {
            let is_exact =
                quota.is_none_or(|it| it.kind != WindowKind::Fixed && !fit.period.is_crossed());
            let likelihood = match quota.map(|it| it.kind) {
                Some(WindowKind::Counting) if !is_exact => 0,
                _ if in_force == Some(quota) => 5,
                Some(WindowKind::Sliding) => 4,
                None => 3,
                Some(WindowKind::Counting) => 2,
                Some(WindowKind::Fixed) => 1,
            };
            (fit.reach, is_exact, likelihood)
        };
        let first_burst = if self.from == 0 { self.summaries[0].place } else { 0 };
        let known = [in_force.flatten().map_or(0, |quota| quota.calls), first_burst];
        let mut best = (None, self.bucket_fit());
        for quota in Quota::candidates(history, self.from, self.back(0), known) {
            let fit = quota.fit(history, self.from, &self.summaries);
            if rank(Some(quota), fit) > rank(best.0, best.1)
                && self.bears_out(history, quota, fit, in_force == Some(Some(quota)), is_in_doubt)
            {
                best = (Some(quota), fit);
            }
        }
        best
    }

    pub fn bucket_fit(&self) -> Fit {
        Fit::of(self.refills.iter().rev().copied())
    }

    /// The summary so many episodes before the last, or the oldest.
    pub fn back(&self, episodes: usize) -> &EpisodeSummary {
        &self.summaries[self.summaries.len().saturating_sub(1 + episodes)]
    }

    /// The calls that were accepted on the way to so many of the latest episodes.
    pub fn calls(&self, episodes: usize) -> f64 {
        let from =
            if episodes < self.summaries.len() { self.back(episodes).place } else { self.from };
        self.back(0).place.saturating_sub(from).max(1) as f64
    }

    /// The time per accepted call, since the summary so many episodes before the last.
    pub fn average(&self, episodes: usize) -> Millis {
        let (earlier, summary) = (self.back(episodes), self.back(0));
        let time = (summary.last.shut_until - earlier.last.shut_until).max(1.0);
        time / summary.calls_since(earlier).max(1) as f64
    }

    /// The least time per call under which a bucket would have run out at the last episode.
    pub fn latest_refill(&self) -> Millis {
        self.refills.last().map_or(0.0, |refill| refill.too_short)
    }

    pub fn average_size(&self, history: &History) -> f64 {
        let sizes = history.between(self.from, history.end()).map(|(_, call)| f64::from(call.size));
        sizes.sum::<f64>()
            / (history.end() - self.from.max(history.start()).min(history.end())).max(1) as f64
    }

    /// The longest that the provider has been seen to stay shut, of late.
    pub fn longest_shut(&self) -> Millis {
        self.longest_shut_in(MOST_EPISODES / 2).min(MINUTE)
    }

    fn longest_shut_in(&self, episodes: usize) -> Millis {
        self.summaries.iter().rev().take(episodes).map(EpisodeSummary::shut_for).fold(0.0, f64::max)
    }

    /// Among so many windows one always fits a little, so each needs more to speak for it.
    fn bears_out(
        &self,
        history: &History,
        quota: Quota,
        fit: Fit,
        is_in_force: bool,
        is_in_doubt: bool,
    ) -> bool {
        let gap = fit.period.too_short / quota.calls as f64;
        // A fixed window is shut until its end, so a refusal long before that does not test it.
        let waited =
            (self.back(0).last.shut_until - quota.first_call(history, self.back(0))).max(SECOND);
        if quota.kind == WindowKind::Fixed && waited < fit.period.too_short / 2.0 {
            return false;
        }
        // It also allows so much that it fits almost anything, so it must be seen to stay shut,
        // unless that could have been missed.
        let is_hinted = self.summaries[0].is_hinted();
        let is_hidden = quota.calls <= FEW || (is_hinted && fit.period.too_short < 2.0 * SECOND);
        let is_loose = quota.kind == WindowKind::Fixed
            && (fit.reach < 3 || (is_in_doubt && !is_hinted) || !(is_hidden || is_in_force));
        self.longest_shut_in(fit.reach) > SHUT_FOR_CALLS * gap
            || (fit.reach >= self.summaries.len().min(FIRM) && !is_loose)
    }
}
