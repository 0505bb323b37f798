//! Calls that submit calls to their own limiter. Such a call is taken to be waiting for them:
//! - it *lends* its slot to one child in its own lane at a time, its *heir*;
//! - its deadline stands still while any of them is queueing, or with one that only detects a
//!   stall, at work;
//! - it is [parked](super::parking) while all of them are held.

use super::Scheduler;
use super::family::SLOW;
use super::{Call, Family, Parent, Phase, Reason, SentRequest, Slot, Standing};
use crate::classify::Kind;
use crate::ids::CallId;
use crate::protocol::{Handoff, InBatch, Lane};
use crate::time::Instant;

/// What is left for the end of a step, since most children start in the step that queues them.
#[derive(Debug, Default)]
pub struct Nesting {
    placed: Vec<CallId>,
    /// Parents that may have a slot to lend.
    heirless: Vec<CallId>,
}

impl Nesting {
    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.heirless.is_empty()
    }
}

impl Scheduler {
    /// A request's answer has stated its usage, so no report of its task stands for that.
    pub fn on_usage_stated(&mut self, request: CallId) {
        if let Some(parent) = self.calls.parent_of(request) {
            self.calls.family(parent).last_request = None;
        }
    }

    /// Makes the call's running attempt a parent.
    pub fn adopt(&mut self, id: CallId) -> Option<Parent> {
        // One that has timed out still holds a slot, and may need it for cleaning up.
        let is_at_work =
            |phase: &Phase| matches!(phase, Phase::Running | Phase::Expired | Phase::Abandoned);
        self.calls.phase(id).filter(is_at_work)?;
        let serial = self.next_serial();
        let Call { family, terms, ticket, .. } = &mut self.calls[id];
        // What it has done outside the limiter is not seen, and a checkpoint promises not to lose it.
        let holds_results =
            terms.drains && terms.lane == Lane::Task && self.now - ticket.sent_at >= SLOW;
        Some(family.get_or_insert_with(|| Family::new(serial, holds_results).into()).as_parent(id))
    }

    pub(super) fn on_child_submitted(&mut self, child: CallId) {
        let Some(parent) = self.calls.parent_of(child) else { return };
        let lane = self.calls[child].terms.lane;
        self.calls.family(parent).has_made_requests |= lane == Lane::Request;
        self.calls[child].is_far_ahead = self.calls[parent].is_far_ahead;
    }

    pub(super) fn on_child_placed(&mut self, child: CallId) {
        let Some(parent) = self.calls.parent_of(child) else { return };
        self.nesting.placed.push(child);
        let call = &self.calls[child];
        if call.phase == Phase::Queued && call.terms.lane == self.calls[parent].terms.lane {
            let mut queued = std::mem::take(&mut self.calls.family(parent).queued);
            queued.push(&self.calls, child);
            self.calls.family(parent).queued = queued;
            self.note_if_heirless(parent);
        }
    }

    pub(super) fn on_child_started(&mut self, child: CallId) {
        self.tell_ancestors(child);
        let Call { ticket, address, ref terms, .. } = self.calls[child];
        let sent = SentRequest { scope: address.key, ticket, cost: terms.cost };
        let request = Some(sent).filter(|_| terms.lane == Lane::Request);
        if let Some(parent) = self.calls.parent_of(child) {
            let key = self.calls[child].outer().key;
            let family = self.calls.family(parent);
            family.note_scope(key);
            family.last_request = request.or(family.last_request);
        }
    }

    /// Also told by the driver, for a child on another limiter.
    pub fn on_child_ended(&mut self, parent: CallId, child: Handoff) {
        if self.adopt(parent).is_none() {
            return;
        }
        self.calls.family(parent).children.on_ended(child);
        let mut above = Some(parent).filter(|_| child.kind == Kind::Ok);
        while let Some(id) = above {
            let had_results = std::mem::replace(&mut self.calls.family(id).holds_results, true);
            above = self.calls.parent_of(id).filter(|_| !had_results);
        }
        let call = &self.calls[parent];
        if child.kind == Kind::Ok && call.terms.detects_stall && call.phase == Phase::Running {
            let timeout = call.terms.timeout;
            if !call.is_deadline_suspended() {
                self.set_deadline(parent, self.now + timeout);
            }
            self.calls.family(parent).time_left = timeout;
        }
    }

