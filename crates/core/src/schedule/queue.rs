//! Who goes next in a scope: the highest priority, then each share in turn, then by arrival.

use super::{Call, Calls, List};
use crate::collections::{Heap, Rank, Table, scatter};
use crate::ids::{CallId, FlowId};

/// The waiting calls of one share at one priority.
#[derive(Debug, Default)]
struct Flow {
    /// Nested calls go first, so that work that has begun ends before more begins.
    nested: List,
    others: List,
}

#[derive(Debug, Default)]
pub struct Queue {
    flows: Table<FlowId, Flow>,
    order: Heap<FlowId>,
    turn: u64,
    /// The flow last added to. It is kept while empty, as a batch refills it after every start.
    recent: Option<(u64, FlowId)>,
    len: u32,
}

impl Queue {
    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub fn first(&self) -> Option<CallId> {
        self.flows[self.order.first()?.1].first()
    }

    /// The latest call of the share whose turn it is.
    pub fn last(&self) -> Option<CallId> {
        self.flows[self.order.first()?.1].last()
    }

    #[inline]
    pub fn set_member(&mut self, calls: &mut Calls, id: CallId, is_member: bool) {
        if is_member { self.push(calls, id) } else { self.remove(calls, id) }
    }

    #[inline]
    fn push(&mut self, calls: &mut Calls, id: CallId) {
        let terms = &calls[id].terms;
        let priority = terms.priority;
        let flow = self.flow(terms.share ^ scatter((priority + 0.0).to_bits()));
        if self.flows[flow].first().is_none() {
            self.send_to_back(flow, priority);
        }
        calls[id].link.flow = flow;
        self.flows[flow].list_for(&calls[id]).set_member(calls, id, true);
        self.len += 1;
    }

    #[inline]
    fn remove(&mut self, calls: &mut Calls, id: CallId) {
        let flow = calls[id].link.flow;
        let had_turn = self.first() == Some(id) || self.last() == Some(id);
        self.flows[flow].list_for(&calls[id]).set_member(calls, id, false);
        self.len -= 1;
        if self.flows[flow].first().is_none() {
            self.order.remove(flow);
            if self.recent.is_none_or(|(_, recent)| recent != flow) {
                self.flows.remove(flow);
            }
        } else if had_turn && self.flows.len() > 1 {
            self.send_to_back(flow, calls[id].terms.priority);
        }
    }

    #[inline]
    fn flow(&mut self, key: u64) -> FlowId {
        match self.recent {
            Some((recent, flow)) if recent == key => return flow,
            Some((_, flow)) if self.flows[flow].first().is_none() => self.flows.remove(flow),
            _ => {}
        }
        let flow = self.flows.find_or_add(key);
        self.recent = Some((key, flow));
        flow
    }

    fn send_to_back(&mut self, flow: FlowId, priority: f64) {
        self.turn += 1;
        self.order.set(flow, Rank(-priority, self.turn));
    }
}

impl Flow {
    fn first(&self) -> Option<CallId> {
        self.nested.first().or(self.others.first())
    }

    fn last(&self) -> Option<CallId> {
        self.nested.last().or(self.others.last())
    }

    fn list_for(&mut self, call: &Call) -> &mut List {
        if call.terms.parent.is_some() { &mut self.nested } else { &mut self.others }
    }
}
