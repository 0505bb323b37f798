//! The pace for a window. Each call goes one period after the call a quota before it, which is
//! safe under every kind. So calls go in cycles, and each repeats the timing of the last.

use super::episode::RefusalEpisode;
use super::evidence::{Bracket, EpisodeSummary, Fit};
use super::quota::{Quota, WindowKind};
use crate::pace::history::{History, Place};
use crate::pace::{AttemptRisk, Estimator, Next};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// How much later than the next a call may reach the provider.
const JITTER: Millis = 15.0;
/// A window is trusted for this many times the calls that it was fitted to, but for no longer
/// than the largest of: a multiple of what a refusal costs, this many calls, and two cycles.
const TRUST: f64 = 6.0;
const CRUISE_PER_LOSS: f64 = 30.0;
const CRUISE_CALLS: f64 = 60.0;
/// The share of its period by which a cycle then goes early, in case the limit has risen.
const HEAD_START: f64 = 0.15;
/// The cycles for which a period is taken to be a whole number of seconds, as most are.
const WHOLE_CYCLES: Place = 8;
/// A period is never tried within this share of one that was too short.
const CLEARANCE: f64 = 0.005;
/// The multiple of the longest period that was too short to go by, when none is known to be enough.
const GUESS: f64 = 1.2;
/// The calls of a cycle that show that the provider has opened.
const LEADERS: Place = 5;
/// What a last attempt adds to the period near the ends of a cycle.
const MARGIN: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub quota: Quota,
    /// It rests on one episode.
    pub is_suspected: bool,
    /// It has explained many episodes, to the call.
    is_exact: bool,
    period: Bracket,
    episode: RefusalEpisode,
    /// Cycles to send before checking whether the limit has risen.
    cruise: Place,
}

impl Window {
    /// `calls` were accepted on the way to the episodes that it explains.
    pub fn new(
        history: &History,
        quota: Quota,
        fit: Fit,
        episode: RefusalEpisode,
        calls: f64,
    ) -> Self {
        let mut period = fit.period;
        let is_exact = quota.kind == WindowKind::Sliding && fit.is_firm() && !period.is_crossed();
        // Accepted calls say little of a fixed window, but coming early costs it no time.
        if quota.kind == WindowKind::Fixed || period.enough == f64::INFINITY {
            let told = episode.summary.last.open_by - quota.first_call(history, &episode.summary);
            let guess = if episode.summary.is_hinted() { told } else { GUESS * period.too_short };
            period.enough =
                period.enough.min(guess).max((1.0 + 2.0 * CLEARANCE) * period.too_short);
        }
        let time = CRUISE_PER_LOSS * episode.summary.rounding().max(SECOND);
        let size = quota.calls as f64;
        let longest = (size * time / period.safe()).max(CRUISE_CALLS);
        let cruise = ((TRUST * calls).min(longest) / size).ceil().max(2.0) as Place;
        Self { quota, is_suspected: false, is_exact, period, episode, cruise }
    }

    /// After a first episode. It holds nothing back, but is careful where the quota would run out.
    pub fn suspect(history: &History, episode: RefusalEpisode) -> Option<Self> {
        let summary = episode.summary;
        let first = history.end() - history.sent_since(summary.first.at - MINUTE) as Place;
        let calls = summary.place.checked_sub(first).filter(|&calls| calls > 0)?;
        let (quota, began) = (Quota { kind: WindowKind::Sliding, calls }, history.time(first));
        let period = Bracket {
            too_short: summary.last.shut_until - began,
            enough: summary.paused_until - began,
        };
        Some(Self { quota, is_suspected: true, is_exact: false, period, episode, cruise: 1 })
    }

    pub fn span(&self) -> Millis {
        self.period.safe().max((1.0 + CLEARANCE) * self.period.too_short)
    }

    /// Whether its quota had run out at the episode, and most of a period had been waited out.
    pub fn expected(&self, history: &History, summary: &EpisodeSummary) -> bool {
        let waited = summary.last.shut_until - self.quota.first_call(history, summary);
        !self.is_suspected && (0.7 * self.period.too_short..self.span()).contains(&waited)
    }

    pub fn is_testing(&self, history: &History) -> bool {
        let (cycle, position) = self.progress(history);
        cycle >= self.cruise || (position < 2 && !self.is_suspected)
    }

    /// Whether the provider has opened for this cycle, and has room to spare.
    pub fn is_clear(&self, history: &History) -> bool {
        let ((cycle, position), calls) = (self.progress(history), self.quota.calls);
        let room = if self.is_suspected {
            calls / 2
        } else {
            calls - self.spare() - Place::from(!self.is_exact)
        };
        cycle < self.cruise && (LEADERS..room).contains(&position)
    }

