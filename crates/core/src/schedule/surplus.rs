//! Keeps the queue within `max_queue`, at the expense of the tenant with the most calls in it.

use super::Scheduler;
use super::{Phase, Tenants};
use crate::ids::CallId;

impl Scheduler {
    /// For a call that is about to be queued.
    #[inline]
    pub fn note_newcomer(&mut self, id: CallId) {
        if self.calls[id].terms.batch.is_none() && self.census.queued() >= self.limits.max_queue {
            self.surplus.push(id);
        }
    }

    /// The newcomers that still wait, and how many calls to refuse for them. That is known only after
    /// admission. One goes for each that has come, so lowering `max_queue` fails none by itself.
    #[inline]
    pub fn take_surplus(&mut self) -> (Vec<CallId>, usize) {
        let mut newcomers = std::mem::take(&mut self.surplus);
        newcomers.retain(|&id| self.calls.phase(id).is_some_and(Phase::is_queued));
        let excess = self.census.queued().saturating_sub(self.limits.max_queue);
        let count = newcomers.len().min(excess as usize);
        (newcomers, count)
    }

    /// The call to refuse so that the latest of the `newcomers` has a place, which may be itself.
    pub fn choose_surplus(&mut self, newcomers: &mut Vec<CallId>) -> Option<CallId> {
        while newcomers.pop_if(|id| self.calls.get(*id).is_none()).is_some() {}
        let newcomer = *newcomers.last()?;
        let mut tenants = self.tenants.take().unwrap_or_else(|| self.count_tenants());
        let refused = tenants.refused_for(&self.calls, newcomer).unwrap_or(newcomer);
        self.tenants = Some(tenants);
        Some(refused)
    }

    fn count_tenants(&self) -> Tenants {
        let mut tenants = Tenants::default();
        for id in self.find(&|call| call.phase.is_queued()) {
            tenants.count(&self.calls, id, true);
        }
        tenants
    }
}
