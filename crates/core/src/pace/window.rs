//! So many calls per window, fixed or sliding.
//!
//! Calls go in cycles of one quota. The first of each, the leader, finds out when the provider
//! opens. The rest repeat the last cycle's timing, which is safe under both kinds of window.

use super::closure::Closure;
use super::history::{History, Place};
use super::{Estimator, Next, Stake};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// A bucket shuts for one call's worth of time. A window shuts for more than this many calls'.
const SHUT_FOR_CALLS: f64 = 1.6;
const SHORTEST_SHUT: Millis = 100.0;
/// A window that is open this many times longer than it is shut might as well be a bucket.
const LONGEST_OPEN: f64 = 30.0;
/// The period is not worth knowing more exactly than this share of it.
const PRECISION: f64 = 0.02;
/// How much later than the next a call may reach the provider.
const JITTER: Millis = 40.0;
/// Into how many tries the doubt about the period is cut. A hint makes each cost up to a second.
const TRIES: f64 = 7.0;
const TRIES_WITH_HINTS: f64 = 2.0;
/// With no more calls than this in a window, one miscounted call matters.
const FEW: Place = 8;
/// The longest time between checks that the quota has not grown, unless the window is longer.
const LONGEST_UNCHECKED: Millis = 1.5 * MINUTE;

#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    quota: Place,
    /// The place of this cycle's leader.
    leader: Place,
    /// Times from one leader to the next: the longest refused, and the shortest accepted.
    too_soon: Millis,
    enough: Millis,
    /// How much later than `too_soon` to try.
    step: Millis,
    /// Closures that have come at the end of a quota, and whether they gave hints.
    closures: u32,
    hints: bool,
    /// Refusals since this cycle's quota ran out, and between the last cycle and this.
    refusals: Place,
    earlier_refusals: Place,
    /// When the first of each was sent, if that was straight after the quota ran out.
    ended: Instant,
    last_cycle_ended: Instant,
    /// When a leader next goes without waiting, in case the quota has grown.
    check_at: Instant,
    /// The provider has taken more than the quota, so nothing is held until it shuts again.
    outgrown: bool,
    /// Times in a row that this has been put down to a cycle that ran into the next window.
    straddles: u32,
}

impl Window {
    /// The window that explains the closure, if it has lasted too long for a bucket.
    /// It takes twice the evidence to contradict a rate that has been measured.
    pub fn fit(
        old: Option<Self>,
        history: &History,
        closure: &Closure,
        has_rate: bool,
    ) -> Option<Self> {
        let shut_from = closure.began.max(history.time(closure.place.checked_sub(1)?));
        let shut_for = closure.shut_until - shut_from;
        if shut_for < SHORTEST_SHUT.max(closure.patience()) {
            return None;
        }
        let density = |place: Place| {
            closure.place.saturating_sub(place) as f64
                / (closure.shut_until - history.time(place)).max(1.0)
        };
        let first =
            history.end() - history.sent_since(shut_from - LONGEST_OPEN * shut_for) as Place;
        let newest_first = (first..closure.place).rev();
        let densest = newest_first.clone().map(density).fold(0.0, f64::max);
        let known = old.filter(|old| !old.outgrown || density(old.leader) > 0.9 * densest);
        let burst = newest_first.skip_while(|&place| density(place) < 0.9 * densest);
        let burst = burst.take_while(|&place| density(place) > 0.75 * densest);
        let leader = known.map(|old| old.leader).or_else(|| burst.last())?;

        // A closure that ends in mid-cycle means a call went too soon, not that the quota is spent.
        let cycle = closure.shut_until - history.time(leader);
        if shut_for * density(leader) < SHUT_FOR_CALLS * if has_rate { 2.0 } else { 1.0 }
            || known.is_some_and(|old| old.is_confirmed() && cycle < 0.75 * old.too_soon)
        {
            return None;
        }
        let quota = closure.place - leader;
        let window = match old {
            Some(old) if old.may_have_straddled(closure) => Self {
                leader: closure.place - old.quota,
                straddles: old.straddles + 1,
                check_at: closure.paused_until,
                ..old
            },
            Some(old) if old.quota.abs_diff(quota) <= quota / 4 => Self { leader, ..old },
            _ => Self { leader, check_at: Instant::LONG_AGO, ..Self::default() },
        };
        Some(window.after(history, closure))
    }

