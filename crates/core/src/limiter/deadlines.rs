//! Deadlines, and what happens when each runs out.

use super::Limiter;
use crate::classify::{Kind, Signal};
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Deadline, Failure, FailureCode, Lane, Notice};
use crate::retry::Setback;
use crate::schedule::{Call, Phase, Slot};
use crate::time::{Millis, SECOND};

/// How many more deadlines an attempt that ignores its signal may hold its slot for.
const PATIENCE: f64 = 10.0;
/// A timeout that comes so late shows that the machine slept, and says nothing of the provider.
const OVERSLEPT: Millis = 10.0 * SECOND;

impl Limiter {
    /// Workers that block before their first `await` take nothing from the others' deadlines,
    /// and a call that has settled by now never needs one.
    #[inline]
    pub(super) fn confirm_starts(&mut self) {
        for (id, address) in self.starting.drain(..) {
            self.calls.confirm_start(id);
            self.providers.confirm_start(address);
        }
    }

    #[inline]
    pub(super) fn ring_alarms(&mut self) {
        while let Some(id) = self.calls.poll_deadline() {
            self.on_deadline(id);
        }
        self.calls.ring_alarms();
        for lane in Lane::BOTH {
            if self.calls.slots(lane).overdue() >= self.limits.concurrency {
                self.write_off(lane, None);
            }
        }
    }

    pub(super) fn patience(&self, id: CallId) -> Millis {
        (PATIENCE * self.calls[id].terms.timeout).min(self.limits.max_wait)
    }

    fn on_deadline(&mut self, id: CallId) {
        let call = &self.calls[id];
        let is_total = call.is_total_deadline_next();
        match call.phase() {
            // A task drains while its record is written, which no deadline should cut short.
            Phase::Draining if call.terms.lane == Lane::Task => {}
            Phase::Draining => {
                let deadline =
                    if is_total { Deadline::TotalTimeout } else { Deadline::IdleTimeout };
                self.calls.notify(id, Notice::Expired { deadline });
            }
            phase if is_total => {
                if phase == Phase::Running {
                    self.calls.notify(id, Notice::Expired { deadline: Deadline::TotalTimeout });
                }
                self.fail(id, FailureCode::TotalTimeout.into());
            }
            Phase::Running => self.on_timeout(id),
            Phase::Resting(_) => self.enqueue(id),
            // The earlier attempt never settled, so its retry is dropped. The alarm then rings again.
            Phase::Expired => self.give_up(id),
            Phase::Abandoned if call.slot() == Slot::Taken => self.on_overdue(id),
            Phase::Abandoned => self.forget(id),
            // It has waited long enough for the member that its affinity names.
            Phase::Queued => self.enqueue(id),
            Phase::Moving | Phase::Entitled => {}
        }
    }

    fn on_timeout(&mut self, id: CallId) {
        self.calls.notify(id, Notice::Expired { deadline: Deadline::Timeout });
        let call = &self.calls[id];
        let has_slept = self.now > call.ticket.sent_at + call.terms.timeout + OVERSLEPT;
        let signal =
            if has_slept || call.has_made_requests() { Signal::None } else { Signal::TimedOut };
        let (scope, stop) = (self.calls[id].scope(), self.abandon(id, signal));
        let setback = Setback { kind: Kind::Transient, ..Setback::default() };
        let (may_retry, owns_retries) = self.on_failure(id, setback, false);
        if !may_retry {
            let mut handoff = self.handoff(id, Kind::Transient, None);
            (handoff.is_spent, handoff.stop) = (owns_retries, stop);
            self.finish(id, None, handoff, stop.is_some());
        }
        if let Some(stop) = stop.filter(|_| !self.providers.is_member(scope)) {
            self.stop_scope(scope, stop);
        }
    }

    fn on_overdue(&mut self, id: CallId) {
        self.calls.mark_overdue(id);
        let (address, lane) = (self.calls[id].address(), self.calls[id].lane());
        let overdue = |scope| self.calls.line(scope, lane).slots().overdue();
        if let Some(scope) =
            address.chain().find(|&it| self.providers[it].is_filled_by(lane, overdue(it)))
        {
            self.write_off(lane, Some(scope));
        }
    }

    /// Every slot of the lane, or of one scope, is held by work that ignores its signal. Waiting for
    /// it would be a hang.
    fn write_off(&mut self, lane: Lane, scope: Option<ScopeId>) {
        let failure = Failure { code: FailureCode::Stalled, retry_at: scope.map(|_| self.now) };
        let is_here = |call: &Call| {
            call.terms.lane == lane
                && scope.is_none_or(|scope| call.address().chain().any(|it| it == scope))
        };
        let overdue = self.calls.find(&|call| is_here(call) && call.slot() == Slot::Overdue);
        let waiting = self.calls.find(&|call| is_here(call) && call.phase().is_waiting());
        overdue.into_iter().for_each(|id| self.forget(id));
        waiting.into_iter().for_each(|id| self.fail(id, failure));
    }
}
