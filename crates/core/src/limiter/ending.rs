//! How calls finish, and when their slots come back.

use super::{Answer, Limiter};
use crate::classify::{Kind, Signal};
use crate::ids::{BatchId, CallId, ScopeId};
use crate::protocol::{Command, Ending, Failure, FailureCode, Handoff, InBatch, Lane};
use crate::schedule::Phase;
use crate::spending::Close;

impl Limiter {
    #[inline]
    pub(super) fn succeed(&mut self, id: CallId) {
        self.calls[id].progress.has_succeeded = true;
        let call = &self.calls[id];
        self.providers.on_served(call);
        let handoff = self.handoff(id, Kind::Ok, None);
        if call.terms.drains || handoff.request.is_some() || handoff.was_served {
            return self.finish(id, None, handoff, false);
        }
        self.count_finished(id, None, &handoff, false);
        self.remove(id);
        self.calls.command(Command::Done { call: id });
    }

    /// Ends a waiting call with the result of its last attempt.
    pub(super) fn give_up(&mut self, id: CallId) {
        let handoff = self.handoff(id, self.calls[id].attempts.kind, None);
        self.finish(id, None, Handoff { is_spent: true, ..handoff }, false);
    }

    /// Ends a call for a reason of the limiter's own.
    pub(super) fn fail(&mut self, id: CallId, failure: Failure) {
        if self.calls[id].phase() == Phase::Running {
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

    /// Fails the scope's waiting calls, and those that come until the end of the stop that it returns.
    pub(super) fn stop_scope(&mut self, scope: ScopeId, failure: Failure) -> Failure {
        let stop = self.providers.stop(&mut self.calls, scope, failure);
        while let Some(id) = self.calls.any_waiting(scope) {
            if self.calls[id].terms.is_pooled { self.enqueue(id) } else { self.fail(id, stop) }
        }
        stop
    }

    /// Stops waiting for the running attempt, which keeps its slot until it settles.
    pub(super) fn abandon(&mut self, id: CallId, signal: Signal) -> Option<Failure> {
        let stop = self.observe(id, &Answer::bare(signal)).map(|(_, stop)| stop);
        self.leave_flight(id);
        // It may never settle, and calls may be waiting for its reservation.
        self.close_bill(id, Some(Close::Interrupted));
        self.calls.place(id, Phase::Expired, self.now + self.patience(id));
        stop
    }

    /// What a call that ends as `kind` tells its parent, short of who may retry and what stops.
    #[inline]
    pub(super) fn handoff(&self, id: CallId, kind: Kind, inherited: Option<Handoff>) -> Handoff {
        let call = &self.calls[id];
        let children = call.family().map(|family| &family.children);
        let source = if kind == Kind::Ok { children.and_then(|it| it.last()) } else { inherited };
        Handoff {
            kind,
            status: call.attempts.status.filter(|_| kind != Kind::Ok),
            request: match call.terms.lane {
                Lane::Request => Some(call.outer().key),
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
            is_stale: false,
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
        // Its batch may close its checkpoint as soon as it hears. A request's body is still to come.
        if self.calls[id].lane() == Lane::Task {
            self.close_bill(id, None);
        }
        let in_batch = self.count_finished(id, failure, &handoff, is_own_stop);
        self.calls
            .command(Command::Finish { call: id, ending: Ending { failure, in_batch, handoff } });
        if !self.calls.lingers(id) {
            self.forget(id);
        }
    }

    pub(super) fn on_release(&mut self, id: CallId, jitter: f64) {
        match self.calls.phase(id) {
            Some(Phase::Expired) => self.retry(id, None, jitter),
            Some(_)
                if self.calls[id].terms.lane == Lane::Request && self.calls.drains_in_slot(id) =>
            {
                self.report_withheld(id);
                self.providers.on_body_ended(&self.calls[id]);
                self.forget(id);
            }
            Some(Phase::Abandoned | Phase::Draining) => self.forget(id),
            _ => {}
        }
    }

    pub(super) fn on_withdraw(&mut self, id: CallId) {
        match self.calls.get(id) {
            Some(call) if call.phase() == Phase::Running => self.calls[id].is_withdrawn = true,
            Some(call) if call.attempts.tries() == 0 => {
                self.fail(id, FailureCode::Cancelled.into())
            }
            Some(call) if !call.phase().is_finished() => self.give_up(id),
            _ => {}
        }
    }

    pub(super) fn on_batch_stopped(&mut self, batch: BatchId) {
        for id in self.calls.dismiss_extra_workers(batch) {
            self.fail(id, FailureCode::Stopped.into());
        }
    }

    pub(super) fn on_abort(&mut self, id: CallId) {
        if self.calls.phase(id).is_some_and(|phase| !phase.is_finished()) {
            self.fail(id, FailureCode::Cancelled.into());
        }
    }

    pub(super) fn forget(&mut self, id: CallId) {
        self.remove(id);
        self.calls.command(Command::Forget { call: id });
    }

    /// Gives back what the last attempt held, now that its work is over.
    #[inline]
    pub(super) fn vacate(&mut self, id: CallId) {
        self.leave_flight(id);
        self.close_bill(id, None);
        self.calls.vacate(id);
    }

    #[inline]
    pub(super) fn leave_flight(&mut self, id: CallId) {
        if self.providers.leave_flight(&mut self.calls[id]) {
            self.reporter.on_landing(&self.providers, &self.calls[id]);
            self.calls.note_change(self.calls[id].scope());
        }
    }

    #[inline]
    fn count_finished(
        &mut self,
        id: CallId,
        failure: Option<Failure>,
        end: &Handoff,
        is_own_stop: bool,
    ) -> InBatch {
        let call = &self.calls[id];
        self.reporter.on_ending(&self.providers, call, failure, end);
        let is_turned_away = end.stop.is_some() && !end.was_sent && call.has_made_requests();
        if is_turned_away && !call.family().is_some_and(|it| it.holds_results) {
            self.providers.on_turned_away(call);
        }
        self.calls.on_finished(id, end, is_own_stop, self.providers.starts())
    }

    #[inline]
    fn remove(&mut self, id: CallId) {
        self.overload.measure_end(&self.calls[id], &self.providers);
        self.vacate(id);
        self.providers.on_removed(&self.calls[id]);
        self.spending.forget(id);
        self.calls.remove(id);
    }
}
