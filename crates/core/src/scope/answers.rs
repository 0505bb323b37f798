//! What an attempt's answer does to its scope, and to its call's hopes of another.

use super::Providers;
use crate::classify::{Kind, PublishedLimit, Signal, Verdict};
use crate::gate::Observation;
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Failure, FailureCode, Handoff, Notice};
use crate::retry::{Attempts, Setback};
use crate::schedule::{Call, Scheduler, Terms};
use crate::time::{DAY, Instant, Millis};

/// However far off the provider puts a wait or a reset, it is asked again by then.
pub const LONGEST_HINT: Millis = DAY;

/// How an attempt ended, classified.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    pub verdict: Verdict,
    pub status: Option<u16>,
    pub published: &'a [PublishedLimit],
    /// The budget that the headers name. Zero if they name none.
    pub resource: u32,
    pub redirected: bool,
    /// Set when an inner layer gave up on this failure.
    pub inherited: Option<Handoff>,
    /// False when a limiter that will see the next call has learned from it already.
    pub is_news: bool,
    /// Uniform in `0..1`.
    pub jitter: f64,
    /// What to add to an [`Instant`] to get the time of day, if the answer has come with that.
    pub wall_clock: Millis,
}

impl Answer<'_> {
    /// One that is the attempt's own.
    pub fn new(verdict: Verdict, jitter: f64) -> Self {
        Self {
            verdict,
            status: None,
            published: &[],
            resource: 0,
            redirected: false,
            inherited: None,
            is_news: true,
            jitter,
            wall_clock: 0.0,
        }
    }

    /// One that says no more of the provider than `signal`.
    #[inline]
    pub fn bare(signal: Signal) -> Self {
        Self::new(Verdict { signal, ..Verdict::SUCCESS }, 0.0)
    }
}

impl Providers {
    /// The head of an answer is in, but its body or the user's `verdict` is still to come.
    pub fn on_head(&mut self, call: &mut Call, looks_refused: bool) {
        (call.visit.is_being_judged, call.visit.is_pending_refusal) = (true, looks_refused);
        if looks_refused {
            self.scopes[call.scope()].add_pending_refusal(self.now);
        }
    }

    /// Tells the scope how the attempt ended, and again if its body fails. Returns the stop that
    /// this leads to, with its scope, for the caller to put in force.
    #[inline]
    pub fn observe(
        &mut self,
        calls: &mut Scheduler,
        id: CallId,
        answer: &Answer,
    ) -> Option<(ScopeId, Failure)> {
        let call = &mut calls[id];
        let (scope_id, lane, sent) = (call.scope(), call.lane(), call.ticket);
        if std::mem::take(&mut call.visit.is_pending_refusal) {
            self.scopes[scope_id].remove_pending_refusal();
        }
        let latency = call.visit.withheld.take().unwrap_or(self.now - sent.sent_at);
        let is_direct = call.family().is_none();
        // The member that it went to has since left the pool, or been given another URL or key.
        let is_outdated = self.scopes[scope_id].was_renewed_after(&sent)
            || (call.terms.is_pooled && !self.is_member(scope_id));
        let about = if answer.is_news { self.divide(calls, id, answer) } else { scope_id };
        let hint = answer.verdict.scope_wait.map(|it| it.min(LONGEST_HINT));
        let (signal, wait, published) = match answer.verdict.signal {
            _ if is_outdated => (Signal::None, None, &[][..]),
            signal if answer.is_news && about == scope_id => (signal, hint, answer.published),
            // Its part has left this scope since it was sent, and takes its troubles along.
            Signal::Served if answer.is_news => (Signal::Served, None, &[][..]),
            _ => (Signal::None, None, &[][..]),
        };
        let (view, seen) = (
            self.view(scope_id, lane),
            Observation {
                sent,
                latency,
                is_direct,
                signal,
                wait,
                published,
                wall_clock: answer.wall_clock,
            },
        );
        self.note_health(&calls[id], latency, signal, wait);
        let effect = self.scopes[scope_id].on_answer(&view, &seen);
        calls.note_change(scope_id);
        self.share_effect(scope_id, lane, &effect);
        if let Some(until) = effect.paused_until.filter(|_| effect.stop.is_none()) {
            calls.notify(id, Notice::Paused { until });
        }
        if let Some(test_at) = effect.test_at {
            calls.notify(id, Notice::Down { test_at });
        }
        if about != scope_id && answer.verdict.signal == Signal::Exhausted {
            let retry_at = hint.filter(|&it| it > 0.0).map(|it| self.now + it);
            return Some((
                about,
                self.stop(calls, about, Failure { code: FailureCode::Quota, retry_at }),
            ));
        }
        Some((scope_id, effect.stop?))
    }

