//! Which tenant has the most calls waiting, for a queue that is full.

use super::Calls;
use crate::collections::{Heap, Rank, Table};
use crate::ids::{CallId, FlowId};

#[derive(Debug, Default)]
struct Tenant {
    waiting: u32,
    /// With their turns, oldest first. One that has left is dropped when it is next met.
    calls: Vec<(CallId, u64)>,
}

/// Counts the queued calls that can be refused at no loss: those that stand alone and are untried.
#[derive(Debug, Default)]
pub struct Tenants {
    table: Table<FlowId, Tenant>,
    most_first: Heap<FlowId>,
}

impl Tenants {
    /// The call has joined a queue, or is leaving it.
    pub fn count(&mut self, calls: &Calls, id: CallId, joins: bool) {
        let call = &calls[id];
        if call.terms.batch.is_some() || call.terms.parent.is_some() || call.attempts.tries() > 0 {
            return;
        }
        let place = self.table.find_or_add(call.terms.share);
        let tenant = &mut self.table[place];
        tenant.waiting = tenant.waiting.strict_add_signed(if joins { 1 } else { -1 });
        if tenant.waiting == 0 {
            self.most_first.remove(place);
            return self.table.remove(place);
        }
        self.most_first.set(place, Rank(-f64::from(tenant.waiting), 0));
        if tenant.calls.len() > 2 * tenant.waiting as usize {
            tenant.calls.retain(|it| is_queued(calls, it));
        }
        if joins {
            tenant.calls.push((id, call.turn));
        }
    }

    /// The latest call of the tenant with the most, if that has more than the tenant of `newcomer`.
    pub fn refused_for(&mut self, calls: &Calls, newcomer: CallId) -> Option<CallId> {
        let own = self.table.find(calls[newcomer].terms.share);
        let own = own.map_or(0, |place| self.table[place].waiting);
        let most = &mut self.table[self.most_first.first()?.1];
        while most.calls.pop_if(|it| !is_queued(calls, it)).is_some() {}
        most.calls.last().filter(|_| most.waiting > own).map(|&(id, _)| id)
    }
}

fn is_queued(calls: &Calls, &(id, turn): &(CallId, u64)) -> bool {
    calls.get(id).is_some_and(|call| call.phase.is_queued() && call.turn == turn)
}
