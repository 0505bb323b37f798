//! One lane's calls in one scope.

use crate::gate::Wait;
use crate::ids::CallId;
use crate::pace::Pace;
use crate::retry::Faring;
use crate::schedule::{Calls, List, Queue, Service, SlotCount, Track};

#[derive(Debug, Default)]
pub struct Line {
    pub queue: Queue,
    pub entitled: Queue,
    /// A queued call from far ahead in its batch, which goes before the others.
    pub scout: Option<CallId>,
    pub backing_off: List,
    /// With those of the scope's guests.
    pub slots: SlotCount,
    /// Why the gates last held its next call back, until they are asked again.
    pub wait: Option<Wait>,
    /// `None` while it is the configured one.
    pub reported_pace: Option<Pace>,
    /// Of its attempts, by what they have shown of the provider.
    pub served: u64,
    pub refused: u64,
    pub failed: u64,
    pub failures_in_a_row: u32,
    /// The serial that was next when a call was last served.
    pub served_before: u32,
    pub service: Service,
    pub faring: Faring,
    /// Its place in the ledger, once it has had a call.
    pub row: Option<usize>,
    in_flight: u32,
    started: u32,
}

impl Line {
    /// Who is first on a track.
    #[inline]
    pub fn next(&self, track: Track) -> Option<CallId> {
        match track {
            Track::Open => self.scout.or(self.queue.first()),
            Track::Entitled => self.entitled.first(),
        }
    }

    /// The call to try next. While nothing has been served since a retry failed, an untried call
    /// says more of the provider, unless that named a wait. The tests of an outage take turns: the last untried call, in case
    /// the first are bad, then the first, and then a retry, in case every call fails once.
    #[inline]
    pub fn choose(&self, track: Track, calls: &Calls, is_testing: bool) -> Option<CallId> {
        let first = self.next(track)?;
        let attempts = &calls[first].attempts;
        let other = match self.started % 3 {
            _ if track == Track::Entitled => None,
            0 if is_testing => self.scout.or(self.queue.last()),
            2 if is_testing => self.queue.first(),
            _ if attempts.tries() == 0 || calls[first].goes_first => None,
            _ if attempts.blame.was_told_to_wait() => None,
            _ if self.faring.has_served_since(&attempts.blame) => None,
            _ => self.queue.first_fresh(),
        };
        other.or(Some(first))
    }

    pub fn any_waiting(&self) -> Option<CallId> {
        self.next(Track::Entitled).or(self.next(Track::Open)).or(self.backing_off.first())
    }

    pub fn waiting(&self) -> u32 {
        self.queue.len() + self.entitled.len() + self.backing_off.len()
    }

    pub fn is_used(&self) -> bool {
        self.started > 0 || self.waiting() > 0
    }

    #[inline]
    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// The calls in flight that have been sent since any was served.
    pub fn unproven(&self) -> u32 {
        self.started.wrapping_sub(self.served_before).min(self.in_flight)
    }

    pub fn next_serial(&self) -> u32 {
        self.started
    }

    /// Returns the call's serial.
    #[inline]
    pub(super) fn enter_flight(&mut self) -> u32 {
        self.in_flight += 1;
        let serial = self.started;
        self.started = serial.wrapping_add(1);
        serial
    }

    #[inline]
    pub fn leave_flight(&mut self) {
        self.in_flight -= 1;
    }
}
