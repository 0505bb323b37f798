//! Deadlines, and what happens when each runs out.

use super::Limiter;
use crate::classify::{Kind, Signal};
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Command, Deadline, Failure, FailureCode, Lane, Notice};
use crate::retry::Setback;
use crate::schedule::{Call, Phase, Slot};
use crate::time::{Instant, Millis};

/// How many more deadlines an attempt that ignores its signal may hold its slot for.
const PATIENCE: f64 = 10.0;

impl Limiter {
    #[inline]
    pub(super) fn set_deadline(&mut self, id: CallId, deadline: Instant) {
        let call = &mut self.calls[id];
        call.deadline = deadline;
        self.deadlines.set(id, deadline.min(call.total_deadline));
    }

    /// Workers that block before their first `await` take nothing from the others' deadlines,
    /// and a call that has settled by now never needs one.
    #[inline]
    pub(super) fn confirm_starts(&mut self) {
        for index in 0..self.step.starting.len() {
            let (id, scope) = self.step.starting[index];
            if let Some(call) = self.calls.get(id)
                && call.phase == Phase::Running
                && !call.is_deadline_suspended()
            {
                self.set_deadline(id, self.now + call.terms.timeout);
            }
            let mut next = Some(scope).filter(|&it| self.scopes.get(it).is_some());
            while let Some(scope) = next {
                self.scopes[scope].gates.ceilings.0.iter_mut().for_each(|it| it.confirm(self.now));
                next = self.scopes[scope].host;
            }
        }
        self.step.starting.clear();
        self.lanes.0.iter_mut().for_each(|lane| lane.ceilings.confirm(self.now));
    }

    #[inline]
    pub(super) fn next_alarm(&self) -> Instant {
        let others = self.leases.next_due().min(self.batches.scouts_due.next_due());
        self.deadlines.next_due().min(self.ready.next_due()).min(others)
    }

    #[inline]
    pub(super) fn ring_alarms(&mut self) {
        while let Some(id) = self.deadlines.pop_due(self.now) {
            self.on_deadline(id);
        }
        self.ready.ring_alarms(self.now);
        while let Some(batch) = self.batches.scouts_due.pop_due(self.now) {
            self.command(Command::Scout { batch, distance: 0 });
        }
        while let Some(lease) = self.leases.poll_lapsed(self.now) {
            self.command(Command::Lapsed { lease });
        }
        for lane in Lane::BOTH {
            if self.lanes[lane].slots.overdue() >= self.limits.concurrency {
                self.write_off(lane, None);
            }
        }
    }

    pub(super) fn patience(&self, id: CallId) -> Millis {
        (PATIENCE * self.calls[id].terms.timeout).min(self.limits.max_wait)
    }

    fn on_deadline(&mut self, id: CallId) {
        let call = &self.calls[id];
        let is_total = call.total_deadline <= call.deadline;
        match call.phase {
            // A task drains while its record is written, which no deadline should cut short.
            Phase::Draining if call.terms.lane == Lane::Task => {}
            Phase::Draining => {
                let deadline =
                    if is_total { Deadline::TotalTimeout } else { Deadline::IdleTimeout };
                self.notify(id, Notice::Expired { deadline });
            }
            phase if is_total => {
                if phase == Phase::Running {
                    self.notify(id, Notice::Expired { deadline: Deadline::TotalTimeout });
                }
                self.fail(id, FailureCode::TotalTimeout.into());
            }
            Phase::Running => self.on_timeout(id),
            Phase::BackingOff => self.enqueue(id),
            // The earlier attempt never settled, so its retry is dropped. The alarm then rings again.
            Phase::Expired => self.give_up(id),
            Phase::Abandoned if call.slot == Slot::Taken => self.on_overdue(id),
            Phase::Abandoned => self.forget(id),
            // It has waited long enough for the member that its affinity names.
            Phase::Queued => self.enqueue(id),
            Phase::Moving | Phase::Entitled | Phase::SetAside => {}
        }
    }

    fn on_timeout(&mut self, id: CallId) {
        self.notify(id, Notice::Expired { deadline: Deadline::Timeout });
        let signal = if self.has_made_requests(id) { Signal::None } else { Signal::TimedOut };
        let (scope, stop) = (self.calls[id].scope, self.abandon(id, signal));
        let setback = Setback { kind: Kind::Transient, ..Setback::default() };
        let (may_retry, owns_retries) = self.on_failure(id, setback);
        if !may_retry {
            let mut handoff = self.handoff(id, Kind::Transient, None);
            (handoff.is_spent, handoff.stop) = (owns_retries, stop);
            self.finish(id, None, handoff, stop.is_some());
        }
        if let Some(stop) = stop.filter(|_| self.pool.member(scope).is_none()) {
            self.stop_scope(scope, stop);
        }
    }

    fn on_overdue(&mut self, id: CallId) {
        self.set_slot(id, Slot::Overdue);
        let (mut next, lane) = (Some(self.calls[id].scope), self.calls[id].terms.lane);
        while let Some(scope_id) = next {
            let scope = &self.scopes[scope_id];
            next = scope.host;
            if scope.gates.cap[lane].is_filled_by(scope.lines[lane].slots.overdue()) {
                return self.write_off(lane, Some(scope_id));
            }
        }
    }

    /// Every slot of the lane, or of one scope, is held by work that ignores its signal. Waiting for
    /// it would be a hang.
    fn write_off(&mut self, lane: Lane, scope: Option<ScopeId>) {
        let failure = Failure { code: FailureCode::Stalled, retry_at: scope.map(|_| self.now) };
        let is_here = |call: &Call| {
            let mut hosts = std::iter::successors(Some(call.scope), |&it| self.scopes[it].host);
            call.terms.lane == lane && scope.is_none_or(|scope| hosts.any(|it| it == scope))
        };
        let overdue = self.find_calls(&|call| is_here(call) && call.slot == Slot::Overdue);
        let waiting = self.find_calls(&|call| is_here(call) && call.phase.is_waiting());
        overdue.into_iter().for_each(|id| self.forget(id));
        waiting.into_iter().for_each(|id| self.fail(id, failure));
    }
}
