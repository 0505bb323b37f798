//! So many calls per window, fixed or sliding.
//!
//! Calls go in cycles of one quota. The first of each, the leader, finds out when the provider
//! opens. The rest repeat the last cycle's timing, which is safe under both kinds of window.

use super::closure::Closure;
use super::history::{History, Place};
use super::{Estimator, Next, Stake};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// A bucket shuts for one call's worth of time at most. Longer than this many is a window.
const SHUT_FOR_CALLS: f64 = 1.6;
/// A window that is open this many times longer than it is shut might as well be a bucket.
const LONGEST_OPEN: f64 = 30.0;
const SHORTEST_SHUT: Millis = 100.0;
/// The period is not worth knowing more exactly than this share of it.
const PRECISION: f64 = 0.02;
/// The longest time between checks that the quota has not grown.
const LONGEST_UNCHECKED: Millis = 1.5 * MINUTE;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    quota: Place,
    /// The place of this cycle's leader.
    leader: Place,
    /// Times from one leader to the next: the longest refused, and the shortest accepted.
    too_soon: Millis,
    enough: Millis,
    /// How much later than `too_soon` to try.
    step: Millis,
    /// Closures that have come at the end of a quota.
    confirmations: u32,
    /// When a leader next goes without waiting, in case the quota has grown.
    check_at: Instant,
    /// The provider has taken more than the quota, so nothing is held until it shuts again.
    outgrown: bool,
    straddled: bool,
    /// The provider has said when the leader may go.
    told: bool,
    /// Some providers count refusals, which then take the first places to come free.
    refusals: Place,
    refused: bool,
    hints: bool,
}

impl Window {
    /// The window that explains the closure, if it has lasted too long for a bucket.
    pub fn fit(
        old: Option<Self>,
        history: &History,
        closure: &Closure,
        has_rate: bool,
    ) -> Option<Self> {
        let density = |place: Place| {
            closure.place.saturating_sub(place) as f64
                / (closure.shut_until - history.time(place)).max(1.0)
        };
        let shut_from = closure.began.max(history.time(closure.place.checked_sub(1)?));
        let shut_for = closure.shut_until - shut_from;
        if shut_for < SHORTEST_SHUT.max(closure.patience()) {
            return None;
        }
        let first =
            history.end() - history.sent_since(shut_from + -LONGEST_OPEN * shut_for) as Place;
        let calls = history.between(first, closure.place);
        let densest = calls.fold(0.0, |most, (place, _)| density(place).max(most));
        let known = old
            .filter(|old| old.outgrown.then(|| density(old.leader) > 0.9 * densest) != Some(false));
        let leader = match known {
            Some(old) => old.leader,
            None => {
                let newest_first = history.between(first, closure.place).rev().map(|call| call.0);
                let burst = newest_first.skip_while(|&place| density(place) < 0.9 * densest);
                burst.take_while(|&place| density(place) > 0.75 * densest).last()?
            }
        };
        if shut_for * density(leader) < if has_rate { 2.0 * SHUT_FOR_CALLS } else { SHUT_FOR_CALLS }
        {
            return None;
        }
        // A closure that ends in mid-cycle means a call went too soon, not that the quota is spent.
        let lasted = closure.shut_until - history.time(leader);
        if known.is_some_and(|old| old.is_confirmed() && lasted < 0.75 * old.too_soon) {
            return None;
        }
        // A cycle that runs into the next fixed window looks once like a larger quota.
        if let Some(old) = old.filter(|old| {
            old.outgrown
                && old.is_confirmed()
                && !old.straddled
                && closure.place > old.leader + old.quota * 5 / 4
        }) {
            let leader = closure.place.saturating_sub(old.quota);
            let old = Self { leader, outgrown: false, straddled: true, ..old };
            return Some(Self { check_at: closure.paused_until, ..old.after(history, closure) });
        }
        let quota = closure.place - leader;
        let fresh = Self {
            quota,
            leader,
            too_soon: 0.0,
            enough: 0.0,
            step: 0.0,
            confirmations: 0,
            check_at: Instant::LONG_AGO,
            outgrown: false,
            straddled: false,
            told: false,
            refusals: 0,
            refused: false,
            hints: false,
        };
        let alike = known.filter(|old| old.quota.abs_diff(quota) <= quota / 4);
        let window = alike.map_or(fresh, |old| Self { quota, outgrown: false, ..old });
        Some(window.after(history, closure))
    }

    /// Whether the refused call was a leader.
    pub fn expected(&self, closure: &Closure) -> bool {
        !self.outgrown && closure.place == self.leader + self.quota
    }

