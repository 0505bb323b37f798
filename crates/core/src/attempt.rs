//! The facts of an attempt, from when it asks to start until its usage is known.

use crate::content::Estimate;
use crate::lane::Lane;
use crate::time::{Instant, Millis};
use crate::wire::Wire;

/// What a call will use of a token limit.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub enum Cost {
    /// As the caller stated it. Zero for a task with no `cost`.
    Stated {
        tokens: f64,
    },
    Request {
        estimate: Estimate,
    },
}

impl Cost {
    /// Tokens, before any correction by what the provider has charged.
    #[inline]
    pub fn size(self) -> f32 {
        as_size(match self {
            Self::Stated { tokens } => tokens,
            Self::Request { estimate } => estimate.size(),
        })
    }

    /// The part of them that is input, as far as that is known.
    #[inline]
    pub fn input(self) -> f32 {
        as_size(match self {
            Self::Stated { tokens } => tokens,
            Self::Request { estimate } => estimate.input,
        })
    }
}

#[inline]
fn as_size(tokens: f64) -> f32 {
    (tokens as f32).min(f32::MAX)
}

/// The facts of a start, which gates are shown again with its answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    pub sent_at: Instant,
    /// Its place among the starts of the limiter, and among those of its scope and lane.
    /// Both wrap around, so compare them with [`precedes`].
    pub number: u32,
    pub serial: u32,
    /// The other calls of its scope and lane that were in flight.
    pub beside: u32,
    /// An earlier attempt of the call has failed.
    pub is_retry: bool,
    /// It may well be a bad call, so another failure would say little of the provider.
    pub is_suspect: bool,
    /// It is a retry that tests a limit, so a refusal says nothing of the call.
    pub is_test: bool,
    /// Its [`Cost::size`] and [`Cost::input`], and the tokens that were reserved for it.
    pub size: f32,
    pub input: f32,
    pub tokens: f64,
}

/// How things stand in the scope, for the lane of the call in question.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub now: Instant,
    pub lane: Lane,
    /// Calls that the provider is thought to be working on. One that is being answered counts.
    pub in_flight: u32,
    pub cap: u32,
    /// The time per call that the ceilings allow. Zero if there are none.
    pub ceiling_gap: Millis,
    pub max_wait: Millis,
}

/// The call that wants to start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Candidate {
    /// As on its [`Ticket`].
    pub size: f32,
    pub input: f32,
    pub tokens: f64,
    /// The attempts that it has made.
    pub tries: u32,
    /// The scope's slots in use, less one that this call would take over from its parent.
    pub slots_in_use: u32,
    /// A `verdict` is waiting for it.
    pub is_for_verdict: bool,
}

/// The tokens that an attempt has really used, of those that its provider counts.
#[derive(Clone, Copy, Debug)]
pub struct Used {
    pub cost: Cost,
    pub input: f64,
    pub output: f64,
    /// By the caller, who knows better than an answer's body.
    pub is_reported: bool,
}

pub fn precedes(serial: u32, other: u32) -> bool {
    serial.wrapping_sub(other).cast_signed() < 0
}
