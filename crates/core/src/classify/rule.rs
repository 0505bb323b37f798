//! The form of a row in the table of verdicts.

use super::facts::{Facts, Field};
use super::limits::LimitHeaders;
use super::text::{self, Decimal, HOUR};
use super::{Caveat, Kind, Signal, Verdict, wait};
use crate::time::Millis;

pub struct Rule {
    /// All of them must be seen.
    signs: &'static [Sign],
    pub verdict: Verdict,
    /// It says only whether to retry. The signal comes from the next rule that applies.
    pub is_advice: bool,
    /// The wait that comes with it is known to be untrue.
    pub ignores_wait: bool,
}

/// Something to look for. Text is given as patterns for [`text::matches`].
pub enum Sign {
    Status(&'static [u16]),
    StatusFrom(u16),
    Code(&'static str),
    Message(&'static str),
    /// One clause of a message or a code matches all of these.
    Says(&'static [&'static str]),
    /// The `code` of an error from a SQL database.
    SqlState(&'static str),
    /// A thrown code that is a number, which means nothing without another sign.
    Number(&'static str),
    QuotaId(&'static str),
    Flag(&'static str),
    Header(&'static str, &'static str),
    /// The headers show a limit with nothing left.
    Exhausted,
    /// A message gives a `Limit` and a larger amount `Requested`.
    LargerThanLimit,
    /// Something was thrown, and no failing answer lies behind it.
    Unanswered,
    /// A 429 or a limit with nothing left names a wait of under an hour, so
    /// whatever ran out is refilling.
    ShortWait,
    Not(&'static Sign),
}

impl Rule {
    pub const fn new(kind: Kind, reason: &'static str, signs: &'static [Sign]) -> Self {
        let signal = match kind {
            Kind::Ok | Kind::Permanent => Signal::Served,
            Kind::Throttled => Signal::Refused,
            Kind::Quota => Signal::Exhausted,
            Kind::Transient => Signal::Failed,
        };
        let verdict = Verdict { kind, wait: None, reason, signal, scope_wait: None, caveat: None };
        Self { signs, verdict, is_advice: false, ignores_wait: false }
    }

    /// The wait when the answer gives none.
    pub const fn or_wait(mut self, wait: Millis) -> Self {
        self.verdict.wait = Some(wait);
        self
    }

    /// In place of the signal that usually goes with the kind.
    pub const fn signals(mut self, signal: Signal) -> Self {
        self.verdict.signal = signal;
        self
    }

    /// It reveals nothing about the provider.
    pub const fn silent(self) -> Self {
        self.signals(Signal::None)
    }

    pub const fn unless(mut self, caveat: Caveat) -> Self {
        self.verdict.caveat = Some(caveat);
        self
    }

    pub const fn advice(mut self) -> Self {
        self.is_advice = true;
        self
    }

    pub const fn ignoring_wait(mut self) -> Self {
        self.ignores_wait = true;
        self
    }

    pub fn applies_to(&self, facts: &Facts) -> bool {
        self.signs.iter().all(|sign| sign.is_in(facts))
    }
}

impl Sign {
    fn is_in(&self, facts: &Facts) -> bool {
        match *self {
            Self::Status(statuses) => facts.status.is_some_and(|it| statuses.contains(&it)),
            Self::StatusFrom(least) => facts.status.is_some_and(|it| (least..600).contains(&it)),
            Self::Code(patterns) => facts.has(Field::Code, patterns),
            Self::Message(patterns) => facts.has(Field::Message, patterns),
            Self::Says(all) => {
                facts.clauses.iter().any(|clause| all.iter().all(|it| text::matches(it, clause)))
            }
            Self::SqlState(patterns) => {
                let is_number =
                    facts.has(Field::Severity, "*") && facts.has(Field::Number, patterns);
                is_number || facts.has(Field::Code, patterns)
            }
            Self::Number(patterns) => facts.has(Field::Number, patterns),
            Self::QuotaId(patterns) => facts.has(Field::QuotaId, patterns),
            Self::Flag(patterns) => facts.has(Field::Flag, patterns),
            Self::Header(name, patterns) => {
                facts.headers().get(name).is_some_and(|value| text::matches(patterns, value))
            }
            Self::Exhausted => facts.limits.iter().any(LimitHeaders::is_exhausted),
            Self::LargerThanLimit => facts.all(Field::Message).any(|message| {
                let figures = figure(message, ": limit ").zip(figure(message, ", requested "));
                figures.is_some_and(|(limit, requested)| requested > limit)
            }),
            Self::Unanswered => facts.is_unanswered,
            Self::ShortWait => {
                (facts.status == Some(429) || Self::Exhausted.is_in(facts))
                    && wait::hint(facts).is_some_and(|wait| wait < HOUR)
            }
            Self::Not(sign) => !sign.is_in(facts),
        }
    }
}

fn figure(message: &str, label: &str) -> Option<f64> {
    let (number, rest) = Decimal::parse_start(text::cut(message, label)?.1)?;
    // `30,000` would read as 30, and make every request look too large.
    let is_grouped = matches!(rest.as_bytes(), [b',', b'0'..=b'9', ..]);
    (!is_grouped).then(|| number.times(1.0))
}
