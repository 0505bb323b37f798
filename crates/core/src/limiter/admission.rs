//! Which waiting calls start now.

use super::call::{Phase, Slot};
use super::ceilings::Ceilings;
use super::{CallId, Command, Fault, Lane, Limiter, Obstacle};
use crate::classify::Kind;
use crate::collections::{Heap, Rank};
use crate::pace::{Admission, AttemptRisk, Cost};
use crate::time::{Instant, MINUTE, Millis};

/// How long a retry lets other calls go first, so that steady traffic cannot starve it.
const LONGEST_SPARED: Millis = MINUTE;

#[derive(Debug, Default)]
pub struct LaneState {
    /// Slots in use, and those of them that are [`Slot::Overdue`].
    pub in_use: u32,
    pub overdue: u32,
    pub ceilings: Ceilings,
    /// Scopes with a call that may be able to start: by its priority, then in turn.
    pub ready: Heap,
    /// The ceiling that held the next call back in the last step.
    pub obstacle: Option<(Obstacle, Instant)>,
    pub waiting: u32,
    pub succeeded: u64,
    pub failed: u64,
    pub retries: u64,
    pub throttled: u64,
}

impl Limiter {
    #[inline]
    pub(super) fn enqueue(&mut self, id: CallId) {
        let terms = &self.calls[id].terms;
        match self.scopes[terms.scope].stop(self.now) {
            Some(fault) => self.fail(id, fault),
            None if self.can_never_fit(terms.cost) => self.fail(id, Fault::TooLarge),
            None => self.place(id, Phase::Queued, Instant::NEVER),
        }
    }

    /// Has the next admission look at the scope again, because something in it has changed.
    #[inline]
    pub(super) fn reconsider(&mut self, id: u32) {
        let scope = &self.scopes[id];
        let ready = &mut self.lanes[scope.lane as usize].ready;
        self.scope_alarms.remove(id);
        let urgency = scope.next().map(|call| -self.calls[call].terms.priority);
        match urgency {
            None => ready.remove(id),
            Some(urgency) if ready.rank(id).is_some_and(|rank| rank.0 == urgency) => {}
            Some(urgency) => {
                self.serial += 1;
                ready.set(id, Rank(urgency, self.serial));
            }
        }
        if scope.lane == Lane::Request {
            match urgency.filter(|_| scope.queue.len() > 0) {
                Some(urgency) => self.backlog.set(id, Rank(urgency, 0)),
                None => self.backlog.remove(id),
            }
        }
    }

    /// Starts what may start, and says when a ceiling that is in the way will lift.
    #[inline]
    pub(super) fn admit(&mut self) -> Instant {
        let mut wake_at = Instant::NEVER;
        for lane in [Lane::Request, Lane::Task] {
            self.lanes[lane as usize].obstacle = None;
            while let Some(scope) = self.next_scope(lane) {
                self.admit_from(scope);
            }
            if let Some((_, until)) = self.lanes[lane as usize].obstacle {
                wake_at = wake_at.min(until);
            }
        }
        wake_at
    }

    /// Calls are refused only after admission, when it is known how many really wait.
    #[inline]
    pub(super) fn refuse_surplus(&mut self) {
        while let Some(id) = self.surplus.pop() {
            if self.queued > self.limits.max_queue && self.calls.phase(id) == Some(Phase::Queued) {
                self.fail(id, Fault::QueueFull);
            }
        }
    }

    #[inline]
    fn next_scope(&self, lane: Lane) -> Option<u32> {
        let state = &self.lanes[lane as usize];
        let (rank, scope) = state.ready.first()?;
        let yields = lane == Lane::Task && self.yields_to_requests(rank);
        let is_open = state.in_use < self.limits.concurrency && state.obstacle.is_none();
        (is_open && !yields && !self.paused).then_some(scope)
    }

    /// A new task would only add to requests that are backed up, unless it outranks them.
    #[inline]
    fn yields_to_requests(&self, task: Rank) -> bool {
        // If every request slot is waiting for a reader, the readers may be waiting for tasks.
        self.backlog.first().is_some_and(|(request, _)| request.0 <= task.0)
            && self.full_bodies < self.limits.concurrency
    }