    /// What is known once the next leader has been refused.
    pub fn after(mut self, history: &History, closure: &Closure) -> Self {
        let began = history.time(self.leader);
        self.too_soon = self.too_soon.max(closure.shut_until - began);
        (self.told, self.refused) = (closure.hinted, true);
        self.hints = closure.hinted;
        self.refusals = closure.refusals.into();
        if self.check_at <= closure.last {
            let cycles = f64::from((1u32 << self.confirmations.min(8)) - 1);
            let wait = (cycles * self.too_soon).min(LONGEST_UNCHECKED.max(self.too_soon));
            self.check_at = closure.paused_until + wait;
        }
        self.confirmations += 1;
        self.step = self.step.max(self.too_soon - self.enough).min(self.enough);
        self
    }

    /// A cycle begins once its leader is known to have got in, which is when a second call follows.
    pub fn on_start(&mut self, history: &History) {
        let next = self.leader + self.quota;
        if self.outgrown || history.end() != next + 1 {
            return;
        }
        let period = self.period(history, next);
        let checked = self.checks(history.time(next - 1));
        self.outgrown = !self.refused && (checked || period < self.too_soon * (1.0 - PRECISION));
        if !self.outgrown {
            self.refusals = if self.refused { self.refusals } else { 0 };
            (self.leader, self.told, self.refused) = (next, false, false);
            self.enough = period.max(self.too_soon);
            self.step = (self.enough - self.too_soon) / if self.hints { 2.0 } else { 7.0 };
        }
    }

    /// Whether the leader that follows a call sent at `last_sent` goes without waiting.
    fn checks(&self, last_sent: Instant) -> bool {
        last_sent >= self.check_at && (!self.is_confirmed() || self.too_soon > 0.8 * self.enough)
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmations > 1
    }

    /// False once the provider has taken so much more that this was no window.
    pub fn holds(&self, history: &History) -> bool {
        history.end() < self.leader + 4 * self.quota && self.leader >= history.start()
    }

    pub fn per_second(&self) -> Option<f64> {
        let period = self.enough.max(self.too_soon);
        (!self.outgrown).then_some(self.quota as f64 * SECOND / period)
    }

    pub fn span(&self) -> Millis {
        self.enough.max(self.too_soon)
    }

    /// The period to try next. Most windows are a whole number of seconds.
    fn trial(&self) -> Millis {
        let doubt = self.enough - self.too_soon;
        let whole = (self.too_soon / SECOND).ceil() * SECOND + 10.0;
        if doubt < self.enough * PRECISION {
            self.enough
        } else if doubt < 1.5 * SECOND && whole + 10.0 < self.enough {
            whole
        } else {
            self.enough.min(self.too_soon + self.step)
        }
    }

    fn period(&self, history: &History, next: Place) -> Millis {
        let taken = history.time(next) - history.time(self.leader);
        if self.enough > self.too_soon { taken.min(self.enough) } else { taken }
    }
}

impl Estimator for Window {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let (place, leader) = (history.end(), self.leader + self.quota);
        let model = history.time(place.saturating_sub(self.quota));
        if next.stake == Stake::Last
            && !self.outgrown
            && !(place == leader && self.told && self.refusals == 1)
        {
            // As if the quota were smaller and the window longer.
            history
                .time(place.saturating_sub(self.quota - (self.quota / 8 + 1).min(self.quota - 1)))
                + 1.1 * self.span()
                + self.step
        } else if self.outgrown {
            history.last_sent() + next.patience / (1.0 + place.saturating_sub(leader) as f64 / 8.0)
        } else if place == leader && self.told {
            Instant::LONG_AGO
        } else if place < leader {
            let model = history.time(
                (place + self.refusals)
                    .saturating_sub(self.quota)
                    .min(self.leader.saturating_sub(1)),
            );
            model
                + self.enough.min(
                    history.time(self.leader)
                        - history.time(self.leader.saturating_sub(self.quota)),
                )
        } else if place > leader {
            let answered =
                if history.in_flight > 0 { history.last_sent() + next.patience } else { model };
            answered.max(model + self.period(history, leader))
        } else if next.stake != Stake::Fresh {
            model + self.span() * 1.25 + self.step
        } else if self.checks(history.last_sent()) {
            if !self.hints || self.span() < 3.0 * SECOND {
                return Instant::LONG_AGO;
            }
            // Hints come in whole seconds, so ask a whole number of them before the opening.
            let opening = model + self.span() + -next.patience / 2.0;
            opening + -((opening - history.last_sent()) / SECOND).floor().max(0.0) * SECOND
        } else if self.enough <= self.too_soon {
            model + self.too_soon + self.step.max(PRECISION * self.enough)
        } else {
            model + self.trial()
        }
    }
}
