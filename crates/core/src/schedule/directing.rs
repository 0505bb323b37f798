//! What a batch needs of the core beyond its calls: how far to read ahead, and
//! whether a stop ends it.

use super::Scheduler;
use super::batch::Move;
use super::stops::Item;
use super::{Commitment, Phase, Reason};
use crate::ids::{BatchId, CallId, CohortId};
use crate::protocol::{BatchFacts, Command, FailureCode, Handoff, InBatch, Lane};
use crate::time::{Instant, Millis};
use std::rc::Rc;

/// How long a lazy source has to bring a scout from far ahead, before a nearer one will do.
const SCOUT_PATIENCE: Millis = 100.0;

impl Scheduler {
    /// The serial of the call's batch, if that may take more than one round. Otherwise zero.
    pub fn long_batch_of(&self, id: CallId) -> u64 {
        let batch = self.calls[id].terms.batch.map(|it| &self.batches[it]);
        let is_long = |facts: BatchFacts| facts.is_lazy || facts.size > self.limits.concurrency;
        batch.filter(|it| is_long(it.facts)).map_or(0, |it| it.serial)
    }

    pub fn open_batch(&mut self, id: BatchId, facts: BatchFacts) {
        let serial = self.next_serial();
        self.batches.scouts_due.set(id, Instant::NEVER);
        if let Some(cohort) = self.batches.open(id, facts, serial).cohort {
            self.cohorts.leave(cohort);
        }
    }

    #[inline]
    pub(super) fn on_batch_submit(&mut self, id: BatchId, cohort: CohortId, is_nested: bool) {
        let batch = self.batches.quietly(id);
        let old = batch.cohort.replace(cohort);
        if old != Some(cohort) {
            self.cohorts.retain(cohort);
            old.into_iter().for_each(|old| self.cohorts.leave(old));
        }
        if is_nested && !batch.is_nested {
            self.batches.change(id).is_nested = true;
        }
    }

    pub fn on_scouted(&mut self, id: BatchId, call: Option<CallId>) {
        self.batches.scouts_due.set(id, Instant::NEVER);
        let call = call.filter(|&call| self.calls.phase(call).is_some_and(|it| !it.is_finished()));
        if let Some(call) = call {
            (self.calls[call].is_scout, self.calls[call].is_far_ahead) = (true, true);
            if matches!(self.calls[call].phase, Phase::Queued | Phase::Resting(Reason::Cohort)) {
                self.place(call, Phase::Queued, Instant::NEVER);
            }
        }
    }

    /// Has the batch that a failed call belongs to, or runs inside, send an item from far ahead.
    /// If that is served, the failures were the items' and not the provider's.
    pub fn ask_for_far_item(&mut self, failed: CallId) {
        let mut calls = std::iter::successors(Some(failed), |&id| self.calls.parent_of(id));
        let Some(id) = calls.find_map(|id| self.calls[id].terms.batch) else { return };
        let distance = self.batches.quietly(id).far_item();
        self.send_for_scout(id, distance);
    }

    fn send_for_scout(&mut self, batch: BatchId, distance: u32) {
        self.batches.scouts_due.set(batch, self.now + SCOUT_PATIENCE);
        self.command(Command::Scout { batch, distance });
    }

    #[inline]
    pub(super) fn on_item_finished(
        &mut self,
        id: BatchId,
        call: CallId,
        end: &Handoff,
        is_own_stop: bool,
        starts: u32,
    ) -> InBatch {
        let call = &self.calls[call];
        let item = Item { end, ticket: call.ticket, now: self.now, next: starts };
        let Some(stop) = end.stop else {
            if end.request.is_some() || self.batches[id].stops.is_wary() {
                self.batches.change(id).stops.on_served(&item);
            }
            return InBatch::GoesOn;
        };
        let batch = self.batches.change(id);
        // Only a request's scope can differ from item to item without the batch knowing.
        let is_known = is_own_stop || end.request.is_none();
        match stop.retry_at {
            None if stop.code == FailureCode::Stopped => InBatch::Skipped,
            None => InBatch::Stops,
            Some(_) if is_known && !batch.facts.varies_in_scope => InBatch::Stops,
            Some(_) if is_known && call.attempts.tries() == 0 => InBatch::Skipped,
            Some(_) if is_known => InBatch::GoesOn,
            Some(_) => batch.stops.on_stopped(&item, batch.facts.is_lazy, self.limits.max_wait),
        }
    }

    /// Zero if that is not known.
    pub fn size_of(&self, batch: BatchId) -> u32 {
        self.batches[batch].facts.size
    }

    /// The commitment that all the batch's items share, which is `first` if it has none yet.
    pub fn share_commitment(&mut self, batch: BatchId, first: Commitment) -> Rc<Commitment> {
        self.batches.quietly(batch).commitment.get_or_insert_with(|| first.into()).clone()
    }

    /// Tells each batch that has changed what to do next.
    #[inline]
    pub fn direct_batches(&mut self) {
        for index in 0.. {
            let Some(id) = self.batches.changed(index) else { break };
            let has_idle_slot =
                !self.is_shut(Lane::Task) && self.has_slot_for_task(f64::NEG_INFINITY);
            let batch = self.batches.quietly(id);
            let (lookahead, next) = (batch.poll_lookahead(has_idle_slot), batch.poll_move());
            if let Some(items) = lookahead {
                self.command(Command::Lookahead { batch: id, items });
            }
            match next {
                Some(Move::Scout { distance }) => self.send_for_scout(id, distance),
                Some(Move::Mix) => self.command(Command::Mix { batch: id }),
                None => {}
            }
        }
        self.batches.settle();
    }
}