    /// Whether the refused call was a leader, or came soon after one that got in early.
    pub fn expected(&self, closure: &Closure) -> bool {
        let leeway = if self.outgrown { self.quota / 4 + 1 } else { 0 };
        (self.next_leader()..=self.next_leader() + leeway).contains(&closure.place)
    }

    /// A cycle that takes up its whole period can only get longer. A rate does better.
    pub fn has_no_rest(&self, history: &History, closure: &Closure) -> bool {
        let busy = history.time(closure.place.wrapping_sub(1)) - history.time(self.leader);
        let cycle = self.span().max(closure.shut_until - history.time(self.leader));
        self.is_confirmed() && self.expected(closure) && busy > 0.85 * cycle
    }

    /// What is known once the next leader has been refused.
    pub fn after(mut self, history: &History, closure: &Closure) -> Self {
        self.straddles *= u32::from(self.outgrown);
        (self.quota, self.outgrown) = (closure.place - self.leader, false);
        self.too_soon = self.too_soon.max(closure.shut_until - history.time(self.leader));
        if closure.hinted {
            // A leader that was slow to arrive makes the period look longer than it is.
            self.too_soon = self.too_soon.min(closure.paused_until - history.time(self.leader));
        }
        self.step = self.step.max(self.too_soon - self.enough).min(self.enough);
        (self.refusals, self.hints) = (closure.refusals.into(), closure.hinted);
        self.ended = closure.began.min(history.time(closure.place - 1) + SECOND);
        if self.check_at <= closure.last {
            let cycles = f64::from((1u32 << self.closures.min(8)) - 1);
            let wait = (cycles * self.too_soon).min(LONGEST_UNCHECKED.max(self.too_soon));
            self.check_at = closure.paused_until + wait;
        }
        self.closures += 1;
        self
    }

    /// False once the provider has taken so much more than the quota that this was no window.
    pub fn on_start(&mut self, history: &History) -> bool {
        // A cycle begins when its leader is known to have got in, as a second call follows it.
        let leader = self.next_leader();
        if !self.outgrown && history.end() == leader + 1 {
            let period = self.period(history);
            let was_early = period < self.too_soon * (1.0 - PRECISION);
            let waited = history.time(leader) - history.time(leader - 1);
            let was_check = self.checks(history, leader)
                && waited < 0.25 * self.span()
                && history.time(leader) - history.time(self.leader) < 1.05 * self.span();
            self.outgrown = self.refusals == 0 && (was_early || was_check);
            if !self.outgrown {
                self.leader = leader;
                self.last_cycle_ended = self.ended.max(history.time(leader - 1));
                self.earlier_refusals = std::mem::take(&mut self.refusals);
                self.enough = period.max(self.too_soon);
                let tries = if self.hints { TRIES_WITH_HINTS } else { TRIES };
                self.step = (self.enough - self.too_soon) / tries;
            }
        }
        history.end() < self.leader + 4 * self.quota && self.leader >= history.start()
    }

    pub fn is_confirmed(&self) -> bool {
        self.closures > 1
    }

    /// Whether the provider has stayed shut for longer than it ever has.
    pub fn is_overdue(&self) -> bool {
        self.too_soon > 1.1 * self.enough
    }

    /// Calls per millisecond.
    pub fn rate(&self) -> Option<f64> {
        (!self.outgrown).then_some(self.quota as f64 / self.span())
    }

    pub fn span(&self) -> Millis {
        self.enough.max(self.too_soon)
    }

