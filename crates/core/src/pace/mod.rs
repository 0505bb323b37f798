//! How fast one scope may send. The limiter enforces what this module works out.

use crate::classify::Budget;
use crate::time::{Instant, Millis};

/// The pause after a first refusal that gives no hint.
const FIRST_PAUSE: Millis = 100.0;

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

#[derive(Debug, Default)]
pub struct Pacer {
    in_flight: u32,
    paused_until: Instant,
    refused_at: Instant,
    /// The last pause without a hint; zero once the refusals have ended.
    pause: Millis,
}

impl Pacer {
    /// The tokens to reserve for `cost`.
    pub fn tokens(&self, cost: Cost) -> f64 {
        match cost {
            Cost::Tokens(tokens) => tokens,
            Cost::Request { bytes, max_output } => (bytes / 4.0).max(max_output),
        }
    }

    pub fn admit(&mut self, now: Instant, _cost: Cost) -> Admission {
        if now < self.paused_until {
            Admission::WaitUntil(self.paused_until)
        } else if self.is_refusing() && self.in_flight > 0 {
            Admission::WaitForCall
        } else {
            Admission::Start
        }
    }

    pub fn on_start(&mut self, now: Instant, _cost: Cost) -> Ticket {
        self.in_flight += 1;
        Ticket { sent_at: now }
    }

    /// Called once per attempt: at a request's headers, or when a task settles.
    pub fn on_answer(&mut self, now: Instant, ticket: Ticket, feedback: Feedback, _: &[Budget]) {
        let is_news = ticket.sent_at >= self.refused_at;
        match feedback {
            Feedback::Refused { wait } => {
                if is_news {
                    self.refused_at = now;
                    self.pause = (self.pause * 2.0).max(FIRST_PAUSE);
                }
                self.pause_until(now + wait.unwrap_or(self.pause));
            }
            Feedback::Accepted | Feedback::Overloaded if is_news => self.pause = 0.0,
            _ => {}
        }
    }

    /// Called once per attempt, after `on_answer`, when the provider has finished with it.
    pub fn on_end(&mut self, _now: Instant) {
        self.in_flight -= 1;
    }

    /// Starts nothing before `until`. Also used for a pause that was seen elsewhere.
    pub fn pause_until(&mut self, until: Instant) {
        self.paused_until = self.paused_until.max(until);
    }

    pub fn paused_until(&self) -> Instant {
        self.paused_until
    }

    /// Whether the next call is a probe, best made by a call with attempts to spare.
    pub fn is_refusing(&self) -> bool {
        self.pause > 0.0
    }

    /// When a call's last attempt may be the probe, there being no other call to send.
    pub fn last_attempt_at(&self) -> Instant {
        self.paused_until
    }

    pub fn pace(&self) -> Pace {
        Pace::default()
    }
}
