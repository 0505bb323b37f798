//! What an attempt's answer means: a signal for its scope and, apart from that, what becomes of
//! its call.

use super::{Answer, Limiter};
use crate::classify::{Caveat, Kind, Mark, Signal, Unit, Verdict};
use crate::classify::{classify, classify_as, published_limits, resource};
use crate::ids::{CallId, ScopeId};
use crate::protocol::{AnswerReport, Failure, FailureCode, Handoff, Lane, Notice, RawAnswer};
use crate::retry::{Repeat, Setback, Symptoms};
use crate::schedule::{Phase, Reason};
use crate::scope::LONGEST_HINT;
use crate::spending::Close;
use crate::time::{Millis, SECOND};

/// For an attempt that settled just as it expired, and so came without randomness.
const MEAN_JITTER: f64 = 0.5;
/// No credential is likely to expire in a shorter wait.
const LONG_HOLD: Millis = SECOND;
/// Bounds the runs of a worker whose clock or key is wrong, which looks stale each time it is held.
const MOST_STALE_RUNS: u32 = 4;

impl Limiter {
    #[inline]
    pub(super) fn on_succeeded(&mut self, id: CallId) {
        match self.calls.get(id) {
            Some(call) if call.phase() == Phase::Running && call.family().is_none() => {
                self.observe(id, &Answer::bare(Signal::Served));
                self.succeed(id);
            }
            _ => self.on_answer(id, &Answer::new(Verdict::SUCCESS, MEAN_JITTER)),
        }
    }

    pub(super) fn on_head(&mut self, id: CallId, head: &RawAnswer) {
        if self.calls.phase(id) == Some(Phase::Running) && !self.calls[id].visit.is_being_judged {
            let signal = classify(&head.evidence(), head.wall_clock).signal;
            self.providers.on_head(&mut self.calls[id], signal == Signal::Refused);
            self.calls.on_judging(id);
        }
    }

    /// Classifies what the driver saw, and finds out whose failure it is.
    pub(super) fn on_reported(&mut self, id: CallId, report: &AnswerReport) {
        let (evidence, wall_clock) = (report.raw.evidence(), report.raw.wall_clock);
        let as_kind = |kind| classify_as(kind, &evidence, wall_clock);
        let mut verdict = report.kind.map_or_else(|| classify(&evidence, wall_clock), as_kind);
        let status = evidence.status;

        let has_body = !evidence.body.is_empty();
        let symptoms = Symptoms { kind: verdict.kind, status, has_body, rethrown: report.rethrown };
        let family = self.calls.get(id).and_then(|call| call.family());
        let inherited = family.map_or(report.rethrown, |it| it.children.cause_of(&symptoms));
        if let Some(inner) = inherited.filter(|it| report.kind.is_none() && it.kind != verdict.kind)
        {
            verdict = as_kind(inner.kind);
        }
        let is_ours_to_judge = inherited.is_none() && report.kind.is_none();
        if let Some(call) = self.calls.get(id).filter(|_| is_ours_to_judge)
            && self.providers.is_blocked(call, &verdict)
        {
            verdict = as_kind(Kind::Transient);
        }
        if report.wait.is_some() {
            (verdict.wait, verdict.scope_wait) = (report.wait, report.wait);
        }
        // Where ancestry is not known, a mark still says that some layer has given up.
        let marked = Mark::on(&evidence).map(|Mark { kind, is_spent }| Handoff {
            kind,
            is_spent,
            ..Handoff::default()
        });
        // A worker that returns a request's answer shows that request's limits, and none of its own.
        let is_relayed = family
            .is_some_and(|it| it.has_made_requests || it.children.was_any_served())
            && self.calls[id].lane() == Lane::Task;
        // The user's verdict on the worker's own error, such as a failed parse, shows no trouble.
        let is_asked_again =
            is_relayed && inherited.is_none() && report.kind == Some(Kind::Transient);
        if is_asked_again && classify(&evidence, wall_clock).signal == Signal::None {
            verdict.signal = Signal::None;
        }
        let mut published =
            if is_relayed { Vec::new() } else { published_limits(&evidence, wall_clock) };
        let latency = self.calls.get(id).map_or(0.0, |call| self.now - call.ticket.sent_at);
        for limit in &mut published {
            // What is left dates from the request's arrival, unless it is charged for the output.
            let lag =
                if limit.is_dated && limit.unit != Unit::OutputTokens { latency } else { 0.0 };
            limit.reset = limit.reset.map(|reset| (reset + lag).min(LONGEST_HINT));
            limit.window = limit.window.map(|window| window.min(LONGEST_HINT));
        }
        let answer = Answer {
            verdict,
            status,
            published: &published,
            resource: if published.is_empty() { 0 } else { resource(&evidence) },
            redirected: report.redirected,
            inherited: inherited.or(marked),
            is_news: match inherited {
                Some(inner) => self.limits.is_shared && !inner.is_remembered,
                None => {
                    verdict.kind == Kind::Ok
                        || !self.calls.get(id).is_some_and(|it| it.has_made_requests())
                }
            },
            jitter: report.jitter,
            wall_clock: wall_clock - self.now.0,
        };
        self.on_answer(id, &answer);
    }

