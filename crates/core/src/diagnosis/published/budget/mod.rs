//! One budget that the provider publishes in its headers.
//!
//! A header describes the moment its request was admitted, which may be long ago by the time it
//! arrives. So the calls sent since are replayed on top of it.

mod reading;

use super::calibration::Calibration;
use super::history::{History, Place};
use super::{Candidate, Ticket};
use crate::attempt::precedes;
use crate::classify::{PublishedLimit, Unit};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// Left in a bucket for other users of the key: this share of it, or this much refill if less.
/// What is left of a window is lost, so there a margin is kept only once others show up.
const MARGIN: f64 = 0.02;
const MARGIN_SPAN: Millis = SECOND;
/// The reserve for costs that are not yet known, in multiples of their likely error.
const CAUTION: f64 = 2.5;
/// How unevenly requests may reach the provider, as when one has to open a connection.
const JITTER: Millis = 250.0;
/// Requests that overtake each other make the price of one seem up to this much.
const REORDERING: f64 = 1.08;
/// A reset that is never more than this many times its rounding is too coarse to pace by.
const COARSE: f64 = 3.0;

/// Anthropic rounds what is left of a token budget to this.
const TOKEN_ROUNDING: f64 = 1000.0;
const LEAST_SCALE: f64 = 1e-6;

/// A call's estimated tokens: all that it is charged on arrival, and its input.
type Size = (f32, f32);

/// One header, on our clock.
#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    at: Instant,
    remaining: f64,
    reset_at: Instant,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Refill {
    /// Paced as a window, which is safe for both.
    #[default]
    Unknown,
    /// It refills steadily, and its reset means "full again".
    Bucket,
    Window,
}

/// Some servers say that nothing is left on every answer, and yet refuse nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trust {
    /// Until it shows something left.
    None,
    Plausible,
    /// It has caused a refusal.
    Proven,
    /// Far more calls have been served than it allows, as when each node counts for itself.
    Disproven,
}

#[derive(Clone, Copy, Debug)]
pub struct Published {
    /// The latest header.
    pub budget: PublishedLimit,
    limit: f64,
    kind: Refill,
    is_coarse: bool,
    /// The latest reading, and the serial of the first call that it does not count.
    latest: Reading,
    uncounted: u32,
    /// An earlier reading, to see whether the reset stands still.
    pinned: Reading,
    /// Other users of the key count as a higher price, so processes each settle on a part.
    cost: Calibration,
    /// Stands in for that until the headers have shown it.
    pub likely_scale: f64,
    /// Refusals have shown that it charges at least so much.
    least_scale: f64,
    /// What is left, as of `level_at`.
    level: f64,
    level_at: Instant,
    /// A bucket's refill per millisecond, or 0 until a header has shown it in use.
    rate: f64,
    /// The most that the latest header allows it to be.
    most: f64,
    /// Where guessing upward stops, once a guess has been refused.
    too_fast: f64,
    /// A window's oldest call, the time until that is given back, and the longest such time.
    oldest: Place,
    span: Millis,
    longest_span: Millis,
    /// Multiplies the allowance for a call's time on the way, and grows with each early refusal.
    lag: f64,
    first_heard: Instant,
    trust: Trust,
    /// A served call's time, and the calls that were served with it.
    burst: (Instant, f64),
}

impl Published {
    pub fn new(now: Instant, budget: PublishedLimit, ticket: Ticket) -> Self {
        let never = Reading { at: Instant::LONG_AGO, remaining: 0.0, reset_at: Instant::LONG_AGO };
        Self {
            budget,
            limit: 0.0,
            kind: if budget.is_bucket { Refill::Bucket } else { Refill::Unknown },
            is_coarse: true,
            latest: never,
            uncounted: ticket.serial,
            pinned: never,
            cost: Calibration::default(),
            likely_scale: 1.0,
            least_scale: LEAST_SCALE,
            level: 0.0,
            level_at: ticket.sent_at,
            rate: 0.0,
            most: f64::INFINITY,
            too_fast: f64::INFINITY,
            oldest: 0,
            span: 0.0,
            longest_span: 0.0,
            lag: 1.0,
            first_heard: now,
            trust: Trust::Plausible,
            burst: (ticket.sent_at, 0.0),
        }
    }

    /// Accounts for the call at `place`, and for what the provider has given back by then.
    pub fn charge(&mut self, history: &History, place: Place, at: Instant, size: Size) {
        if self.kind == Refill::Bucket {
            self.level += self.rate * (at - self.level_at);
        } else {
            for (place, call) in history.between(self.oldest, place) {
                if self.expiry(call.at) > at {
                    break;
                }
                (self.level, self.oldest) =
                    (self.level + self.price((call.size, call.input)), place + 1);
            }
        }
        // A bucket refuses what it cannot pay for, so it never runs into debt.
        let least = if self.kind == Refill::Bucket { 0.0 } else { f64::NEG_INFINITY };
        (self.level, self.level_at) =
            ((self.level.min(self.limit) - self.price(size)).max(least), at);
    }

    /// Whether running out of this budget is why a call of `size` was refused.
    pub fn explains_refusal(&self, budget: &PublishedLimit, size: Size) -> bool {
        let doubt = if budget.unit.is_tokens() { 2.0 } else { 1.0 };
        let is_known = !self.is_coarse && self.trust != Trust::Disproven;
        is_known && budget.remaining < doubt * self.price(size)
    }

