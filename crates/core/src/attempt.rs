//! What is known of an attempt before it is answered.

use crate::content::Estimate;
use crate::time::Instant;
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
    /// Its [`Cost::size`] and [`Cost::input`], and the tokens that were reserved for it.
    pub size: f32,
    pub input: f32,
    pub tokens: f64,
}

pub fn precedes(serial: u32, other: u32) -> bool {
    serial.wrapping_sub(other).cast_signed() < 0
}
