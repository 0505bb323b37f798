//! Recent calls in the order they were sent, with those that were refused kept apart.
//!
//! Look-ups are not inlined: estimators make so many that the copies would swell the wasm.

use crate::attempt::{Ticket, precedes};
use crate::time::Instant;
use std::collections::VecDeque;

/// Enough to replay a window of this many calls, in 128 KB. Larger ones are paced evenly.
const REMEMBERED: usize = 8192;

/// A call's place among all those not refused, counting from the first ever.
pub type Place = u64;

#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub at: Instant,
    /// Counts refused calls too, so it stays the same when an earlier call is struck out.
    pub serial: u32,
    /// Tokens, as estimated before any calibration.
    pub size: f32,
}

#[derive(Debug, Default)]
pub struct History {
    calls: VecDeque<Sent>,
    refused: VecDeque<Sent>,
    forgotten: Place,
    next_serial: u32,
    pub in_flight: u32,
}

impl History {
    #[inline]
    pub fn push(&mut self, &Ticket { sent_at: at, serial, size, .. }: &Ticket) {
        match self.calls.len() {
            0 => self.calls.reserve(16),
            REMEMBERED => {
                self.calls.pop_front();
                self.forgotten += 1;
            }
            _ => {}
        }
        self.next_serial = serial.wrapping_add(1);
        self.calls.push_back(Sent { at, serial, size });
    }

    pub fn strike_out(&mut self, serial: u32) {
        let index = (self.place_of(serial) - self.forgotten) as usize;
        let Some(call) = self.calls.get(index).copied().filter(|it| it.serial == serial) else {
            return;
        };
        self.calls.remove(index);
        if self.refused.len() == REMEMBERED {
            self.refused.pop_front();
        }
        self.refused.insert(index_of(&self.refused, serial), call);
    }

    pub fn next_serial(&self) -> u32 {
        self.next_serial
    }

    /// The place of the oldest call remembered.
    pub fn start(&self) -> Place {
        self.forgotten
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
    pub fn get(&self, place: Place) -> Option<Sent> {
        self.calls.get(usize::try_from(place.checked_sub(self.forgotten)?).ok()?).copied()
    }

    /// A call that is forgotten, or not yet made, holds nothing back.
    #[inline(never)]
    pub fn time(&self, place: Place) -> Instant {
        self.get(place).map_or(Instant::LONG_AGO, |call| call.at)
    }

    /// When a call was sent, whether or not it was refused.
    pub fn time_of(&self, serial: u32) -> Instant {
        let find = |calls: &VecDeque<Sent>| {
            calls.get(index_of(calls, serial)).filter(|it| it.serial == serial).map(|it| it.at)
        };
        find(&self.calls).or_else(|| find(&self.refused)).unwrap_or(Instant::LONG_AGO)
    }

    #[inline(never)]
    pub fn last_sent(&self) -> Instant {
        self.calls.back().map_or(Instant::LONG_AGO, |call| call.at)
    }

    /// The remembered calls from `from` up to, but not including, `to`.
    pub fn between(
        &self,
        from: Place,
        to: Place,
    ) -> impl DoubleEndedIterator<Item = (Place, Sent)> {
        (from.max(self.forgotten)..to).filter_map(|place| Some((place, self.get(place)?)))
    }
}

fn index_of(calls: &VecDeque<Sent>, serial: u32) -> usize {
    calls.partition_point(|call| precedes(call.serial, serial))
}
