//! Refuses work that would miss its `totalTimeout`, so that the rest meets its own.
//!
//! A [`Commitment`] that has to wait is judged as it arrives, and again when its turn comes. One
//! that has the provider to itself is never refused, so a wrong estimate is always corrected by results.

mod measuring;
mod service;
mod waits;

use crate::collections::ById;
use crate::ids::{BatchId, CallId, ScopeId};
use crate::protocol::{Failure, FailureCode, Lane, PerLane};
use crate::schedule::{Call, Commitment, Phase, Scheduler, Slot, Stage, Terms};
use crate::scope::Providers;
use crate::time::{Instant, Millis};
use service::Service;
use std::collections::VecDeque;
use std::rc::Rc;

/// The largest batch that goes before new work, which it then holds up for only a few calls' time:
/// so many times the cap, or so many items under a small one.
const FAN_OUT_ROUNDS: u32 = 4;
const FAN_OUT_ITEMS: u32 = 32;
/// Work is never thought to need more of its time than this, or a slot could stand idle for want
/// of a call that is allowed to wait for it.
const MOST_NEEDED: f64 = 0.9;

#[derive(Debug, Default)]
pub struct Overload {
    cap: u32,
    now: Instant,
    services: ById<ScopeId, PerLane<Service>>,
    /// The calls that are [arriving](crate::schedule::Progress::is_arriving).
    arrivals: VecDeque<CallId>,
}

impl Overload {
    pub fn configure(&mut self, cap: u32) {
        self.cap = cap;
    }

    #[inline]
    pub fn begin(&mut self, now: Instant) {
        self.now = now;
    }

    pub fn forget(&mut self, scope: ScopeId) {
        self.services[scope] = PerLane::default();
    }

    /// Whether a batch is one answer's worth of work, which is of use only if all of it is in time.
    pub fn is_fan_out(&self, calls: &Scheduler, batch: BatchId, total_timeout: Millis) -> bool {
        let most = self.cap.saturating_mul(FAN_OUT_ROUNDS).max(FAN_OUT_ITEMS);
        total_timeout.is_finite() && (1..=most).contains(&calls.size_of(batch))
    }

    /// Makes a new call part of its parent's commitment or its batch's, or gives it its own.
    #[inline]
    pub fn commit(&mut self, calls: &mut Scheduler, id: CallId) {
        let terms = &calls[id].terms;
        if terms.parent.is_some() {
            let inherited = calls.parent_of(id).and_then(|it| calls[it].commitment.clone());
            calls[id].commitment = inherited.filter(|it| !it.is_long);
        } else if terms.total_timeout.is_finite() {
            let terms = terms.clone();
            calls[id].commitment = Some(self.commitment_for(calls, &terms));
        }
    }

    /// Has a call that is about to be queued judged after admission. Those that come after it in
    /// the step go with it, as they must not be counted as ahead of it.
    #[inline]
    pub fn on_arrival(&mut self, calls: &mut Scheduler, id: CallId) {
        if !self.arrivals.is_empty() || stage(&calls[id]) == Stage::New {
            calls[id].progress.is_arriving = true;
            self.arrivals.push_back(id);
        }
    }

    /// Judges the calls that have arrived and not started, up to the next that has to be refused.
    #[inline]
    pub fn poll_refused(
        &mut self,
        calls: &mut Scheduler,
        providers: &mut Providers,
    ) -> Option<(CallId, Failure)> {
        while let Some(id) = self.arrivals.pop_front() {
            let Some(phase) = calls.phase(id) else { continue };
            if phase == Phase::Queued {
                if stage(&calls[id]) == Stage::New
                    && let Some(failure) = self.judge(calls, providers, id, false)
                {
                    return Some((id, failure));
                }
                calls.accept(id);
            }
            calls[id].progress.is_arriving = false;
        }
        None
    }

