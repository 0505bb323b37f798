//! The only code that changes a call's phase or its slot, and with them every list and count.

use super::Limiter;
use crate::ids::CallId;
use crate::protocol::{Lane, PerLane};
use crate::schedule::{Phase, Slot};
use crate::time::Instant;

/// How many calls there are in some phases.
#[derive(Debug, Default, PartialEq)]
pub struct Census {
    waiting: PerLane<u32>,
    queued: u32,
    abandoned: u32,
}

impl Census {
    pub fn waiting(&self, lane: Lane) -> u32 {
        self.waiting[lane]
    }

    /// Outside any batch.
    pub fn queued(&self) -> u32 {
        self.queued
    }

    pub fn abandoned(&self) -> u32 {
        self.abandoned
    }

    #[inline]
    pub(super) fn count(&mut self, lane: Lane, phase: Phase, is_in_batch: bool, step: i32) {
        let add = |count: &mut u32, counts: bool| {
            *count = count.wrapping_add_signed(if counts { step } else { 0 });
        };
        add(&mut self.waiting[lane], phase.is_waiting());
        add(&mut self.queued, phase.is_queued() && !is_in_batch);
        add(&mut self.abandoned, phase == Phase::Abandoned);
    }
}

impl Limiter {
    /// Takes the call out of wherever it waits, and leaves it for the caller to place.
    #[inline]
    pub(super) fn take(&mut self, id: CallId) {
        let phase = std::mem::replace(&mut self.calls[id].phase, Phase::Moving);
        if phase == Phase::Moving {
            return;
        }
        self.relink(id, phase, false);
        if phase == Phase::Entitled {
            self.on_heir_left(id);
        }
    }

    /// Moves the call into `phase`, which runs out at `deadline`.
    #[inline]
    pub(super) fn place(&mut self, id: CallId, phase: Phase, deadline: Instant) {
        self.take(id);
        let turn = self.next_serial();
        let call = &mut self.calls[id];
        (call.phase, call.turn) = (phase, turn);
        let (lane, is_nested) = (call.terms.lane, call.terms.parent.is_some());
        self.relink(id, phase, true);
        self.set_deadline(id, deadline);
        if lane == Lane::Request && phase == Phase::Queued {
            self.stalls.on_queued(&self.calls, id, self.census.waiting(lane));
        }
        if is_nested {
            self.on_child_placed(id);
        }
    }

    /// The caller tells the call's ancestors, if that could matter to them.
    #[inline]
    pub(super) fn set_slot(&mut self, id: CallId, to: Slot) {
        let call = &mut self.calls[id];
        let from = std::mem::replace(&mut call.slot, to);
        if from == to {
            return;
        }
        let lane = call.terms.lane;
        self.lanes[lane].slots.change(from, to);
        let mut next = Some(call.scope);
        while let Some(scope) = next {
            self.scopes[scope].lines[lane].slots.change(from, to);
            self.ready.note_change(scope);
            next = self.scopes[scope].host;
        }
        if lane == Lane::Task {
            let parked_on = call.family.as_ref().map(|it| it.parked_on).unwrap_or_default();
            self.cohorts.on_slot_changed(call.cohort, from, to, parked_on);
        }
    }

    /// Adds the call to the list of `phase`, or removes it.
    #[inline]
    fn relink(&mut self, id: CallId, phase: Phase, joins: bool) {
        let call = &self.calls[id];
        let (lane, batch, scope, cohort) =
            (call.terms.lane, call.terms.batch, call.scope, call.cohort);
        let step = if joins { 1 } else { -1 };
        self.census.count(lane, phase, batch.is_some(), step);
        if !phase.is_waiting() {
            return;
        }
        if let Some(tenants) = self.tenants.as_mut().filter(|_| phase.is_queued()) {
            tenants.count(&self.calls, id, joins);
        }
        if let Some(batch) = batch {
            self.batches.on_moved(batch, phase, step);
        }
        self.ready.note_change(scope);
        let (line, calls) = (&mut self.scopes[scope].lines[lane], &mut self.calls);
        match phase {
            Phase::Queued => {
                if calls[id].is_far_ahead && calls[id].attempts.tries() == 0 {
                    line.scout = if joins { Some(id) } else { line.scout.filter(|&it| it != id) };
                }
                line.queue.set_member(calls, id, joins);
            }
            Phase::Entitled => line.entitled.set_member(calls, id, joins),
            Phase::SetAside => self.cohorts[cohort].set_aside.set_member(calls, id, joins),
            _ => line.backing_off.set_member(calls, id, joins),
        }
    }
}
