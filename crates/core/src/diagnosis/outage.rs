//! Keeps the record of trouble that has had no success since, to report it and to give up on it.
//! When to test the provider is the inquiry's to say.

use crate::attempt::Ticket;
use crate::classify::Signal;
use crate::gate::Observation;
use crate::protocol::FailureCode;
use crate::retry::MANY_CALLS;
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// How long 401s may go on before the key is taken to be bad. A token that has only expired can be
/// replaced in that time.
const KEY_PATIENCE: Millis = 2.0 * SECOND;
/// With no failure for this long, the next is a new outage.
const MEMORY: Millis = 2.0 * MINUTE;

#[derive(Clone, Copy, Debug)]
pub struct Outage {
    /// When the first call that failed was sent, and when that was known.
    first_sent_at: Instant,
    since: Instant,
    /// How the latest call failed, since when all have failed so, and when.
    pub signal: Signal,
    alike_since: Instant,
    failed_at: Instant,
    /// The different calls that have failed.
    calls: u32,
}

impl Outage {
    pub fn new(now: Instant, sent: &Ticket, signal: Signal) -> Self {
        Self {
            first_sent_at: sent.sent_at,
            since: now,
            signal,
            alike_since: now,
            failed_at: now,
            calls: 0,
        }
    }

    /// Says what to stop the scope with, if it has waited long enough.
    pub fn on_failed(
        &mut self,
        now: Instant,
        &Observation { sent, signal, wait, .. }: &Observation,
        max_wait: Millis,
    ) -> Option<FailureCode> {
        if std::mem::replace(&mut self.signal, signal) != signal {
            self.alike_since = now;
        }
        self.calls += u32::from(!sent.is_retry);
        self.failed_at = now;
        let (code, due) = match signal {
            Signal::Unauthorized => (FailureCode::Unauthorized, self.alike_since + KEY_PATIENCE),
            Signal::Refused => (FailureCode::WaitTooLong, self.since + max_wait),
            _ => (FailureCode::Unavailable, self.since + max_wait),
        };
        // A provider that names a wait speaks of itself, however few calls it has refused.
        ((self.is_widespread() || wait.is_some()) && now >= due).then_some(code)
    }

    pub fn age(&self, now: Instant) -> Millis {
        now - self.since
    }

    pub fn is_ended_by(&self, sent_at: Instant) -> bool {
        sent_at >= self.first_sent_at
    }

    /// A machine that has slept through an outage knows nothing of it.
    pub fn is_stale(&self, now: Instant) -> bool {
        now > self.failed_at + MEMORY
    }

    /// A few calls that fail may only be bad ones.
    pub fn is_widespread(&self) -> bool {
        self.calls >= MANY_CALLS
    }

    /// When the last test is due, before the scope is given up on.
    pub fn deadline(&self, max_wait: Millis) -> Instant {
        self.since + max_wait
    }
}
