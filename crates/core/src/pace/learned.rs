//! What refusals have taught: which estimator each closure is put down to.

use super::bucket::Bucket;
use super::closure::Closure;
use super::history::{History, Place};
use super::noise::Strays;
use super::slots::Slots;
use super::window::Window;
use super::{Estimator, Next, Source, Stake, Ticket};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// Nothing learned outlives a silence this long, or two windows.
const MEMORY: Millis = 2.0 * MINUTE;
/// With no limit in force, a refusal is forgotten after this many calls.
const MEMORY_CALLS: f64 = 4096.0;
/// A bare refusal this many calls after the last ends a new opening burst.
const NEW_BURST: Place = 64;
/// The calls after a first closure in which the next may come without warning.
const UNCHARTED_CALLS: f64 = 32.0;
/// The calls after an unforeseen one in which last attempts take extra care.
const SHAKY_CALLS: f64 = 256.0;
/// Overload for longer than this is an outage, which more pausing would only hide.
const OUTAGE: Millis = 5.0 * SECOND;

/// Any of them may hold at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub bucket: Option<Bucket>,
    pub window: Option<Window>,
    pub slots: Option<Slots>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blame {
    Stray,
    /// A published budget had run out, so there is nothing to learn.
    Budget,
    Window,
    Slots,
    Rate,
}

/// What was known when a closure began. A closure shows its kind only as it grows, so each of its
/// refusals judges it afresh from this.
#[derive(Clone, Copy, Debug, Default)]
struct Before {
    limits: Limits,
    closure: Option<Closure>,
    served_at_once: u32,
    repeats: u32,
    misses: f64,
}

#[derive(Debug)]
pub struct Learned {
    pub limits: Limits,
    pub closure: Closure,
    pub source: Source,
    blame: Blame,
    before: Before,
    strays: Strays,
    /// Where the first burst ended.
    opening: Place,
    /// The most calls that the provider has certainly served at once, of late.
    served_at_once: u32,
    /// Closures in a row that have come at the same count in flight as the one before.
    repeats: u32,
    /// Recent closures that no estimator saw coming, and the longest recent closure.
    misses: f64,
    longest: Millis,
}

impl Learned {
    pub fn new(ticket: Ticket) -> Self {
        Self {
            limits: Limits::default(),
            closure: Closure::begin(ticket),
            source: Source::Refusals,
            blame: Blame::Rate,
            before: Before::default(),
            strays: Strays::default(),
            opening: 0,
            served_at_once: 0,
            repeats: 0,
            misses: 0.0,
            longest: 0.0,
        }
    }

    pub fn on_refusal(
        &mut self,
        history: &History,
        now: Instant,
        ticket: Ticket,
        hint: Option<Millis>,
        source: Source,
    ) {
        self.strays.on_refusal(ticket.serial, self.blame == Blame::Stray);
        if !self.closure.includes(history, ticket) {
            self.begin_closure(ticket);
        }
        let rounds = self.closure.rounds;
        self.closure.add(history, now, ticket, hint);
        let Before { limits, closure: earlier, .. } = self.before;
        let is_new_burst =
            |earlier: Closure| !earlier.hinted && self.closure.place > earlier.place + NEW_BURST;
        if limits.bucket.is_none() && earlier.is_none_or(is_new_burst) {
            self.opening = self.closure.place;
        }
        let repeats = Slots::may_explain(&self.closure, self.before.served_at_once)
            && earlier.is_some_and(|earlier| Slots::are_alike(&earlier, &self.closure));
        let is_exact = earlier.is_some_and(|it| it.sent_beside == self.closure.sent_beside);
        self.repeats = u32::from(repeats) * (1 + u32::from(is_exact) * self.before.repeats);
        self.source = source;
        (self.blame, self.limits) = self.judge(history);

        let is_third_round = (rounds, self.closure.rounds) == (2, 3);
        if source == Source::Overload && now > self.closure.began + OUTAGE {
            self.closure.paused_until = now;
        } else if is_third_round && hint.is_none() && limits.window.is_none() {
            self.closure.aim_at_minute(now, history.time(history.start()));
        }
        let was_missed = self.blame != Blame::Stray
            && limits.is_established()
            && !limits.expected(&self.closure);
        self.misses = self.before.misses * 0.7 + f64::from(was_missed);
        self.longest = self.longest.max(self.closure.last_wait().min(MINUTE));
    }