    /// So many tasks have started and succeeded on the fast path, at about `now`.
    pub fn on_passed(&mut self, terms: &Terms, count: u32, now: Instant) {
        let (scope, lane, limits) = (&mut self.scopes[terms.home.scope], terms.lane, &self.limits);
        for _ in 0..count {
            let view = scope.view(now, lane, limits);
            let sent = scope.on_start(&view, self.starts, terms.cost, &Attempts::default());
            self.starts = self.starts.wrapping_add(1);
            let (signal, published) = (Signal::Served, &[]);
            let seen = Observation {
                sent,
                latency: 0.0,
                is_direct: true,
                signal,
                wait: None,
                published,
                wall_clock: 0.0,
            };
            scope.on_answer(&scope.view(now, lane, limits), &seen);
            scope.traffic[lane].in_flight -= 1;
            scope.traffic[lane].faring.on_served(now, false);
            scope.retry_budget.on_success(false);
        }
    }

    /// The provider has dealt with the call's attempt, if only to reject it.
    #[inline]
    pub fn on_served(&mut self, call: &Call) {
        let scope = &mut self.scopes[call.outer().scope];
        scope.retry_budget.on_success(call.attempts.kind == Kind::Transient);
        scope.traffic[call.lane()].faring.on_served(call.ticket.sent_at, call.ticket.is_retry);
    }

    /// Records a failed attempt, and says whether another call should be found to try.
    pub fn on_failure(&mut self, call: &mut Call, setback: &Setback) -> bool {
        if setback.kind == Kind::Permanent && setback.status.is_some_and(|it| it != 401) {
            self.on_served(call);
        }
        let scope = &mut self.scopes[call.outer().scope];
        if setback.kind == Kind::Transient && call.attempts.kind == Kind::Transient {
            scope.retry_budget.on_failed_retry(self.now);
        }
        let faring = &mut scope.traffic[call.lane()].faring;
        call.attempts.on_failure(self.now, faring, &call.ticket, setback);
        if call.attempts.blame.is_at_fault() {
            scope.retry_budget.refund(call.attempts.tries() - 1);
        }
        setback.is_trouble() && faring.wants_witness(self.now, &call.attempts.blame)
    }

    pub fn backoff(&self, call: &Call, jitter: f64) -> Millis {
        call.attempts.backoff(&self.scopes[call.outer().scope].traffic[call.lane()].faring, jitter)
    }

    pub fn has_attempts_left(&self, call: &Call) -> bool {
        let faring = &self.scopes[call.outer().scope].traffic[call.lane()].faring;
        call.attempts.are_left(faring, self.limits.max_wait)
    }

    /// When the retry budget lets the call go, if that is not yet. Refusals are paced instead.
    pub fn retry_put_off_until(&self, call: &Call) -> Option<Instant> {
        let room_at = self.scopes[call.outer().scope].retry_budget.room_at(self.now);
        (call.attempts.kind == Kind::Transient && room_at > self.now).then_some(room_at)
    }

    /// Puts a stop in force, and returns it with its end. The caller fails the scope's waiting calls.
    pub fn stop(&mut self, calls: &mut Scheduler, scope: ScopeId, failure: Failure) -> Failure {
        let failure = self.scopes[scope].on_stop(self.now, failure);
        calls.note_change(scope);
        failure
    }
}
