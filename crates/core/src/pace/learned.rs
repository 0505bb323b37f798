//! What refusals have taught: which estimator each closure is put down to.

use super::bucket::Bucket;
use super::closure::Closure;
use super::history::{History, Place};
use super::slots::Slots;
use super::window::Window;
use super::{Estimator, Next, Stake, Ticket};
use crate::time::{Instant, MINUTE, Millis};

/// A single bare refusal after this many calls, with no limit pressing, is a stray.
const STRAY_AFTER: f64 = 12.0;
/// Nothing learned outlives a silence this long, or two windows.
const MEMORY: Millis = 2.0 * MINUTE;

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub bucket: Option<Bucket>,
    pub window: Option<Window>,
    pub slots: Option<Slots>,
}

/// Why a call was turned away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Unknown,
    /// A published budget had run out, so there is nothing to learn.
    Budget,
    Overload,
}

#[derive(Debug)]
pub struct Learned {
    pub limits: Limits,
    pub closure: Closure,
    /// A closure shows its kind only as it grows, so each refusal judges it afresh from these.
    earlier: Option<Closure>,
    limits_before: Limits,
    proven_before: u32,
    /// The most calls that the provider has certainly served at once since the last closure.
    proven: u32,
    /// Rises by one with each refusal, and drains as calls are sent.
    suspicion: f64,
    last_refused: u32,
    has_strays: bool,
    was_stray: bool,
    opening: Place,
}

impl Learned {
    pub fn new(history: &History, ticket: Ticket) -> Self {
        Self {
            limits: Limits::default(),
            closure: Closure::begin(history, ticket),
            earlier: None,
            limits_before: Limits::default(),
            proven_before: 0,
            proven: 0,
            suspicion: 0.0,
            last_refused: ticket.serial,
            has_strays: false,
            was_stray: false,
            opening: 0,
        }
    }

    pub fn on_refusal(
        &mut self,
        history: &History,
        now: Instant,
        ticket: Ticket,
        hint: Option<Millis>,
        cause: Cause,
    ) {
        let gap = f64::from(ticket.serial.wrapping_sub(self.last_refused).cast_signed().max(0));
        self.last_refused = ticket.serial;
        self.suspicion = (self.suspicion.min(3.0) - gap / STRAY_AFTER).max(0.0) + 1.0;
        self.has_strays |= self.was_stray && gap > 2.0 * STRAY_AFTER;
        if !self.closure.includes(history, ticket) {
            let after_window =
                self.limits.window.is_some_and(|w| w.is_confirmed() && self.was_window());
            self.earlier = Some(self.closure).filter(|_| !after_window);
            self.closure = Closure::begin(history, ticket);
            self.limits_before = self.limits;
            self.proven_before = std::mem::take(&mut self.proven);
        }
        let rounds = self.closure.rounds;
        self.closure.add(history, now, ticket, hint);
        if self.earlier.is_none_or(|earlier| {
            !earlier.hinted
                && self.limits_before.bucket.is_none()
                && self.closure.place > earlier.place + 64
        }) {
            self.opening = self.closure.place;
        }
        if cause == Cause::Budget {
            return;
        }
        self.limits = self.judge(history, cause);
        if rounds == 2
            && self.closure.rounds == 3
            && hint.is_none()
            && history.end() > 0
            && self.limits_before.window.is_none()
        {
            self.closure.aim_at_minute(now, history.time(history.start()));
        }
    }

    fn was_window(&self) -> bool {
        self.closure.window
    }

