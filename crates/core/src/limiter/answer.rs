//! What an attempt's answer means for its call and its scope.

use super::call::Phase;
use super::retry::{Repeat, backoff};
use super::{Answer, CallId, Command, Ending, Fault, Lane, Limiter, Notice, Relay};
use crate::classify::{Kind, PublishedLimit};
use crate::pace::Feedback;
use crate::time::Millis;

/// For an attempt that settled just as it expired, and so came without randomness.
const MEAN_JITTER: f64 = 0.5;

impl Limiter {
    #[inline]
    pub(super) fn on_succeeded(&mut self, id: CallId) {
        if self.calls.phase(id) != Some(Phase::Running) {
            return self.on_release(id, MEAN_JITTER);
        }
        self.report(id, Feedback::Accepted, &[]);
        self.succeed(id);
    }

    pub(super) fn on_glimpsed(&mut self, id: CallId, kind: Kind) {
        if kind == Kind::Throttled && self.calls.phase(id) == Some(Phase::Running) {
            let call = &mut self.calls[id];
            self.scopes[call.terms.scope].glimpsed += u32::from(!call.glimpsed);
            call.glimpsed = true;
        }
    }

    pub(super) fn on_answered(&mut self, id: CallId, answer: &Answer) {
        if self.calls.phase(id) != Some(Phase::Running) {
            return self.on_release(id, answer.jitter);
        }
        let (kind, wait) = (answer.verdict.kind, answer.verdict.wait);
        let counted = answer.relay.is_none();
        self.command(Command::Judged { call: id, kind, wait, counted });
        let stop = if answer.is_news {
            self.learn(id, answer)
        } else {
            self.report(id, Feedback::Ignored, &[]);
            None
        };
        if kind == Kind::Ok {
            return self.succeed(id);
        }

        let inner = answer.relay.unwrap_or_default();
        let may_retry = self.on_failure(id, kind, answer.redirected) && !inner.spent;
        let too_long = wait.filter(|&wait| may_retry && wait > self.limits.max_wait);
        let fault = stop.or(too_long.map(|wait| Fault::WaitTooLong { retry_at: self.now + wait }));
        if may_retry && fault.is_none() {
            return self.retry(id, wait, answer.jitter);
        }
        let terms = &self.calls[id].terms;
        // A request has an answer to return. A task fails with what kept it from being retried.
        let keeps_result = !may_retry || terms.lane == Lane::Request;
        let halts = stop.is_some() || (inner.halts && self.relies_on_one_scope(id));
        let spent = inner.spent || halts || self.owns_retries(id, answer.redirected);
        let scope = terms.scope;
        self.finish(id, Ending { kind, fault, keeps_result, relay: Relay { spent, halts } });
        // Only now, so that a batch's first failure is the cause and not one of its effects.
        if let Some(stop) = stop.filter(|_| !answer.verdict.local) {
            self.stop_scope(scope, stop);
        }
    }

    /// Records a failed attempt, and says whether the call may have another.
    pub(super) fn on_failure(&mut self, id: CallId, kind: Kind, redirected: bool) -> bool {
        let call = &mut self.calls[id];
        if kind == Kind::Transient && call.kind == Kind::Transient {
            self.budget.on_failed_retry(self.now);
        }
        call.kind = kind;
        call.terms.repeat.allows(kind, redirected)
            && call.attempts < call.terms.max_attempts
            && !call.withdrawn
            && (kind != Kind::Transient || self.budget.has_room(self.now))
    }

    /// False when the call only declined to repeat what an outer layer may know to be safe.
    pub(super) fn owns_retries(&self, id: CallId, redirected: bool) -> bool {
        let call = &self.calls[id];
        let repeat = call.terms.repeat;
        call.attempts > 1 || repeat == Repeat::Forbidden || repeat.allows(call.kind, redirected)
    }

