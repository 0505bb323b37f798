//! One budget that the provider publishes in its headers.
//!
//! A header describes the moment its request was admitted, which may be long ago by the time it
//! arrives. So the calls sent since are replayed on top of it.

use super::calibration::Calibration;
use super::history::{History, Place};
use super::{AttemptRisk, Candidate, Ticket};
use crate::attempt::precedes;
use crate::classify::{PublishedLimit, Unit};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// Left in a bucket for other users of the key: this share of it, or this much refill if less.
/// What is left of a window is lost, so there a margin is kept only once others show up.
const MARGIN: f64 = 0.02;
const MARGIN_SPAN: Millis = SECOND;
/// The reserve for costs that are not yet known, in multiples of their likely error.
const CAUTION: f64 = 2.5;
/// A last attempt waits until there is room for this many like it.
const ROOM_FOR_LAST: f64 = 3.0;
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
    /// What is left, as of `level_at`.
    level: f64,
    level_at: Instant,
    /// A bucket's refill per millisecond.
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
}

impl Published {
    pub fn new(now: Instant, budget: PublishedLimit, ticket: Ticket) -> Self {
        let never = Reading { at: Instant::LONG_AGO, remaining: 0.0, reset_at: Instant::LONG_AGO };
        Self {
            budget,
            limit: 0.0,
            kind: Refill::Unknown,
            is_coarse: true,
            latest: never,
            uncounted: ticket.serial,
            pinned: never,
            cost: Calibration::default(),
            likely_scale: 1.0,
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
        }
    }

