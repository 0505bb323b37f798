//! The pace as callers are told of it.

use super::Pacer;
use crate::classify::Unit;
use crate::time::{MINUTE, Millis, SECOND};
use crate::wire::Wire;

/// Estimates wobble, and a change smaller than this share is not news.
const NOTABLE: f64 = 0.05;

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

impl Pacer {
    /// Tightens `pace` by what has been published and learned.
    pub fn report(&self, mut pace: Pace) -> Pace {
        for limit in self.trusted_limits() {
            let unit = limit.budget.unit;
            let amount = if unit == Unit::InFlight { limit.budget.limit } else { limit.pace() };
            pace.limit(unit, amount, 1.0, Source::Headers);
        }
        if let Some(learned) = &self.learned {
            let is_overload = learned.source == Source::Overload;
            let source = if is_overload { Source::Overload } else { Source::Refusals };
            pace.limit(Unit::Requests, learned.beliefs.gap().map(f64::recip), 1.0, source);
            pace.limit(
                Unit::InFlight,
                learned.beliefs.slots.map(|it| it.limit.into()),
                1.0,
                source,
            );
        }
        pace
    }

    /// Whether the calls in flight fill a learned limit, so that nobody knows when the next starts.
    pub fn is_full(&self) -> bool {
        let slots = self.learned.as_ref().and_then(|learned| learned.beliefs.slots);
        slots.is_some_and(|slots| self.history.in_flight >= slots.limit)
    }

    /// The unit in which `configured` is clearly more than the headers allow, and what they do.
    pub fn overruled(&self, configured: &Pace) -> Option<(Unit, f64)> {
        self.published.iter().find_map(|limit| {
            let unit = limit.budget.unit;
            let per_minute = match unit {
                Unit::Requests => configured.requests_per_second? * MINUTE / SECOND,
                Unit::Tokens | Unit::InputTokens | Unit::OutputTokens => {
                    configured.tokens_per_minute?
                }
                Unit::InFlight => return None,
            };
            let most = limit.most()? * MINUTE;
            (per_minute > most * (1.0 + NOTABLE)).then_some((unit, most))
        })
    }
}
