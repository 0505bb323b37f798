//! What a limiter tells its driver to do.

use super::Obstacle;
use crate::classify::{Kind, Unit};
use crate::fleet::Message;
use crate::ids::{BatchId, CallId, LeaseId, MemberId, ScopeKey};
use crate::pace::Pace;
use crate::spending::Balance;
use crate::time::{Instant, Millis};
use crate::wire::Wire;

#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub enum Command {
    Start {
        call: CallId,
    },
    /// `Finish` with success, then `Forget`: the common case in one command.
    Done {
        call: CallId,
    },
    /// Sent exactly once for each call that is not `Done`.
    Finish {
        call: CallId,
        ending: Ending,
    },
    /// The id is free.
    Forget {
        call: CallId,
    },
    /// Something about the call or its scope that its owner should act on or record.
    Notify {
        call: CallId,
        notice: Notice,
    },

    /// How many items beyond the cap the batch may have unfinished. `None`: only one in all.
    Lookahead {
        batch: BatchId,
        items: Option<u32>,
    },
    /// Read ahead, and submit the item that is `distance` from the next, or the last if that is
    /// nearer. Zero replaces a scout that is still awaited: take the furthest item at hand.
    Scout {
        batch: BatchId,
        distance: u32,
    },
    /// From now on, take the batch's items from all over it, and not in their order.
    Mix {
        batch: BatchId,
    },

    /// The lease was not renewed: drop its calls.
    Lapsed {
        lease: LeaseId,
    },
    Store {
        message: Message,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub enum Notice {
    /// Abort the attempt, or the body that is being read.
    Expired {
        deadline: Deadline,
    },
    /// The verdict on the attempt that has just ended, and the provider's hint.
    /// `is_own` is false if an inner layer has reported the same failure.
    Judged {
        kind: Kind,
        status: Option<u16>,
        wait: Option<Millis>,
        is_own: bool,
    },
    /// The call will be tried again, no sooner than `delay` from now.
    Retry {
        delay: Millis,
    },
    /// The attempt that is about to start goes to this member of the pool.
    Routed {
        member: MemberId,
    },
    Paused {
        until: Instant,
    },
    /// The scope's provider is down, and is next tested at `test_at`.
    Down {
        test_at: Instant,
    },
    Paced {
        pace: Pace,
    },
    /// The headers allow less than the configured ceiling. Given once.
    Overruled {
        unit: Unit,
        per_minute: f64,
    },
    /// The call has changed that of a budget.
    Balance {
        balance: Balance,
    },
    /// A body that nobody reads no longer counts against the cap.
    UnreadBody,
    /// The task would have been retried, had it been called idempotent itself.
    NotIdempotent,
}

/// Named as the option that sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum Deadline {
    Timeout,
    TotalTimeout,
    IdleTimeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Ending {
    /// What the call fails with. `None` leaves it the result of its last attempt.
    pub failure: Option<Failure>,
    pub in_batch: InBatch,
    pub handoff: Handoff,
}

/// What an ending with a [stop](Handoff::stop) means for the call's batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum InBatch {
    GoesOn,
    /// The batch goes on, and the item counts as skipped: it ran only to find that its scope had stopped.
    Skipped,
    /// The batch starts nothing more.
    Stops,
}

/// What a call that has ended tells the call that submitted it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Handoff {
    pub kind: Kind,
    pub status: Option<u16>,
    /// The scope of the request that this ending comes from, if it comes from one.
    pub request: Option<ScopeKey>,
    /// False if nothing that the call did reached a provider.
    pub was_sent: bool,
    /// A request that it made, or one that a call inside it made, has succeeded.
    pub was_served: bool,
    /// The retries were this layer's to make, so no other makes more.
    pub is_spent: bool,
    /// A request's credential may have expired while it waited, so its worker should make it anew.
    pub is_stale: bool,
    /// A limiter that will see the next call has learned from it.
    pub is_remembered: bool,
    /// Why more calls like it would be in vain.
    pub stop: Option<Failure>,
}

/// A reason of the limiter's own to end a call.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Failure {
    pub code: FailureCode,
    /// Set when it stops one scope, until then.
    pub retry_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum FailureCode {
    Cancelled,
    TotalTimeout,
    Quota,
    /// The provider keeps answering 401.
    Unauthorized,
    /// An outage has lasted for `max_wait`.
    Unavailable,
    WaitTooLong,
    Stalled,
    QueueFull,
    /// The call would miss its `total_timeout` at the current pace.
    Overloaded,
    Closed,
    /// Its batch stopped before its worker had been served anything.
    Stopped,
    /// The stated cost exceeds a whole token ceiling.
    TooLarge,
    /// The store has been silent for longer than `max_wait`.
    StoreUnavailable,
    /// The call does not fit in what is left of the budget.
    Budget,
    BadPrice,
    /// A budget could neither bound the call's cost nor see it.
    Uncountable,
}

impl FailureCode {
    pub fn until(self, retry_at: Instant) -> Failure {
        Failure { code: self, retry_at: Some(retry_at) }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Quota | Self::Budget => Kind::Quota,
            Self::WaitTooLong => Kind::Throttled,
            Self::Cancelled | Self::TooLarge | Self::BadPrice | Self::Uncountable => {
                Kind::Permanent
            }
            // Nothing is wrong with the call itself.
            _ => Kind::Transient,
        }
    }

    /// Of a scope that is stopped for this.
    pub fn obstacle(self) -> Obstacle {
        match self {
            Self::Quota => Obstacle::Quota,
            Self::Unauthorized => Obstacle::Unauthorized,
            Self::Unavailable => Obstacle::Outage,
            _ => Obstacle::Throttled,
        }
    }

    /// Whether it is about more than the one call.
    pub fn is_stop(self) -> bool {
        !matches!(self, Self::Cancelled | Self::TotalTimeout | Self::QueueFull | Self::TooLarge)
    }
}

impl From<FailureCode> for Failure {
    fn from(code: FailureCode) -> Self {
        Self { code, retry_at: None }
    }
}
