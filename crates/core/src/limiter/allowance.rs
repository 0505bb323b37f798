//! When nothing competes for a lane, the limiter decides ahead: so many tasks may start unasked.
//! A task that succeeds before the next step is then only counted, and passes its slot on.

use super::{CallId, Lane, Limiter};
use crate::pace::Feedback;

impl Limiter {
    /// How many tasks on the current terms may be running unasked, until the next event.
    /// `None` when each start needs a decision of its own.
    #[inline]
    pub fn allowance(&self) -> Option<u32> {
        let terms = self.terms.as_deref()?;
        let (lane, scope) = (&self.lanes[Lane::Task as usize], &self.scopes[terms.scope]);
        let is_plain = terms.lane == Lane::Task && terms.parent.is_none() && !terms.lingers;
        let is_uncontested =
            lane.waiting == 0 && self.backlog.first().is_none() && self.fleet.is_none();
        let is_unlimited = !self.paused && !lane.ceilings.any() && scope.is_unlimited(self.now);
        (is_plain && is_uncontested && is_unlimited)
            .then(|| self.limits.concurrency.saturating_sub(lane.in_use))
    }

    pub(super) fn on_started(&mut self, id: CallId) {
        if self.register(id) {
            self.occupy(id);
        }
    }

    pub(super) fn on_passed(&mut self, count: u32) {
        let Some(terms) = &self.terms else { return };
        let pacer = &mut self.scopes[terms.scope].pacer;
        for _ in 0..count {
            let ticket = pacer.on_start(self.now, terms.cost);
            pacer.on_answer(self.now, ticket, Feedback::Accepted, &[]);
            pacer.on_end();
            self.budget.on_success(false);
        }
        self.lanes[Lane::Task as usize].succeeded += u64::from(count);
    }
}
