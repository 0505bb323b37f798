//! One lane's calls in one scope.

use crate::gate::Wait;
use crate::ids::CallId;
use crate::pace::Pace;
use crate::schedule::{List, Queue, SlotCount, Track};

#[derive(Debug, Default)]
pub struct Line {
    pub queue: Queue,
    pub entitled: Queue,
    pub yielding: List,
    pub backing_off: List,
    pub slots: SlotCount,
    /// Why the gates last held its next call back, until they are asked again.
    pub wait: Option<Wait>,
    /// `None` while it is the configured one.
    pub reported_pace: Option<Pace>,
    in_flight: u32,
    started: u32,
}

impl Line {
    /// Who goes next on a track.
    #[inline]
    pub fn next(&self, track: Track) -> Option<CallId> {
        match track {
            Track::Open => self.queue.first().or(self.yielding.first()),
            Track::Entitled => self.entitled.first(),
        }
    }

    pub fn any_waiting(&self) -> Option<CallId> {
        self.next(Track::Entitled).or(self.next(Track::Open)).or(self.backing_off.first())
    }

    pub fn waiting(&self) -> u32 {
        self.queue.len() + self.entitled.len() + self.yielding.len() + self.backing_off.len()
    }

    pub fn is_used(&self) -> bool {
        self.started > 0 || self.waiting() > 0
    }

    #[inline]
    pub fn in_flight(&self) -> u32 {
        self.in_flight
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
