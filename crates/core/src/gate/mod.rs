//! The reasons to hold back a scope's next call, one to a file.
//!
//! To add one, implement [`Gate`] in a new file here and name it in `scope/gates.rs`. A gate has its
//! own state and its arguments, and nothing else: it cannot see calls, queues or other gates, and
//! acts only through what it returns.

mod cap;
mod ceilings;
mod pause;
mod pending;
mod per_lane;
mod stop;

pub use crate::attempt::{Candidate, Used, View};
pub use crate::protocol::Wait;
pub use cap::Cap;
pub use ceilings::Ceilings;
pub use pause::{Pause, within_max_wait};
pub use pending::PendingRefusals;
pub use stop::Stop;

use crate::attempt::Ticket;
use crate::classify::{PublishedLimit, Signal};
use crate::pace::Pace;
use crate::protocol::{Failure, Lane, Obstacle, ScopeLimits};
use crate::time::{Instant, Millis};

/// One reason to hold a scope's next call. All gates are asked before any is charged.
pub trait Gate {
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission;

    /// True while it would admit any call, whatever was started meanwhile. The fast path is open,
    /// and an idle scope may be forgotten, only while every gate says so.
    fn is_transparent(&self, now: Instant) -> bool;

    fn on_start(&mut self, _view: &View, _sent: &Ticket) {}

    /// Called once for each start: at a request's headers, when a task settles, or when the attempt
    /// is given up on.
    fn on_answer(&mut self, _view: &View, _seen: &Observation) -> Option<Reaction> {
        None
    }

    /// A request's body has ended, some time after its answer.
    fn on_body_ended(&mut self, _view: &View, _sent: &Ticket) {}

    fn on_usage(&mut self, _view: &View, _sent: &Ticket, _used: &Used) {}

    fn configure(&mut self, _limits: &ScopeLimits) {}

    /// Lowers the pace that `stats()` reports to what this gate allows.
    fn tighten(&self, _lane: Lane, _pace: &mut Pace) {}
}

/// How an attempt ended, as far as its scope is concerned.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub sent: Ticket,
    pub latency: Millis,
    /// False if the latency includes calls that the attempt submitted, and their waits.
    pub is_direct: bool,
    pub signal: Signal,
    /// The provider's hint.
    pub wait: Option<Millis>,
    pub published: &'a [PublishedLimit],
    /// What to add to an [`Instant`] to get the time of day.
    pub wall_clock: Millis,
}

/// A refusal says what ends it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Start,
    Wait(Wait),
    /// Waiting would be in vain: stop the scope. With no `retry_at`, until a call checks on it.
    Stop(Failure),
}

/// What an answer means for the whole scope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reaction {
    PauseUntil(Instant),
    /// The provider is down, or has failed another test.
    Down {
        test_at: Instant,
    },
    Stop(Failure),
}

impl Admission {
    /// `Start` if `at` has come.
    #[inline]
    pub fn at(at: Instant, view: &View, reason: Obstacle) -> Self {
        if at <= view.now {
            return Self::Start;
        }
        Self::Wait(Wait { reason, until: at, is_for_call: at == Instant::NEVER })
    }

    pub fn after_a_call(reason: Obstacle, at_the_latest: Instant) -> Self {
        Self::Wait(Wait::for_a_call(reason, at_the_latest))
    }

    /// The stricter of the two, or the first if they are alike.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Stop(_), _) | (_, Self::Start) => self,
            (Self::Wait(own), Self::Wait(next)) if own.until >= next.until => self,
            _ => other,
        }
    }
}

impl Reaction {
    #[inline]
    pub fn and(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (first, second) {
            (Some(Self::PauseUntil(a)), Some(Self::PauseUntil(b))) => {
                Some(Self::PauseUntil(a.max(b)))
            }
            (_, Some(Self::Stop(_))) if !matches!(first, Some(Self::Stop(_))) => second,
            (Some(Self::Stop(_) | Self::Down { .. }), _) | (_, None) => first,
            _ => second,
        }
    }
}

#[cfg(test)]
pub mod testing {
    use super::*;

    pub const MAX_WAIT: Millis = 300_000.0;

    pub fn at(now: Millis, in_flight: u32) -> View {
        View {
            now: Instant(now),
            lane: Lane::Request,
            in_flight,
            cap: 256,
            ceiling_gap: 0.0,
            max_wait: MAX_WAIT,
        }
    }

    pub fn seen(signal: Signal, sent: Ticket, view: &View) -> Observation<'static> {
        let latency = view.now - sent.sent_at;
        Observation {
            sent,
            latency,
            is_direct: true,
            signal,
            wait: None,
            published: &[],
            wall_clock: 0.0,
        }
    }

    /// When the gate would let an ordinary call start.
    pub fn opens_at(gate: &mut impl Gate, view: View) -> Millis {
        match gate.admit(&view, &Candidate::default()) {
            Admission::Start => view.now.0,
            Admission::Wait(wait) => wait.until.0,
            Admission::Stop(failure) => panic!("stopped with {failure:?}"),
        }
    }
}
