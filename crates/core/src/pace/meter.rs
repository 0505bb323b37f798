//! A budget that the provider publishes in its headers.
//!
//! A header describes the moment its request was admitted, which may be long ago by the time it
//! arrives. So the calls sent since are replayed on top of it.

use super::history::{History, Place, precedes};
use super::{Estimator, Next, Stake, Ticket};
use crate::classify::{Budget, Unit};
use crate::time::{Instant, Millis, SECOND};

/// Left in a bucket for other users of the key: this share of it, or this much refill if less.
const MARGIN: f64 = 0.02;
const MARGIN_SPAN: Millis = SECOND;
/// Calls over which the cost of a call is averaged.
const CALIBRATION: f64 = 100.0;
/// How unevenly requests may reach the provider, as when one has to open a connection.
const JITTER: Millis = 250.0;

/// One header, on our clock.
#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    at: Instant,
    remaining: f64,
    reset_at: Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct Meter {
    pub id: u32,
    pub unit: Unit,
    pub limit: f64,
    /// It refills steadily, and its reset means "full again". Otherwise it is a window.
    refills: bool,
    /// Its resets are too coarse to pace by.
    vague: bool,
    /// The latest reading, and the serial of the first call that it does not count.
    latest: Reading,
    uncounted: u32,
    /// An earlier reading, to see whether the reset stands still.
    pinned: Reading,
    cost: Calibration,
    /// What is left, as of `level_at`.
    level: f64,
    level_at: Instant,
    /// A bucket's refill per millisecond.
    rate: f64,
    /// A window's oldest call, the time until that is given back, and the longest such time.
    oldest: Place,
    span: Millis,
    longest_span: Millis,
}

/// What the provider charges for what we estimate. Other users of the key count as a higher
/// price, so processes that share a budget each settle on a part of it.
#[derive(Clone, Copy, Debug, Default)]
struct Calibration {
    calls: f64,
    estimated: f64,
    charged: f64,
    squared_error: f64,
}

impl Meter {
    pub fn new(budget: &Budget, ticket: Ticket) -> Self {
        let never = Reading { at: Instant::LONG_AGO, remaining: 0.0, reset_at: Instant::LONG_AGO };
        Self {
            id: budget.id,
            unit: budget.unit,
            limit: budget.limit.unwrap_or(0.0),
            refills: false,
            vague: true,
            latest: never,
            uncounted: ticket.serial,
            pinned: never,
            cost: Calibration::default(),
            level: 0.0,
            level_at: ticket.sent_at,
            rate: 0.0,
            oldest: 0,
            span: 0.0,
            longest_span: 0.0,
        }
    }

    pub fn read(&mut self, history: &History, ticket: Ticket, budget: &Budget, refused: bool) {
        let reset = budget.reset.or(budget.window);
        let Some(reset) = reset.filter(|_| !precedes(ticket.serial, self.uncounted)) else {
            return;
        };
        self.limit = budget.limit.unwrap_or(self.limit.max(budget.remaining + 1.0));
        let (at, error) = (ticket.sent_at, budget.reset_error);
        let used = (self.limit - budget.remaining).max(0.0);
        let mut reading = Reading { at, remaining: budget.remaining, reset_at: at + reset };
        self.vague &= reset <= 3.0 * error && budget.window.is_none();
        self.tell_kind(reading, used, error);

        let same_window = at < self.latest.reset_at
            && reading.remaining <= self.latest.remaining
            && reading.reset_at < self.latest.reset_at + error + JITTER.min(reset / 4.0);
        if same_window && !self.refills && !refused {
            // Resets are rounded up, so the earliest is the truest.
            reading.reset_at = reading.reset_at.min(self.latest.reset_at);
        }
        // What is left is rounded down.
        let (least, most) = ((used - 1.0) / reset.max(1.0), used / (reset - error).max(0.001));
        self.rate = self.rate.min(most).max(least).max(f64::MIN_POSITIVE);

        let counted = history.place_of(ticket.serial.wrapping_add(1));
        let refill = if self.refills { self.rate * (at - self.latest.at) } else { 0.0 };
        let overflowed = self.latest.remaining + refill > self.limit;
        if if self.refills { !overflowed } else { same_window } {
            let calls = history.between(history.place_of(self.uncounted), counted);
            let (calls, size) = calls.fold((0.0, 0.0), |(n, sum), (_, call)| {
                (n + 1.0, sum + self.size(call.size.into()))
            });
            self.cost.add(calls, size, self.latest.remaining + refill - reading.remaining);
        }
        (self.latest, self.uncounted) = (reading, ticket.serial.wrapping_add(1));

        if !self.refills {
            self.find_oldest(history, counted, used);
            self.span = self.span.min(budget.window.unwrap_or(f64::INFINITY));
            self.longest_span = budget.window.unwrap_or(self.span.max(self.longest_span));
        }
        (self.level, self.level_at) = (reading.remaining, at);
        for (place, call) in history.between(counted, history.end()) {
            self.charge(history, place, call.at, call.size.into());
        }
    }

