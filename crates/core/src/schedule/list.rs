//! Calls in order of arrival, linked through the calls so that any can leave at no cost.

use super::Calls;
use crate::ids::{CallId, FlowId};

const END: CallId = CallId(u32::MAX);

/// A call's neighbours in the one list that it is in, and its flow if that list is a queue's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    previous: CallId,
    next: CallId,
    pub(super) flow: FlowId,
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

    pub fn last(&self) -> Option<CallId> {
        (self.len > 0).then_some(self.last)
    }

    #[inline]
    pub fn set_member(&mut self, calls: &mut Calls, id: CallId, is_member: bool) {
        if is_member { self.push(calls, id) } else { self.remove(calls, id) }
    }

    #[inline]
    fn push(&mut self, calls: &mut Calls, id: CallId) {
        let link = &mut calls[id].link;
        (link.previous, link.next) = (self.last, END);
        match self.last {
            END => self.first = id,
            last => calls[last].link.next = id,
        }
        self.last = id;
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
