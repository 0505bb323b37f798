//! What a driver tells the limiter, and what it is told to do.

use crate::classify::{Kind, PublishedLimit, Unit, Verdict};
use crate::fleet::Report;
use crate::pace::{Cost, Pace};
use crate::time::{Instant, Millis};

/// Chosen by the driver, and not used again until the limiter lets go of it.
pub type CallId = u32;
/// Chosen by the driver, and not used again until the batch's calls have finished.
pub type BatchId = u32;
/// Stands for a host context, such as a Workers request, that may end without notice.
pub type LeaseId = u32;

/// Tasks and requests are each held to the cap, so a task can always make a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    #[default]
    Task,
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub concurrency: u32,
    pub requests_per_second: Option<f64>,
    pub requests_per_minute: Option<f64>,
    pub tokens_per_minute: Option<f64>,
    pub max_wait: Millis,
    pub max_queue: u32,
}

/// The options of the calls that are submitted next.
#[derive(Clone, Copy, Debug)]
pub struct Order<'a> {
    /// `None` for a task.
    pub request: Option<RequestFacts<'a>>,
    pub scope: &'a str,
    pub tenant: &'a str,
    pub priority: f64,
    pub cost: Cost,
    pub batch: Option<BatchId>,
    /// The running task that submits them.
    pub parent: Option<CallId>,
    pub timeout: Millis,
    pub total_timeout: Millis,
    pub idle_timeout: Millis,
    pub max_attempts: u32,
    pub idempotent: Option<bool>,
    /// Keep the slot after the outcome, until [`Event::Release`].
    pub lingers: bool,
}

/// What decides whether a request may be sent again.
#[derive(Clone, Copy, Debug)]
pub struct RequestFacts<'a> {
    pub method: &'a str,
    pub has_idempotency_key: bool,
    pub has_one_shot_body: bool,
}

/// How an attempt ended, when that took classifying.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    pub verdict: Verdict,
    pub budgets: &'a [PublishedLimit],
    pub redirected: bool,
    /// Set when an inner layer gave up on this failure.
    pub relay: Option<Relay>,
    /// False when a limiter that will see the next call has learned from it already.
    pub is_news: bool,
    /// Uniform in `0..1`.
    pub jitter: f64,
}

/// What a layer that gave up tells the layers around it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Relay {
    /// The retries were this layer's to make, so no other makes more.
    pub spent: bool,
    /// More calls of the same batch and scope would be in vain.
    pub halts: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Configure(Limits),
    SetPaused(bool),
    /// `endless`: the source may never end. `varied`: items differ in scope, priority or tenant.
    OpenBatch {
        batch: BatchId,
        endless: bool,
        varied: bool,
    },
    /// The batch will submit nothing until more of its calls finish.
    Drained(BatchId),
    Order(Order<'a>),
    Submit(CallId),
    /// Under the [allowance](super::Limiter::allowance): a task that has started and is still
    /// running, and a count of those that have started and succeeded.
    Started(CallId),
    Passed(u32),
    /// The attempt gave a value that needs no classifying.
    Succeeded(CallId),
    /// The head of an answer is in, and its body is being read.
    Glimpsed(CallId, Kind),
    Answered(CallId, Answer<'a>),
    /// The work is over: an attempt that was given up on has settled, or a call stops lingering.
    Release {
        call: CallId,
        jitter: f64,
    },
    /// Make no more attempts, but let a running one finish.
    Withdraw(CallId),
    Abort(CallId),
    /// The call's host is gone, and its work with it.
    Drop(CallId),
    Usage {
        call: CallId,
        tokens: f64,
    },
    /// More of a lingering request's body has arrived.
    Progress(CallId),
    /// A lingering request's buffer is full. `is_unread`: nobody has begun to read it.
    Full {
        call: CallId,
        is_unread: bool,
    },
    Renew(LeaseId),
    EndLease(LeaseId),
    Store(Report),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Start(CallId),
    /// Abort the attempt, or the body that is being read.
    Expire(CallId, Deadline),
    /// The verdict on the attempt that has just ended, and the provider's hint.
    Judged {
        call: CallId,
        kind: Kind,
        wait: Option<Millis>,
        counted: bool,
    },
    /// The call will be tried again, no sooner than `delay` from now.
    Retry {
        call: CallId,
        delay: Millis,
    },
    /// Sent exactly once for each call.
    Finish(CallId, Ending),
    /// The id is free.
    Forget(CallId),
    /// `Finish` with success, then `Forget`: the common case in one command.
    Done(CallId),
    /// How many items beyond the cap the batch may have unfinished.
    Lookahead {
        batch: BatchId,
        items: u32,
    },
    /// Something changed in the scope of `call`.
    Notice(CallId, Notice),
    /// The lease was not renewed: drop its calls.
    Lapsed(LeaseId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Attempt,
    Total,
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub kind: Kind,
    /// Why the limiter ended the call, or stopped its scope.
    pub fault: Option<Fault>,
    /// The last attempt's result is the call's result, whatever the fault.
    pub keeps_result: bool,
    pub relay: Relay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Cancelled,
    TotalTimeout,
    Quota {
        retry_at: Instant,
    },
    WaitTooLong {
        retry_at: Instant,
    },
    Stalled,
    QueueFull,
    /// The stated cost exceeds the whole token ceiling.
    TooLarge,
    /// The store has been silent for longer than `max_wait`.
    StoreUnavailable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    Paused {
        until: Instant,
    },
    Paced(Pace),
    /// The headers allow less than the configured ceiling. Given once.
    Overruled {
        unit: Unit,
        per_minute: f64,
    },
    /// A body that nobody reads no longer counts against the cap.
    UnreadBody,
}

impl Fault {
    pub fn kind(self) -> Kind {
        match self {
            Self::Quota { .. } => Kind::Quota,
            Self::WaitTooLong { .. } => Kind::Throttled,
            Self::TotalTimeout | Self::Stalled | Self::QueueFull | Self::StoreUnavailable => {
                Kind::Transient
            }
            Self::Cancelled | Self::TooLarge => Kind::Permanent,
        }
    }

    pub fn retry_at(self) -> Option<Instant> {
        match self {
            Self::Quota { retry_at } | Self::WaitTooLong { retry_at } => Some(retry_at),
            _ => None,
        }
    }

    pub fn halts(self) -> bool {
        self.retry_at().is_some() || matches!(self, Self::Stalled | Self::StoreUnavailable)
    }
}
