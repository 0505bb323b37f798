//! The only code that changes a call's phase or its slot, and with them every list and count.

use super::Scheduler;
use super::{Address, Call, Phase, Reason, Slot, Terms};
use crate::collections::scatter;
use crate::ids::{CallId, CohortId};
use crate::protocol::{Lane, PerLane};
use crate::time::Instant;
use std::rc::Rc;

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

impl Scheduler {
    /// Adds a call, and leaves it for the caller to place.
    #[inline]
    pub fn add(&mut self, id: CallId, terms: Rc<Terms>) {
        let (cohort, is_nested) = (self.join_cohort(&terms), terms.parent.is_some());
        if let Some(batch) = terms.batch {
            self.on_batch_submit(batch, cohort, is_nested);
        }
        self.calls.insert(id, Call::new(terms, cohort, self.now));
        if is_nested {
            self.on_child_submitted(id);
        }
    }

    /// Takes the call out of wherever it waits, to be placed in another scope.
    #[inline]
    pub fn readdress(&mut self, id: CallId, address: Address) {
        self.take(id);
        self.calls[id].address = address;
    }

    /// Has a waiting call wait as it does now, in another scope.
    pub fn transfer(&mut self, id: CallId, address: Address) {
        let Call { phase, deadline, .. } = self.calls[id];
        self.readdress(id, address);
        self.place(id, if phase == Phase::Entitled { Phase::Queued } else { phase }, deadline);
    }

    #[inline]
    pub fn start(&mut self, id: CallId) {
        self.place(id, Phase::Running, Instant::NEVER);
        self.calls[id].attempts.on_start();
        self.set_slot(id, Slot::Taken);
        if self.calls[id].terms.may_call_back {
            self.stalls.on_stalled(&mut self.calls, id, self.now);
        }
        if self.calls[id].terms.parent.is_some() {
            self.on_child_started(id);
        }
    }

    /// Sets the deadline of an attempt that has really begun, unless it has settled already.
    #[inline]
    pub fn confirm_start(&mut self, id: CallId) {
        if let Some(call) = self.calls.get(id)
            && call.phase == Phase::Running
            && !call.is_deadline_suspended()
            && !call.visit.awaits_output
        {
            self.set_deadline(id, self.now + call.terms.timeout);
        }
    }

    /// For a call whose caller has its result. Says whether it keeps its slot, for work that goes on.
    pub fn lingers(&mut self, id: CallId) -> bool {
        let call = &mut self.calls[id];
        match call.phase {
            Phase::Expired => {
                call.total_deadline = Instant::NEVER;
                let deadline = call.deadline;
                self.place(id, Phase::Abandoned, deadline);
            }
            Phase::Running if call.terms.drains => {
                let deadline = self.now + call.terms.idle_timeout;
                self.dissolve_family(id, Slot::Taken);
                self.place(id, Phase::Draining, deadline);
            }
            _ => return false,
        }
        self.tell_ancestors(id);
        true
    }

    /// For an attempt that has ignored its signal for too long.
    pub fn mark_overdue(&mut self, id: CallId) {
        self.set_slot(id, Slot::Overdue);
    }

    /// Gives back the call's slot, now that the work of its last attempt is over.
    #[inline]
    pub fn vacate(&mut self, id: CallId) {
        self.standing_streams -= u32::from(self.calls[id].is_standing_stream());
        self.take(id);
        self.dissolve_family(id, Slot::None);
        if self.calls[id].lane() == Lane::Request {
            self.stalls.on_vacated(&mut self.calls, id);
        }
        if self.calls[id].terms.parent.is_some() {
            self.tell_ancestors(id);
        }
    }

    /// For a call that has vacated.
    #[inline]
    pub fn remove(&mut self, id: CallId) {
        let call = &self.calls[id];
        if call.lane() == Lane::Task {
            self.cohorts.leave(call.cohort);
        }
        self.deadlines.set(id, Instant::NEVER);
        self.calls.remove(id);
    }

    /// Takes the call out of wherever it waits, and leaves it for the caller to place.
    #[inline]
    pub fn take(&mut self, id: CallId) {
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
    pub fn place(&mut self, id: CallId, phase: Phase, deadline: Instant) {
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
        for scope in call.address.chain() {
            self.lines[scope][lane].slots.change(from, to);
            self.ready.note_change(scope);
        }
        if lane == Lane::Task {
            let parked = call.family.as_ref().map(|it| (it.parked_on, it.parked_with_results));
            self.cohorts.on_slot_changed(call.cohort, from, to, parked.unwrap_or_default());
        }
    }

    #[inline]
    pub(super) fn set_deadline(&mut self, id: CallId, deadline: Instant) {
        let call = &mut self.calls[id];
        call.deadline = deadline;
        self.deadlines.set(id, deadline.min(call.total_deadline));
    }

    #[inline]
    fn join_cohort(&mut self, terms: &Terms) -> CohortId {
        if terms.lane == Lane::Request {
            return CohortId::default();
        }
        let together = terms.batch.map_or(!self.steps, |batch| self.batches[batch].serial);
        let parent = terms.parent.map_or(0, |parent| parent.serial);
        let key = scatter(scatter(together) ^ parent) ^ terms.home.key.bits();
        self.cohorts.join(key, terms.batch)
    }

    /// Adds the call to the list of `phase`, or removes it.
    #[inline]
    fn relink(&mut self, id: CallId, phase: Phase, joins: bool) {
        let call = &self.calls[id];
        let (lane, batch, scope, cohort) =
            (call.terms.lane, call.terms.batch, call.scope(), call.cohort);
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
        let (line, calls) = (&mut self.lines[scope][lane], &mut self.calls);
        match phase {
            Phase::Queued => {
                if calls[id].is_far_ahead && calls[id].attempts.tries() == 0 {
                    line.scout = if joins { Some(id) } else { line.scout.filter(|&it| it != id) };
                }
                line.queue.set_member(calls, id, joins);
            }
            Phase::Entitled => line.entitled.set_member(calls, id, joins),
            // By cohort, so that those with room are found at once.
            Phase::Resting(Reason::Cohort) => {
                self.cohorts[cohort].set_aside.set_member(calls, id, joins)
            }
            Phase::Resting(Reason::Budget) => {
                calls[id].has_had_turn = true;
                line.lacking_budget = line.lacking_budget.strict_add_signed(step);
                line.resting.set_member(calls, id, joins)
            }
            _ => line.resting.set_member(calls, id, joins),
        }
    }
}
