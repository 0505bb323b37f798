//! Tells each line's [`Service`](crate::schedule::Service) how fast its calls start and end.

use super::Limiter;
use crate::ids::CallId;
use crate::protocol::Lane;
use crate::schedule::{Phase, Slot, Stage};

impl Limiter {
    /// Comes before the call leaves its queue.
    #[inline]
    pub(super) fn measure_start(&mut self, id: CallId) {
        let (scope, is_at_rest) = (self.outer_scope(id), self.slots_beside(id) == 0);
        let (call, now) = (&mut self.calls[id], self.now);
        let line = &mut self.scopes[scope].lines[call.terms.lane];
        if is_at_rest {
            line.service.busy_since = now;
        }
        call.has_left_backlog =
            call.retry_at < now && call.phase == Phase::Queued && !call.goes_first;
        if call.has_left_backlog {
            line.service.on_waited(call.retry_at, now);
        }
        let Some(commitment) = &call.commitment else { return };
        let stage = commitment.stages[call.terms.lane].replace(Stage::Begun);
        if call.terms.lane == Lane::Request {
            if stage != Stage::Begun {
                commitment.first_request.set((call.retry_at, now));
            }
            self.count_request(id);
        }
    }

    /// Comes before the call is forgotten.
    #[inline]
    pub(super) fn measure_end(&mut self, id: CallId) {
        let (call, now) = (&self.calls[id], self.now);
        let (terms, sent_at) = (&call.terms, call.ticket.sent_at);
        let scope = self.outer_scope(id);
        let service = &mut self.scopes[scope].lines[terms.lane].service;
        if call.slot != Slot::None {
            service.on_slot_freed(now - sent_at);
        }
        let Some(commitment) = &call.commitment else { return };
        if call.slot != Slot::None && terms.parent.is_none() {
            // The wait for its first request is judged apart.
            let (asked_at, began_at) = commitment.first_request.get();
            let waited = (began_at - asked_at.max(sent_at)).max(0.0);
            service.on_work_ended(commitment.timeout, now - sent_at - waited, call.has_succeeded);
        } else if commitment.deadline <= now && commitment.stages[terms.lane].get() != Stage::Begun
        {
            service.on_overload(now, commitment.timeout);
        }
        if let Some(scope) = self.scopes.find(call.requests_to).filter(|_| call.requests > 0) {
            let service = &mut self.scopes[scope].lines[Lane::Request].service;
            service.on_task_ended(call.requests, call.has_succeeded);
        }
    }

    /// Tasks on the fast path count as they would have off it.
    pub(super) fn measure_passed(&mut self, count: u32) {
        let terms = self.terms.clone().expect("the terms of the allowance");
        let has_deadline = terms.total_timeout.is_finite();
        if has_deadline {
            self.commitment_for(&terms).stages[Lane::Task].set(Stage::Begun);
        }
        let service = &mut self.scopes[terms.route.home].lines[Lane::Task].service;
        // More would leave no trace of the calls before them either.
        for _ in 0..count.min(u8::MAX.into()) {
            service.on_slot_freed(0.0);
            if has_deadline {
                service.on_work_ended(terms.total_timeout, 0.0, true);
            }
        }
    }

    fn count_request(&mut self, id: CallId) {
        let (root, scope) = (self.root_of(id), self.outer_scope(id));
        let (task, scope) = (&mut self.calls[root], &mut self.scopes[scope]);
        if root != id && (task.requests == 0 || task.requests_to == scope.key) {
            scope.lines[Lane::Request].service.on_task_request(task.requests == 0);
            (task.requests_to, task.requests) = (scope.key, task.requests + 1);
        }
    }
}
