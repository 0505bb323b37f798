//! A task whose children are all held gives up its slot, so that one scope's wait keeps no other
//! from using the cap. Its next child starts once there is a slot to go back to.

use super::Scheduler;
use super::{Call, Phase, Reason, Slot};
use crate::collections::{Heap, Rank, Timetable};
use crate::ids::{BatchId, CallId, CohortId, ScopeId};
use crate::protocol::{Lane, Obstacle, PerLane, Wait};
use crate::time::{Instant, Millis, SECOND};
use std::iter::successors;

/// How long a parked task's request waits for the task to get a slot back. The tasks that have the
/// slots may be waiting for this one, as for a token that it is fetching for them all.
const REQUEST_PATIENCE: Millis = 5.0 * SECOND;

#[derive(Debug, Default)]
pub struct Parking {
    /// Tasks that may have to be parked at the end of the step.
    held_up: Timetable<CallId>,
    /// Scopes whose next call waits for its ancestors to fit within the cap, by the slots that it
    /// would add, and since when any has.
    slot_waiters: PerLane<Heap<ScopeId>>,
    waiting_since: Option<Instant>,
}

impl Parking {
    pub fn consider(&mut self, task: CallId, now: Instant) {
        self.held_up.set(task, now);
    }

    #[inline]
    fn has_no_slot_waiter(&self) -> bool {
        self.slot_waiters.0.iter().all(|waiters| waiters.first().is_none())
    }
}

impl Scheduler {
    /// An heir, or the request of a parked task, starts only if that keeps its chain within the cap.
    pub(super) fn wait_to_resume(&mut self, id: CallId) -> Option<Wait> {
        let parent = self.calls.parent_of(id)?;
        let (call, is_parked) = (&self.calls[id], self.calls[parent].slot == Slot::Parked);
        let (scope, is_request) = (call.scope(), call.terms.lane == Lane::Request);
        let (lane, lender) = match call.phase {
            _ if is_request && is_parked => (Lane::Task, self.lender_of(parent)),
            Phase::Entitled if !self.stalls.is_borrower(id) => {
                (call.terms.lane, self.lender_of(id))
            }
            _ => return None,
        };
        let (in_use, cap) = (self.lanes[lane].slots.in_use(), self.cap_in_force(lane));
        let Some(excess) = (in_use - u32::from(lender.is_some())).checked_sub(cap) else {
            self.parking.waiting_since.take_if(|_| is_parked);
            return None;
        };
        // A request stays within its own lane's cap, but a task would put the provider beyond it.
        let patience = if is_request { REQUEST_PATIENCE } else { self.limits.max_wait };
        let since = *self.parking.waiting_since.get_or_insert(self.now);
        let until = since + patience * f64::from(1 + excess / cap.max(1));
        if until <= self.now {
            return None;
        }
        let rank = Rank(lender.is_none().into(), self.next_serial());
        let waiters = &mut self.parking.slot_waiters[lane];
        if waiters.rank(scope).is_none_or(|old| rank < old) {
            waiters.set(scope, rank);
        }
        Some(Wait::for_a_call(Obstacle::Concurrency, until))
    }

    /// The cohort that has no room for the worker which this call would bring its first result.
    #[inline]
    pub(super) fn cohort_full_of_results(&self, id: CallId) -> Option<CohortId> {
        let parents = successors(self.calls.parent_of(id), |&it| self.calls.parent_of(it));
        let is_empty_handed = |call: &&Call| {
            call.slot == Slot::Parked && call.family().is_some_and(|it| !it.parked_with_results)
        };
        let cohorts = parents.map(|it| &self.calls[it]).take_while(is_empty_handed);
        let cap = self.cap_in_force(Lane::Task);
        let mut cohorts = cohorts.map(|call| call.cohort).filter(|_| !self.calls[id].is_far_ahead);
        cohorts.find(|&cohort| self.cohorts[cohort].room_to_resume(cap) == 0)
    }

    /// Leaves a batch that has stopped a cap's worth of workers, and gives the calls that the others
    /// wait for. Those hold no results, so nothing is lost with them.
    pub fn dismiss_extra_workers(&mut self, batch: BatchId) -> Vec<CallId> {
        if self.batches[batch].extra_workers == 0 {
            return Vec::new();
        }
        let workers = self.find(&|it| it.terms.batch == Some(batch) && it.phase == Phase::Running);
        let mut extra = workers.len().saturating_sub(self.cap_in_force(Lane::Task) as usize);
        for &id in workers.iter().rev() {
            let Call { slot: Slot::Parked, family: Some(family), .. } = &mut self.calls[id] else {
                continue;
            };
            family.is_dismissed = extra > 0 && !family.holds_results;
            extra -= usize::from(family.is_dismissed);
        }
        let mut waiting = self.find(&|it| it.phase.is_waiting() && it.terms.parent.is_some());
        waiting.retain(|&id| self.is_dismissed(id));
        waiting
    }

    #[inline]
    pub fn is_dismissed(&self, id: CallId) -> bool {
        successors(self.calls.parent_of(id), |&it| self.calls.parent_of(it))
            .any(|it| self.calls[it].family().is_some_and(|family| family.is_dismissed))
    }

    #[inline]
    pub(super) fn wake_slot_waiters(&mut self) {
        if self.parking.waiting_since.is_none() && self.parking.has_no_slot_waiter() {
            return;
        }
        for lane in Lane::BOTH {
            let room =
                f64::from(self.cap_in_force(lane)) - f64::from(self.lanes[lane].slots.in_use());
            let waiters = &mut self.parking.slot_waiters[lane];
            while let Some((_, scope)) = waiters.first().filter(|(added, _)| added.0 <= room) {
                waiters.remove(scope);
                self.ready.note_change(scope);
            }
        }
        if self.lanes[Lane::Task].slots.parked() == 0 {
            self.parking.waiting_since = None;
        }
    }

    /// Parks the tasks whose children are all still waiting after admission.
    #[inline]
    pub(super) fn park_held_up(&mut self) {
        let mut postponed = Vec::new();
        while let Some(id) = self.parking.held_up.pop_due(self.now) {
            let Some(Call { slot, family: Some(family), .. }) = self.calls.get(id) else {
                continue;
            };
            if !slot.is_counted() || !family.is_held_up() {
                continue;
            } else if family.has_heir && self.is_shut_to_heirs(Lane::Task) {
                // Every task is held alike, and the heir should be the one to go first.
                postponed.push(id);
                continue;
            }
            let family = self.calls.family(id);
            (family.parked_on, family.parked_with_results) = (family.held_on, family.holds_results);
            self.set_slot(id, Slot::Parked);
            self.tell_ancestors(id);
            if self.calls.family(id).holds_results {
                self.release_held_back(id);
            }
        }
        postponed.into_iter().for_each(|id| self.parking.held_up.set(id, self.now));
    }

    /// A worker that has got its first result fills a place in its cohort, so its other calls must
    /// not go on waiting for one.
    fn release_held_back(&mut self, worker: CallId) {
        let (calls, mut own) = (&self.calls, Vec::new());
        self.cohorts[calls[worker].cohort].held_back.retain(|&id| {
            let is_held = calls.phase(id) == Some(Phase::Resting(Reason::Results));
            let is_own =
                is_held && successors(Some(id), |&it| calls.parent_of(it)).any(|it| it == worker);
            own.extend(is_own.then_some(id));
            is_held && !is_own
        });
        own.into_iter().for_each(|id| self.place(id, Phase::Queued, Instant::NEVER));
    }
}
