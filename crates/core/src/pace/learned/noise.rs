//! Refusals that have nothing to do with the pace, as from shared capacity or from bad items.
//!
//! A limit refuses when it is pressed, and then again soon. So a lone refusal may be a stray. And if
//! refusals keep coming however much the pace is cut, the cuts are undone, and from then on that
//! share of refusals is let pass.

use crate::attempt::Ticket;
use crate::pace::history::Place;
use crate::time::Millis;

/// With no noise known, refusals are crowded if two come within this many calls.
const APART: f64 = 12.0;
/// With noise, they must exceed its share by a number between these, as it goes from faint to loud.
const SURPLUS: [f64; 2] = [2.0, 5.0];
const FAINT: f64 = 0.001;
const LOUD: f64 = 0.05;
/// What is left of the recent share of refusals after each call.
const FADING: f64 = 0.998;
/// A refusal that is let pass, and has this many calls clear after it, was a stray.
const CLEAR: u32 = 16;
/// Noise never stays away for this many times its usual interval.
const OVERDUE: f64 = 8.0;
/// Strays alone show no more noise than this. More takes a [`Trial`].
const MOST_STRAYS: f64 = 0.03;
/// For this many calls after a trial, its verdict may yet prove wrong.
const PROBATION: u32 = 100;

#[derive(Debug, Default)]
pub struct Noise {
    /// The share of calls that are refused whatever the pace, and the share refused of late.
    share: f64,
    recent: f64,
    /// Even refusals with a hint have been shown to be noise.
    has_hints: bool,
    /// Rises by one with each refusal, and drains as calls are sent.
    crowding: f64,
    /// Calls since the last refusal, and whether that one changed nothing.
    clear: u32,
    was_let_pass: bool,
    /// Calls left in which the last trial's verdict may prove wrong.
    probation: u32,
    /// Verdicts that proved wrong. Each doubles the evidence that the next needs.
    mistakes: u32,
}

impl Noise {
    pub fn on_start(&mut self) {
        self.crowding = (self.crowding - (self.share + 1.0 / APART)).max(0.0);
        self.recent *= FADING;
        self.probation = self.probation.saturating_sub(1);
        self.clear = self.clear.saturating_add(1);
        if self.was_let_pass && self.clear == CLEAR {
            self.share = self.share.max(self.recent.min(MOST_STRAYS));
        }
        self.share = self.share.min(2.0 * self.recent).min(OVERDUE / f64::from(self.clear));
    }

    pub fn on_refusal(&mut self) {
        // So that a large wave is forgotten as soon as a small one.
        self.crowding = self.crowding.min(self.tolerated() + 1.0) + 1.0;
        (self.recent, self.clear, self.was_let_pass) = (self.recent + 1.0 - FADING, 0, false);
    }

    pub fn on_let_pass(&mut self) {
        self.was_let_pass = true;
    }

    /// Going slower has not helped, and `share` of the calls were refused all the same.
    pub fn on_shown(&mut self, share: f64, has_hints: bool) {
        (self.share, self.probation) = (self.share.max(share), PROBATION);
        (self.recent, self.crowding, self.has_hints) = (self.share, 0.0, has_hints);
    }

    /// The provider has been seen shut, so what was taken for noise may have been a limit.
    pub fn on_limit(&mut self) {
        self.mistakes += u32::from(self.is_loud());
        self.share = self.share.min(MOST_STRAYS);
    }

    pub fn is_known(&self) -> bool {
        self.share > FAINT
    }

    pub fn is_loud(&self) -> bool {
        self.share > LOUD
    }

    pub fn is_new(&self) -> bool {
        self.probation > 0
    }

    pub fn explains(&self, has_hint: bool) -> bool {
        self.is_known() && (self.has_hints || !has_hint) && !self.is_crowded()
    }

    /// Whether a call that has been refused before is likely to be refused for its own sake.
    /// `is_alone`: calls just before it were accepted.
    pub fn blames_item(&self, ticket: &Ticket, is_alone: bool) -> bool {
        ticket.is_retry && is_alone && self.is_loud()
    }

    /// Whether there have just been more refusals than noise would give.
    pub fn is_crowded(&self) -> bool {
        self.crowding > self.tolerated()
    }

    fn tolerated(&self) -> f64 {
        let [faint, loud] = SURPLUS;
        if self.is_known() { faint + (loud - faint) * (self.share / LOUD).min(1.0) } else { 1.0 }
    }
}

/// A run of calls this long with no refusal, or far longer than the others, shows that a cut has helped.
const RELIEF: Place = 50;
/// Cuts were in vain after this many refusals at a pace that was thought safe, and this much slower.
const STRIKES: u32 = 3;
const SLOWER: f64 = 1.8;
/// More refusals than one in this many calls are taken for a limit that is still to be reached.
/// It takes twice as many once the pace is this much slower, as a limit would have been by then.
const DENSEST: f64 = 5.0;
const FAR_SLOWER: f64 = 4.0;
/// So few episodes measure the share roughly, and too low a share would start another trial.
const ALLOWANCE: f64 = 1.3;

/// The episodes since cutting the pace last gave relief.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trial {
    strikes: u32,
    episodes: f64,
    calls: f64,
    shortest_gap: Option<Millis>,
}

impl Trial {
    /// An episode has come after a `run` of calls that were `gap` apart.
    pub fn add(&mut self, run: Place, gap: Millis, was_provoked: bool) {
        let is_overdue = self.strikes > 1 && run as f64 * self.episodes > OVERDUE * self.calls;
        if run > RELIEF || is_overdue {
            return *self = Self::default();
        }
        (self.episodes, self.calls) = (self.episodes + 1.0, self.calls + run as f64 + 1.0);
        // A test may have been far too fast, so that going slower than it shows nothing.
        if !was_provoked {
            self.strikes += 1;
            self.shortest_gap = Some(self.shortest_gap.map_or(gap, |it| it.min(gap)));
        }
    }

    /// The share of refusals that is noise, if going down to `gap` has shown that.
    pub fn verdict(&self, gap: Millis, noise: &Noise) -> Option<f64> {
        let is_shown = match noise.is_loud() {
            true => self.strikes >= STRIKES - 1,
            false => {
                self.strikes >= STRIKES << noise.mistakes.min(8)
                    && gap > SLOWER * self.shortest_gap?
            }
        };
        let share = self.episodes / self.calls;
        let is_far_down = self.shortest_gap.is_some_and(|it| gap > FAR_SLOWER * it);
        let densest = if is_far_down { DENSEST / 2.0 } else { DENSEST };
        (is_shown && share < 1.0 / densest).then_some(ALLOWANCE * share)
    }
}