    /// As [`Event::Answered`](crate::protocol::Event::Answered), for an answer that is classified.
    pub fn on_answer(&mut self, id: CallId, answer: &Answer) {
        let Some(call) = self.calls.get(id).filter(|call| call.phase() == Phase::Running) else {
            return self.on_release(id, answer.jitter);
        };
        let family = call.family().filter(|_| call.terms.lane == Lane::Task);
        let unserved = family.and_then(|it| it.children.unserved_request());
        match unserved.filter(|_| answer.verdict.kind == Kind::Ok) {
            Some(inner) => {
                let verdict = Verdict { kind: inner.kind, ..answer.verdict };
                let inherited = Some(inner);
                self.judge(
                    id,
                    &Answer { verdict, status: inner.status, inherited, is_news: false, ..*answer },
                );
            }
            None => self.judge(id, answer),
        }
    }

    fn judge(&mut self, id: CallId, answer: &Answer) {
        let Answer { verdict: Verdict { kind, wait, signal, .. }, status, inherited, .. } = *answer;
        let lane = self.calls[id].lane();
        // A plain value has no record of its own to make.
        if kind != Kind::Ok || status.is_some() {
            self.calls
                .notify(id, Notice::Judged { kind, status, wait, is_own: inherited.is_none() });
        }
        if kind == Kind::Throttled && inherited.is_none() {
            self.reporter.on_throttled(&self.providers, &self.calls[id]);
        }
        if lane == Lane::Request && self.providers.withholds(&self.calls[id], answer) {
            self.end_judging(id);
            self.calls[id].visit.withheld = Some(self.now - self.calls[id].ticket.sent_at);
            return self.succeed(id);
        }
        let call = &self.calls[id];
        let has_expired = answer.verdict.caveat == Some(Caveat::Stale) || status == Some(401);
        let was_held = || call.ticket.is_retry || call.ticket.sent_at - call.retry_at >= LONG_HOLD;
        let is_stale = has_expired && lane == Lane::Request && was_held();
        // A member's key is its own, and no wait of a request makes that stale.
        let is_excused =
            status == Some(401) && !call.terms.is_pooled && self.providers.excuses(call, is_stale);
        let answer = &Answer { is_news: answer.is_news && !is_excused, ..*answer };
        let (scope, stop) = self.observe(id, answer).unzip();
        if kind == Kind::Ok {
            return self.succeed(id);
        }
        // Providers charge for neither an error nor a request that never reached them.
        if status.is_some_and(|it| it >= 300)
            || matches!(signal, Signal::Unreachable | Signal::Refused)
        {
            self.close_bill(id, Some(Close::Refused));
        }
        if matches!(status, Some(400 | 413 | 422)) && kind == Kind::Permanent {
            self.give_back_tokens(id);
        }

        let inner = inherited.unwrap_or_default();
        let Answer { redirected, is_news, .. } = *answer;
        // After a redirect, it was only a later hop that never connected.
        let is_unsent =
            signal == Signal::Unreachable && lane == Lane::Request && is_news && !redirected;
        let is_member_at_fault = matches!(signal, Signal::Exhausted | Signal::Unauthorized);
        let call = &mut self.calls[id];
        let is_too_long = answer.verdict.caveat == Some(Caveat::TooLong);
        let may_move = (is_news && stop.is_none() && call.terms.is_pooled)
            && (is_member_at_fault || (is_too_long && self.providers.on_too_long(call)));
        let is_stale = is_stale || inner.is_stale;
        let may_renew = inner.is_stale && call.attempts.sends() < MOST_STALE_RUNS;
        let may_be_own = status == Some(500) || signal == Signal::None;
        let (hint, was_served) = (wait, false);
        let setback =
            Setback { kind, status, is_unsent, redirected, may_move, was_served, may_be_own, hint };
        let setback = Setback { may_move: may_move || may_renew, ..setback };
        let (may_retry, owns_retries) = self.on_failure(id, setback, inner.is_spent && !may_renew);
        // One member's wait holds only that member.
        let wait = wait.filter(|_| !(self.calls[id].terms.is_pooled && signal == Signal::Refused));
        let too_long = wait.filter(|&wait| {
            may_retry
                && wait > self.limits.max_wait
                && !self.providers.has_other_member(&self.calls[id])
        });
        let failure = stop.or(too_long.map(|wait| FailureCode::WaitTooLong.until(self.now + wait)));
        if may_retry && failure.is_none() {
            return self.retry(id, wait, answer.jitter);
        }
        // A quota that says nothing of the provider is the runtime's, and stops only the batch.
        let is_local_quota = kind == Kind::Quota && is_news && stop.is_none() && !may_move;
        let own_stop = stop.or(is_local_quota.then(|| FailureCode::Quota.into()));
        let handoff = Handoff {
            is_spent: inner.is_spent || own_stop.is_some() || owns_retries,
            is_stale: is_stale && (lane == Lane::Request || !owns_retries),
            stop: own_stop.or(inner.stop),
            ..self.handoff(id, kind, inherited)
        };
        // A request has an answer to return. A task fails with what kept it from being retried.
        let failure = failure.filter(|_| may_retry && lane == Lane::Task);
        self.finish(id, failure, handoff, own_stop.is_some());
        // Only now, so that a batch's first failure is the cause and not one of its effects.
        if let Some((scope, stop)) = scope.zip(stop).filter(|it| !self.providers.is_member(it.0)) {
            self.stop_scope(scope, stop);
        }
    }