    /// Tells the call's parent, cohort and batch how it has ended, and says what that does to the batch.
    /// `starts` is how many the limiter has made.
    #[inline]
    pub fn on_finished(
        &mut self,
        id: CallId,
        end: &Handoff,
        is_own_stop: bool,
        starts: u32,
    ) -> InBatch {
        let call = &self.calls[id];
        let batch = call.terms.batch;
        if let Some(family) = call
            .family()
            .filter(|_| call.lane() == Lane::Task && (end.kind == Kind::Ok || call.is_scout))
        {
            self.cohorts.on_success(call.cohort, family.scopes());
        }
        if call.terms.parent.is_some() {
            self.hand_over(id, *end);
        }
        batch.map_or(InBatch::GoesOn, |it| self.on_item_finished(it, id, end, is_own_stop, starts))
    }

    /// Passes a child's ending, and the scopes that it used, to its parent.
    fn hand_over(&mut self, child: CallId, handoff: Handoff) {
        let Some(parent) = self.calls.parent_of(child) else { return };
        self.on_child_ended(parent, handoff);
        let has_made_requests = self.calls[child].has_made_requests();
        self.calls.family(parent).has_made_requests |= has_made_requests;
        let scopes = self.calls[child].family.as_ref().map(|it| it.scopes().to_vec());
        scopes.into_iter().flatten().for_each(|it| self.calls.family(parent).note_scope(it));
    }

    /// The attempt is over, and any children that it leaves are on their own. It is left `slot`.
    pub(super) fn dissolve_family(&mut self, id: CallId, slot: Slot) {
        self.set_slot(id, slot);
        self.calls[id].family = None;
    }

    #[inline]
    pub(super) fn count_waiting_children(&mut self) {
        while let Some(child) = self.nesting.placed.pop() {
            if self.calls.get(child).is_some() {
                self.tell_ancestors(child);
            }
        }
    }

    /// Brings the counts, slots and deadlines above a call up to date with what it is doing.
    pub(super) fn tell_ancestors(&mut self, mut child: CallId) {
        while let Some(id) = self.calls.parent_of(child) {
            let is = self.standing_of(child, id);
            let call = &mut self.calls[child];
            let (was, lane) = (std::mem::replace(&mut call.standing, is), call.terms.lane);
            if was == is {
                return;
            }
            let call = &self.calls[child];
            let held_on = match &call.family {
                Some(family) if call.slot == Slot::Parked => family.parked_on,
                _ => self.calls[child].outer().key,
            };
            let was_suspended = self.calls[id].is_deadline_suspended();
            let family = self.calls.family(id);
            family.recount(lane, was, is);
            if is.is_held {
                family.held_on = held_on;
            }
            if self.calls[id].is_deadline_suspended() != was_suspended {
                self.suspend_deadline(id, !was_suspended);
            }
            self.review_slot(id);
            child = id;
        }
    }

    pub(super) fn standing_of(&self, child: CallId, parent: CallId) -> Standing {
        let call = &self.calls[child];
        let is_in_same_lane = call.terms.lane == self.calls[parent].terms.lane;
        // A task's plain backoff is short, and does not earn strangers a lent slot.
        let is_brief = is_in_same_lane
            && call.phase == Phase::Resting(Reason::Backoff)
            && call.attempts.kind != Kind::Throttled;
        let is_parked = call.slot == Slot::Parked && !call.phase.is_finished();
        Standing {
            // The parent goes on as its child finishes, so it needs its slot back even if the
            // child's work has yet to end.
            is_at_work: call.slot.is_at_work() && !(is_in_same_lane && call.phase.is_finished()),
            is_waiting: call.phase.is_waiting()
                || (call.phase == Phase::Running && call.has_waiting_children()),
            is_held: (call.phase.is_waiting() && !is_brief) || is_parked,
        }
    }

