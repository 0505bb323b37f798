//! What an answer or an error means, apart from what to do about it.

mod body;
mod date;
mod facts;
mod headers;
mod limits;
mod providers;
mod rule;
mod structured;
mod text;
mod wait;

use crate::time::Millis;
use facts::Facts;
use headers::Headers;

/// What the driver saw. Any part may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<'a> {
    pub status: Option<u16>,
    /// One `name: value` per line, with names in lower case.
    pub headers: &'a str,
    pub body: &'a str,
    /// The telling fields of a thrown error and its causes, one `field: value` per line.
    pub error: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ok,
    Throttled,
    Quota,
    Transient,
    Permanent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub kind: Kind,
    /// The provider's hint, rounded up to a millisecond. Zero when the time it named has passed.
    pub wait: Option<Millis>,
    /// Fixed text, so that nothing from the answer can leak through it.
    pub reason: &'static str,
    /// A `Transient` failure that says the provider has too much to do.
    pub overloaded: bool,
    /// A `Quota` of the caller's own runtime, which says nothing about the provider.
    pub local: bool,
}

/// What a published budget counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Requests,
    Tokens,
    InFlight,
}

/// A limit as the provider's headers state it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PublishedLimit {
    /// The same for the same limit on every answer, and different between limits on one answer.
    pub id: u32,
    pub unit: Unit,
    pub limit: Option<f64>,
    pub remaining: f64,
    /// Time until the reset, which may mean "full again" or "next window".
    pub reset: Option<Millis>,
    /// How far `reset` may be off, given how the header and `Date` are rounded.
    pub reset_error: Millis,
    /// The window, where the provider states one.
    pub window: Option<Millis>,
}

/// `now` is the wall clock, in milliseconds since the Unix epoch.
pub fn classify(evidence: &Evidence, now: f64) -> Verdict {
    if evidence.is_success() && evidence.body.is_empty() {
        return providers::SUCCESS.verdict;
    }
    let facts = Facts::gather(evidence, now);
    let verdict = facts.deciding_rule().verdict;
    let hint = verdict.kind.is_temporary().then(|| wait::hint(&facts)).flatten();
    Verdict { wait: hint.or(verdict.wait), ..verdict }
}

/// The verdict when the caller has named the kind. The wait is still the answer's own.
pub fn classify_as(kind: Kind, evidence: &Evidence, now: f64) -> Verdict {
    let found = classify(evidence, now);
    if found.kind == kind {
        return found;
    }
    let wait = kind.is_temporary().then(|| wait::hint(&Facts::gather(evidence, now))).flatten();
    Verdict { kind, wait, reason: "as the caller judged it", overloaded: false, local: false }
}

/// The budgets that an answer publishes.
pub fn published_limits(evidence: &Evidence, now: f64) -> Vec<PublishedLimit> {
    limits::read(Headers(evidence.headers), now)
        .iter()
        .filter_map(limits::LimitHeaders::published)
        .collect()
}

impl Kind {
    fn is_temporary(self) -> bool {
        matches!(self, Self::Throttled | Self::Transient)
    }
}

impl Evidence<'_> {
    /// A client can throw after a good status, as when a stream breaks.
    fn is_success(&self) -> bool {
        matches!(self.status, Some(200..=299 | 304)) && self.error.is_empty()
    }
}
