//! What an answer or an error means, apart from what to do about it.

use crate::time::Millis;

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
    /// The provider's hint, rounded up to a millisecond.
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
pub struct Budget {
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
pub fn classify(evidence: &Evidence, _now: f64) -> Verdict {
    let kind = match evidence.status {
        Some(200..=299 | 304) => Kind::Ok,
        Some(429) => Kind::Throttled,
        Some(408 | 425 | 500 | 502..=599) => Kind::Transient,
        _ => Kind::Permanent,
    };
    let overloaded = matches!(evidence.status, Some(503 | 529));
    Verdict { kind, wait: None, reason: "status", overloaded, local: false }
}

/// The budgets that an answer publishes.
pub fn budgets(_evidence: &Evidence, _now: f64) -> Vec<Budget> {
    Vec::new()
}
