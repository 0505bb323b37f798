//! What an attempt's answer means: a signal for its scope and, apart from that, what becomes of
//! its call.

use super::Limiter;
use crate::classify::{Kind, Mark, PublishedLimit, Signal, Unit, Verdict};
use crate::classify::{classify, classify_as, published_limits, resource};
use crate::gate::{Down, Gate, Observation};
use crate::ids::CallId;
use crate::protocol::{AnswerReport, Failure, FailureCode, Handoff, Lane, Notice, RawAnswer};
use crate::retry::{Repeat, Setback, Symptoms};
use crate::schedule::Phase;
use crate::time::{DAY, Millis};

/// For an attempt that settled just as it expired, and so came without randomness.
const MEAN_JITTER: f64 = 0.5;
/// However far off the provider puts a wait or a reset, it is asked again by then.
const LONGEST_HINT: Millis = DAY;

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
        }
    }
}

impl Limiter {
    #[inline]
    pub(super) fn on_succeeded(&mut self, id: CallId) {
        match self.calls.get(id) {
            Some(call) if call.phase == Phase::Running && call.family.is_none() => {
                self.observe(id, Signal::Served, None, &[]);
                self.succeed(id);
            }
            _ => self.on_answer(id, &Answer::new(Verdict::SUCCESS, MEAN_JITTER)),
        }
    }

    pub(super) fn on_head(&mut self, id: CallId, head: &RawAnswer) {
        if self.calls.get(id).is_none_or(|it| it.phase != Phase::Running || it.is_being_judged) {
            return;
        }
        let call = &mut self.calls[id];
        call.is_being_judged = true;
        if classify(&head.evidence(), head.wall_clock).signal == Signal::Refused {
            call.is_pending_refusal = true;
            self.scopes[call.scope].gates.pending.add(self.now);
        }
        if call.terms.lane == Lane::Request {
            self.stalls.on_begun(&mut self.calls, id, self.counters.serial);
            self.stalls.on_stalled(&mut self.calls, id, self.now);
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
        let family = self.calls.get(id).and_then(|call| call.family.as_ref());
        let inherited = family.map_or(report.rethrown, |it| it.children.cause_of(&symptoms));
        if let Some(inner) = inherited.filter(|it| report.kind.is_none() && it.kind != verdict.kind)
        {
            verdict = as_kind(inner.kind);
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
        let mut published = published_limits(&evidence, wall_clock);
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
                None => verdict.kind == Kind::Ok || !self.has_made_requests(id),
            },
            jitter: report.jitter,
        };
        self.on_answer(id, &answer);
    }