    /// Called before the call joins the history.
    pub fn on_start(&mut self, history: &History, now: Instant) {
        let Limits { bucket, window, slots } = &mut self.limits;
        bucket.take_if(|bucket| !bucket.on_start(now));
        slots.take_if(|slots| !slots.on_start(now));
        window.take_if(|window| !window.on_start(history));
    }

    /// Called while the call that has ended still counts as in flight.
    pub fn on_end(&mut self, history: &History, now: Instant) {
        if self.closure.restarted(history) > 0.0 {
            let unproven = history.sent_since(now - self.closure.patience()) as u32;
            let proven = history.in_flight.saturating_sub(unproven);
            self.served_at_once = self.served_at_once.max(proven);
        }
    }

    /// Whether it is better forgotten, which also puts calls back on the fast path.
    pub fn is_stale(&self, history: &History, now: Instant) -> bool {
        let memory = MEMORY.max(self.limits.window.map_or(0.0, |window| 2.0 * window.span()));
        // A silence that was asked for is not idleness.
        let wariest = Next { stake: Stake::Last, ..Next::default() };
        let due = self.opens_at(history, wariest).max(history.last_sent());
        let is_lifted = matches!(self.limits, Limits { bucket: None, window: None, slots: None });
        now > due + memory || (is_lifted && self.closure.restarted(history) > MEMORY_CALLS)
    }

    fn begin_closure(&mut self, ticket: Ticket) {
        // The time since a closure measures the rate only if the rate may have caused it.
        let is_explained = match self.blame {
            Blame::Window => self.limits.window.is_some_and(|window| window.is_confirmed()),
            blame => blame == Blame::Budget,
        };
        self.before = Before {
            limits: self.limits,
            closure: Some(self.closure).filter(|_| !is_explained),
            served_at_once: self.served_at_once,
            repeats: self.repeats,
            misses: self.misses,
        };
        self.closure = Closure::begin(ticket);
        self.longest *= 0.9;
        // The limit may have fallen, so what was served stops ruling it out.
        if self.blame == Blame::Rate {
            self.served_at_once -= self.served_at_once.div_ceil(8);
        }
    }

    /// An estimator that saw the closure coming keeps it. Otherwise it goes to the first whose
    /// shape it fits, and a rate fits anything.
    fn judge(&self, history: &History) -> (Blame, Limits) {
        let (Before { mut limits, closure: earlier, .. }, closure) = (self.before, &self.closure);
        if self.source == Source::Headers {
            return (Blame::Budget, limits);
        }
        limits.window.take_if(|window| window.has_no_rest(history, closure));
        if let Some(window) = limits.window.filter(|window| window.expected(closure)) {
            return (
                Blame::Window,
                Limits { window: Some(window.after(history, closure)), ..limits },
            );
        }
        let may_be_slots = Slots::may_explain(closure, self.before.served_at_once);
        let by_slots = may_be_slots && limits.slots.is_some_and(|slots| slots.expected(closure));
        let by_rate = limits.bucket.is_some_and(|bucket| bucket.expects_refusal());
        if self.is_stray(by_slots || by_rate) {
            limits.bucket =
                limits.bucket.map(|it| if self.strays.occur() { it } else { it.eased() });
            return (Blame::Stray, limits);
        }

        let window = limits.window;
        limits.window.take_if(|window| !window.is_confirmed());
        // Under a rate that is still a guess, a count that keeps coming back is the better one.
        let is_guess =
            |bucket: &mut Bucket| self.repeats >= if bucket.is_confirmed() { 4 } else { 2 };
        if may_be_slots
            && (by_slots || self.repeats > 0)
            && (limits.bucket.take_if(is_guess).is_some() || !by_rate)
        {
            limits.slots = Some(Slots::fit(limits.slots, closure, self.before.served_at_once));
            return (Blame::Slots, limits);
        }
        limits.slots.take_if(|slots| !slots.confirmed);
        if self.source != Source::Overload
            && let window @ Some(_) = Window::fit(window, history, closure, limits.bucket.is_some())
        {
            return (Blame::Window, Limits { window, ..limits });
        }
        if let Some(earlier) = earlier.map(|earlier| earlier.mark()) {
            limits.bucket =
                Some(Bucket::fit(limits.bucket, history, self.opening, earlier, closure));
        }
        (Blame::Rate, limits)
    }

