//! The pace as callers are told of it.

use crate::classify::Unit;
use crate::time::{MINUTE, Millis, SECOND};
use crate::wire::Wire;

/// Estimates wobble, and a change smaller than this share is not news.
pub const NOTABLE: f64 = 0.05;

/// Where a limit is known from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub enum Source {
    Options,
    Headers,
    #[default]
    Refusals,
    Overload,
    Latency,
}

/// The pace in use. `None` means that nothing has been found to limit it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Pace {
    pub requests_per_second: Option<f64>,
    pub tokens_per_minute: Option<f64>,
    pub concurrency: Option<f64>,
    /// Of the limit that was last found to be tighter than the others.
    pub source: Option<Source>,
}

impl Pace {
    /// Applies a limit of `amount` every `span`, or at once.
    pub fn limit(&mut self, unit: Unit, amount: Option<f64>, span: Millis, source: Source) {
        let (figure, factor) = match unit {
            Unit::Requests => (&mut self.requests_per_second, SECOND / span),
            Unit::Tokens | Unit::InputTokens | Unit::OutputTokens => {
                (&mut self.tokens_per_minute, MINUTE / span)
            }
            Unit::InFlight => (&mut self.concurrency, 1.0),
        };
        let new = amount.map(|amount| amount * factor).filter(|new| new.is_finite());
        if new.is_some() && (figure.is_none() || new < *figure) {
            (*figure, self.source) = (new, Some(source));
        }
    }

    pub fn differs_from(&self, old: &Self) -> bool {
        let differs = |new: Option<f64>, old: Option<f64>| match new.zip(old) {
            Some((new, old)) => (new - old).abs() > NOTABLE * old,
            None => new != old,
        };
        differs(self.requests_per_second, old.requests_per_second)
            || differs(self.tokens_per_minute, old.tokens_per_minute)
            || differs(self.concurrency, old.concurrency)
    }
}
