//! Deadlines, and what happens when each runs out.

use super::call::{Phase, Slot};
use super::{CallId, Command, Deadline, Ending, Fault, Lane, Limiter, Relay};
use crate::classify::Kind;
use crate::collections::{Heap, Rank};
use crate::time::{Instant, Millis};

/// How many more deadlines an attempt that ignores its signal may hold its slot for.
const PATIENCE: f64 = 10.0;

/// Takes the first id from a heap of times, if its time has come.
#[inline]
pub fn pop_due(heap: &mut Heap, now: Instant) -> Option<u32> {
    let (_, id) = heap.first().filter(|(rank, _)| rank.0 <= now.0)?;
    heap.remove(id);
    Some(id)
}

#[inline]
pub fn next_due(heap: &Heap) -> Instant {
    heap.first().map_or(Instant::NEVER, |(rank, _)| Instant(rank.0))
}

impl Limiter {
    #[inline]
    pub(super) fn set_deadline(&mut self, id: CallId, deadline: Instant) {
        let call = &mut self.calls[id];
        call.deadline = deadline;
        let due = deadline.min(call.total_deadline);
        if due == Instant::NEVER {
            self.alarms.remove(id);
        } else {
            self.serial += 1;
            self.alarms.set(id, Rank(due.0, self.serial));
        }
    }

    /// Workers that block before their first `await` take nothing from the others' deadlines,
    /// and a call that has settled by now never needs one.
    #[inline]
    pub(super) fn confirm_starts(&mut self) {
        for at in 0..self.starting.len() {
            let id = self.starting[at];
            if let Some(call) = self.calls.get(id)
                && call.phase == Phase::Running
                && !call.has_waiting_children()
            {
                self.set_deadline(id, self.now + call.terms.timeout);
            }
        }
        self.starting.clear();
        for lane in self.lanes.iter_mut().filter(|lane| lane.ceilings.any()) {
            lane.ceilings.confirm(self.now);
        }
    }

    #[inline]
    pub(super) fn next_alarm(&self) -> Instant {
        next_due(&self.alarms).min(next_due(&self.scope_alarms)).min(self.leases.next_due())
    }

    #[inline]
    pub(super) fn ring_alarms(&mut self) {
        while let Some(id) = pop_due(&mut self.alarms, self.now) {
            self.on_deadline(id);
        }
        while let Some(scope) = pop_due(&mut self.scope_alarms, self.now) {
            self.reconsider(scope);
        }
        while let Some(lease) = self.leases.poll_lapsed(self.now) {
            self.command(Command::Lapsed(lease));
        }
        for lane in [Lane::Task, Lane::Request] {
            if self.lanes[lane as usize].overdue >= self.limits.concurrency {
                self.write_off(lane);
            }
        }
    }

    pub(super) fn patience(&self, id: CallId) -> Millis {
        (PATIENCE * self.calls[id].terms.timeout).min(self.limits.max_wait)
    }

    fn on_deadline(&mut self, id: CallId) {
        let call = &self.calls[id];
        let is_total = call.total_deadline <= call.deadline;
        match call.phase {
            // A task lingers while its record is written, which no deadline should cut short.
            Phase::Lingering if call.terms.lane == Lane::Task => {}
            Phase::Lingering => {
                let deadline = if is_total { Deadline::Total } else { Deadline::Idle };
                self.command(Command::Expire(id, deadline));
            }
            phase if is_total => {
                if phase == Phase::Running {
                    self.command(Command::Expire(id, Deadline::Total));
                }
                self.fail(id, Fault::TotalTimeout);
            }
            Phase::Running => self.on_timeout(id),
            Phase::BackingOff => self.enqueue(id),
            Phase::Held => self.on_held_too_long(id),
            // Its retry has waited in vain. The alarm rings again once it is abandoned.
            Phase::Expired => self.give_up(id),
            Phase::Abandoned if call.slot == Slot::Taken => {
                self.lanes[call.terms.lane as usize].overdue += 1;
                self.calls[id].slot = Slot::Overdue;
            }
            Phase::Abandoned => self.forget(id),
            Phase::Spared => {
                self.calls[id].held_too_long = true;
                self.stop_sparing(id);
            }
            Phase::Moving | Phase::Queued => {}
        }
    }

    fn on_timeout(&mut self, id: CallId) {
        self.command(Command::Expire(id, Deadline::Attempt));
        self.abandon(id);
        if !self.on_failure(id, Kind::Transient, false) {
            let relay = Relay { spent: self.owns_retries(id, false), halts: false };
            self.finish(id, Ending::with_result(Kind::Transient, relay));
        }
    }

    /// Every slot is held by work that ignores its signal. Waiting for it would be a hang.
    fn write_off(&mut self, lane: Lane) {
        for id in self.calls.ids() {
            match self.calls.get(id).filter(|call| call.terms.lane == lane) {
                Some(call) if call.slot == Slot::Overdue => self.forget(id),
                Some(call) if call.is_waiting() => self.fail(id, Fault::Stalled),
                _ => {}
            }
        }
    }
}
