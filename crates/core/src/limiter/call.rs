//! One call, from its submission until its work is over.

use super::ceilings::Receipt;
use super::family::{Family, Parent};
use super::retry::Repeat;
use super::{BatchId, CallId, Lane};
use crate::classify::Kind;
use crate::pace::{Cost, Ticket};
use crate::time::{Instant, Millis};
use std::ops::{Index, IndexMut};
use std::rc::Rc;

/// An [`Order`](super::Order), resolved once and shared by its calls.
#[derive(Debug)]
pub struct Terms {
    pub lane: Lane,
    pub scope: u32,
    /// Who takes turns with whom: the tenant, else the batch, else everyone else.
    pub share: u64,
    pub priority: f64,
    pub cost: Cost,
    pub batch: Option<BatchId>,
    pub parent: Option<Parent>,
    pub timeout: Millis,
    pub total_timeout: Millis,
    pub idle_timeout: Millis,
    pub max_attempts: u32,
    pub repeat: Repeat,
    pub lingers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Between two of the other phases, within one event.
    Moving,
    Queued,
    /// Refused before, so it lets calls with more attempts to spare test the limit.
    Spared,
    BackingOff,
    /// On its last attempt, which waits for the rest of its batch.
    Held,
    Running,
    /// Timed out, and to be retried once the attempt settles.
    Expired,
    /// Finished, but the attempt has not settled.
    Abandoned,
    /// Finished, but its body is still arriving or its record is being written.
    Lingering,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    None,
    Taken,
    Lent,
    /// Held by an attempt that has ignored its signal for too long.
    Overdue,
}

#[derive(Debug)]
pub struct Call {
    pub terms: Rc<Terms>,
    pub phase: Phase,
    pub slot: Slot,
    pub attempts: u32,
    /// Of the last attempt that ended.
    pub kind: Kind,
    /// When the phase runs out.
    pub deadline: Instant,
    pub total_deadline: Instant,
    /// When the running attempt started, or when the next one may.
    pub attempt_at: Instant,
    pub ticket: Ticket,
    pub receipt: Receipt,
    pub family: Option<Box<Family>>,
    /// Its neighbours in a [`List`], and its flow while queued.
    pub previous: CallId,
    pub next: CallId,
    pub flow: u32,
    /// Counted in its scope's calls in flight.
    pub in_flight: bool,
    pub withdrawn: bool,
    /// The fleet has been paused for its last attempt.
    pub has_room: bool,
    pub has_full_body: bool,
    /// Its answer looks like a refusal and is still being read.
    pub glimpsed: bool,
    /// Held or spared for as long as it may be.
    pub held_too_long: bool,
    /// Counted by its parent as waiting, and as using the parent's slot.
    pub waits: bool,
    pub borrows: bool,
}

impl Call {
    pub fn new(terms: Rc<Terms>, now: Instant) -> Self {
        Self {
            total_deadline: now + terms.total_timeout,
            terms,
            phase: Phase::Moving,
            slot: Slot::None,
            attempts: 0,
            kind: Kind::Ok,
            deadline: Instant::NEVER,
            attempt_at: now,
            ticket: Ticket::default(),
            receipt: Receipt::default(),
            family: None,
            previous: END,
            next: END,
            flow: 0,
            in_flight: false,
            withdrawn: false,
            has_room: false,
            has_full_body: false,
            glimpsed: false,
            held_too_long: false,
            waits: false,
            borrows: false,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Spared | Phase::BackingOff | Phase::Held)
    }

    /// It has just been refused, and one more refusal would lose it.
    pub fn is_on_last_chance(&self) -> bool {
        self.kind == Kind::Throttled && self.attempts + 1 == self.terms.max_attempts
    }

    pub fn is_on_last_retry(&self) -> bool {
        self.attempts > 0 && self.attempts + 1 == self.terms.max_attempts
    }

    /// A refusal would lose it, or put it off to the end of its batch.
    pub fn shuns_probes(&self) -> bool {
        let is_at_stake = self.is_on_last_retry() || self.terms.batch.is_some();
        self.attempts > 0 && is_at_stake && !self.held_too_long
    }
}

#[derive(Debug, Default)]
pub struct Calls {
    entries: Vec<Option<Call>>,
    len: u32,
}

impl Calls {
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Every id that may be in use.
    pub fn ids(&self) -> std::ops::Range<CallId> {
        0..self.entries.len() as CallId
    }

    #[inline]
    pub fn get(&self, id: CallId) -> Option<&Call> {
        self.entries.get(id as usize)?.as_ref()
    }

    #[inline]
    pub fn phase(&self, id: CallId) -> Option<Phase> {
        self.get(id).map(|call| call.phase)
    }

    #[inline]
    pub fn insert(&mut self, id: CallId, call: Call) {
        if self.entries.len() <= id as usize {
            self.entries.resize_with(id as usize + 1, || None);
        }
        self.entries[id as usize] = Some(call);
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, id: CallId) {
        self.entries[id as usize] = None;
        self.len -= 1;
    }
}

impl Index<CallId> for Calls {
    type Output = Call;

    #[inline]
    fn index(&self, id: CallId) -> &Call {
        self.get(id).expect("a known call")
    }
}

impl IndexMut<CallId> for Calls {
    #[inline]
    fn index_mut(&mut self, id: CallId) -> &mut Call {
        self.entries[id as usize].as_mut().expect("a known call")
    }
}

const END: CallId = CallId::MAX;

/// Calls in order of arrival, linked through the calls so that any can leave at no cost.
#[derive(Clone, Copy, Debug)]
pub struct List {
    first: CallId,
    last: CallId,
    len: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { first: END, last: END, len: 0 }
    }
}

impl List {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn first(&self) -> Option<CallId> {
        (self.len > 0).then_some(self.first)
    }

    #[inline]
    pub fn push(&mut self, calls: &mut Calls, id: CallId) {
        let call = &mut calls[id];
        (call.previous, call.next) = (self.last, END);
        match self.last {
            END => self.first = id,
            last => calls[last].next = id,
        }
        self.last = id;
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, calls: &mut Calls, id: CallId) {
        let Call { previous, next, .. } = calls[id];
        match previous {
            END => self.first = next,
            _ => calls[previous].next = next,
        }
        match next {
            END => self.last = previous,
            _ => calls[next].previous = previous,
        }
        self.len -= 1;
    }
}
