//! How calls finish, and when their slots come back.

use super::Limiter;
use crate::classify::{Kind, Signal};
use crate::collections::{Heap, Rank};
use crate::gate::Gate;
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Command, Ending, Failure, FailureCode, Handoff, InBatch, Lane};
use crate::schedule::{Call, Phase, Slot};
use crate::time::Instant;

impl Limiter {
    #[inline]
    pub(super) fn succeed(&mut self, id: CallId) {
        self.calls[id].has_succeeded = true;
        self.note_served(id);
        let call = &self.calls[id];
        if let Some(family) = call.family.as_ref().filter(|_| call.terms.lane == Lane::Task) {
            self.cohorts.on_success(call.cohort, family.scopes());
        }
        let handoff = self.handoff(id, Kind::Ok, None);
        if call.terms.drains || handoff.request.is_some() || handoff.was_served {
            return self.finish(id, None, handoff, false);
        }
        self.enter_ending(id, None, &handoff);
        self.count_finished(id, &handoff, false);
        self.remove(id);
        self.command(Command::Done { call: id });
    }

    /// Ends a waiting call with the result of its last attempt.
    pub(super) fn give_up(&mut self, id: CallId) {
        let handoff = self.handoff(id, self.calls[id].attempts.kind, None);
        self.finish(id, None, Handoff { is_spent: true, ..handoff }, false);
    }

    /// Ends a call for a reason of the limiter's own.
    pub(super) fn fail(&mut self, id: CallId, failure: Failure) {
        if self.calls[id].phase == Phase::Running {
            self.abandon(id, Signal::None);
        }
        let call = &self.calls[id];
        // A request that is stopped between attempts still has an answer to return.
        let keeps_result = call.terms.lane == Lane::Request
            && call.attempts.tries() > 0
            && failure.retry_at.is_some();
        let kind = if keeps_result { call.attempts.kind } else { failure.code.kind() };
        let stop = Some(failure).filter(|failure| failure.code.is_stop());
        let handoff = Handoff {
            status: call.attempts.status.filter(|_| keeps_result),
            is_spent: true,
            stop,
            ..self.handoff(id, kind, None)
        };
        self.finish(id, Some(failure).filter(|_| !keeps_result), handoff, stop.is_some());
    }

    /// Fails the scope's waiting calls, and those that come until the failure's `retry_at`.
    pub(super) fn stop_scope(&mut self, scope: ScopeId, failure: Failure) {
        let failure = self.scopes[scope].on_stop(self.now, failure);
        self.spare_other_parts(scope, failure);
        while let Some(call) = self.scopes[scope].any_waiting() {
            if self.is_pooled(call) { self.enqueue(call) } else { self.fail(call, failure) }
        }
        self.ready.note_change(scope);
    }

    /// The calls that pass `test`, in the order in which they came to be as they are.
    pub(super) fn find_calls(&self, test: &dyn Fn(&Call) -> bool) -> Vec<CallId> {
        let mut found = Heap::default();
        for id in self.calls.ids().filter(|&id| self.calls.get(id).is_some_and(test)) {
            found.set(id, Rank(0.0, self.calls[id].turn));
        }
        std::iter::from_fn(|| found.pop()).collect()
    }

    /// Stops waiting for the running attempt, which keeps its slot until it settles.
    pub(super) fn abandon(&mut self, id: CallId, signal: Signal) -> Option<Failure> {
        let stop = self.observe(id, signal, None, &[]);
        self.leave_flight(id);
        // It may never settle, and calls may be waiting for its reservation.
        self.close_bill(id, true);
        self.place(id, Phase::Expired, self.now + self.patience(id));
        stop
    }

    /// What a call that ends as `kind` tells its parent, short of who may retry and what stops.
    #[inline]
    pub(super) fn handoff(&self, id: CallId, kind: Kind, inherited: Option<Handoff>) -> Handoff {
        let call = &self.calls[id];
        let children = call.family.as_ref().map(|family| &family.children);
        let source = if kind == Kind::Ok { children.and_then(|it| it.last()) } else { inherited };
        Handoff {
            kind,
            status: call.attempts.status.filter(|_| kind != Kind::Ok),
            request: match call.terms.lane {
                Lane::Request => Some(self.scope_key(id)),
                Lane::Task => source.and_then(|child| child.request),
            },
            was_sent: match call.attempts.sends() {
                0 => false,
                1 => children.is_none_or(|it| it.may_have_sent()),
                _ => true,
            },
            was_served: (call.terms.lane == Lane::Request && kind == Kind::Ok)
                || children.is_some_and(|it| it.was_any_served()),
            is_remembered: self.limits.is_shared || inherited.is_some_and(|it| it.is_remembered),
            is_spent: false,
            stop: None,
        }
    }