    /// Use pushes a bucket's reset later. A window's stands still.
    fn tell_kind(&mut self, reading: Reading, used: f64, error: Millis) {
        let reset = reading.reset_at - reading.at;
        let noise = error + JITTER.min(reset / 4.0);
        let moved = reading.reset_at - self.pinned.reset_at;
        if reading.at + error < self.pinned.reset_at {
            let would_move = (self.pinned.remaining - reading.remaining) * reset / used.max(1.0);
            if moved <= noise && would_move <= 2.0 * noise {
                return;
            }
            self.refills = moved > noise;
        }
        self.pinned = reading;
    }

    /// The window holds our latest calls, as far back as it takes to add up to what is used.
    fn find_oldest(&mut self, history: &History, counted: Place, used: f64) {
        let mut unexplained = used;
        (self.oldest, self.span) = (counted, self.latest.reset_at - self.latest.at);
        for (place, call) in history.between(0, counted).rev() {
            let price = self.price(call.size.into());
            if unexplained < price / 2.0 {
                break;
            }
            unexplained -= price;
            (self.oldest, self.span) = (place, self.latest.reset_at - call.at);
        }
    }

    /// Accounts for the call at `place`, and for what the provider has given back by then.
    pub fn charge(&mut self, history: &History, place: Place, at: Instant, size: f64) {
        if self.refills {
            self.level += self.rate * (at - self.level_at);
        } else {
            for (place, call) in history.between(self.oldest, place) {
                if self.expiry(call.at) > at {
                    break;
                }
                (self.level, self.oldest) = (self.level + self.price(call.size.into()), place + 1);
            }
        }
        (self.level, self.level_at) = (self.level.min(self.limit) - self.price(size), at);
    }

    /// As in a sliding window. A fixed one gives everything back sooner, as its next header says.
    fn expiry(&self, sent_at: Instant) -> Instant {
        let span = if sent_at < self.latest.reset_at { self.span } else { self.longest_span };
        sent_at + span + (span / 200.0).clamp(2.0, JITTER)
    }

    /// Whether running out of this budget is why a call of `size` was refused.
    pub fn explains_refusal(&self, budget: &Budget, size: f64) -> bool {
        let slack = if self.unit == Unit::Tokens { 2.0 } else { 1.0 };
        !self.vague && budget.remaining < slack * self.price(size)
    }

    /// Units per millisecond, if the budget is low enough to set the pace.
    pub fn pace(&self) -> Option<f64> {
        self.allowance().filter(|_| self.level < self.limit / 2.0)
    }

    /// Units per millisecond.
    pub fn allowance(&self) -> Option<f64> {
        let rate = if self.refills { self.rate } else { self.limit / self.longest_span };
        (!self.vague && rate.is_finite()).then_some(rate)
    }

    /// What the provider charges for each unit that we estimate.
    pub fn scale(&self) -> f64 {
        let Calibration { calls, estimated, charged, .. } = self.cost;
        let least = if self.unit == Unit::Tokens { 0.01 } else { 1.0 };
        if calls < 3.0 { 1.0 } else { (charged / estimated).max(least) }
    }

    fn size(&self, tokens: f64) -> f64 {
        if self.unit == Unit::Tokens { tokens.max(1.0) } else { 1.0 }
    }

    fn price(&self, tokens: f64) -> f64 {
        self.size(tokens) * self.scale()
    }
}

impl Estimator for Meter {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        if self.unit == Unit::InFlight && self.limit > 0.0 {
            let is_full = f64::from(history.in_flight) >= self.limit;
            return if is_full { Instant::NEVER } else { Instant::LONG_AGO };
        }
        let unknowns = f64::from(history.in_flight + 1);
        let error = (self.cost.squared_error / self.cost.calls.max(1.0) * unknowns).sqrt();
        let margin =
            if self.refills { (MARGIN * self.limit).min(self.rate * MARGIN_SPAN) } else { 0.0 };
        let reserve = (margin + 2.5 * error).min(self.limit / 3.0);
        let price = self.price(next.size)
            * if next.stake == Stake::Last && error > 0.0 { 1.5 } else { 1.0 };
        let mut short = (price + reserve).min(self.limit) - self.level;
        if self.vague || short <= 0.0 {
            return Instant::LONG_AGO;
        }
        let mut at = self.latest.reset_at;
        if self.refills {
            at = self.level_at + short / self.rate;
        } else {
            for (_, call) in history.between(self.oldest, history.end()) {
                (at, short) = (self.expiry(call.at), short - self.price(call.size.into()));
                if short <= 0.0 {
                    break;
                }
            }
        }
        // With no answer to come, only a new call can correct a wrong estimate.
        let is_current = history.next_serial() == self.uncounted;
        if is_current && next.stake == Stake::Fresh {
            at.min(self.expiry(self.latest.reset_at + -self.span))
        } else {
            at.max(if short > 0.0 && !self.refills {
                history.last_sent() + self.longest_span
            } else {
                at
            })
        }
    }
}

impl Calibration {
    fn add(&mut self, calls: f64, estimated: f64, charged: f64) {
        let keep = CALIBRATION / (CALIBRATION + calls);
        self.calls = self.calls * keep + calls;
        self.estimated = self.estimated * keep + estimated;
        self.charged = self.charged * keep + charged;
        let error = charged - estimated * self.charged / self.estimated.max(1.0);
        self.squared_error = self.squared_error * keep + error * error;
    }
}