    /// Whether answers to later calls have stopped naming it, or no answer has for long.
    pub fn is_stale(&self, now: Instant, answered: Option<u32>) -> bool {
        let is_left_out = answered.is_some_and(|it| precedes(self.uncounted.wrapping_add(16), it));
        is_left_out || (!self.is_coarse && now > self.latest.reset_at + 5.0 * MINUTE)
    }

    pub fn is_bucket(&self) -> bool {
        self.kind == Refill::Bucket
    }

    /// A window gives each call back in its turn. A bucket needs only those that are in flight.
    pub fn calls_to_replay(&self) -> f64 {
        if self.kind == Refill::Bucket { 0.0 } else { self.limit }
    }

    /// Units per millisecond, once it is known how the budget refills.
    pub fn pace(&self) -> Option<f64> {
        match self.kind {
            _ if !self.can_pace() => None,
            Refill::Bucket => Some(self.rate).filter(|&it| it > 0.0),
            Refill::Unknown if self.budget.window.is_none() => None,
            Refill::Unknown | Refill::Window => Some(self.limit / self.longest_span.max(1.0)),
        }
    }

    /// The most that the headers can mean to allow, in units per millisecond.
    pub fn most(&self) -> Option<f64> {
        let PublishedLimit { limit, remaining, reset, reset_error: error, window, unit, .. } =
            self.budget;
        // Model providers, who count tokens or give exact resets, state limits per minute.
        let is_per_minute = unit.is_tokens() || error < 10.0;
        let (amount, span) = match (window, self.kind) {
            (Some(window), _) => (limit?, window),
            (None, Refill::Unknown) if is_per_minute => (limit?, MINUTE),
            (None, Refill::Bucket) if self.rate * MINUTE <= limit? && is_per_minute => {
                (limit?, MINUTE)
            }
            (None, Refill::Bucket) => (limit? - remaining, reset? - error),
            (None, _) => (limit?, self.longest_span - error),
        };
        (span > 0.0 && amount > 0.0).then(|| amount / span)
    }

    /// What the provider charges for each unit that we estimate.
    pub fn scale(&self) -> f64 {
        match self.cost.scale(3.0) {
            Some(scale) if self.budget.unit.is_tokens() => scale.max(self.least_scale),
            Some(scale) if scale > REORDERING => scale,
            _ => self.likely_scale.max(self.least_scale),
        }
    }

    fn can_pace(&self) -> bool {
        !self.is_coarse && matches!(self.trust, Trust::Plausible | Trust::Proven)
    }

    /// As in a sliding window. A fixed one gives everything back sooner, as its next header says.
    fn expiry(&self, sent_at: Instant) -> Instant {
        let span = if sent_at < self.latest.reset_at { self.span } else { self.longest_span };
        // The first calls had connections to open, so they arrived later than the next will.
        let lag = if sent_at < self.first_heard { 16.0 } else { self.lag };
        sent_at + span + (span * lag / 200.0).clamp(2.0, JITTER)
    }

    /// Nothing in a request says how long its answer will be, so for output all count alike.
    fn size(&self, (tokens, input): Size) -> f64 {
        match self.budget.unit {
            Unit::Tokens => f64::from(tokens).max(1.0),
            Unit::InputTokens => f64::from(input).max(1.0),
            _ => 1.0,
        }
    }

    fn price(&self, size: Size) -> f64 {
        self.size(size) * self.scale()
    }

    /// What must be left for a call to go.
    fn need(&self, history: &History, next: &Candidate) -> f64 {
        // With nobody else on the key, the requests in a window are counted exactly.
        let is_exact = self.kind != Refill::Bucket
            && self.budget.unit == Unit::Requests
            && self.scale() == 1.0;
        let error = if is_exact { 0.0 } else { self.cost.error(f64::from(history.in_flight + 1)) };
        let price = self.price((next.size, next.input));
        let margin = match self.kind {
            Refill::Bucket => (MARGIN * self.limit).min(self.rate * MARGIN_SPAN),
            Refill::Unknown | Refill::Window => 0.0,
        };
        let reserve = (margin + CAUTION * error).min(self.limit / 3.0);
        (price + reserve).round().min(self.limit)
    }

    /// [`Instant::NEVER`] until a call has ended.
    pub fn opens_at(&self, history: &History, next: &Candidate) -> Instant {
        if self.budget.unit == Unit::InFlight {
            let is_full = f64::from(history.in_flight) >= self.limit.max(1.0);
            return if is_full { Instant::NEVER } else { Instant::LONG_AGO };
        }
        let mut short = self.need(history, next) - self.level;
        if !self.can_pace() || short <= 0.0 {
            return Instant::LONG_AGO;
        } else if self.kind == Refill::Bucket {
            let is_known = self.rate > 0.0;
            return if is_known { self.level_at + short / self.rate } else { self.latest.reset_at };
        }
        let mut at = self.latest.reset_at;
        for (_, call) in history.between(self.oldest, history.end()) {
            (at, short) = (self.expiry(call.at), short - self.price((call.size, call.input)));
            if short <= 0.0 {
                break;
            }
        }
        at
    }
}