    /// `is_own_stop`: the handoff's stop is of this call's scope or limiter, and not inherited.
    pub(super) fn finish(
        &mut self,
        id: CallId,
        failure: Option<Failure>,
        handoff: Handoff,
        is_own_stop: bool,
    ) {
        self.enter_ending(id, failure, &handoff);
        let in_batch = self.count_finished(id, &handoff, is_own_stop);
        self.command(Command::Finish { call: id, ending: Ending { failure, in_batch, handoff } });
        let call = &mut self.calls[id];
        match call.phase {
            Phase::Expired => {
                call.total_deadline = Instant::NEVER;
                let deadline = call.deadline;
                self.place(id, Phase::Abandoned, deadline);
            }
            Phase::Running if call.terms.drains => {
                let deadline = self.now + call.terms.idle_timeout;
                self.dissolve_family(id, Slot::Taken);
                self.place(id, Phase::Draining, deadline);
            }
            _ => return self.forget(id),
        }
        self.tell_ancestors(id);
    }

    pub(super) fn on_release(&mut self, id: CallId, jitter: f64) {
        match self.calls.phase(id) {
            Some(Phase::Expired) => self.retry(id, None, jitter),
            Some(_) if self.calls[id].terms.lane == Lane::Request && self.drains_in_slot(id) => {
                let Call { scope, ticket, .. } = self.calls[id];
                let view = self.view(scope, Lane::Request);
                self.scopes[scope].gates.on_body_ended(&view, &ticket);
                self.forget(id);
            }
            Some(Phase::Abandoned | Phase::Draining) => self.forget(id),
            _ => {}
        }
    }

    pub(super) fn on_withdraw(&mut self, id: CallId) {
        match self.calls.get(id) {
            Some(call) if call.phase == Phase::Running => self.calls[id].is_withdrawn = true,
            Some(call) if call.attempts.tries() == 0 => {
                self.fail(id, FailureCode::Cancelled.into())
            }
            Some(call) if !call.phase.is_finished() => self.give_up(id),
            _ => {}
        }
    }

    pub(super) fn on_abort(&mut self, id: CallId) {
        if self.calls.phase(id).is_some_and(|phase| !phase.is_finished()) {
            self.fail(id, FailureCode::Cancelled.into());
        }
    }

    pub(super) fn forget(&mut self, id: CallId) {
        self.remove(id);
        self.command(Command::Forget { call: id });
    }

    /// Gives back what the last attempt held, now that its work is over.
    #[inline]
    pub(super) fn vacate(&mut self, id: CallId) {
        self.leave_flight(id);
        self.close_bill(id, true);
        self.take(id);
        self.dissolve_family(id, Slot::None);
        let terms = &self.calls[id].terms;
        let is_nested = terms.parent.is_some();
        if terms.lane == Lane::Request {
            self.stalls.on_vacated(&mut self.calls, id);
        }
        if is_nested {
            self.tell_ancestors(id);
        }
    }

    #[inline]
    pub(super) fn leave_flight(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        if std::mem::take(&mut call.is_in_flight) {
            self.scopes[call.scope].lines[call.terms.lane].leave_flight();
            self.ready.note_change(call.scope);
            self.enter_landing(id);
        }
    }

    #[inline]
    fn count_finished(&mut self, id: CallId, handoff: &Handoff, is_own_stop: bool) -> InBatch {
        let terms = &self.calls[id].terms;
        let (batch, totals) = (terms.batch, &mut self.lanes[terms.lane].totals);
        *(if handoff.kind == Kind::Ok { &mut totals.succeeded } else { &mut totals.failed }) += 1;
        if terms.parent.is_some() {
            self.hand_over(id, *handoff);
        }
        batch
            .map_or(InBatch::GoesOn, |batch| self.on_item_finished(batch, id, handoff, is_own_stop))
    }

    #[inline]
    fn remove(&mut self, id: CallId) {
        self.counters.standing_streams -= u32::from(self.calls[id].is_standing_stream());
        self.measure_end(id);
        self.vacate(id);
        let call = &self.calls[id];
        self.scopes.release(call.terms.route.home);
        self.scopes.release(call.scope);
        if call.terms.lane == Lane::Task {
            self.cohorts.leave(call.cohort);
        }
        self.deadlines.set(id, Instant::NEVER);
        self.calls.remove(id);
    }
}