    pub(super) fn retry(&mut self, id: CallId, hint: Option<Millis>, jitter: f64) {
        self.vacate(id);
        let call = &mut self.calls[id];
        let delay = backoff(call.attempts, jitter).max(hint.unwrap_or(0.0));
        call.attempt_at = self.now + delay;
        let (is_last_chance, scope) = (call.is_on_last_chance(), call.terms.scope);
        if let Some(fault) = self.scopes[scope].stop(self.now) {
            return self.fail(id, fault);
        }
        self.command(Command::Retry { call: id, delay });
        if is_last_chance && self.hold(id) {
            return;
        }
        let is_paced = !self.scopes[scope].pacer.is_free();
        if is_paced && self.calls[id].is_on_last_retry() && hint.is_none() {
            // Nothing says when the refusals end, so a fresh task's request should find out.
            self.set_borrowing_by_request(id, true);
        }
        self.place(id, Phase::BackingOff, self.now + delay);
    }

    /// Tells the scope how the running attempt ended. Called once for each attempt.
    #[inline]
    pub(super) fn report(&mut self, id: CallId, feedback: Feedback, budgets: &[PublishedLimit]) {
        let call = &mut self.calls[id];
        let scope_id = call.terms.scope;
        let scope = &mut self.scopes[scope_id];
        scope.glimpsed -= u32::from(std::mem::take(&mut call.glimpsed));
        scope.pacer.on_answer(self.now, call.ticket, feedback, budgets);
        if feedback == Feedback::Accepted {
            scope.on_accepted(self.now);
        }
        if !scope.pacer.is_free() || scope.reported_pace.is_some() {
            self.announce_pace(id, scope_id);
        }
        self.reconsider(scope_id);
    }

    fn announce_pace(&mut self, id: CallId, scope_id: u32) {
        let (scope, configured) = (&mut self.scopes[scope_id], self.limits.pace());
        let pace = scope.pacer.tighten(configured);
        let overruled = scope.pacer.overruled(&configured).filter(|_| !self.warned_of_limits);
        if pace.differs_from(&scope.reported_pace.unwrap_or(configured)) {
            scope.reported_pace = Some(pace).filter(|&pace| pace != configured);
            self.command(Command::Notice(id, Notice::Paced(pace)));
        }
        if let Some((unit, per_minute)) = overruled {
            self.warned_of_limits = true;
            self.command(Command::Notice(id, Notice::Overruled { unit, per_minute }));
        }
    }

    /// Passes the answer on to the scope, and returns the stop that it leads to.
    fn learn(&mut self, id: CallId, answer: &Answer) -> Option<Fault> {
        let verdict = answer.verdict;
        let scope = self.calls[id].terms.scope;
        let feedback = match verdict.kind {
            Kind::Throttled => return self.on_refusal(id, answer),
            Kind::Ok | Kind::Permanent => Feedback::Accepted,
            Kind::Transient if verdict.overloaded => Feedback::Overloaded,
            Kind::Transient | Kind::Quota => Feedback::Ignored,
        };
        self.report(id, feedback, answer.budgets);
        match verdict.kind {
            Kind::Quota if verdict.local => Some(Fault::Quota { retry_at: self.now }),
            Kind::Quota => {
                let stop = self.scopes[scope].on_quota(self.now);
                self.share_hold(scope, true, stop.retry_at()?);
                Some(stop)
            }
            _ => None,
        }
    }

    fn on_refusal(&mut self, id: CallId, answer: &Answer) -> Option<Fault> {
        let call = &self.calls[id];
        let (scope_id, sent_at) = (call.terms.scope, call.attempt_at);
        self.lanes[call.terms.lane as usize].throttled += 1;
        let before = self.scopes[scope_id].pacer.paused_until();
        self.report(id, Feedback::Refused { wait: answer.verdict.wait }, answer.budgets);

        let scope = &mut self.scopes[scope_id];
        let until = scope.pacer.paused_until();
        scope.refused_for += (until - before.max(sent_at)).max(0.0);
        // The time that the first refusal took to arrive is not a wait.
        let lost = (scope.refused_for - (self.now - sent_at)).max(until - self.now);
        if let Some(twin) = self.twin(scope_id) {
            self.scopes[twin].pacer.pause_until(until);
        }
        if until > before {
            self.share_hold(scope_id, false, until);
        }
        if lost > self.limits.max_wait {
            return Some(Fault::WaitTooLong { retry_at: until });
        }
        if until > before {
            self.command(Command::Notice(id, Notice::Paused { until }));
        }
        None
    }
}
