//! What a replica says to the store, and what it hears back. `npm/store/protocol.ts` has the
//! same shapes, and says what the store does with them.

use crate::classify::Signal;
use crate::ids::ScopeKey;
use crate::lane::{Lane, Rates};
use crate::time::{Instant, Millis, SECOND};
use crate::wire::Wire;

/// Slots, requests a second, requests a minute and tokens a minute. Each lane has a pool of each.
pub const RESOURCES: usize = 4;

/// What this replica asks of one pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Claim {
    /// In use, and so held whatever the store grants.
    pub used: f64,
    /// Already granted, and relied on until the reply comes.
    pub keep: f64,
    pub want: f64,
    /// What it is entitled to, if it waits for that.
    pub owed: f64,
    /// How long it has been unable to start a call.
    pub waited: Millis,
    pub ttl: Millis,
    /// It has a use for the pool, and so counts when shares are worked out.
    pub is_active: bool,
    /// It is owed more than an equal share, which others must go below theirs to make room for.
    pub is_outsized: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Grant {
    pub granted: f64,
    /// The active replicas, this one included.
    pub members: f64,
    /// What has to be handed back before the replica that is first in line can be served.
    pub shortfall: f64,
    pub is_outsized: bool,
    /// This replica is first in line.
    pub is_first: bool,
}

/// A pause or a quota stop. The scope's name may be a credential, so only its key travels.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Hold {
    pub scope: ScopeKey,
    pub is_quota: bool,
    pub until: Instant,
}

/// How long the store keeps a note past its time, so that a replica that seldom asks still hears.
pub const NOTE_LIFE: Millis = 3.0 * SECOND;

/// What one replica tells all the others about a lane of a scope.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Note {
    pub from: u32,
    pub scope: ScopeKey,
    pub is_request: bool,
    pub at: Instant,
    pub news: News,
}

/// Stores keep these as they cross the wire, for other versions to read. So variants and fields are
/// only ever added at the end, and a replica ignores those that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub enum News {
    /// These four, and `Pace`, are written only by older versions, and ignored.
    Down,
    Testing,
    Up,
    Unauthorized,
    /// The scope is stopped until `at`.
    Unavailable {
        max_wait: Millis,
    },
    Pace,
    /// The replica is pressed, so all should tell of their calls.
    Status {
        /// It has calls that wait for the provider.
        is_waiting: bool,
        time_of_day: Millis,
        /// Zero unless there is an outage.
        down_for: Millis,
    },
    /// A call was sent so long before `at`, `beside` so many others of its replica.
    Sent {
        ago: Millis,
        serial: u32,
        size: f64,
        beside: u32,
    },
    Answered {
        ago: Millis,
        serial: u32,
        /// Its place in [`SIGNALS`].
        signal: u32,
        /// It is a refusal that the headers explain.
        is_explained: bool,
        is_retry: bool,
        is_suspect: bool,
        hint: Option<Millis>,
    },
    /// A limit that has been found, for newcomers to start from until `at`.
    Lesson {
        lesson: Lesson,
        time_of_day: Millis,
    },
}

/// Notes keep a signal as its place here, so new ones are only ever added at the end.
pub const SIGNALS: [Signal; 8] = {
    use Signal::*;
    [None, Served, Refused, Overloaded, Failed, Unreachable, TimedOut, Unauthorized]
};

/// Another version may have other models, so this is only ever taken as likely.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Lesson {
    /// Its place among the models, and the period by which to check that. Zero for calls at once.
    pub model: u32,
    pub period: Millis,
    /// In calls, which are of so many tokens.
    pub amount: f64,
    pub usual_size: f64,
}

impl Note {
    pub fn lane(&self) -> Lane {
        if self.is_request { Lane::Request } else { Lane::Task }
    }
}

/// A request is its claims, holds and notes, then `Send`. It supersedes any that is unanswered.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub enum Message {
    Claim {
        pool: u32,
        claim: Claim,
    },
    Hold {
        hold: Hold,
    },
    Note {
        note: Note,
        /// When the store may forget it.
        until: Instant,
    },
    Send {
        /// How long a store that may have forgotten leases should grant nothing new.
        grace: Millis,
        /// The store has forgotten leases if it does not know this replica.
        is_known: bool,
    },
    /// The lease has run out with no word from the store.
    Unreachable,
    /// An idle limiter keeps no timer, but has this much to do.
    Wake {
        at: Instant,
        /// There is capacity to hand back, which the process should stay for.
        keeps_alive: bool,
    },
}

/// A reply is its grants, holds and notes, then `Replied`.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub enum Report {
    /// Share the limits from now on, in leases that last `term`.
    Join {
        term: Millis,
        /// Tells this replica's notes from the others'.
        id: u32,
    },
    Grant {
        pool: u32,
        grant: Grant,
    },
    Hold {
        hold: Hold,
    },
    Note {
        note: Note,
    },
    /// With the lowest limits in the fleet.
    Replied {
        concurrency: u32,
        rates: Rates,
    },
    Failed {
        /// The store has refused in a way that waiting will not mend.
        is_final: bool,
    },
}
