//! What a driver tells a limiter.

use super::{BatchFacts, Handoff, Limits, MemberFacts, Order, ReportRow, ScopeLimits};
use crate::classify::{Evidence, Kind};
use crate::content::Usage;
use crate::fleet::Report;
use crate::ids::{BatchId, CallId, LeaseId, MemberId};
use crate::spending::{BudgetTerms, Charge, Quote};
use crate::time::Millis;
use crate::wire::Wire;

#[derive(Clone, Debug, Wire)]
pub enum Event {
    /// Always a limiter's first event.
    Configure {
        limits: Limits,
    },
    ConfigureScope {
        name: String,
        limits: ScopeLimits,
    },
    /// Opens a budget, or changes its limit.
    Budget {
        terms: BudgetTerms,
    },
    /// `is_recorded`: by a checkpoint, which is now closed.
    EndBudget {
        number: u32,
        is_recorded: bool,
    },
    /// A row of the report, in order, from before the core last forgot this limiter.
    RestoreRow {
        row: Box<ReportRow>,
    },
    ClearPool,
    AddMember {
        member: MemberId,
        facts: Box<MemberFacts>,
    },
    SetPaused {
        is_paused: bool,
    },
    /// Refuse new work from now on.
    Close,

    OpenBatch {
        batch: BatchId,
        facts: BatchFacts,
    },
    /// The batch has withdrawn its items, and no more than a cap's worth should go on.
    Stopped {
        batch: BatchId,
    },
    /// The reply to [`Scout`](super::Command::Scout): the call just submitted, if there was an item.
    Scouted {
        batch: BatchId,
        call: Option<CallId>,
    },

    Order {
        order: Box<Order>,
    },
    Submit {
        call: CallId,
    },
    /// Follows `Submit`, for each budget that covers the call.
    Quote {
        call: CallId,
        quote: Box<Quote>,
    },
    /// On the fast path: a task that has started and is still running.
    Started {
        call: CallId,
    },
    /// On the fast path: so many tasks have started and succeeded, at about this time on
    /// the driver's clock.
    Passed {
        count: u32,
        at: f64,
    },

    /// The attempt gave a value that needs no classifying.
    Succeeded {
        call: CallId,
    },
    /// The head of an answer is in, but its body or the user's `verdict` is still to come.
    HeadReceived {
        call: CallId,
        head: Box<RawAnswer>,
    },
    Answered {
        call: CallId,
        answer: Box<AnswerReport>,
    },
    /// A call that `parent` submitted to another limiter has ended.
    ChildEnded {
        parent: CallId,
        child: Box<Handoff>,
    },
    Usage {
        call: Option<CallId>,
        report: Box<UsageReport>,
    },
    /// `call` is unset if the attempt that has spent it is over.
    Charge {
        call: Option<CallId>,
        charge: Box<Charge>,
    },
    /// The work is over: an attempt that was given up on has settled, or a call has drained.
    Release {
        call: CallId,
        jitter: f64,
    },

    /// Make no more attempts, but let a running one finish.
    Withdraw {
        call: CallId,
    },
    Abort {
        call: CallId,
    },
    /// Nothing more will be heard of the call or its work.
    Drop {
        call: CallId,
    },

    /// Someone has begun to read the body of a draining request.
    BodyOpened {
        call: CallId,
    },
    /// More of it has arrived, or has been read from a full buffer. Before `Answered`, it is of an
    /// answer that is held until it shows output.
    BodyProgress {
        call: CallId,
    },
    /// Its buffer is full. `is_unread`: nobody has claimed it.
    BodyFull {
        call: CallId,
        is_unread: bool,
    },
    /// It has an error, or has broken, stalled or stopped short. `Release` follows.
    BodyFailed {
        call: CallId,
        answer: Box<RawAnswer>,
    },
    /// It is a standing event stream. `has_idle_timeout`: the user has set one.
    BodyStanding {
        call: CallId,
        has_idle_timeout: bool,
    },

    Renew {
        lease: LeaseId,
    },
    EndLease {
        lease: LeaseId,
    },
    Store {
        report: Box<Report>,
    },
}

/// An answer or an error, as the driver saw it.
#[derive(Clone, Debug, Default, Wire)]
pub struct RawAnswer {
    /// Zero when there is none.
    pub status: u32,
    pub headers: String,
    pub body: String,
    pub error: String,
    /// Milliseconds since the Unix epoch.
    pub wall_clock: f64,
}

#[derive(Clone, Debug, Wire)]
pub struct AnswerReport {
    pub raw: RawAnswer,
    /// What the user's `verdict` said.
    pub kind: Option<Kind>,
    pub wait: Option<Millis>,
    /// Set when it is, or was caused by, the very failure that an inner call ended with.
    pub rethrown: Option<Handoff>,
    pub redirected: bool,
    /// Uniform in `0..1`.
    pub jitter: f64,
}

#[derive(Clone, Copy, Debug, Wire)]
pub struct UsageReport {
    /// All that the attempt is known to have used, and the part of that which is news.
    pub usage: Usage,
    pub added: Usage,
    pub source: UsageSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum UsageSource {
    Body,
    /// A body that was cancelled or broke.
    CutBody,
    /// `reportUsage`.
    Caller,
}

impl RawAnswer {
    pub fn evidence(&self) -> Evidence<'_> {
        let Self { status, headers, body, error, .. } = self;
        Evidence { status: Some(*status as u16).filter(|&it| it != 0), headers, body, error }
    }
}
