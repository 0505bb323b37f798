//! How calls finish, and when their slots come back.

use super::call::{Phase, Slot};
use super::{CallId, Command, Ending, Fault, Lane, Limiter, Relay};
use crate::classify::Kind;
use crate::pace::Feedback;
use crate::time::Instant;

impl Ending {
    /// The call ends as its last attempt did.
    pub(super) fn with_result(kind: Kind, relay: Relay) -> Self {
        Self { kind, fault: None, keeps_result: true, relay }
    }
}

impl Limiter {
    #[inline]
    pub(super) fn succeed(&mut self, id: CallId) {
        let call = &self.calls[id];
        self.budget.on_success(call.kind == Kind::Transient);
        if call.terms.lingers {
            return self.finish(id, Ending::with_result(Kind::Ok, Relay::default()));
        }
        self.count_finished(id, Kind::Ok);
        self.remove(id);
        self.command(Command::Done(id));
    }

    /// Ends a waiting call with the result of its last attempt.
    pub(super) fn give_up(&mut self, id: CallId) {
        let relay = Relay { spent: true, halts: false };
        self.finish(id, Ending::with_result(self.calls[id].kind, relay));
    }

    /// Ends a call for a reason of the limiter's own.
    pub(super) fn fail(&mut self, id: CallId, fault: Fault) {
        let call = &self.calls[id];
        if call.phase == Phase::Running {
            self.abandon(id);
        }
        let call = &self.calls[id];
        // A request that is stopped between attempts still has an answer to return.
        let keeps_result =
            call.terms.lane == Lane::Request && call.attempts > 0 && fault.retry_at().is_some();
        let kind = if keeps_result { call.kind } else { fault.kind() };
        let relay = Relay { spent: true, halts: fault.halts() };
        self.finish(id, Ending { kind, fault: Some(fault), keeps_result, relay });
    }

    /// Stops waiting for the running attempt, which keeps its slot until it settles.
    pub(super) fn abandon(&mut self, id: CallId) {
        self.report(id, Feedback::Ignored, &[]);
        self.leave_provider(id);
        self.place(id, Phase::Expired, self.now + self.patience(id));
    }

    pub(super) fn finish(&mut self, id: CallId, ending: Ending) {
        self.count_finished(id, ending.kind);
        self.command(Command::Finish(id, ending));
        let call = &mut self.calls[id];
        match call.phase {
            Phase::Expired => {
                call.total_deadline = Instant::NEVER;
                let deadline = call.deadline;
                self.place(id, Phase::Abandoned, deadline);
            }
            Phase::Running if call.terms.lingers => {
                let deadline = self.now + call.terms.idle_timeout;
                self.place(id, Phase::Lingering, deadline);
            }
            _ => self.forget(id),
        }
    }

    pub(super) fn on_release(&mut self, id: CallId, jitter: f64) {
        match self.calls.phase(id) {
            Some(Phase::Expired) => self.retry(id, None, jitter),
            Some(Phase::Abandoned | Phase::Lingering) => self.forget(id),
            _ => {}
        }
    }

    pub(super) fn on_withdraw(&mut self, id: CallId) {
        match self.calls.get(id) {
            Some(call) if call.phase == Phase::Running => self.calls[id].withdrawn = true,
            Some(call) if call.attempts == 0 => self.fail(id, Fault::Cancelled),
            Some(call) if call.is_waiting() || call.phase == Phase::Expired => self.give_up(id),
            _ => {}
        }
    }

    pub(super) fn on_abort(&mut self, id: CallId) {
        if !matches!(self.calls.phase(id), None | Some(Phase::Abandoned | Phase::Lingering)) {
            self.fail(id, Fault::Cancelled);
        }
    }

    pub(super) fn forget(&mut self, id: CallId) {
        self.remove(id);
        self.command(Command::Forget(id));
    }

    /// Gives back what the last attempt held, now that its work is over.
    #[inline]
    pub(super) fn vacate(&mut self, id: CallId) {
        self.leave_provider(id);
        self.take(id);
        let call = &mut self.calls[id];
        let lane = &mut self.lanes[call.terms.lane as usize];
        let slot = std::mem::replace(&mut call.slot, Slot::None);
        lane.in_use -= u32::from(matches!(slot, Slot::Taken | Slot::Overdue));
        lane.overdue -= u32::from(slot == Slot::Overdue);
        if call.family.is_some() {
            self.set_stepping_aside(id, false);
            self.calls[id].family = None;
        }
    }

    #[inline]
    pub(super) fn leave_provider(&mut self, id: CallId) {
        if !std::mem::take(&mut self.calls[id].in_flight) {
            return;
        }
        let scope = self.calls[id].terms.scope;
        self.scopes[scope].in_flight -= 1;
        self.scopes[scope].pacer.on_end();
        self.reconsider(scope);
    }

    #[inline]
    fn count_finished(&mut self, id: CallId, kind: Kind) {
        let call = &self.calls[id];
        let lane = &mut self.lanes[call.terms.lane as usize];
        *(if kind == Kind::Ok { &mut lane.succeeded } else { &mut lane.failed }) += 1;
        let nested = call.terms.parent.is_some();
        if let Some(batch) = call.terms.batch {
            self.on_batch_call_finished(batch, id);
        }
        if nested {
            self.set_borrowing(id, false);
        }
    }

    #[inline]
    fn remove(&mut self, id: CallId) {
        self.vacate(id);
        let terms = &self.calls[id].terms;
        self.scopes[terms.scope].calls -= 1;
        if terms.parent.is_some() {
            self.tell_parents(id);
        }
        self.alarms.remove(id);
        self.calls.remove(id);
    }
}
