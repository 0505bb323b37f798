//! How fast one scope may send. The limiter enforces what this module works out.
//!
//! Each shape of limit has an [`Estimator`], and a call starts when all of them agree. Until a
//! header or a refusal gives one something to go on, none exists and calls are only recorded.

mod bucket;
mod closure;
mod history;
mod learned;
mod meter;
mod overload;
mod slots;
mod window;

use crate::classify::{Budget, Unit};
use crate::time::{Instant, MINUTE, Millis, SECOND};
use history::History;
use learned::{Cause, Learned};
use meter::Meter;
use overload::Overload;

/// The usual size of a token in English text.
const BYTES_PER_TOKEN: f64 = 4.0;
/// Some providers name a budget for every route.
const MOST_METERS: usize = 8;
/// Overload for longer than this is an outage, which pausing for would only hide.
const OUTAGE: Millis = 5.0 * SECOND;

/// What a call will use of a token budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cost {
    /// As the caller stated it. Zero for a task with no `cost`.
    Tokens(f64),
    /// To be estimated from a request's body size and the output limit it asks for.
    Request { bytes: f64, max_output: f64 },
}

/// A refusal says what ends it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Start,
    WaitUntil(Instant),
    /// Until a call in flight is answered or ends.
    WaitForCall,
}

/// What the pacer wants to be told again when an attempt is answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    sent_at: Instant,
    serial: u32,
    /// The other calls then in flight.
    beside: u32,
    size: f32,
}

/// What an attempt revealed about the provider's limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feedback {
    /// It got past the limit, whatever happened next.
    Accepted,
    Refused {
        wait: Option<Millis>,
    },
    Overloaded,
    /// Nothing: it was cancelled, timed out, or counted by an inner layer.
    Ignored,
}

/// The pace in use. `None` means that nothing has been found to limit it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub requests_per_second: Option<f64>,
    pub tokens_per_minute: Option<f64>,
    pub concurrency: Option<u32>,
}

/// What a refusal would cost a call. Limits are tested only with calls that can afford one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stake {
    #[default]
    Fresh,
    Retry,
    Last,
}

/// The call that wants to start.
#[derive(Clone, Copy, Debug, Default)]
struct Next {
    size: f64,
    stake: Stake,
    patience: Millis,
}

trait Estimator {
    /// When the limit will have room for `next`. [`Instant::NEVER`] until a call has ended.
    fn opens_at(&self, history: &History, next: Next) -> Instant;
}

#[derive(Debug, Default)]
pub struct Pacer {
    history: History,
    paused_until: Instant,
    meters: Vec<Meter>,
    learned: Option<Box<Learned>>,
    overload: Overload,
    /// Tokens as reported and as estimated, over recent requests.
    usage: (f64, f64),
}

impl Cost {
    #[inline]
    fn size(self) -> f64 {
        match self {
            Self::Tokens(tokens) => tokens,
            Self::Request { bytes, max_output } => (bytes / BYTES_PER_TOKEN).max(max_output),
        }
    }
}

impl Pacer {
    /// The tokens to reserve for `cost`.
    pub fn tokens(&self, cost: Cost) -> f64 {
        let (reported, estimated) = self.usage;
        let meters = self.meters.iter().filter(|meter| meter.unit == Unit::Tokens);
        cost.size()
            * match cost {
                Cost::Tokens(_) => 1.0,
                Cost::Request { .. } if estimated > 0.0 => reported / estimated,
                // Beyond these bounds the headers tell of other users, not of the estimate.
                Cost::Request { .. } => {
                    meters.map(Meter::scale).reduce(f64::max).unwrap_or(1.0).clamp(0.25, 4.0)
                }
            }
    }

    /// Corrects later estimates by what a call has really used.
    pub fn on_usage(&mut self, cost: Cost, tokens: f64) {
        if let Cost::Request { .. } = cost {
            self.usage = (0.95 * self.usage.0 + tokens, 0.95 * self.usage.1 + cost.size());
        }
    }

    /// A wait over `max_wait` is one that the provider has stated. A guess is never that long.
    #[inline]
    pub fn admit(&self, now: Instant, cost: Cost, stake: Stake, max_wait: Millis) -> Admission {
        let at = if self.is_free() || now < self.paused_until {
            self.paused_until
        } else {
            self.opens_at(Next { size: cost.size(), stake, ..Next::default() }, max_wait)
        };
        match at {
            at if at <= now => Admission::Start,
            Instant::NEVER => Admission::WaitForCall,
            at => Admission::WaitUntil(at),
        }
    }

    #[inline]
    pub fn on_start(&mut self, now: Instant, cost: Cost) -> Ticket {
        let size = cost.size();
        if !self.is_free() {
            self.charge(now, size);
        }
        let (beside, size) = (self.history.in_flight, size as f32);
        self.history.in_flight += 1;
        Ticket { sent_at: now, serial: self.history.push(now, size), beside, size }
    }