    /// Starts the scope's next call, or moves whatever is in the way of the others.
    #[inline]
    fn admit_from(&mut self, scope_id: u32) {
        let scope = &mut self.scopes[scope_id];
        scope.pacer.review(self.now);
        let is_probing = scope.pacer.is_probing(self.now);
        if let Some(spared) = scope.spared.first().filter(|_| !is_probing) {
            return self.stop_sparing(spared);
        }
        let Some(id) = scope.next() else { return self.reconsider(scope_id) };
        let call = &self.calls[id];
        if call.phase == Phase::Queued && is_probing && call.shuns_probes() {
            return self.place(
                id,
                Phase::Spared,
                self.now + self.limits.max_wait.min(LONGEST_SPARED),
            );
        }
        let (lane, cost) = (scope.lane as usize, call.terms.cost);
        let stake = if call.is_on_last_retry() { AttemptRisk::Last } else { AttemptRisk::Fresh };
        let admission = scope.admit(self.now, cost, stake, self.limits.max_wait);
        match admission {
            Admission::WaitUntil(at) if at > self.now + self.limits.max_wait => {
                self.stop_scope(scope_id, Fault::WaitTooLong { retry_at: at });
            }
            Admission::WaitUntil(at) => {
                self.lanes[lane].ready.remove(scope_id);
                self.scope_alarms.set(scope_id, Rank(at.0, 0));
            }
            Admission::WaitForCall => self.lanes[lane].ready.remove(scope_id),
            Admission::Start if call.kind == Kind::Transient && !self.budget.has_room(self.now) => {
                self.give_up(id);
            }
            Admission::Start if self.fleet.is_some() && self.make_room_for(id) => {}
            Admission::Start => self.start_within_ceilings(id),
        }
    }

    pub(super) fn stop_sparing(&mut self, id: CallId) {
        self.set_borrowing_by_request(id, false);
        self.place(id, Phase::Queued, Instant::NEVER);
    }

    #[inline]
    fn start_within_ceilings(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        let (scope_id, cost) = (call.terms.scope, call.terms.cost);
        let lane = &mut self.lanes[call.terms.lane as usize];
        let scope = &mut self.scopes[scope_id];
        if lane.ceilings.any() || self.fleet.is_some() {
            let tokens = scope.pacer.tokens(cost);
            // The whole lane waits behind this call, so that a large one is not starved by small ones.
            lane.obstacle = lane.ceilings.obstacle(self.now, tokens);
            if let (None, Some(fleet)) = (lane.obstacle, &mut self.fleet) {
                let cap = self.limits.concurrency;
                lane.obstacle = lane.draw_on(fleet, self.now, scope.lane, cap, tokens);
            }
            if lane.obstacle.is_some() {
                return;
            }
            call.receipt = lane.ceilings.charge(self.now, tokens);
        }
        self.occupy(id);
        self.command(Command::Start(id));
    }

    /// Gives the call a slot, and counts its attempt.
    #[inline]
    pub(super) fn occupy(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        let (scope_id, cost) = (call.terms.scope, call.terms.cost);
        let lane = &mut self.lanes[call.terms.lane as usize];
        let scope = &mut self.scopes[scope_id];
        lane.in_use += 1;
        lane.retries += u64::from(call.attempts > 0);
        scope.in_flight += 1;
        call.in_flight = true;
        call.ticket = scope.pacer.on_start(self.now, cost);
        (call.slot, call.attempt_at) = (Slot::Taken, self.now);
        call.attempts += 1;
        let is_nested_request = call.terms.parent.is_some() && scope.lane == Lane::Request;
        if self.scopes.len() > 1 {
            // Its turn is over.
            lane.ready.remove(scope_id);
        }
        if is_nested_request {
            self.on_nested_request_start(id);
        }
        self.place(id, Phase::Running, Instant::NEVER);
        self.starting.push(id);
    }

    /// An estimate proves nothing, so only a stated cost is refused.
    fn can_never_fit(&self, cost: Cost) -> bool {
        matches!((cost, self.limits.tokens_per_minute), (Cost::Tokens(n), Some(most)) if n > most)
    }
}