    /// As [`Event::Answered`](crate::protocol::Event::Answered), for an answer that is classified.
    pub fn on_answer(&mut self, id: CallId, answer: &Answer) {
        let Some(call) = self.calls.get(id).filter(|call| call.phase == Phase::Running) else {
            return self.on_release(id, answer.jitter);
        };
        let family = call.family.as_ref().filter(|_| call.terms.lane == Lane::Task);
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
        let Answer {
            verdict: Verdict { kind, wait, signal, scope_wait, .. },
            status,
            inherited,
            ..
        } = *answer;
        let (lane, scope) = (self.calls[id].terms.lane, self.calls[id].scope);
        // A plain value has no record of its own to make.
        if kind != Kind::Ok || status.is_some() {
            self.notify(id, Notice::Judged { kind, status, wait, is_own: inherited.is_none() });
        }
        if kind == Kind::Throttled && inherited.is_none() {
            self.lanes[lane].totals.throttled += 1;
            if let Some(row) = self.row_of(id) {
                row.figures.tally.throttled += 1.0;
            }
        }
        let stop = if !answer.is_news {
            self.observe(id, Signal::None, None, &[])
        } else if self.divide_by_answer(id, answer) {
            self.observe(id, signal, scope_wait, answer.published)
        } else {
            // The limits that it speaks of are those of the scope that its like now go to.
            self.observe(
                id,
                if signal == Signal::Refused { Signal::None } else { signal },
                None,
                &[],
            )
        };
        if kind == Kind::Ok {
            return self.succeed(id);
        }
        // Providers charge for neither an error nor a request that never reached them.
        if status.is_some_and(|it| it >= 300)
            || matches!(signal, Signal::Unreachable | Signal::Refused)
        {
            self.close_bill(id, false);
        }

        let inner = inherited.unwrap_or_default();
        let Answer { redirected, is_news, .. } = *answer;
        // After a redirect, it was only a later hop that never connected.
        let is_unsent =
            signal == Signal::Unreachable && lane == Lane::Request && is_news && !redirected;
        let is_member_at_fault = matches!(signal, Signal::Exhausted | Signal::Unauthorized);
        let may_move = is_member_at_fault && is_news && stop.is_none() && self.is_pooled(id);
        let may_be_own = status == Some(500) || signal == Signal::None;
        let (hint, was_served) = (wait, false);
        let setback =
            Setback { kind, status, is_unsent, redirected, may_move, was_served, may_be_own, hint };
        let (may_retry, owns_retries) = self.on_failure(id, setback);
        let may_retry = may_retry && !inner.is_spent;
        // One member's wait holds only that member.
        let wait = wait.filter(|_| !(self.is_pooled(id) && signal == Signal::Refused));
        let too_long = wait
            .filter(|&wait| may_retry && wait > self.limits.max_wait && !self.has_other_member(id));
        let failure = stop.or(too_long.map(|wait| FailureCode::WaitTooLong.until(self.now + wait)));
        if may_retry && failure.is_none() {
            return self.retry(id, wait, answer.jitter);
        }
        // A quota that says nothing of the provider is the runtime's, and stops only the batch.
        let is_local_quota = kind == Kind::Quota && is_news && stop.is_none() && !may_move;
        let own_stop = stop.or(is_local_quota.then(|| FailureCode::Quota.into()));
        let handoff = Handoff {
            is_spent: inner.is_spent || own_stop.is_some() || owns_retries,
            stop: own_stop.or(inner.stop),
            ..self.handoff(id, kind, inherited)
        };
        // A request has an answer to return. A task fails with what kept it from being retried.
        let failure = failure.filter(|_| may_retry && lane == Lane::Task);
        self.finish(id, failure, handoff, own_stop.is_some());
        // Only now, so that a batch's first failure is the cause and not one of its effects.
        if let Some(stop) = stop.filter(|_| self.pool.member(scope).is_none()) {
            self.stop_scope(scope, stop);
        }
    }

    /// Records a failed attempt. Says whether the call may have another, and whether the retries
    /// were its to make: not if it only declined to repeat what an outer layer may know to be safe.
    pub(super) fn on_failure(&mut self, id: CallId, mut setback: Setback) -> (bool, bool) {
        if setback.kind == Kind::Permanent && setback.status.is_some_and(|it| it != 401) {
            self.note_served(id);
        }
        let outer = self.outer_scope(id);
        let (call, scope) = (&mut self.calls[id], &mut self.scopes[outer]);
        setback.was_served = call.family.as_ref().is_some_and(|it| it.children.was_any_served());
        if setback.kind == Kind::Transient && call.attempts.kind == Kind::Transient {
            scope.retry_budget.on_failed_retry(self.now);
        }
        let faring = &mut scope.lines[call.terms.lane].faring;
        call.attempts.on_failure(faring, call.ticket.sent_at, &setback);
        if call.attempts.blame.is_at_fault() {
            scope.retry_budget.refund(call.attempts.tries() - 1);
        }
        let is_safe = call.terms.repeat.allows(&setback);
        let may_retry =
            is_safe && !call.is_withdrawn && call.attempts.are_left(faring, self.limits.max_wait);
        let owns_retries =
            is_safe || call.ticket.is_retry || call.terms.repeat == Repeat::Forbidden;
        if setback.is_trouble() && faring.wants_witness(self.now, &call.attempts.blame) {
            self.ask_for_far_item(id);
        }
        (may_retry, owns_retries)
    }

