//! What a limiter has to say of its whole run.

use super::Obstacle;
use crate::content::Usage;
use crate::pace::Pace;
use crate::time::Millis;
use crate::wire::Wire;

/// Why a call has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum Cause {
    Throttled,
    Quota,
    Transient,
    Permanent,
    Timeout,
    Unauthorized,
    Outage,
    Budget,
    Cancelled,
}

/// Whose figures a row has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub enum Subject {
    /// The limiter as a whole, of which only the times are kept.
    #[default]
    Run,
    Scope,
    Member,
    /// The calls that wait for any member of the pool.
    Pool,
    /// All the scopes that came too late for a row of their own.
    Others,
}

/// Figures that only ever add up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Tally {
    pub succeeded: f64,
    /// By [`Cause`].
    pub failures: [f64; Cause::SHAPE.variants()],
    pub sent: f64,
    pub retries: f64,
    pub throttled: f64,
    pub usage: Usage,
    pub spent: f64,
    /// By [`Obstacle`].
    pub held_ms: [f64; Obstacle::SHAPE.variants()],
    /// With calls at work, and nothing in the way of another.
    pub unheld_ms: Millis,
}

/// One lane of one scope.
#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct ReportRow {
    pub subject: Subject,
    /// As the user gave it, so it may hold a credential.
    pub name: String,
    pub is_request: bool,
    pub tally: Tally,
    /// The last that any limit has set.
    pub pace: Pace,
    /// When the first [`Slice`] begins on the driver's clock, and how long each is.
    pub began_at: f64,
    pub slice_ms: Millis,
}

/// A short stretch of a row's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Slice {
    pub sent: f64,
    pub throttled: f64,
    /// The time in flight of all its calls together.
    pub call_ms: Millis,
    pub outage_ms: Millis,
    pub paused_ms: Millis,
    pub throttled_ms: Millis,
    /// At its end.
    pub pace: Pace,
}