    pub fn read(
        &mut self,
        history: &History,
        ticket: Ticket,
        budget: PublishedLimit,
        refused: bool,
    ) {
        // A slow refusal shows this even though later calls have been answered.
        let is_early = budget.reset.is_some_and(|it| it <= budget.reset_error.max(JITTER));
        if refused && budget.remaining < 1.0 && is_early {
            self.lag = (2.0 * self.lag).min(16.0);
        }
        if precedes(ticket.serial, self.uncounted) {
            return;
        }
        let (at, error) = (ticket.sent_at, budget.reset_error);
        let remaining = budget.remaining.min(self.most_left(history, &ticket, &budget));
        let uncounted = std::mem::replace(&mut self.uncounted, ticket.serial.wrapping_add(1));
        (self.budget, self.limit) =
            (budget, budget.limit.unwrap_or(self.limit.max(remaining + 1.0)));
        let Some(reset) = budget.reset.or(budget.window) else { return };
        let used = (self.limit - remaining).max(0.0);
        if budget.unit == Unit::Tokens && !refused {
            // It cannot have charged the call more than is used in all.
            let most = (used + TOKEN_ROUNDING) / self.size((ticket.size, ticket.input));
            self.likely_scale = self.likely_scale.min(most);
        }
        let noise = error + JITTER.min(reset / 4.0);
        let mut reading = Reading { at, remaining, reset_at: at + reset };
        self.is_coarse &= reset <= COARSE * error && budget.window.is_none();
        self.tell_kind(reading, used, noise);
        self.tell_rate(used, reset, refused);

        let last = self.latest;
        self.check_claim(history, ticket.serial, reading, refused);
        let is_same_window = self.kind != Refill::Bucket
            && at < last.reset_at
            && reading.reset_at < last.reset_at + noise;
        if is_same_window && remaining <= last.remaining && !refused {
            reading.reset_at = reading.reset_at.min(last.reset_at);
        }
        self.latest = reading;

        let counted = history.place_of(self.uncounted);
        self.calibrate(history, (last, uncounted), is_same_window, noise);
        if self.kind != Refill::Bucket {
            self.find_oldest(history, counted, used);
        }
        // If refusals count, this one has put the window in debt, which no header shows.
        let is_overdrawn = refused && remaining < 1.0 && self.kind != Refill::Bucket;
        (self.level, self.level_at) = (if is_overdrawn { -1.0 } else { remaining }, at);
        for (place, call) in history.between(counted, history.end()) {
            self.charge(history, place, call.at, (call.size, call.input));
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
        !self.is_coarse && budget.remaining < doubt * self.price(size)
    }

    /// Whether answers to later calls have stopped naming it, or no answer has for long.
    pub fn is_stale(&self, now: Instant, answered: Option<u32>) -> bool {
        let is_left_out = answered.is_some_and(|it| precedes(self.uncounted.wrapping_add(16), it));
        is_left_out || (!self.is_coarse && now > self.latest.reset_at + 5.0 * MINUTE)
    }

    /// Units per millisecond, once it is known how the budget refills.
    pub fn pace(&self) -> Option<f64> {
        match self.kind {
            _ if !self.can_pace() => None,
            Refill::Bucket => Some(self.rate),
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
            (None, Refill::Bucket) => (limit? - remaining, reset? - error),
            (None, Refill::Unknown) if is_per_minute => (limit?, MINUTE),
            (None, _) => (limit?, self.longest_span - error),
        };
        (span > 0.0 && amount > 0.0).then(|| amount / span)
    }

    /// What the provider charges for each unit that we estimate.
    pub fn scale(&self) -> f64 {
        match self.cost.scale(3.0) {
            Some(scale) if self.budget.unit.is_tokens() => scale.max(LEAST_SCALE),
            Some(scale) if scale > REORDERING => scale,
            _ => self.likely_scale,
        }
    }

    /// A request may overtake those sent just before it, and then its header leaves them out.
    fn most_left(&self, history: &History, ticket: &Ticket, budget: &PublishedLimit) -> f64 {
        let age = self.longest_span - budget.reset.unwrap_or(0.0) - budget.reset_error;
        let later = (history.end() - history.place_of(ticket.serial.wrapping_add(1))) as f64;
        let ours = history.sent_since(ticket.sent_at - age.clamp(0.0, JITTER)) - later;
        let is_window = self.kind != Refill::Bucket && budget.unit == Unit::Requests;
        budget.limit.filter(|_| is_window).map_or(f64::INFINITY, |it| (it - ours).max(0.0))
    }

    fn can_pace(&self) -> bool {
        !self.is_coarse && self.trust != Trust::None
    }

    /// A budget that is still spent after its reset, and not by our calls, is put to the test.
    fn check_claim(&mut self, history: &History, serial: u32, reading: Reading, refused: bool) {
        let Reading { at, remaining, reset_at } = reading;
        let later = (history.end() - history.place_of(serial)) as f64;
        let ours = history.sent_since(at - (reset_at - at).max(self.longest_span) / 2.0) - later;
        let was_due = self.latest.at > Instant::LONG_AGO && at >= self.latest.reset_at;
        let is_empty = self.limit <= 1.0 && self.budget.limit != Some(1.0);
        let is_stuck = is_empty || (was_due && ours < self.limit / 2.0);
        self.trust = match self.trust {
            _ if refused => Trust::Proven,
            Trust::None if remaining >= 1.0 => Trust::Plausible,
            Trust::Plausible if remaining < 1.0 && is_stuck => Trust::None,
            unchanged => unchanged,
        };
    }

    /// Use pushes a bucket's reset later. A window's stands still.
    fn tell_kind(&mut self, reading: Reading, used: f64, noise: Millis) {
        let arrived_by = reading.at + self.budget.reset_error + JITTER.min(self.longest_span / 8.0);
        if arrived_by < self.pinned.reset_at {
            let time_per_unit = (reading.reset_at - reading.at) / used.max(1.0);
            let would_move = (self.pinned.remaining - reading.remaining) * time_per_unit;
            self.kind = match reading.reset_at - self.pinned.reset_at {
                moved if moved > noise => Refill::Bucket,
                _ if would_move > 2.0 * noise => Refill::Window,
                _ => return,
            };
        }
        self.pinned = reading;
    }

    /// A bucket gains what is used by its reset.
    fn tell_rate(&mut self, used: f64, reset: Millis, refused: bool) {
        let error = self.budget.reset_error;
        // What is left is rounded down, and the reset up.
        let least = (used - 1.0).max(if refused { 0.0 } else { used.min(1.0) }) / reset.max(1.0);
        let most = used / (reset - error).max(0.001);
        if self.kind == Refill::Bucket && (least > 3.0 * self.most || 3.0 * most < self.rate) {
            // No bucket changes so suddenly.
            self.kind = Refill::Unknown;
        }
        self.most = most;
        let likely = (used - 0.5) / (reset - error / 2.0).max(1.0);
        if refused && self.kind == Refill::Bucket {
            self.rate *= 0.95;
            self.too_fast = self.rate;
        }
        self.rate += (likely.min(self.too_fast) - self.rate).max(0.0) / 8.0;
        self.rate = self.rate.min(most).max(least).max(f64::MIN_POSITIVE);
    }

    /// Compares what was charged since the `last` reading with the calls that it left `uncounted`.
    fn calibrate(
        &mut self,
        history: &History,
        (last, uncounted): (Reading, u32),
        is_same_window: bool,
        noise: Millis,
    ) {
        let (Reading { at, remaining, .. }, unit) = (self.latest, self.budget.unit);
        let counted = history.place_of(self.uncounted);
        let had = last.remaining + if is_same_window { 0.0 } else { self.rate * (at - last.at) };
        let is_comparable = is_same_window
            && at + noise < last.reset_at
            && (self.kind == Refill::Window || remaining <= last.remaining);
        let from = history.place_of(uncounted);
        let is_refilling = self.kind == Refill::Bucket
            && (had <= self.limit || (counted == from + 1 && unit.is_tokens()));
        // The opening calls arrive in any order, so their readings say nothing of each other.
        if (is_comparable || is_refilling) && last.at >= self.first_heard {
            let size: f64 = history
                .between(from, counted)
                .map(|(_, call)| self.size((call.size, call.input)))
                .sum();
            // Some windows count refusals, which are no sign of other users.
            let sent = f64::from(self.uncounted.wrapping_sub(uncounted));
            let size = if is_comparable && unit == Unit::Requests { sent } else { size };
            self.cost.add((counted - from) as f64, size, had.min(self.limit) - remaining);
        }
        let ours = match self.kind {
            Refill::Bucket => 1.0,
            _ => history.sent_since(at - self.longest_span) - (history.end() - counted) as f64,
        };
        if unit == Unit::Requests && self.limit - remaining == ours {
            // Whoever else was using it has gone.
            self.cost = Calibration::default();
        }
    }

    /// The window holds our latest calls, as far back as it takes to add up to what is used.
    fn find_oldest(&mut self, history: &History, counted: Place, mut used: f64) {
        let Reading { at, reset_at, .. } = self.latest;
        let mut sent_at = at;
        let sent_soon_after = (history.end() - counted) as f64 - history.sent_since(at + JITTER);
        let mut serial = history.get(counted.wrapping_sub(1)).map_or(0, |call| call.serial);
        let mut has_refusals = false;
        self.oldest = counted;
        for (place, call) in history.between(0, counted).rev() {
            let price = self.price((call.size, call.input));
            has_refusals |= serial.wrapping_sub(call.serial) > 1;
            // Rather than a call from before the window, what is left to account for may be later
            // calls that arrived first, or refusals that count.
            let is_too_old = self.longest_span > 0.0
                && reset_at - call.at > self.longest_span + JITTER.max(self.budget.reset_error);
            if used < price * (0.5 + if is_too_old { sent_soon_after } else { 0.0 }) {
                break;
            } else if is_too_old
                && (has_refusals
                    || reset_at - call.at > MINUTE.max(self.longest_span) + 2.0 * SECOND)
            {
                sent_at = sent_at.min(reset_at - self.longest_span);
                break;
            }
            (used, self.oldest, sent_at, serial) = (used - price, place, call.at, call.serial);
        }
        let window = self.budget.window;
        self.span = (reset_at - sent_at).min(window.unwrap_or(f64::INFINITY));
        self.longest_span = window.unwrap_or(self.span.max(self.longest_span));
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
        let price = self.price((next.size, next.input))
            * if next.risk == AttemptRisk::Last { ROOM_FOR_LAST } else { 1.0 };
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
            return self.level_at + short / self.rate;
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
