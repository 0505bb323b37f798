//! Recent calls in the order they were sent, less those that were refused.
//!
//! Look-ups are not inlined: estimators make so many that the copies would swell the wasm.

use crate::attempt::{Ticket, precedes};
use crate::time::Instant;
use std::collections::VecDeque;

/// A call's place among all those not refused, counting from the first ever.
pub type Place = u64;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: Instant,
    /// Counts refused calls too, so it stays the same when an earlier call is struck out.
    pub serial: u32,
    /// Tokens, as estimated before any calibration.
    pub size: f32,
    pub input: f32,
    /// The other calls that were in flight.
    pub beside: u32,
}

#[derive(Debug, Default)]
pub struct History {
    calls: VecDeque<Call>,
    forgotten: Place,
    /// As the scope has last shown them.
    pub in_flight: u32,
}

impl History {
    /// Keeps the calls in flight and so many more. Returns one that it has no room for.
    #[inline]
    pub fn push(&mut self, ticket: &Ticket, kept: usize) -> Option<Call> {
        let &Ticket { sent_at: at, serial, size, input, beside, .. } = ticket;
        let is_full = self.calls.len() >= kept + beside as usize;
        let dropped = self.calls.pop_front_if(|_| is_full);
        self.forgotten += Place::from(is_full);
        self.calls.push_back(Call { at, serial, size, input, beside });
        dropped
    }

    pub fn strike_out(&mut self, serial: u32) {
        let index = (self.place_of(serial) - self.forgotten) as usize;
        if self.calls.get(index).is_some_and(|call| call.serial == serial) {
            self.calls.remove(index);
        }
    }

    /// The place of the next call.
    pub fn end(&self) -> Place {
        self.forgotten + self.calls.len() as Place
    }

    /// The place of the first call that was sent as `serial` or later.
    #[inline(never)]
    pub fn place_of(&self, serial: u32) -> Place {
        self.forgotten + index_of(&self.calls, serial) as Place
    }

    #[inline(never)]
    pub fn sent_since(&self, at: Instant) -> f64 {
        (self.calls.len() - self.calls.partition_point(|call| call.at < at)) as f64
    }

    #[inline(never)]
    pub fn get(&self, place: Place) -> Option<Call> {
        self.calls.get(usize::try_from(place.checked_sub(self.forgotten)?).ok()?).copied()
    }

    /// The remembered calls from `from` up to, but not including, `to`.
    pub fn between(
        &self,
        from: Place,
        to: Place,
    ) -> impl DoubleEndedIterator<Item = (Place, Call)> {
        (from.max(self.forgotten)..to).filter_map(|place| Some((place, self.get(place)?)))
    }
}

fn index_of(calls: &VecDeque<Call>, serial: u32) -> usize {
    calls.partition_point(|call| precedes(call.serial, serial))
}
