//! What one crossing asks for, and the replies.

use super::RawAnswer;
use crate::classify::Kind;
use crate::content::{Excerpt, Receipt, RequestContent, Usage};
use crate::ids::LimiterId;
use crate::pace::Pace;
use crate::review::RetryCase;
use crate::time::{Instant, Millis};
use crate::wire::Wire;

#[derive(Clone, Debug, Wire)]
pub enum Op {
    /// Runs a limiter on the events in the buffer's body. Gives a [`StepReply`].
    Step {
        limiter: LimiterId,
        now: f64,
        words: u32,
    },
    /// Events that did not fit beside the step that follows.
    Prepend {
        words: u32,
    },
    /// Commands that did not fit in the last reply. Gives a [`StepReply`].
    Continue {
        limiter: LimiterId,
    },
    Free {
        limiter: LimiterId,
    },
    /// Forgets whatever a crossing that failed has left behind.
    Recover,

    /// Gives [`Stats`].
    Stats {
        limiter: LimiterId,
        now: f64,
        scope: Option<String>,
    },
    /// Gives a [`ReportRow`](super::ReportRow), unless `row` is past the last.
    /// `passed`: the successes on the fast path that the limiter has yet to hear of.
    Report {
        limiter: LimiterId,
        now: f64,
        passed: u32,
        row: u32,
    },
    /// Gives a [`Slice`](super::Slice) of a row, unless `index` is past the last.
    Slice {
        limiter: LimiterId,
        row: u32,
        index: u32,
    },
    /// Gives whether a new limiter with the same limits would decide as this one does.
    IsBlank {
        limiter: LimiterId,
    },
    /// Gives a [`Classification`].
    Classify {
        answer: RawAnswer,
    },
    /// Gives a [`RequestReading`](crate::content::RequestReading).
    ReadRequest {
        content: RequestContent,
    },
    /// Gives a [`UsageReading`](crate::content::UsageReading).
    ReadUsage {
        receipt: Receipt,
    },
    /// Gives the tokens of output in whole lines of a stream.
    CountOutput {
        lines: String,
    },
    /// Gives its [`Showing`](crate::content::Showing).
    ReadAnswer {
        excerpt: Excerpt,
    },
    /// Gives the output that a request with no limit is quoted for.
    AssumedOutput,
    /// Gives 32 hex digits.
    Digest {
        text: String,
    },
    /// Gives how often a host should renew its lease.
    Heartbeat,
    /// Gives a [`Review`](crate::review::Review).
    Review {
        policy: RetryCase,
    },
}

#[derive(Clone, Copy, Debug, Wire)]
pub struct StepReply {
    /// The length of the commands in the buffer's body, and whether more are to come.
    pub words: u32,
    pub has_more: bool,
    /// When the next step is due at the latest, on the driver's clock.
    pub due: f64,
    /// How many tasks may be running on the fast path. Negative while it is closed.
    pub allowance: f64,
    /// A slot that comes free will be given away in the same step.
    pub is_contested: bool,
    /// No caller is waiting for any call.
    pub is_idle: bool,
}

#[derive(Clone, Debug, Wire)]
pub struct Classification {
    pub kind: Kind,
    pub wait: Option<Millis>,
    pub reason: String,
}

/// Why the next call cannot start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum Obstacle {
    Concurrency,
    Paused,
    Throttled,
    Pace,
    Backoff,
    RequestsPerSecond,
    RequestsPerMinute,
    TokensPerMinute,
    Quota,
    Unauthorized,
    Outage,
    Latency,
    Store,
    Budget,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Counts {
    /// Slots in use, including those of attempts that ignore their signal.
    pub running: u32,
    pub waiting: u32,
    pub succeeded: u64,
    pub failed: u64,
    pub retries: u64,
    pub throttled: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct AttemptCounts {
    pub running: u32,
    pub served: u64,
    pub throttled: u64,
    pub failed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Stats {
    pub tasks: Counts,
    pub requests: Counts,
    /// Of the scope that the pace is of.
    pub attempts: AttemptCounts,
    pub usage: Usage,
    pub spent: f64,
    pub pace: Pace,
    pub limited_by: Option<Obstacle>,
    pub limited_until: Option<Instant>,
}
