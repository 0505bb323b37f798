//! What an attempt knows of the calls that it has submitted.

use super::Calls;
use crate::attempt::{Cost, Ticket};
use crate::ids::{CallId, ScopeKey};
use crate::protocol::{Lane, PerLane};
use crate::retry::Children;
use crate::time::Millis;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A worker that takes this long to come to its first call has done real work on the way.
pub const SLOW: Millis = 100.0;
/// A worker seldom uses more than two or three scopes.
const MOST_SCOPES: usize = 8;

/// One attempt of a call. Children may outlive it, and its id may be used again.
#[derive(Clone, Copy, Debug)]
pub struct Parent {
    pub id: CallId,
    pub serial: u64,
}

/// What a child is doing, as its parent has counted it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub is_at_work: bool,
    /// It, or one of its own descendants, has yet to start an attempt.
    pub is_waiting: bool,
    /// It may wait for long, and for reasons that other calls do not share.
    pub is_held: bool,
}

/// The request that a task's reported usage describes.
#[derive(Clone, Copy, Debug)]
pub struct SentRequest {
    pub scope: ScopeKey,
    pub ticket: Ticket,
    pub cost: Cost,
}

#[derive(Debug, Default)]
pub struct Family {
    serial: u64,
    at_work: PerLane<u32>,
    waiting: u32,
    held: u32,
    /// Its queued children in its own lane.
    pub queued: QueuedChildren,
    /// One of them is [`Entitled`](super::Phase::Entitled) to its slot.
    pub has_heir: bool,
    /// The scope of the child that was last held, and the one that it is counted as parked on.
    pub held_on: ScopeKey,
    pub parked_on: ScopeKey,
    /// A call inside it has succeeded, so a crash would lose work; and whether so when it was parked.
    pub holds_results: bool,
    pub parked_with_results: bool,
    /// Its batch has stopped and it holds no results, so the calls that it submits fail unsent.
    pub is_dismissed: bool,
    /// The scopes that its descendants have used.
    scopes: Vec<ScopeKey>,
    /// What is left of its deadline while that stands still.
    pub time_left: Millis,
    /// It, or a call inside it, has made a request through this limiter.
    pub has_made_requests: bool,
    pub last_request: Option<SentRequest>,
    pub children: Children,
}

impl Family {
    pub fn new(serial: u64, holds_results: bool) -> Self {
        Self { serial, holds_results, ..Self::default() }
    }

    pub fn as_parent(&self, id: CallId) -> Parent {
        Parent { id, serial: self.serial }
    }

    pub fn is_of(&self, parent: Parent) -> bool {
        self.serial == parent.serial
    }

    /// The only way in which the counts change.
    pub fn recount(&mut self, lane: Lane, was: Standing, is: Standing) {
        let step = |count: &mut u32, was: bool, is: bool| {
            *count = *count + u32::from(is) - u32::from(was);
        };
        step(&mut self.at_work[lane], was.is_at_work, is.is_at_work);
        step(&mut self.waiting, was.is_waiting, is.is_waiting);
        step(&mut self.held, was.is_held, is.is_held);
    }

    pub fn has_at_work(&self, lane: Lane) -> bool {
        self.at_work[lane] > 0
    }

    pub fn has_any_at_work(&self) -> bool {
        self.at_work.0 != [0, 0]
    }

    pub fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Nothing is being done for it, and that may last.
    pub fn is_held_up(&self) -> bool {
        self.held > 0 && !self.has_any_at_work()
    }

    pub fn counts(&self) -> [u32; 4] {
        let [tasks, requests] = self.at_work.0;
        [tasks, requests, self.waiting, self.held]
    }

    pub fn scopes(&self) -> &[ScopeKey] {
        &self.scopes
    }

    pub fn note_scope(&mut self, scope: ScopeKey) {
        if self.scopes.len() < MOST_SCOPES && !self.scopes.contains(&scope) {
            self.scopes.push(scope);
        }
    }
}

/// By priority, then by arrival. A child that has left the queue is dropped when it is next met.
#[derive(Debug, Default)]
pub struct QueuedChildren {
    heap: BinaryHeap<(i64, Reverse<u64>, CallId)>,
    len_after_sweep: usize,
}

impl QueuedChildren {
    pub fn is_empty(&self) -> bool {
        self.heap.is_empty()
    }

    pub fn push(&mut self, calls: &Calls, id: CallId) {
        if self.heap.len() > 2 * self.len_after_sweep + 16 {
            self.heap.retain(|&(_, turn, id)| calls.is_queued_as(id, turn.0));
            self.len_after_sweep = self.heap.len();
        }
        // The bits of a float sort as it does, once those of a negative one are flipped.
        let bits = (calls[id].terms.priority + 0.0).to_bits().cast_signed();
        let priority = if bits < 0 { bits ^ i64::MAX } else { bits };
        self.heap.push((priority, Reverse(calls[id].turn), id));
    }

    pub fn pop(&mut self, calls: &Calls) -> Option<CallId> {
        std::iter::from_fn(|| self.heap.pop())
            .find(|&(_, turn, id)| calls.is_queued_as(id, turn.0))
            .map(|(.., id)| id)
    }
}