    fn next_leader(&self) -> Place {
        self.leader + self.quota
    }

    fn may_have_straddled(&self, closure: &Closure) -> bool {
        let is_far_beyond = closure.place > self.next_leader() + self.quota / 4;
        self.outgrown && self.straddles < 2 && is_far_beyond
    }

    /// The period that the next leader, now sent, has shown to be safe.
    fn period(&self, history: &History) -> Millis {
        let taken = history.time(self.next_leader()) - history.time(self.leader);
        if self.enough > self.too_soon { taken.min(self.enough) } else { taken }
    }

    /// Whether the leader goes straight after the last cycle. While the period is still in doubt
    /// it tests that instead, unless the cycle has already taken longer than it would wait.
    fn checks(&self, history: &History, leader: Place) -> bool {
        let last = history.time(leader - 1);
        let is_settled = !self.is_confirmed() || self.too_soon > 0.8 * self.enough;
        last >= self.check_at && (is_settled || last >= history.time(self.leader) + self.trial())
    }

    /// The period to try next. Most windows are a whole number of seconds.
    fn trial(&self) -> Millis {
        let doubt = self.enough - self.too_soon;
        let whole = ((self.too_soon - JITTER) / SECOND).ceil() * SECOND + JITTER;
        let is_whole = self.hints && (self.enough - whole).abs() < JITTER;
        if doubt <= 0.0 {
            self.too_soon + self.step.max(PRECISION * self.enough)
        } else if doubt < self.enough * if is_whole { 0.1 } else { PRECISION } {
            self.enough
        } else if doubt < 1.5 * SECOND && whole + 10.0 < self.enough {
            whole
        } else {
            self.enough.min(self.too_soon + self.step)
        }
    }

    fn leader_at(&self, history: &History, next: Next) -> Instant {
        let began = history.time(self.leader);
        if !self.checks(history, self.next_leader()) {
            began + self.trial()
        } else if self.hints && self.is_confirmed() && self.span() > 3.0 * SECOND {
            // Hints come in whole seconds, so ask a whole number of them before the opening.
            let opening = began + self.span() - next.patience / 2.0;
            opening - ((opening - history.last_sent()) / SECOND).floor().max(0.0) * SECOND
        } else {
            Instant::LONG_AGO
        }
    }
}

impl Estimator for Window {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let (place, leader) = (history.end(), self.next_leader());
        let a_cycle_before = |place: Place| history.time(place.saturating_sub(self.quota));
        let is_told = place == leader && self.hints && self.refusals > 0;
        // A call that has been refused before goes as if the quota were smaller.
        let spare =
            if next.stake == Stake::Fresh { 0 } else { (self.quota / 8 + 1).min(self.quota - 1) };
        let is_clear = place + spare < leader && !self.outgrown;
        if is_clear && (next.stake != Stake::Last || self.quota > FEW) {
            let spare = if next.stake == Stake::Last { spare } else { 0 };
            // Some providers count refusals, which then take the first places to come free.
            let model = place + spare + self.earlier_refusals;
            let model = if model < leader { a_cycle_before(model) } else { self.last_cycle_ended };
            let period = history.time(self.leader) - a_cycle_before(self.leader);
            model + period.min(self.enough)
        } else if is_told && !self.outgrown && (next.stake != Stake::Last || self.refusals == 1) {
            Instant::LONG_AGO
        } else if next.stake != Stake::Fresh {
            a_cycle_before(place + spare) + 1.15 * self.span() + self.step
        } else if self.outgrown {
            history.last_sent() + next.patience / (1.0 + place.saturating_sub(leader) as f64 / 8.0)
        } else if place == leader {
            self.leader_at(history, next)
        } else {
            let model = a_cycle_before((place + self.refusals).min(leader + self.quota - 1));
            let patience = if history.in_flight > 0 { next.patience } else { 0.0 };
            (history.last_sent() + patience).max(model + self.period(history))
        }
    }
}
