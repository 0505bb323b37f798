//! Recent calls in the order they were sent, less those that were refused.
//!
//! Look-ups are not inlined: estimators make so many that the copies would swell the wasm.

use crate::attempt::{Ticket, precedes};
use crate::time::{Instant, Millis};
use std::collections::VecDeque;

/// Enough to replay a window of this many calls, in 192 KB. Larger ones are paced evenly.
const REMEMBERED: usize = 8192;

/// A call that goes within this long of another's start or answer was waiting to go.
const PROMPT: Millis = 300.0;

/// A call's place among all those not refused, counting from the first ever.
pub type Place = u64;

#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub at: Instant,
    /// Counts refused calls too, so it stays the same when an earlier call is struck out.
    pub serial: u32,
    /// Tokens, as estimated before any calibration.
    pub size: f32,
    pub input: f32,
    /// The other calls that were in flight.
    pub beside: u16,
}

#[derive(Debug, Default)]
pub struct History {
    calls: VecDeque<Sent>,
    forgotten: Place,
    next_serial: u32,
    /// When a call was last sent or answered, and for each of the last eight whether it went
    /// soon after that.
    pub active_at: Instant,
    were_prompt: u8,
    /// As the scope has last shown them.
    pub in_flight: u32,
    pub cap: u32,
    /// The time per call that the configured ceilings allow. Zero if there are none.
    pub ceiling_gap: Millis,
}

impl History {
    #[inline]
    pub fn push(&mut self, &Ticket { sent_at: at, serial, size, input, beside, .. }: &Ticket) {
        match self.calls.len() {
            0 => self.calls.reserve(16),
            REMEMBERED => {
                self.calls.pop_front();
                self.forgotten += 1;
            }
            _ => {}
        }
        self.next_serial = serial.wrapping_add(1);
        let prompt = PROMPT.max(2.0 * self.ceiling_gap);
        self.were_prompt = self.were_prompt << 1 | u8::from(at < self.active_at + prompt);
        self.active_at = at;
        let beside = beside.min(u16::MAX.into()) as u16;
        self.calls.push_back(Sent { at, serial, size, input, beside });
    }

    pub fn strike_out(&mut self, serial: u32) {
        let index = (self.place_of(serial) - self.forgotten) as usize;
        if self.calls.get(index).is_some_and(|call| call.serial == serial) {
            self.calls.remove(index);
        }
    }

    #[inline]
    pub fn on_answer(&mut self, now: Instant) {
        self.active_at = now;
    }

    /// Whether calls are going as fast as they are let, and not trickling in.
    pub fn is_pressing(&self) -> bool {
        2 * self.were_prompt.count_ones() >= self.next_serial.min(u8::BITS)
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

    /// Calls accepted per millisecond, over the latest `calls` and up to `until`.
    pub fn goodput(&self, calls: Place, until: Instant) -> f64 {
        calls as f64 / (until - self.time(self.end().wrapping_sub(calls)))
    }

    /// The place of the first call since a silence of `silence`, among those before `end`.
    pub fn burst_start(&self, end: Place, silence: Millis) -> Place {
        let mut calls = self.between(0, end).rev();
        let first =
            calls.find(|&(place, call)| call.at - self.time(place.wrapping_sub(1)) > silence);
        first.map_or(end, |(place, _)| place)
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
