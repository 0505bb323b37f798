//! Moving a call between phases, which keeps every list and count in step with it.

use super::call::Phase;
use super::{CallId, Limiter};
use crate::time::Instant;

impl Limiter {
    /// Takes the call out of wherever it waits, and leaves it for the caller to place.
    #[inline]
    pub(super) fn take(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        self.lanes[call.terms.lane as usize].waiting -= u32::from(call.is_waiting());
        let phase = std::mem::replace(&mut call.phase, Phase::Moving);
        let (scope, batch) = (call.terms.scope, call.terms.batch);
        match phase {
            Phase::Queued => {
                self.scopes[scope].queue.remove(&mut self.calls, id);
                self.queued -= u32::from(batch.is_none());
                self.reconsider(scope);
            }
            Phase::Spared => {
                self.scopes[scope].spared.remove(&mut self.calls, id);
                self.change_batch(batch, |batch, _| batch.backing_off -= 1);
                self.reconsider(scope);
            }
            Phase::BackingOff => {
                self.scopes[scope].backing_off.remove(&mut self.calls, id);
                self.change_batch(batch, |batch, _| batch.backing_off -= 1);
            }
            Phase::Held => self.change_batch(batch, |batch, calls| batch.held.remove(calls, id)),
            Phase::Abandoned => self.abandoned -= 1,
            Phase::Lingering => self.set_full(id, false),
            Phase::Moving | Phase::Running | Phase::Expired => {}
        }
    }

    /// Moves the call into `phase`, which runs out at `deadline`.
    #[inline]
    pub(super) fn place(&mut self, id: CallId, phase: Phase, deadline: Instant) {
        self.take(id);
        let call = &mut self.calls[id];
        call.phase = phase;
        self.lanes[call.terms.lane as usize].waiting += u32::from(call.is_waiting());
        let (scope, batch) = (call.terms.scope, call.terms.batch);
        let nested = call.terms.parent.is_some();
        match phase {
            Phase::Queued => {
                self.scopes[scope].queue.push(&mut self.calls, id);
                self.queued += u32::from(batch.is_none());
                self.reconsider(scope);
            }
            Phase::Spared => {
                self.scopes[scope].spared.push(&mut self.calls, id);
                self.change_batch(batch, |batch, _| batch.backing_off += 1);
                self.reconsider(scope);
            }
            Phase::BackingOff => {
                self.scopes[scope].backing_off.push(&mut self.calls, id);
                self.change_batch(batch, |batch, _| batch.backing_off += 1);
            }
            Phase::Held => self.change_batch(batch, |batch, calls| batch.held.push(calls, id)),
            Phase::Abandoned => self.abandoned += 1,
            Phase::Moving | Phase::Running | Phase::Expired | Phase::Lingering => {}
        }
        self.set_deadline(id, deadline);
        if nested {
            self.moved_children.push(id);
        }
    }
}
