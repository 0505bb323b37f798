//! Calls in order of arrival, linked through the calls so that any can leave at no cost.

use super::Calls;
use crate::ids::{CallId, FlowId};

const END: CallId = CallId(u32::MAX);
/// Bounds the cost of finding a call's place.
const MOST_PASSED: u32 = 256;

/// A call's neighbours in the one list that it is in, and its flow if that list is a queue's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    previous: CallId,
    next: CallId,
    pub(super) flow: FlowId,
    /// That flow counts it as ahead of the calls that arrive.
    pub(super) is_accepted: bool,
}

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

    #[inline]
    pub fn first(&self) -> Option<CallId> {
        (self.len > 0).then_some(self.first)
    }

    pub fn iter<'a>(&self, calls: &'a Calls) -> impl Iterator<Item = CallId> + use<'a> {
        std::iter::successors(self.first(), |&id| Some(calls[id].link.next).filter(|&it| it != END))
    }

    pub fn last(&self) -> Option<CallId> {
        (self.len > 0).then_some(self.last)
    }

    #[inline]
    pub fn set_member(&mut self, calls: &mut Calls, id: CallId, is_member: bool) {
        if is_member { self.insert(calls, id, self.last, END) } else { self.remove(calls, id) }
    }

    /// Adds the call ahead of those whose commitments are due later than its own.
    pub fn add_by_deadline(&mut self, calls: &mut Calls, id: CallId) {
        let due = |id: CallId| calls[id].commitment.as_ref().map(|it| it.deadline);
        let (mut previous, mut next) = (self.last, END);
        for _ in 0..MOST_PASSED {
            if previous == END || due(previous) <= due(id) {
                break;
            }
            (previous, next) = (calls[previous].link.previous, previous);
        }
        self.insert(calls, id, previous, next);
    }

    #[inline]
    fn insert(&mut self, calls: &mut Calls, id: CallId, previous: CallId, next: CallId) {
        let link = &mut calls[id].link;
        (link.previous, link.next) = (previous, next);
        match previous {
            END => self.first = id,
            _ => calls[previous].link.next = id,
        }
        match next {
            END => self.last = id,
            _ => calls[next].link.previous = id,
        }
        self.len += 1;
    }

    #[inline]
    fn remove(&mut self, calls: &mut Calls, id: CallId) {
        let Link { previous, next, .. } = calls[id].link;
        match previous {
            END => self.first = next,
            _ => calls[previous].link.next = next,
        }
        match next {
            END => self.last = previous,
            _ => calls[next].link.previous = previous,
        }
        self.len -= 1;
    }
}
