//! Tasks that submit to their own limiter. Such a task is taken to be waiting for its children:
//! it lends them its slot, and its deadline stands still while any of them is queueing.

use super::call::{Call, Phase, Slot};
use super::ceilings::Receipt;
use super::{CallId, Lane, Limiter};
use crate::pace::Cost;
use crate::time::{Instant, Millis};

/// One attempt of a task. Children may outlive it, and its id may be used again.
#[derive(Clone, Copy, Debug)]
pub struct Parent {
    pub id: CallId,
    serial: u64,
}

#[derive(Debug, Default)]
pub struct Family {
    serial: u64,
    borrowers: u32,
    /// Its slot is lent so that a fresh task's request can probe.
    steps_aside: bool,
    waiting: u32,
    /// What is left of the deadline while it stands still.
    time_left: Millis,
    /// The charge, cost and scope of the request last sent for it, which its usage describes.
    request: Option<(Receipt, Cost, u32)>,
}

impl Call {
    pub fn has_waiting_children(&self) -> bool {
        self.family.as_ref().is_some_and(|family| family.waiting > 0)
    }
}

impl Limiter {
    pub(super) fn adopt(&mut self, id: CallId) -> Option<Parent> {
        // One that has timed out still holds a slot, and may need it for cleaning up.
        let is_at_work =
            |phase: &Phase| matches!(phase, Phase::Running | Phase::Expired | Phase::Abandoned);
        self.calls.phase(id).filter(is_at_work)?;
        self.serial += 1;
        let serial = self.serial;
        let family = self.calls[id]
            .family
            .get_or_insert_with(|| Family { serial, ..Family::default() }.into());
        Some(Parent { id, serial: family.serial })
    }

    /// The parent takes its slot back as the last borrower finishes, before anyone else can.
    pub(super) fn set_borrowing(&mut self, child: CallId, borrows: bool) {
        if std::mem::replace(&mut self.calls[child].borrows, borrows) == borrows {
            return;
        }
        let is_request = self.calls[child].terms.lane == Lane::Request;
        let Some((id, family)) = self.family_of(child) else { return };
        family.borrowers = if borrows { family.borrowers + 1 } else { family.borrowers - 1 };
        let lends = family.borrowers > 0;
        let (slot, lane) = (&mut self.calls[id].slot, &mut self.lanes[Lane::Task as usize]);
        if lends && matches!(slot, Slot::Taken | Slot::Overdue) {
            lane.overdue -= u32::from(*slot == Slot::Overdue);
            (*slot, lane.in_use) = (Slot::Lent, lane.in_use - 1);
        } else if !lends && *slot == Slot::Lent {
            (*slot, lane.in_use) = (Slot::Taken, lane.in_use + 1);
            // If its patience has run out already, that alarm has to ring again.
            self.set_deadline(id, self.calls[id].deadline);
        }
        // A scope that lets few calls be in flight must not count the one that waits for the next.
        self.leave_provider(id);
        self.set_stepping_aside(id, lends && is_request);
    }

    /// A slot lent for a probe is of use only if the task's batch pulls another item for it.
    pub(super) fn set_stepping_aside(&mut self, id: CallId, steps_aside: bool) {
        let Call { family: Some(family), terms, .. } = &mut self.calls[id] else { return };
        if std::mem::replace(&mut family.steps_aside, steps_aside) != steps_aside {
            let batch = terms.batch;
            self.change_batch(batch, |batch, _| {
                batch.backing_off =
                    batch.backing_off.saturating_add_signed(if steps_aside { 1 } else { -1 });
            });
        }
    }

    /// A request has its own lane, and borrows only so that another task can probe in its place.
    pub(super) fn set_borrowing_by_request(&mut self, child: CallId, borrows: bool) {
        if self.calls[child].terms.lane == Lane::Request {
            self.set_borrowing(child, borrows);
        }
    }

    pub(super) fn on_nested_request_start(&mut self, child: CallId) {
        self.set_borrowing(child, false);
        let Call { receipt, ref terms, .. } = self.calls[child];
        let (cost, scope) = (terms.cost, terms.scope);
        if let Some((_, family)) = self.family_of(child) {
            family.request = Some((receipt, cost, scope));
        }
    }

    /// Stops or restarts the deadlines above a call that has begun or ceased to wait.
    pub(super) fn tell_parents(&mut self, mut child: CallId) {
        loop {
            let call = &mut self.calls[child];
            let waits =
                call.is_waiting() || (call.phase == Phase::Running && call.has_waiting_children());
            if std::mem::replace(&mut call.waits, waits) == waits {
                return;
            }
            let Some((id, family)) = self.family_of(child) else { return };
            family.waiting = if waits { family.waiting + 1 } else { family.waiting - 1 };
            if family.waiting != u32::from(waits) || self.calls[id].phase != Phase::Running {
                return;
            }
            let Call { deadline, family: Some(family), terms, .. } = &mut self.calls[id] else {
                return;
            };
            if waits {
                family.time_left = (*deadline - self.now).min(terms.timeout);
            }
            let deadline = if waits { Instant::NEVER } else { self.now + family.time_left };
            self.set_deadline(id, deadline);
            child = id;
        }
    }

    pub(super) fn on_usage(&mut self, id: CallId, tokens: f64) {
        let Some(call) = self.calls.get(id) else { return };
        let request = call.family.as_ref().and_then(|family| family.request);
        self.lanes[call.terms.lane as usize].ceilings.settle(self.now, call.receipt, tokens);
        if let Some((receipt, cost, scope)) = request {
            self.lanes[Lane::Request as usize].ceilings.settle(self.now, receipt, tokens);
            // The scope may have been forgotten since the request ended.
            if self.scopes[scope].lane == Lane::Request {
                self.scopes[scope].pacer.on_usage(cost, tokens);
            }
        }
    }

    /// The child's parent, while the attempt that submitted it lasts.
    fn family_of(&mut self, child: CallId) -> Option<(CallId, &mut Family)> {
        let Parent { id, serial } = self.calls[child].terms.parent?;
        self.calls.get(id)?;
        let family = self.calls[id].family.as_deref_mut()?;
        (family.serial == serial).then_some((id, family))
    }
}