    /// The less reason there is to expect a refusal, the more of them it takes to be believed.
    fn is_stray(&self, is_expected: bool) -> bool {
        let tolerated = match (self.strays.occur(), self.before.limits.bucket) {
            (false, _) if is_expected => 0.0,
            (false, Some(_)) => 1.0,
            (false, None) | (true, Some(_)) => 2.0,
            (true, None) => 3.0,
        };
        let is_bare = !self.closure.hinted && self.source == Source::Refusals;
        is_bare
            && self.closure.rounds <= 1 + u32::from(self.strays.occur())
            && self.strays.crowding <= tolerated
    }

    /// When a call that has been refused before may go, beyond what the estimators ask.
    fn safe_at(&self, history: &History, stake: Stake) -> Instant {
        let closure = &self.closure;
        let (sent, is_charted) = (closure.restarted(history), self.limits.is_established());
        if sent > 0.0 {
            let is_shaky = self.blame != Blame::Window && self.misses > 1.1;
            let wait = if stake == Stake::Last && is_shaky && sent < SHAKY_CALLS {
                // The estimators may well be wrong, so only a silence is sure to make room.
                2.0 * self.longest
            } else if !is_charted && sent < UNCHARTED_CALLS {
                2.0 * closure.length() / (sent - 1.0).max(1.0)
            } else {
                return Instant::LONG_AGO;
            };
            return history.last_sent() + wait;
        }
        if closure.rounds > 1 && history.in_flight >= closure.beside.max(1) {
            return Instant::NEVER;
        } else if closure.hinted {
            return Instant::LONG_AGO;
        }
        // One call's own refusals say little of a limit, unless many calls have got in before it.
        let accepted = history.end();
        let is_limit =
            (closure.refusals > 2 && accepted > 0) || (closure.rounds > 1 && accepted >= 10);
        let is_overdue = self.limits.window.is_some_and(|window| window.is_overdue());
        match (is_charted && !is_overdue, is_limit) {
            (true, _) => closure.paused_until + (2.0 * closure.length()).max(self.longest),
            (false, true) => (closure.paused_until + closure.length()).max(closure.began + MINUTE),
            (false, false) => closure.paused_until + closure.length(),
        }
    }
}

impl Limits {
    /// Whether more than one closure has gone into any of them.
    fn is_established(&self) -> bool {
        self.bucket.is_some()
            || self.slots.is_some_and(|slots| slots.confirmed)
            || self.window.is_some_and(|window| window.is_confirmed())
    }

    /// Whether a call sent beside so many others was testing one of them.
    pub fn is_tested(&self, beside: u32) -> bool {
        self.bucket.is_some_and(|bucket| bucket.expects_refusal())
            || self.slots.is_some_and(|slots| beside >= slots.limit)
    }

    fn expected(&self, closure: &Closure) -> bool {
        self.is_tested(closure.sent_beside) || self.window.is_some_and(|it| it.expected(closure))
    }
}

impl Estimator for Learned {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let Limits { bucket, window, slots } = &self.limits;
        let next = Next { patience: self.closure.patience(), ..next };
        let is_outage = self.source == Source::Overload && self.closure.restarted(history) == 0.0;
        let is_wary = next.stake != Stake::Fresh && !is_outage;
        [
            bucket.map(|bucket| bucket.opens_at(history, next)),
            window.map(|window| window.opens_at(history, next)),
            slots.map(|slots| slots.opens_at(history, next)),
            is_wary.then(|| self.safe_at(history, next.stake)),
        ]
        .into_iter()
        .flatten()
        .fold(self.closure.opens_at(history, next), Instant::max)
    }
}