    /// What to refuse the call that is next with, if it has waited for too long.
    #[inline]
    pub fn judge_at_turn(
        &mut self,
        calls: &mut Scheduler,
        providers: &mut Providers,
        id: CallId,
    ) -> Option<Failure> {
        let call = &calls[id];
        let is_in_doubt = stage(call) != Stage::Begun
            && (call.retry_at < self.now || call.terms.parent.is_some());
        if is_in_doubt { self.judge(calls, providers, id, true) } else { None }
    }

    pub fn commitment_for(&mut self, calls: &mut Scheduler, terms: &Terms) -> Rc<Commitment> {
        let (timeout, deadline) = (terms.total_timeout, self.now + terms.total_timeout);
        let mut commitment = Commitment { deadline, timeout, width: 1, ..Commitment::default() };
        let Some(id) = terms.batch else { return commitment.into() };
        commitment.is_long = !self.is_fan_out(calls, id, timeout);
        commitment.width = calls.size_of(id).min(self.cap).max(1);
        calls.share_commitment(id, commitment)
    }

    fn judge(
        &mut self,
        calls: &mut Scheduler,
        providers: &mut Providers,
        id: CallId,
        is_next: bool,
    ) -> Option<Failure> {
        let (call, now) = (&calls[id], self.now);
        let commitment = call.commitment.clone()?;
        let Commitment { timeout, width, .. } = *commitment;
        let (scope, lane) = (call.scope(), call.terms.lane);
        let service = &mut self.services[scope][lane];
        service.horizon = timeout;
        let is_overloaded = service.is_overloaded(now);
        let gap = if is_overloaded { service.gap() } else { 0.0 };

        let (first, last) = match is_next {
            true => (now, now + f64::from(width - 1) * gap),
            false => (
                self.start_of(calls, providers, id, 1, gap),
                self.start_of(calls, providers, id, width, gap),
            ),
        };
        let root = calls.root_of(id);
        let (work, deadline) =
            (self.work_left(calls, root, id, is_overloaded), calls[root].total_deadline());
        let waits = !is_next || calls[id].retry_at < now;
        let need = if waits { (last - first + work).min(MOST_NEEDED * timeout) } else { 0.0 };
        let mut end = first + need;
        if is_overloaded && root != id && lane == Lane::Request {
            end = end.max(self.end_of_begun_work(calls, providers, id, work));
        }
        if end <= deadline {
            // A gate may yet hold back the call that is next, which is then judged as an arrival.
            if !is_next {
                commitment.stages[lane].set(Stage::Accepted);
            }
            return None;
        }
        self.services[scope][lane].on_overload(now, timeout);
        // The next such task can then be refused before it waits to start.
        let (scope, root) = (calls[root].outer().scope, &mut calls[root]);
        if std::mem::take(&mut root.progress.has_left_backlog) {
            let service = &mut self.services[scope][root.terms.lane];
            service.on_false_start();
            service.on_overload(now, timeout);
        }
        Some(FailureCode::Overloaded.until(first.max(now + work)))
    }

    /// How long `root` will take once `id` has started, which is itself or a call inside it.
    fn work_left(
        &self,
        calls: &Scheduler,
        root: CallId,
        id: CallId,
        is_overloaded: bool,
    ) -> Millis {
        let (scope, root) = (calls[root].outer().scope, &calls[root]);
        let service = &self.services[scope][root.terms.lane];
        let time = service.work_time(root.terms.total_timeout);
        let time = if is_overloaded { time.high() } else { time.mean };
        let has_begun = root.slot() != Slot::None;
        let done = if has_begun { calls[id].retry_at - root.ticket.sent_at } else { 0.0 };
        (time - done).max(0.0)
    }
}

/// A call that has no commitment is never judged, like one whose commitment has begun.
#[inline]
fn stage(call: &Call) -> Stage {
    call.commitment.as_ref().map_or(Stage::Begun, |it| it.stages[call.lane()].get())
}
