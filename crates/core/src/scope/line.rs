//! One lane's calls in one scope.

use crate::gate::{Tester, Wait};
use crate::ids::CallId;
use crate::pace::Pace;
use crate::retry::Attempts;
use crate::schedule::{List, Queue, Service, SlotCount, Track};

#[derive(Debug, Default)]
pub struct Line {
    pub queue: Queue,
    pub entitled: Queue,
    /// A queued call from far ahead in its batch, which goes before the others.
    pub scout: Option<CallId>,
    /// Retries that let fresh calls go first. Those on their last attempt let these go first too.
    pub yielding: List,
    pub yielding_last: List,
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
    /// The serial that was next when a call was last served.
    pub served_before: u32,
    pub service: Service,
    /// Its place in the ledger, once it has had a call.
    pub row: Option<usize>,
    in_flight: u32,
    started: u32,
}

impl Line {
    /// Who goes next on a track.
    #[inline]
    pub fn next(&self, track: Track) -> Option<CallId> {
        match track {
            Track::Open => self.scout.or(self.queue.first()).or_else(|| self.next_yielding()),
            Track::Entitled => self.entitled.first(),
        }
    }

    #[inline]
    pub fn next_yielding(&self) -> Option<CallId> {
        self.yielding.first().or(self.yielding_last.first())
    }

    pub fn find(&self, tester: Tester) -> Option<CallId> {
        match tester {
            Tester::Next => None,
            Tester::FarAhead | Tester::Furthest => self.scout.or(self.queue.last()),
            Tester::Retry => self.yielding.first(),
            Tester::LastAttempt => self.yielding_last.first().or(self.yielding.first()),
        }
    }

    pub fn any_waiting(&self) -> Option<CallId> {
        self.next(Track::Entitled).or(self.next(Track::Open)).or(self.backing_off.first())
    }

    pub fn waiting(&self) -> u32 {
        let resting = self.yielding.len() + self.yielding_last.len() + self.backing_off.len();
        self.queue.len() + self.entitled.len() + resting
    }

    /// How many tests the calls here can afford, going by the one that is next. Nothing is saved for
    /// one or two calls, whose failures may well be their own, nor while fresh calls fill the cap,
    /// as more are likely to be behind them.
    #[inline]
    pub fn spare_attempts(&self, next: &Attempts, cap: u32) -> u32 {
        let (calls, is_fresh) = (self.waiting() + self.in_flight, next.made() == 0);
        if calls <= 2 || (is_fresh && calls + 2 >= cap) || (!is_fresh && self.queue.len() > 0) {
            return u32::MAX;
        }
        // A retry has used one more attempt than a fresh call.
        let retries =
            next.spare().saturating_sub(is_fresh.into()).saturating_mul(self.yielding.len());
        retries.saturating_add(next.spare().saturating_mul(self.queue.len())).max(next.spare())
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
