//! What the replicas of one pace say to each other.

use crate::attempt::Ticket;
use crate::pace::{Feedback, Lesson, Pacer};
use crate::time::{Instant, Millis};
use crate::wire::Wire;

/// Each has the time `at` of its [`Note`](crate::fleet::Note), and is stored as that is.
/// `is_last_attempt` and `is_safe` are always false, and only keep their places in the stored form.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub enum PaceNews {
    /// The sender leads until `at`. A bid counts only if nobody else does.
    /// The lesson is for replicas that have come too late to learn it.
    Lead {
        is_bid: bool,
        lesson: Option<Lesson>,
    },
    /// The pace holds nobody back, and each replica may go by itself again.
    Free,
    /// Before it took turns, the sender had so many calls accepted in the `span` up to `at`.
    /// The last second's are counted apart, as they show the speed that met the limit.
    Accepted {
        calls: f64,
        span: Millis,
        is_recent: bool,
    },
    /// Before it took turns, its call of `at` was refused.
    Stopped {
        refusal: Refusal,
    },
    /// It has a use for so many turns from number `from` on.
    Want {
        turns: u32,
        from: u32,
        is_last_attempt: bool,
    },
    /// Replica `to` may start a call `at`.
    /// The leader waits to hear what becomes of a test.
    Turn {
        number: u32,
        to: u32,
        is_safe: bool,
        is_test: bool,
    },
    /// The call of a test was accepted.
    Passed {
        number: u32,
        is_last_attempt: bool,
    },
    /// The call of a turn was sent `at`, and refused.
    Refused {
        number: u32,
        refusal: Refusal,
    },
    Unused {
        number: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Refusal {
    /// How long it took to come.
    pub latency: Millis,
    pub wait: Option<Millis>,
    pub is_overload: bool,
    pub is_retry: bool,
    pub is_last_attempt: bool,
}

impl Refusal {
    /// `None` unless the answer is one.
    pub fn of(sent: &Ticket, latency: Millis, feedback: Feedback) -> Option<Self> {
        let (wait, is_overload) = match feedback {
            Feedback::Refused { wait } => (wait, false),
            Feedback::Overloaded => (None, true),
            Feedback::Accepted | Feedback::Ignored => return None,
        };
        Some(Self { latency, wait, is_overload, is_retry: sent.is_retry, is_last_attempt: false })
    }

    /// `booked_until` is the time up to which turns are already given.
    pub fn teach(self, pacer: &mut Pacer, serial: u32, sent_at: Instant, booked_until: Instant) {
        let Self { latency, wait, is_overload, is_retry, .. } = self;
        let ticket = Ticket { sent_at, serial, is_retry, ..Ticket::default() };
        let feedback = if is_overload { Feedback::Overloaded } else { Feedback::Refused { wait } };
        // A hint counts from its answer, but a pause of the pacer's own from when it can begin.
        let at = (sent_at + latency).max(if wait.is_none() { booked_until } else { sent_at });
        pacer.refuse_turn(at, ticket, feedback, (booked_until - at).max(0.0));
    }
}
