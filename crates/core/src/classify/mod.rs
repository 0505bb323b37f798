//! What an answer or an error means: a [`Kind`] for its call, and apart from that a [`Signal`] for
//! its scope. All that is particular to a provider is in the tables of `rules.rs`,
//! `databases.rs` and `providers.rs`.

mod body;
mod databases;
mod date;
mod facts;
mod headers;
mod limits;
mod mark;
mod name;
mod providers;
mod rule;
mod rules;
mod structured;
pub(crate) mod text;
mod wait;
mod wording;

use crate::time::Millis;
use crate::wire::Wire;
use facts::Facts;
use headers::Headers;
pub use mark::Mark;
pub use providers::{BROKEN_ANSWER, FAILED_QUERY};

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

/// Whether the call succeeded, and if not, whether another attempt could.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub enum Kind {
    #[default]
    Ok,
    Throttled,
    Quota,
    Transient,
    Permanent,
}

/// What an answer reveals about the provider, whatever becomes of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// It dealt with the call, even if only to reject it.
    Served,
    /// Too fast.
    Refused,
    /// It says that it has too much to do.
    Overloaded,
    /// A server error, or a connection that broke.
    Failed,
    /// No connection was made, so nothing was sent.
    Unreachable,
    TimedOut,
    Unauthorized,
    /// A quota or a balance is spent.
    Exhausted,
    /// Nothing: the call was cancelled, or failed on our side.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub kind: Kind,
    /// The provider's hint, rounded up to a millisecond. Zero when the time it named has passed.
    /// For a quota, the time until its stated reset.
    pub wait: Option<Millis>,
    /// Fixed text, so that nothing from the answer can leak through it.
    pub reason: &'static str,
    pub signal: Signal,
    /// The hint as it applies to the scope, which it does even if this call may not be retried.
    pub scope_wait: Option<Millis>,
    pub caveat: Option<Caveat>,
}

/// Why a permanent failure may not be the call's own fault. Only a limiter knows enough to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// Another model may take a longer prompt.
    TooLong,
    /// Its signature or token has expired, perhaps while it waited for its turn.
    Stale,
    /// A web page forbids it, as a firewall's does to a client that has been too fast.
    BlockPage,
}

/// What a published limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum Unit {
    Requests,
    /// Input and output together, or tokens of no stated kind.
    Tokens,
    InFlight,
    InputTokens,
    OutputTokens,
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
    /// `reset` runs from when the answer was written, and not from when the request arrived.
    pub is_dated: bool,
    /// The provider documents it as refilling steadily, so that `reset` means "full again".
    pub is_bucket: bool,
}

/// `now` is the wall clock, in milliseconds since the Unix epoch.
pub fn classify(evidence: &Evidence, now: f64) -> Verdict {
    match Mark::on(evidence) {
        None if evidence.is_success() && evidence.body.is_empty() => Verdict::SUCCESS,
        mark => judge(mark.map(|mark| (mark.kind, "as the limiter judged it")), evidence, now),
    }
}

/// The verdict when the caller has named the kind. The wait is still the answer's own.
pub fn classify_as(kind: Kind, evidence: &Evidence, now: f64) -> Verdict {
    judge(Some((kind, "as the caller judged it")), evidence, now)
}

fn judge(given: Option<(Kind, &'static str)>, evidence: &Evidence, now: f64) -> Verdict {
    let facts = Facts::gather(evidence, now);
    // Advice against a retry decides what becomes of the call, but hides nothing about the provider.
    let rule = facts.deciding_rule(true);
    let advised = rule.verdict;
    let plain = if rule.is_advice { facts.deciding_rule(false).verdict } else { advised };
    let verdict = match given {
        None => Verdict { signal: plain.signal, ..advised },
        Some((kind, _)) if kind == plain.kind => plain,
        Some((kind, _)) if kind == advised.kind => Verdict { signal: plain.signal, ..advised },
        Some((kind, reason)) => rule::Rule::new(kind, reason, &[]).verdict,
    };
    let is_refusal = verdict.signal == Signal::Refused;
    let hint = match verdict.kind {
        Kind::Quota => wait::until_renewed(&facts),
        _ if rule.ignores_wait => None,
        kind => (kind.is_temporary() || is_refusal).then(|| wait::hint(&facts)).flatten(),
    };
    Verdict {
        wait: hint
            .or(verdict.wait)
            .filter(|_| verdict.kind != Kind::Permanent && verdict.kind != Kind::Ok),
        scope_wait: hint.or(plain.wait.filter(|_| is_refusal)),
        ..verdict
    }
}

/// Which of its origin's budgets an answer says that it has drawn on. Zero if it names none.
pub fn resource(evidence: &Evidence) -> u32 {
    limits::resource(Headers(evidence.headers))
}

/// The limits that an answer publishes.
pub fn published_limits(evidence: &Evidence, now: f64) -> Vec<PublishedLimit> {
    limits::read(Headers(evidence.headers), now)
        .iter()
        .filter_map(limits::LimitHeaders::published)
        .collect()
}

impl Verdict {
    pub const SUCCESS: Self = rule::Rule::new(Kind::Ok, "success", &[]).verdict;
}

impl Signal {
    /// Whether a run of them means that no call will succeed for now.
    pub fn is_trouble(self) -> bool {
        use Signal::{Failed, Overloaded, TimedOut, Unauthorized, Unreachable};
        matches!(self, Overloaded | Failed | Unreachable | TimedOut | Unauthorized)
    }
}

impl Unit {
    pub fn is_tokens(self) -> bool {
        matches!(self, Self::Tokens | Self::InputTokens | Self::OutputTokens)
    }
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