    /// A parent takes its slot back at once, even beyond the cap: its code is already running again.
    fn review_slot(&mut self, id: CallId) {
        let Call { slot: old, family: Some(family), terms, .. } = &self.calls[id] else { return };
        let (old, is_held_up) = (*old, family.is_held_up() && terms.lane == Lane::Task);
        let new = match old {
            _ if family.has_at_work(terms.lane) => Slot::Lent,
            Slot::Parked if is_held_up => Slot::Parked,
            Slot::Lent | Slot::Parked => Slot::Taken,
            other => other,
        };
        self.set_slot(id, new);
        if new == Slot::Taken && old != new {
            // If its patience has run out already, that alarm has to ring again.
            self.set_deadline(id, self.calls[id].deadline);
        }
        if is_held_up && new != Slot::Parked {
            self.parking.consider(id, self.now);
        }
        self.note_if_heirless(id);
    }

    fn suspend_deadline(&mut self, id: CallId, stands_still: bool) {
        let Call { phase: Phase::Running, deadline, family: Some(family), terms, .. } =
            &mut self.calls[id]
        else {
            return;
        };
        if stands_still {
            family.time_left = (*deadline - self.now).min(terms.timeout);
        }
        let deadline = if stands_still { Instant::NEVER } else { self.now + family.time_left };
        self.set_deadline(id, deadline);
    }

    fn is_heirless(&self, id: CallId) -> bool {
        let Some(Call { family: Some(family), terms, .. }) = self.calls.get(id) else {
            return false;
        };
        !family.has_heir && !family.has_at_work(terms.lane) && !family.queued.is_empty()
    }

    fn note_if_heirless(&mut self, id: CallId) {
        if self.is_heirless(id) && self.nesting.heirless.last() != Some(&id) {
            self.nesting.heirless.push(id);
        }
    }

    #[inline]
    pub(super) fn name_heirs(&mut self) {
        // In order of arrival. Placing an heir adds nobody.
        for index in 0..self.nesting.heirless.len() {
            let parent = self.nesting.heirless[index];
            if !self.is_heirless(parent) {
                continue;
            }
            let mut queued = std::mem::take(&mut self.calls.family(parent).queued);
            let heir = queued.pop(&self.calls);
            let family = self.calls.family(parent);
            (family.queued, family.has_heir) = (queued, heir.is_some());
            if let Some(heir) = heir {
                self.place(heir, Phase::Entitled, Instant::NEVER);
            }
        }
        self.nesting.heirless.clear();
    }

    pub(super) fn on_heir_left(&mut self, id: CallId) {
        if let Some(parent) = self.calls.parent_of(id).filter(|_| !self.stalls.is_borrower(id)) {
            self.calls.family(parent).has_heir = false;
            self.note_if_heirless(parent);
        }
    }

    /// False once its parent has ended, or has lent the slot to a sibling that found a free one.
    pub(super) fn is_still_entitled(&self, id: CallId) -> bool {
        let is_free = |parent: CallId| self.calls[parent].slot != Slot::Lent;
        self.stalls.is_borrower(id) || self.calls.parent_of(id).is_some_and(is_free)
    }

    /// Whose slot the call would use: a stalled request's, or an ancestor's, past any that are parked.
    #[inline]
    pub fn lender_of(&self, id: CallId) -> Option<CallId> {
        let holds_slot = |id: &CallId| self.calls.get(*id).is_some_and(|it| it.reading.is_some());
        if let Some(stalled) = self.stalls.lender_of(id) {
            return Some(stalled).filter(holds_slot);
        }
        let mut ancestor = self.calls.parent_of(id)?;
        while self.calls[ancestor].slot == Slot::Parked {
            // One that has finished is no longer waited for, and so is lent nothing.
            let is_awaited = !self.calls[ancestor].phase.is_finished();
            ancestor = self.calls.parent_of(ancestor).filter(|_| is_awaited)?;
        }
        let lender = &self.calls[ancestor];
        (lender.slot.is_counted() && lender.terms.lane == self.calls[id].terms.lane)
            .then_some(ancestor)
    }
}