    /// Whether the provider has taken so much more than the quota that this window is gone.
    pub fn is_outgrown(&self, history: &History) -> bool {
        let is_far_ahead = history.last_sent() - self.before(history, 0) < self.span() / 4.0;
        history.end() > self.episode.summary.place + (self.cruise + 4) * self.quota.calls + 16
            && (is_far_ahead || self.is_suspected)
    }

    /// When the call was sent that is a quota before the next but `ahead`.
    fn before(&self, history: &History, ahead: Place) -> Instant {
        let serial = history.next_serial().wrapping_add(ahead as u32);
        self.quota.before(history, history.end() + ahead, serial)
    }

    /// The cycles since the episode, and the calls since the last of them.
    fn progress(&self, history: &History) -> (Place, Place) {
        let sent = history.end().saturating_sub(self.episode.summary.place);
        (sent / self.quota.calls, sent % self.quota.calls)
    }

    /// The part of the quota that a last attempt does without.
    fn spare(&self) -> Place {
        if self.is_exact { 0 } else { self.quota.calls / 8 }
    }

    /// The shortest period that has worked before `cycle`.
    fn proven(&self, cycle: Place) -> Millis {
        if cycle > 1 { self.trial(cycle.min(self.cruise) - 1) } else { self.span() }
    }

    /// The period to try. With each cycle it comes nearer to the one that was too short, as fast
    /// as the time to be won outweighs a refusal.
    fn trial(&self, cycle: Place) -> Millis {
        let (Bracket { too_short, .. }, width) = (self.period, self.period.width());
        if self.period.is_crossed() {
            return self.span();
        }
        let (summary, turn) = (&self.episode.summary, self.span() / self.quota.calls as f64);
        let loss = (summary.rounding() + self.episode.patience()).max(turn / 2.0);
        let (width, cycle) = match self.whole_seconds() {
            Some(whole) => (whole - too_short, cycle.saturating_sub(WHOLE_CYCLES)),
            None if summary.is_hinted() => (width, cycle),
            // With no hint to obey, a miss costs little.
            None => ((width / 2.0).max(loss).min(width), cycle),
        };
        let narrowed = width / (1.0 + cycle as f64 * width / loss.max(width / 3.0));
        too_short + narrowed.max(CLEARANCE * too_short)
    }

    /// The period in whole seconds, if only one fits and the provider may be no quick bucket.
    fn whole_seconds(&self) -> Option<Millis> {
        let too_short = self.period.too_short;
        let whole = (too_short / SECOND).ceil() * SECOND + JITTER;
        let is_alone = whole < self.span() + JITTER && self.period.width() < 1.2 * SECOND;
        (is_alone && too_short > 0.3 * whole).then(|| whole.min(self.span()))
    }

    fn head_start(&self) -> Millis {
        let early = HEAD_START * self.span();
        if self.episode.summary.is_hinted() && self.span() > 1.5 * SECOND {
            // Hints come in whole seconds, so ask a whole number of them before the opening.
            return (early / SECOND).ceil() * SECOND - self.episode.patience() / 2.0;
        }
        early
    }
}

impl Estimator for Window {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let ((cycle, position), first) = (self.progress(history), self.before(history, 0));
        let feel_ahead = |since: Place| {
            let sent = (cycle - since) * self.quota.calls + position;
            self.episode.feel_ahead(history, sent as f64)
        };
        match next.risk {
            AttemptRisk::Last => {
                let margin = if self.is_clear(history) { 0.0 } else { MARGIN * self.span() };
                let at = self.before(history, self.spare()) + self.proven(cycle) + margin;
                let after_a_episode = history.last_sent() + 2.0 * self.episode.length();
                if self.is_suspected { at.min(after_a_episode) } else { at }
            }
            AttemptRisk::Retry if self.is_testing(history) => first + self.proven(cycle),
            _ if self.is_suspected && cycle == 0 => Instant::LONG_AGO,
            _ if self.is_suspected => feel_ahead(1),
            _ if cycle < self.cruise => first + self.trial(cycle),
            // One cycle goes early, with its first call alone. If that works, nothing is held.
            _ if cycle > self.cruise => feel_ahead(self.cruise + 1),
            _ => {
                let early = first + self.proven(cycle) - self.head_start();
                if position == 1 { early.max(feel_ahead(cycle)) } else { early }
            }
        }
    }
}