    /// The provider has dealt with the running attempt, if only to reject it.
    #[inline]
    pub(super) fn note_served(&mut self, id: CallId) {
        let (outer, call) = (self.outer_scope(id), &self.calls[id]);
        let scope = &mut self.scopes[outer];
        scope.retry_budget.on_success(call.attempts.kind == Kind::Transient);
        scope.lines[call.terms.lane].faring.on_served(call.ticket.sent_at, call.ticket.is_retry);
    }

    pub(super) fn retry(&mut self, id: CallId, hint: Option<Millis>, jitter: f64) {
        self.vacate(id);
        let (call, is_pooled) = (&self.calls[id], self.is_pooled(id));
        if let Some(stop) = self.scopes[call.scope].stop(self.now).filter(|_| !is_pooled) {
            return self.fail(id, stop);
        }
        let attempts = &call.attempts;
        // What a member has not acted on goes to each of the others at once.
        let is_untouched = attempts.kind != Kind::Transient || attempts.was_unsent;
        let delay = match self.has_other_member(id) {
            true if is_untouched && (attempts.tries() as usize) < self.pool.members.len() => 0.0,
            true => attempts.backoff(jitter),
            false => attempts.backoff(jitter).max(hint.unwrap_or(0.0)),
        };
        if is_pooled {
            self.assign(id, call.terms.route.home);
        }
        self.calls[id].retry_at = self.now + delay;
        self.notify(id, Notice::Retry { delay });
        self.place(id, Phase::BackingOff, self.now + delay);
    }

    /// Tells the scope how the running attempt ended, once for each attempt. Returns the stop that
    /// this leads to for the call, which the caller puts in force unless it is a member's.
    #[inline]
    pub(super) fn observe(
        &mut self,
        id: CallId,
        signal: Signal,
        wait: Option<Millis>,
        published: &[PublishedLimit],
    ) -> Option<Failure> {
        if self.calls[id].is_being_judged {
            self.end_judging(id);
        }
        let call = &self.calls[id];
        let (scope_id, lane, sent) = (call.scope, call.terms.lane, call.ticket);
        let view = self.view(scope_id, lane);
        let (latency, is_direct) = (self.now - sent.sent_at, call.family.is_none());
        let wait = wait.map(|wait| wait.min(LONGEST_HINT));
        let seen = Observation { sent, latency, is_direct, signal, wait, published };
        self.expect_news(scope_id, lane, signal);
        let scope = &mut self.scopes[scope_id];
        let has_kin = scope.host.is_some() || !scope.guests.is_empty();
        let was_down = has_kin && scope.gates.outage[lane].down_since().is_some();
        let effect = scope.on_answer(&view, &seen);
        self.ready.note_change(scope_id);
        if !scope.gates.is_transparent(self.now) || scope.lines[lane].reported_pace.is_some() {
            self.announce_pace(id);
        }
        self.share_effect(scope_id, lane, &effect);
        if let Some(until) = effect.paused_until.filter(|_| effect.stop.is_none()) {
            self.notify(id, Notice::Paused { until });
        }
        if let Some(Down { test_at, .. }) = effect.down {
            self.notify(id, Notice::Down { test_at });
        }
        if was_down {
            self.spread_outage(scope_id, lane, signal, effect.down);
        }
        if lane == Lane::Request {
            self.learn_of_parts(id, signal, wait);
        }
        let Some(stop) = effect.stop.filter(|_| self.pool.member(scope_id).is_some()) else {
            return effect.stop;
        };
        self.stop_scope(scope_id, stop);
        if self.is_pooled(id) { self.pool_stop(lane) } else { Some(stop) }
    }

    fn end_judging(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        call.is_being_judged = false;
        if std::mem::take(&mut call.is_pending_refusal) {
            self.scopes[call.scope].gates.pending.remove();
        }
        self.stalls.on_reading_ended(&mut self.calls, id);
    }
}
