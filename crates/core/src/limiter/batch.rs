//! What a batch does beyond submitting calls: reading ahead, and saving last attempts for the end.

use super::call::{Calls, List, Phase};
use super::{BatchId, CallId, Command, Lane, Limiter};
use crate::time::Instant;

/// Bounds on the items that wait without a slot. Each lets the batch pull one more.
const MOST_BACKING_OFF: u32 = 256;
const MOST_HELD: u32 = 1024;
/// Read ahead when items differ, so that one paused scope or low priority does not fill the window.
/// A collection is in memory already, so far more of it can be put in order.
const VARIED_LOOKAHEAD: u32 = 100_000;
const ENDLESS_VARIED_LOOKAHEAD: u32 = 1024;

#[derive(Debug, Default)]
pub struct Batch {
    pub held: List,
    pub backing_off: u32,
    unfinished: u32,
    /// The held call that has been let go. They run one at a time.
    released: Option<CallId>,
    drained: bool,
    endless: bool,
    varied: bool,
    nested: bool,
    /// As last told. A batch that has just opened is told in any case, and may wait for that.
    lookahead: Option<u32>,
    opened_at: Instant,
    changed: bool,
}

impl Limiter {
    pub(super) fn open_batch(&mut self, id: BatchId, endless: bool, varied: bool) {
        if self.batches.len() <= id as usize {
            self.batches.resize_with(id as usize + 1, Batch::default);
        }
        self.batches[id as usize] =
            Batch { endless, varied, opened_at: self.now, ..Batch::default() };
        self.change_batch(Some(id), |_, _| {});
    }

    #[inline]
    pub(super) fn on_batch_submit(&mut self, id: BatchId, nested: bool) {
        let batch = &mut self.batches[id as usize];
        batch.unfinished += 1;
        batch.drained = false;
        if nested && !batch.nested {
            self.change_batch(Some(id), |batch, _| batch.nested = true);
        }
    }

    pub(super) fn on_drained(&mut self, id: BatchId) {
        self.change_batch(Some(id), |batch, _| batch.drained = true);
    }

    #[inline]
    pub(super) fn on_batch_call_finished(&mut self, id: BatchId, call: CallId) {
        let batch = &mut self.batches[id as usize];
        batch.unfinished -= 1;
        batch.released.take_if(|released| *released == call);
        if batch.held.len() > 0 {
            self.change_batch(Some(id), |_, _| {});
        }
    }

    /// Keeps a last attempt until the rest of its batch is done, if there is room.
    pub(super) fn hold(&mut self, id: CallId) -> bool {
        let batch = self.calls[id].terms.batch.map(|batch| &self.batches[batch as usize]);
        let Some(batch) = batch.filter(|batch| batch.held.len() < MOST_HELD) else { return false };
        let deadline = if batch.endless { self.now + self.limits.max_wait } else { Instant::NEVER };
        // Having been spared for long is no reason to go ahead of the batch.
        self.calls[id].held_too_long = false;
        self.place(id, Phase::Held, deadline);
        true
    }

    pub(super) fn on_held_too_long(&mut self, id: CallId) {
        self.calls[id].held_too_long = true;
        self.set_deadline(id, Instant::NEVER);
        self.change_batch(self.calls[id].terms.batch, |_, _| {});
    }

    /// False when the batch has other providers to go on with, though one has stopped.
    pub(super) fn relies_on_one_scope(&self, id: CallId) -> bool {
        let Some(batch) = self.calls[id].terms.batch else { return true };
        let opened_at = self.batches[batch as usize].opened_at;
        let (mut stopped, mut open) = (false, false);
        for (_, scope) in self.scopes.iter() {
            if scope.lane == Lane::Request && scope.used_at >= opened_at {
                *(if scope.stop(self.now).is_some() { &mut stopped } else { &mut open }) = true;
            }
        }
        !(stopped && open)
    }

    pub(super) fn change_batch(
        &mut self,
        id: Option<BatchId>,
        change: impl FnOnce(&mut Batch, &mut Calls),
    ) {
        let Some(id) = id else { return };
        let batch = &mut self.batches[id as usize];
        change(batch, &mut self.calls);
        if !std::mem::replace(&mut batch.changed, true) {
            self.changed_batches.push(id);
        }
    }

    #[inline]
    pub(super) fn review_batches(&mut self) {
        while let Some(id) = self.changed_batches.pop() {
            self.batches[id as usize].changed = false;
            self.release_held(id);
            let batch = &mut self.batches[id as usize];
            let items = batch.backing_off.min(MOST_BACKING_OFF)
                + batch.held.len()
                // Its parent's deadline stands still only while an item can be seen to queue.
                + u32::from(batch.nested)
                + match (batch.varied, batch.endless) {
 (false, _) => 0, (true, false) => VARIED_LOOKAHEAD, (true, true) => ENDLESS_VARIED_LOOKAHEAD };
            if batch.lookahead.replace(items) != Some(items) {
                self.command(Command::Lookahead { batch: id, items });
            }
        }
    }

    fn release_held(&mut self, id: BatchId) {
        let batch = &mut self.batches[id as usize];
        let Some(next) = batch.held.first().filter(|_| batch.released.is_none()) else { return };
        let call = &self.calls[next];
        if call.held_too_long || (batch.drained && batch.unfinished == batch.held.len()) {
            batch.released = Some(next);
            if self.now < call.attempt_at {
                self.place(next, Phase::BackingOff, call.attempt_at);
            } else {
                self.enqueue(next);
            }
        }
    }
}