    /// Called once per attempt: at a request's headers, or when a task settles.
    #[inline]
    pub fn on_answer(
        &mut self,
        now: Instant,
        ticket: Ticket,
        feedback: Feedback,
        budgets: &[Budget],
    ) {
        if !budgets.is_empty() || !matches!(feedback, Feedback::Accepted | Feedback::Ignored) {
            self.learn(now, ticket, feedback, budgets);
        }
    }

    /// Called once per attempt, after `on_answer`, when the provider has finished with it.
    #[inline]
    pub fn on_end(&mut self, now: Instant) {
        if let Some(learned) = &mut self.learned {
            learned.on_end(&self.history, now);
        }
        self.history.in_flight -= 1;
    }

    /// Starts nothing before `until`. Also used for a pause that was seen elsewhere.
    pub fn pause_until(&mut self, until: Instant) {
        self.paused_until = self.paused_until.max(until);
    }

    pub fn paused_until(&self) -> Instant {
        self.paused_until
    }

    /// Whether the next call tests a limit, and so is best made by one with attempts to spare.
    #[inline]
    pub fn is_probing(&self, now: Instant) -> bool {
        let cost = Cost::Tokens(0.0);
        self.learned.as_ref().is_some_and(|learned| {
            let at = |stake| {
                learned
                    .opens_at(&self.history, Next { stake, size: cost.size(), ..Next::default() })
            };
            at(Stake::Retry) > at(Stake::Fresh).max(now)
        })
    }

    #[inline]
    pub fn pace(&self) -> Pace {
        if self.is_free() { Pace::default() } else { self.limited_pace() }
    }

    #[inline]
    pub fn is_free(&self) -> bool {
        self.learned.is_none() && self.meters.is_empty()
    }

    fn opens_at(&self, next: Next, max_wait: Millis) -> Instant {
        let latest = self.history.last_sent().max(self.paused_until) + max_wait;
        let guess = self.learned.iter().map(|learned| learned.opens_at(&self.history, next));
        let guess = guess.map(|at| if at == Instant::NEVER { at } else { at.min(latest) });
        let published = self.meters.iter().map(|meter| meter.opens_at(&self.history, next));
        guess.chain(published).fold(self.paused_until, Instant::max)
    }

    fn charge(&mut self, now: Instant, size: f64) {
        self.learned.take_if(|learned| learned.is_stale(&self.history, now));
        if let Some(learned) = &mut self.learned {
            learned.on_start(&self.history, now);
        }
        for meter in &mut self.meters {
            meter.charge(&self.history, self.history.end(), now, size);
        }
    }

    fn learn(&mut self, now: Instant, ticket: Ticket, feedback: Feedback, budgets: &[Budget]) {
        let (hint, mut cause) = match feedback {
            Feedback::Refused { wait } => (wait.filter(|&wait| wait > 0.0), Some(Cause::Unknown)),
            Feedback::Overloaded => {
                let probing = self
                    .learned
                    .as_ref()
                    .is_some_and(|l| l.limits.bucket.is_some() || l.limits.slots.is_some())
                    && self.is_probing(now);
                (
                    None,
                    self.overload.is_sustained(&self.history, probing).then_some(Cause::Overload),
                )
            }
            Feedback::Accepted | Feedback::Ignored => (None, None),
        };
        if cause.is_some() {
            self.history.strike_out(ticket.serial);
        }
        for budget in budgets {
            let index = self.meter_for(budget, ticket);
            let meter = &mut self.meters[index];
            meter.read(&self.history, ticket, budget, cause.is_some());
            if cause.is_some() && meter.explains_refusal(budget, ticket.size.into()) {
                cause = Some(Cause::Budget);
            }
        }
        let Some(cause) = cause else { return };
        let history = &self.history;
        let learned = self.learned.get_or_insert_with(|| Learned::new(history, ticket).into());
        learned.on_refusal(history, now, ticket, hint, cause);
        if cause == Cause::Overload && now > learned.closure.began + OUTAGE {
            learned.closure.paused_until = now;
        }
        self.paused_until = self.paused_until.max(learned.closure.paused_until);
    }

    fn meter_for(&mut self, budget: &Budget, ticket: Ticket) -> usize {
        self.meters.iter().position(|meter| meter.id == budget.id).unwrap_or_else(|| {
            if self.meters.len() == MOST_METERS {
                self.meters.remove(0);
            }
            self.meters.push(Meter::new(budget, ticket));
            self.meters.len() - 1
        })
    }

    fn limited_pace(&self) -> Pace {
        let limits = self.learned.as_ref().map(|learned| learned.limits).unwrap_or_default();
        let mut pace = Pace {
            requests_per_second: least(
                limits.bucket.map(|bucket| bucket.per_second()),
                limits.window.and_then(|window| window.per_second()),
            ),
            tokens_per_minute: None,
            concurrency: limits.slots.map(|slots| slots.limit),
        };
        for meter in &self.meters {
            let (rate, per) = match meter.unit {
                Unit::Requests => (&mut pace.requests_per_second, SECOND),
                Unit::Tokens => (&mut pace.tokens_per_minute, MINUTE),
                Unit::InFlight => continue,
            };
            *rate = least(*rate, meter.pace().map(|pace| pace * per));
        }
        pace
    }
}

fn least(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::min)
}