    fn judge(&mut self, history: &History, cause: Cause) -> Limits {
        self.closure.window = false;
        self.was_stray = false;
        let (mut limits, closure) = (self.limits_before, &self.closure);
        let could_be_slots = closure.shut_until == closure.last
            && closure.beside > 0
            && closure.beside.max(closure.sent_beside) >= self.proven_before;
        if let Some(window) = limits.window.filter(|window| window.expected(closure)) {
            limits.window = Some(window.after(history, closure));
            self.closure.window = true;
            return limits;
        }
        let rate_expected = limits.bucket.is_some_and(|bucket| bucket.expects_refusal());
        let slots_expected = could_be_slots && limits.slots.is_some_and(|s| s.expected(closure));
        let threshold = match (limits.bucket, self.has_strays) {
            _ if closure.hinted || cause == Cause::Overload => 0.0,
            (_, false) if rate_expected || slots_expected => 0.0,
            (Some(_), false) => 1.0,
            _ => 2.0,
        };
        self.was_stray = self.suspicion <= threshold && closure.rounds < 2;
        if self.was_stray {
            return limits;
        }
        let is_alike = could_be_slots && self.earlier.is_some_and(|e| Slots::explains(&e, closure));
        if !rate_expected && (slots_expected || is_alike) {
            limits.slots = Some(Slots::fit(limits.slots, closure));
            limits.window.take_if(|window| !window.is_confirmed());
            return limits;
        }
        limits.slots.take_if(|slots| !slots.confirmed);
        if cause != Cause::Overload
            && let Some(window) =
                Window::fit(limits.window, history, closure, limits.bucket.is_some())
        {
            limits.window = Some(window);
            self.closure.window = true;
            return limits;
        }
        limits.window.take_if(|window| !window.is_confirmed());
        if let Some(earlier) = &self.earlier {
            limits.bucket =
                Some(Bucket::fit(limits.bucket, history, self.opening, earlier.mark(), closure));
        }
        limits
    }

    /// Called before the call joins the history.
    pub fn on_start(&mut self, history: &History, now: Instant) {
        let Limits { bucket, window, slots } = &mut self.limits;
        bucket.take_if(|bucket| !bucket.on_start(now));
        slots.take_if(|slots| !slots.on_start(now));
        window.take_if(|window| {
            window.on_start(history);
            !window.holds(history)
        });
    }

    /// Called while the call that has ended still counts as in flight.
    pub fn on_end(&mut self, history: &History, now: Instant) {
        let unproven = history.sent_since(now + -self.closure.patience()) as u32;
        if self.closure.restarted(history) > 0.0 {
            self.proven = self.proven.max(history.in_flight.saturating_sub(unproven));
        }
    }

    /// Whether it is better forgotten, which also puts calls back on the fast path.
    pub fn is_stale(&self, history: &History, now: Instant) -> bool {
        let Limits { bucket, window, slots } = self.limits;
        let memory = MEMORY.max(window.map_or(0.0, |window| 2.0 * window.span()));
        let due = self.opens_at(history, Next::default()).min(now);
        now > due.max(history.last_sent()) + memory
            || (bucket.is_none() && window.is_none() && slots.is_none())
                && self.closure.restarted(history) > 4096.0
    }
}

impl Estimator for Learned {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let Limits { bucket, window, slots } = &self.limits;
        let closure = &self.closure;
        let next = Next { patience: closure.patience(), ..next };
        let mut at = closure.opens_at(history, next);
        at = bucket.map_or(at, |bucket| at.max(bucket.opens_at(history, next)));
        at = window.map_or(at, |window| at.max(window.opens_at(history, next)));
        at = slots.map_or(at, |slots| at.max(slots.opens_at(history, next)));
        if next.stake != Stake::Fresh {
            let sent = closure.restarted(history);
            let shut_for = closure.paused_until - closure.began;
            if sent == 0.0 && closure.rounds > 1 && history.in_flight >= closure.beside.max(1) {
                at = Instant::NEVER;
            } else if sent == 0.0 && !closure.hinted {
                // One call's own refusals say nothing of a limit, but other calls' do.
                let is_limit = closure.refusals > 2 && history.end() > 0
                    || closure.rounds > 1 && history.end() >= 10;
                let is_known =
                    bucket.is_some() || slots.is_some() || window.is_some_and(|w| w.is_confirmed());
                at =
                    at.max(closure.paused_until + if is_known { 2.0 * shut_for } else { shut_for });
                if is_limit && !is_known {
                    at = at.max(closure.began + MINUTE);
                }
            } else if sent > 0.0
                && sent < 32.0
                && bucket.is_none()
                && slots.is_none()
                && !window.is_some_and(|w| w.is_confirmed())
            {
                let gap = if sent < 3.0 { 2.0 * shut_for } else { 2.0 * shut_for / sent };
                at = at.max(history.last_sent() + gap);
            }
        }
        at
    }
}
