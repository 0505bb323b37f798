//! Keeps the queue within `max_queue`, at the expense of the tenant with the most calls in it.

use super::Limiter;
use crate::protocol::FailureCode;
use crate::schedule::{Phase, Tenants};

impl Limiter {
    /// Calls are refused only after admission, when it is known how many really wait.
    #[inline]
    pub(super) fn refuse_surplus(&mut self) {
        if !self.step.surplus.is_empty() {
            self.make_room();
        }
    }

    fn make_room(&mut self) {
        let mut newcomers = std::mem::take(&mut self.step.surplus);
        newcomers.retain(|&id| self.calls.phase(id).is_some_and(Phase::is_queued));
        // One call goes for each that has come, so lowering `max_queue` fails none by itself.
        let excess = self.census.queued().saturating_sub(self.limits.max_queue);
        for _ in 0..newcomers.len().min(excess as usize) {
            while newcomers.pop_if(|id| self.calls.get(*id).is_none()).is_some() {}
            let Some(&newcomer) = newcomers.last() else { return };
            let mut tenants = self.tenants.take().unwrap_or_else(|| self.count_tenants());
            let refused = tenants.refused_for(&self.calls, newcomer).unwrap_or(newcomer);
            self.tenants = Some(tenants);
            self.fail(refused, FailureCode::QueueFull.into());
        }
    }

    fn count_tenants(&self) -> Tenants {
        let mut tenants = Tenants::default();
        for id in self.find_calls(&|call| call.phase.is_queued()) {
            tenants.count(&self.calls, id, true);
        }
        tenants
    }
}
