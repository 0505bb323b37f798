//! Refuses work that would miss its `totalTimeout`, so that the rest meets its own.
//!
//! A [`Commitment`] that has to wait is judged as it arrives, and again when its turn comes. One
//! that has the provider to itself is never refused, so a wrong estimate is always corrected by results.

use super::Limiter;
use crate::classify::Kind;
use crate::ids::{BatchId, CallId};
use crate::protocol::{FailureCode, Handoff, Lane};
use crate::schedule::{Commitment, Phase, Slot, Stage, Terms};
use crate::time::Millis;
use std::rc::Rc;

/// The largest batch that goes before new work, which it then holds up for only a few calls' time:
/// so many times the cap, or so many items under a small one.
const FAN_OUT_ROUNDS: u32 = 4;
const FAN_OUT_ITEMS: u32 = 32;
/// Work is never thought to need more of its time than this, or a slot could stand idle for want
/// of a call that is allowed to wait for it.
const MOST_NEEDED: f64 = 0.9;

impl Limiter {
    /// Whether a batch is one answer's worth of work, which is of use only if all of it is in time.
    pub(super) fn is_fan_out(&self, batch: BatchId, total_timeout: Millis) -> bool {
        let most = self.limits.concurrency.saturating_mul(FAN_OUT_ROUNDS).max(FAN_OUT_ITEMS);
        total_timeout.is_finite() && (1..=most).contains(&self.batches[batch].facts.size)
    }

    /// Makes a new call part of its parent's commitment or its batch's, or gives it its own.
    #[inline]
    pub(super) fn commit(&mut self, id: CallId) {
        let terms = &self.calls[id].terms;
        if terms.parent.is_some() {
            let inherited =
                self.calls.parent_of(id).and_then(|it| self.calls[it].commitment.clone());
            self.calls[id].commitment = inherited.filter(|it| !it.is_long);
        } else if terms.total_timeout.is_finite() {
            self.calls[id].commitment = Some(self.commitment_for(&terms.clone()));
        }
    }

    /// Has a call that is about to be queued judged after admission. Those that come after it in
    /// the step go with it, as they must not be counted as ahead of it.
    #[inline]
    pub(super) fn on_arrival(&mut self, id: CallId) {
        if !self.step.arrivals.is_empty() || self.stage(id) == Stage::New {
            self.calls[id].is_arriving = true;
            self.step.arrivals.push(id);
        }
    }

    #[inline]
    pub(super) fn judge_arrivals(&mut self) {
        for index in 0..self.step.arrivals.len() {
            let id = self.step.arrivals[index];
            let Some(phase) = self.calls.phase(id) else { continue };
            if phase == Phase::Queued {
                if self.stage(id) == Stage::New && self.refuses(id, false) {
                    continue;
                }
                let call = &mut self.calls[id];
                self.scopes[call.scope].lines[call.terms.lane].queue.on_accepted(call);
            }
            self.calls[id].is_arriving = false;
        }
        self.step.arrivals.clear();
    }

    /// Refuses the call that is next if it has waited for too long, and says whether it did.
    #[inline]
    pub(super) fn refuses_at_turn(&mut self, id: CallId) -> bool {
        let call = &self.calls[id];
        self.stage(id) != Stage::Begun
            && (call.retry_at < self.now || call.terms.parent.is_some())
            && self.refuses(id, true)
    }

    pub(super) fn commitment_for(&mut self, terms: &Terms) -> Rc<Commitment> {
        let (timeout, deadline) = (terms.total_timeout, self.now + terms.total_timeout);
        let mut commitment = Commitment { deadline, timeout, width: 1, ..Commitment::default() };
        let Some(id) = terms.batch else { return commitment.into() };
        commitment.is_long = !self.is_fan_out(id, timeout);
        let batch = self.batches.quietly(id);
        commitment.width = batch.facts.size.min(self.limits.concurrency).max(1);
        batch.commitment.get_or_insert_with(|| commitment.into()).clone()
    }

    /// A call that has no commitment is never judged, like one whose commitment has begun.
    #[inline]
    fn stage(&self, id: CallId) -> Stage {
        let call = &self.calls[id];
        call.commitment.as_ref().map_or(Stage::Begun, |it| it.stages[call.terms.lane].get())
    }

    pub(super) fn root_of(&self, id: CallId) -> CallId {
        std::iter::successors(Some(id), |&it| self.calls.parent_of(it)).last().unwrap_or(id)
    }

    fn refuses(&mut self, id: CallId, is_next: bool) -> bool {
        let (call, now) = (&self.calls[id], self.now);
        let Some(commitment) = call.commitment.clone() else { return false };
        let Commitment { timeout, width, .. } = *commitment;
        let (scope, lane) = (call.scope, call.terms.lane);
        let service = &mut self.scopes[scope].lines[lane].service;
        service.horizon = timeout;
        let is_overloaded = service.is_overloaded(now);
        let gap = if is_overloaded { service.gap() } else { 0.0 };

        let (first, last) = match is_next {
            true => (now, now + f64::from(width - 1) * gap),
            false => (self.start_of(id, 1, gap), self.start_of(id, width, gap)),
        };
        let root = self.root_of(id);
        let (work, deadline) =
            (self.work_left(root, id, is_overloaded), self.calls[root].total_deadline);
        let waits = !is_next || self.calls[id].retry_at < now;
        let need = if waits { (last - first + work).min(MOST_NEEDED * timeout) } else { 0.0 };
        let mut end = first + need;
        if is_overloaded && root != id && lane == Lane::Request {
            end = end.max(self.end_of_begun_work(id, work));
        }
        if end <= deadline {
            // A gate may yet hold back the call that is next, which is then judged as an arrival.
            if !is_next {
                commitment.stages[lane].set(Stage::Accepted);
            }
            return false;
        }
        self.scopes[scope].lines[lane].service.on_overload(now, timeout);
        // The next such task can then be refused before it waits to start.
        let (scope, root) = (self.outer_scope(root), &mut self.calls[root]);
        if std::mem::take(&mut root.has_left_backlog) {
            let service = &mut self.scopes[scope].lines[root.terms.lane].service;
            service.on_false_start();
            service.on_overload(now, timeout);
        }
        let failure = FailureCode::Overloaded.until(first.max(now + work));
        // It stops the call's own batch, and says nothing of any further out.
        let stop = self.calls[id].terms.batch.and(Some(failure));
        let handoff = Handoff { is_spent: true, stop, ..self.handoff(id, Kind::Transient, None) };
        self.finish(id, Some(failure), handoff, stop.is_some());
        true
    }

    /// How long `root` will take once `id` has started, which is itself or a call inside it.
    fn work_left(&self, root: CallId, id: CallId, is_overloaded: bool) -> Millis {
        let (scope, root) = (self.outer_scope(root), &self.calls[root]);
        let service = &self.scopes[scope].lines[root.terms.lane].service;
        let time = service.work_time(root.terms.total_timeout);
        let time = if is_overloaded { time.high() } else { time.mean };
        let has_begun = root.slot != Slot::None;
        let done = if has_begun { self.calls[id].retry_at - root.ticket.sent_at } else { 0.0 };
        (time - done).max(0.0)
    }
}
