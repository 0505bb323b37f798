//! Tells each line's [`Service`](super::Service) how fast its calls start and end.

use super::Overload;
use super::waits::slots_beside;
use crate::ids::CallId;
use crate::protocol::Lane;
use crate::schedule::{Call, Scheduler, Slot, Stage, Terms};
use crate::scope::Providers;

impl Overload {
    /// Comes before the call leaves its queue.
    #[inline]
    pub fn measure_start(&mut self, calls: &mut Scheduler, id: CallId) {
        let (scope, is_at_rest) = (calls[id].outer().scope, slots_beside(calls, id) == 0);
        let (call, now) = (&mut calls[id], self.now);
        let service = &mut self.services[scope][call.terms.lane];
        if is_at_rest {
            service.busy_since = now;
        }
        call.progress.has_left_backlog = call.retry_at < now && call.is_in_backlog();
        if call.progress.has_left_backlog {
            service.on_waited(call.retry_at, now);
        }
        let Some(commitment) = &call.commitment else { return };
        let stage = commitment.stages[call.terms.lane].replace(Stage::Begun);
        if call.terms.lane == Lane::Request {
            if stage != Stage::Begun {
                commitment.first_request.set((call.retry_at, now));
            }
            self.count_request(calls, id);
        }
    }

    /// Comes before the call is forgotten.
    #[inline]
    pub fn measure_end(&mut self, call: &Call, providers: &Providers) {
        let now = self.now;
        let (terms, sent_at) = (&call.terms, call.ticket.sent_at);
        let service = &mut self.services[call.outer().scope][terms.lane];
        if call.slot() != Slot::None {
            service.on_slot_freed(now - sent_at);
        }
        let Some(commitment) = &call.commitment else { return };
        if call.slot() != Slot::None && terms.parent.is_none() {
            // The wait for its first request is judged apart.
            let (asked_at, began_at) = commitment.first_request.get();
            let waited = (began_at - asked_at.max(sent_at)).max(0.0);
            service.on_work_ended(
                commitment.timeout,
                now - sent_at - waited,
                call.progress.has_succeeded,
            );
        } else if commitment.deadline <= now && commitment.stages[terms.lane].get() != Stage::Begun
        {
            service.on_overload(now, commitment.timeout);
        }
        if let Some(scope) =
            providers.find(call.progress.requests_to).filter(|_| call.progress.requests > 0)
        {
            let service = &mut self.services[scope][Lane::Request];
            service.on_task_ended(call.progress.requests, call.progress.has_succeeded);
        }
    }

    /// Tasks on the fast path count as they would have off it.
    pub fn measure_passed(&mut self, calls: &mut Scheduler, terms: &Terms, count: u32) {
        let has_deadline = terms.total_timeout.is_finite();
        if has_deadline {
            self.commitment_for(calls, terms).stages[Lane::Task].set(Stage::Begun);
        }
        let service = &mut self.services[terms.home.scope][Lane::Task];
        // More would leave no trace of the calls before them either.
        for _ in 0..count.min(u8::MAX.into()) {
            service.on_slot_freed(0.0);
            if has_deadline {
                service.on_work_ended(terms.total_timeout, 0.0, true);
            }
        }
    }

    fn count_request(&mut self, calls: &mut Scheduler, id: CallId) {
        let (root, scope) = (calls.root_of(id), *calls[id].outer());
        let task = &mut calls[root];
        if root != id && (task.progress.requests == 0 || task.progress.requests_to == scope.key) {
            self.services[scope.scope][Lane::Request].on_task_request(task.progress.requests == 0);
            (task.progress.requests_to, task.progress.requests) =
                (scope.key, task.progress.requests + 1);
        }
    }
}
