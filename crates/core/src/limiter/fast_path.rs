//! When nothing could hold a task back, the limiter decides ahead: so many may start unasked.
//! A task that succeeds before the next step is then only counted, and passes its slot on.

use super::Limiter;
use crate::classify::Signal;
use crate::gate::{Gate, Observation};
use crate::ids::CallId;
use crate::protocol::Lane;
use crate::retry::Attempts;
use crate::time::Instant;

impl Limiter {
    /// How many tasks on the current terms may be running unasked, until the next event.
    /// `None` when each start needs a decision of its own.
    #[inline]
    pub fn allowance(&self) -> Option<u32> {
        let terms = self.terms.as_deref()?;
        let is_plain = terms.lane == Lane::Task
            && terms.parent.is_none()
            && !terms.drains
            && self.budget.limit.is_none();
        let is_open = is_plain
            && Some(terms.route.home) != self.pool.scope
            && !self.is_contested()
            && !self.is_paused
            && self.closed_at.is_none()
            && self.lanes[Lane::Task].ceilings.is_transparent(self.now)
            && self.scopes[terms.route.home].gates.is_transparent(self.now);
        is_open.then(|| self.free_slots(Lane::Task))
    }

    /// With no call waiting, here or in another replica, there is no order to keep, no request to
    /// yield to, and nobody parked.
    #[inline]
    pub fn is_contested(&self) -> bool {
        self.fleet.is_some() || Lane::BOTH.iter().any(|&lane| self.census.waiting(lane) > 0)
    }

    pub(super) fn on_started(&mut self, id: CallId) {
        self.register(id);
        self.measure_start(id);
        self.start(id);
    }

    pub(super) fn on_passed(&mut self, count: u32, now: Instant) {
        let terms = self.terms.as_deref().expect("the terms of the allowance");
        let scope = &mut self.scopes[terms.route.home];
        let (lane, limits) = (Lane::Task, &self.limits);
        for _ in 0..count {
            let view = scope.view(now, lane, limits);
            let sent =
                scope.on_start(&view, self.counters.starts, terms.cost, &Attempts::default());
            self.counters.starts = self.counters.starts.wrapping_add(1);
            let seen = Observation {
                sent,
                latency: 0.0,
                is_direct: true,
                signal: Signal::Served,
                wait: None,
                published: &[],
            };
            scope.on_answer(&scope.view(now, lane, limits), &seen);
            scope.lines[lane].leave_flight();
            scope.retry_budget.on_success(false);
            scope.lines[lane].faring.on_served(now, false);
        }
        self.lanes[lane].totals.succeeded += u64::from(count);
        self.rank(terms.route.home);
        self.measure_passed(count);
        self.enter_passed(count, now);
    }
}
