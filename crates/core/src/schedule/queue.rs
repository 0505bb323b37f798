//! Who goes next in a scope: the highest priority, then each share in turn, then by arrival.

use super::{Call, Calls, List};
use crate::collections::{Heap, Rank, Table, scatter};
use crate::ids::{CallId, FlowId};

/// Beyond this many flows, a sample of them stands for all.
const MOST_SURVEYED: usize = 64;

/// The waiting calls of one share at one priority.
#[derive(Debug, Default)]
struct Flow {
    /// Commitments that have begun go first, the earliest due first, then retries and nested calls, so
    /// that work that has begun ends before more begins.
    committed: List,
    retries: List,
    nested: List,
    others: List,
    /// Its calls, less those that were queued while [arriving](super::Progress::is_arriving) and await judgement.
    accepted: u32,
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

    /// The first call that is untried, of the share whose turn it is.
    pub fn first_fresh(&self) -> Option<CallId> {
        self.flows[self.order.first()?.1].first_fresh()
    }

    /// The latest such call.
    pub fn last(&self) -> Option<CallId> {
        self.flows[self.order.first()?.1].last()
    }

    /// Each share's calls in order.
    pub(super) fn iter(&self, calls: &Calls) -> impl Iterator<Item = CallId> {
        let lists =
            self.flows.iter().flat_map(|(_, it)| [it.committed, it.retries, it.nested, it.others]);
        lists.flat_map(|list| list.iter(calls))
    }

    pub fn on_accepted(&mut self, call: &mut Call) {
        call.link.is_accepted = true;
        self.flows[call.link.flow].accepted += 1;
    }

    /// How many calls start before the `nth` that joins the flow of an arriving call.
    pub fn ahead_of(&self, call: &Call, nth: u32) -> f64 {
        let turns = self.flows[call.link.flow].accepted + nth;
        let order = self.order.entries();
        let stride = order.len() / MOST_SURVEYED + 1;
        let mut ahead = f64::from(turns - 1);
        for &(Rank(rank, _), flow) in order.iter().step_by(stride) {
            let accepted = self.flows[flow].accepted;
            if flow != call.link.flow && -rank >= call.terms.priority {
                let calls =
                    if -rank > call.terms.priority { accepted } else { accepted.min(turns) };
                ahead += f64::from(calls) * stride as f64;
            }
        }
        ahead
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
        let call = &mut calls[id];
        (call.link.flow, call.link.is_accepted) = (flow, !call.progress.is_arriving);
        call.goes_first = call.commitment.as_ref().is_some_and(|it| it.goes_first(call.terms.lane));
        self.flows[flow].accepted += u32::from(call.link.is_accepted);
        let list = self.flows[flow].list_for(&calls[id]);
        match calls[id].goes_first {
            true => list.add_by_deadline(calls, id),
            false => list.set_member(calls, id, true),
        }
        self.len += 1;
    }

    #[inline]
    fn remove(&mut self, calls: &mut Calls, id: CallId) {
        let flow = calls[id].link.flow;
        let had_turn = self.order.first().is_some_and(|(_, first)| first == flow);
        self.flows[flow].list_for(&calls[id]).set_member(calls, id, false);
        self.flows[flow].accepted -= u32::from(calls[id].link.is_accepted);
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
        self.committed.first().or(self.retries.first()).or(self.first_fresh())
    }

    fn first_fresh(&self) -> Option<CallId> {
        self.nested.first().or(self.others.first())
    }

    fn last(&self) -> Option<CallId> {
        self.nested.last().or(self.others.last())
    }

    fn list_for(&mut self, call: &Call) -> &mut List {
        match call.terms.parent {
            _ if call.goes_first => &mut self.committed,
            _ if call.attempts.tries() > 0 || call.has_had_turn => &mut self.retries,
            Some(_) => &mut self.nested,
            None => &mut self.others,
        }
    }
}