    /// Records a failed attempt. Says whether the call may have another, and whether the retries
    /// were its to make: not if it only declined to repeat what an outer layer may know to be safe.
    /// `is_spent`: an inner layer has made them already.
    pub(super) fn on_failure(
        &mut self,
        id: CallId,
        mut setback: Setback,
        is_spent: bool,
    ) -> (bool, bool) {
        setback.was_served = self.calls[id].family().is_some_and(|it| it.children.was_any_served());
        if self.providers.on_failure(&mut self.calls[id], &setback) {
            self.calls.ask_for_far_item(id);
        }
        let call = &self.calls[id];
        let is_safe = call.terms.repeat.allows(&setback);
        let owns_retries =
            is_safe || call.ticket.is_retry || call.terms.repeat == Repeat::Forbidden;
        let is_wanted = !is_spent && !call.is_withdrawn && self.providers.has_attempts_left(call);
        let is_only_limiters = call.terms.repeat == Repeat::UntilServed && !is_safe;
        if is_wanted && is_only_limiters && Repeat::Safe.allows(&setback) {
            self.calls.notify(id, Notice::NotIdempotent);
        }
        (is_safe && is_wanted, owns_retries)
    }

    pub(super) fn retry(&mut self, id: CallId, hint: Option<Millis>, jitter: f64) {
        self.vacate(id);
        let is_pooled = self.calls[id].terms.is_pooled;
        if !is_pooled && let Err(stop) = self.providers.route(&mut self.calls, id) {
            return self.fail(id, stop);
        }
        let call = &self.calls[id];
        let attempts = &call.attempts;
        // What a member has not acted on goes to each of the others at once.
        let is_untouched = attempts.kind != Kind::Transient || attempts.was_unsent;
        let delay = match self.providers.has_other_member(&self.calls[id]) {
            true if is_untouched && (attempts.tries() as usize) < self.providers.members() => 0.0,
            true => self.providers.backoff(call, jitter),
            false => self.providers.backoff(call, jitter).max(hint.unwrap_or(0.0)),
        };
        if is_pooled {
            let pool = call.terms.home.scope;
            self.providers.assign(&mut self.calls, id, pool);
        }
        self.calls[id].retry_at = self.now + delay;
        self.calls.notify(id, Notice::Retry { delay });
        self.calls.place(id, Phase::Resting(Reason::Backoff), self.now + delay);
    }

    /// Takes back the success of a request that has been handed over.
    pub(super) fn on_body_failed(&mut self, id: CallId, raw: &RawAnswer) {
        if !self.calls.drains_in_slot(id) || !self.calls[id].progress.has_succeeded {
            return;
        }
        let (call, verdict) = (&self.calls[id], classify(&raw.evidence(), raw.wall_clock));
        self.reporter.on_taken_back(&self.providers, call, verdict.kind);
        if matches!(verdict.signal, Signal::Served | Signal::None) {
            return;
        }
        self.providers.on_body_failed(&mut self.calls[id]);
        let wall_clock = raw.wall_clock - self.now.0;
        let stop = self.observe(id, &Answer { wall_clock, ..Answer::new(verdict, MEAN_JITTER) });
        if let Some((scope, stop)) = stop.filter(|it| !self.providers.is_member(it.0)) {
            self.stop_scope(scope, stop);
        }
    }

    /// For a request whose body is over, and has not failed.
    #[inline]
    pub(super) fn report_withheld(&mut self, id: CallId) {
        if self.calls[id].visit.withheld.is_some() {
            self.providers.on_body_whole(&self.calls[id]);
            self.observe(id, &Answer::bare(Signal::Served));
        }
    }

    #[inline]
    fn end_judging(&mut self, id: CallId) {
        if std::mem::take(&mut self.calls[id].visit.is_being_judged) {
            self.calls.on_judged(id);
        }
    }

    /// Tells the scope how the attempt ended, and again if its body fails. Returns the stop that
    /// this leads to for the call, which the caller puts in force unless it is a member's.
    #[inline]
    pub(super) fn observe(&mut self, id: CallId, answer: &Answer) -> Option<(ScopeId, Failure)> {
        self.end_judging(id);
        let stop = self.providers.observe(&mut self.calls, id, answer);
        self.reporter.announce_pace(&mut self.calls, &self.providers, id, self.now);
        let (scope, stop) = stop?;
        if !self.providers.is_member(scope) {
            return Some((scope, stop));
        }
        self.stop_scope(scope, stop);
        let call = &self.calls[id];
        Some((
            scope,
            if call.terms.is_pooled { self.providers.pool_stop(call.lane())? } else { stop },
        ))
    }
}
