//! Which waiting calls start now. A call needs, in this order: a slot, its scope's gates, its
//! hosts' caps and ceilings, and the limiter's own budget, ceilings and store.

use super::Limiter;
use crate::classify::Kind;
use crate::gate::{Admission, Candidate, Gate, Wait};
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Command, Failure, Lane, Obstacle};
use crate::schedule::{Phase, Slot, Track};
use crate::time::Instant;

impl Limiter {
    /// Starts what may start, and says when a ceiling that is in the way will lift.
    #[inline]
    pub(super) fn admit(&mut self) -> Instant {
        self.wake_slot_waiters();
        self.lanes.0.iter_mut().for_each(|lane| lane.wait = None);
        loop {
            self.list_changed_scopes();
            // Requests first: they are the work of tasks that have begun.
            if let Some((scope, track)) = self.next_scope(Lane::Request) {
                self.admit_from(scope, Lane::Request, track);
            } else if let Some((scope, track)) = self.next_scope(Lane::Task) {
                self.admit_from(scope, Lane::Task, track);
            } else {
                let waits = self.lanes.0.iter().filter_map(|lane| lane.wait);
                return waits.fold(Instant::NEVER, |at, wait| at.min(wait.until));
            }
        }
    }

    /// Whether a task of `priority` that has no claim to a slot would get one.
    #[inline]
    pub(super) fn has_slot_for_task(&self, priority: f64) -> bool {
        // It would only add to requests that are waiting for the cap, a ceiling or the store. But if
        // every request is waiting for its reader, the readers may be waiting for tasks.
        let requests = self.ready.first(Lane::Request, Track::Open);
        let yields = requests.is_some_and(|(request, _)| request >= priority)
            && self.stalls.len() < self.limits.concurrency;
        !yields && self.free_slots(Lane::Task) > 0
    }

    #[inline]
    pub(super) fn free_slots(&self, lane: Lane) -> u32 {
        self.lanes[lane].slots.free(self.limits.concurrency)
    }

    /// Something that all scopes share holds back the lane, whatever slots are free.
    #[inline]
    pub(super) fn is_shut(&self, lane: Lane) -> bool {
        self.is_paused || self.lanes[lane].wait.is_some()
    }

    #[inline]
    pub(super) fn is_shut_to_heirs(&self, lane: Lane) -> bool {
        self.is_paused || (self.lanes[lane].wait.is_some() && !self.lanes[lane].lets_heirs_by)
    }

    #[inline]
    fn list_changed_scopes(&mut self) {
        while let Some(id) = self.ready.next_changed() {
            self.rank(id);
            for lane in Lane::BOTH {
                for track in [Track::Open, Track::Entitled] {
                    let next = self.scopes.get(id).and_then(|scope| scope.lines[lane].next(track));
                    self.ready.list(id, lane, track, next.map(|id| self.calls[id].terms.priority));
                }
            }
            if self.scopes.get(id).is_some() {
                let scope = &mut self.scopes[id];
                scope.lines.0.iter_mut().for_each(|line| line.wait = None);
                while let Some(watcher) = scope.watchers.pop() {
                    self.ready.note_change(watcher);
                }
            }
        }
    }

    #[inline]
    fn next_scope(&self, lane: Lane) -> Option<(ScopeId, Track)> {
        if self.is_shut_to_heirs(lane) {
            return None;
        }
        let open = self.ready.first(lane, Track::Open).filter(|&(priority, _)| match lane {
            _ if self.is_shut(lane) => false,
            Lane::Task => self.has_slot_for_task(priority),
            Lane::Request => self.free_slots(lane) > 0,
        });
        match (open, self.ready.first(lane, Track::Entitled)) {
            (open, Some((priority, scope))) if open.is_none_or(|(other, _)| priority >= other) => {
                Some((scope, Track::Entitled))
            }
            (open, _) => open.map(|(_, scope)| (scope, Track::Open)),
        }
    }

    /// Starts the scope's next call, or moves whatever is in the way of the others.
    #[inline]
    fn admit_from(&mut self, scope: ScopeId, lane: Lane, track: Track) {
        let is_testing = self.is_testing(scope, lane);
        let line = &self.scopes[scope].lines[lane];
        let id = line.choose(track, &self.calls, is_testing).expect("a listed scope's next call");
        if self.trial_for(id).is_some() && self.conclude_trial(self.calls[id].terms.route.home) {
            return;
        }
        if self.holds_retry(id, is_testing)
            || self.steps_aside(id, lane)
            || self.refuses_at_turn(id)
        {
            return;
        }
        if let Admission::Wait(wait) = self.wait_for_slot(id, self.lender_of(id)) {
            return self.hold(scope, lane, track, wait);
        }
        let chosen = match self.pool.scope == Some(scope) {
            true => self.choose_member(id),
            false => Some((scope, self.ask_scope(id, scope))),
        };
        match chosen {
            Some((to, Admission::Start)) => self.try_start(id, to, track),
            Some((to, Admission::Stop(failure))) => self.stop_for(to, lane, failure),
            Some((_, Admission::Wait(wait))) => self.hold(scope, lane, track, wait),
            None => {}
        }
    }

    /// Whether `scope` and its hosts would take the call now.
    #[inline]
    pub(super) fn ask_scope(&mut self, id: CallId, scope: ScopeId) -> Admission {
        let view = self.view(scope, self.calls[id].terms.lane);
        let next = self.candidate(id, scope, self.lender_of(id));
        match self.scopes[scope].gates.admit(&view, &next) {
            Admission::Start => self.wait_for_trial(id).and(self.ask_hosts(scope, &view, &next)),
            admission => admission,
        }
    }

    /// Ends a retry whose patience has run out, or has it rest while the retry budget is spent.
    #[inline]
    fn holds_retry(&mut self, id: CallId, is_testing: bool) -> bool {
        let call = &self.calls[id];
        if call.attempts.tries() == 0 {
            return false;
        }
        let scope = &self.scopes[self.outer_scope(id)];
        let room_at = scope.retry_budget.room_at(self.now);
        if !call.attempts.are_left(&scope.lines[call.terms.lane].faring, self.limits.max_wait) {
            self.give_up(id);
        } else if call.attempts.kind == Kind::Transient && !is_testing && room_at > self.now {
            self.place(id, Phase::BackingOff, room_at);
        } else {
            return false;
        }
        true
    }

    /// For a stop that one of the scope's gates has asked for.
    pub(super) fn stop_for(&mut self, scope: ScopeId, lane: Lane, failure: Failure) {
        self.stop_scope(scope, failure);
        let is_news = failure.retry_at.is_none();
        if let Some(stop) = self.scopes[scope].stop(self.now).filter(|_| is_news) {
            self.share_stop(scope, lane, stop);
        }
    }

    pub(super) fn hold(&mut self, scope: ScopeId, lane: Lane, track: Track, wait: Wait) {
        self.scopes[scope].lines[lane].wait = Some(wait);
        self.ready.hold(scope, lane, track, wait.until);
        if self.scopes[scope].gates.pace[lane].shared.is_some() {
            self.watch_pace(scope, lane);
        }
    }

    /// Starts a call that the gates of `scope` admit, unless what all scopes share is in the way.
    #[inline]
    pub(super) fn try_start(&mut self, id: CallId, scope: ScopeId, track: Track) {
        let (waits_in, lane) = (self.calls[id].scope, self.calls[id].terms.lane);
        if self.fleet.is_some() && self.bids_for_test(scope, &self.view(scope, lane)) {
            return;
        }
        match self.ask_shared_limits(id, scope) {
            Admission::Stop(failure) => self.fail(id, failure),
            // The whole lane waits behind this call, so that small ones do not starve a large one.
            Admission::Wait(wait) => {
                let is_for_lease = wait.reason == Obstacle::Store && track == Track::Open;
                (self.lanes[lane].wait, self.lanes[lane].lets_heirs_by) =
                    (Some(wait), is_for_lease);
            }
            Admission::Start => {
                self.measure_start(id);
                if scope != waits_in {
                    self.take(id);
                    self.assign(id, scope);
                }
                self.start(id);
                self.announce_member(id);
                self.command(Command::Start { call: id });
                // Its turn is over.
                if self.scopes.len() > 1 {
                    self.ready.list(waits_in, lane, track, None);
                }
            }
        }
    }

    /// The same, for a call that has lost its claim to a slot or whose cohort is full.
    #[inline]
    pub(super) fn steps_aside(&mut self, id: CallId, lane: Lane) -> bool {
        let call = &self.calls[id];
        if call.phase == Phase::Entitled && !self.is_still_entitled(id) {
            self.place(id, Phase::Queued, Instant::NEVER);
        } else if lane == Lane::Task
            && !call.is_scout
            && self.cohorts[call.cohort].room(self.cap_in_force(Lane::Task)) == 0
        {
            self.place(id, Phase::SetAside, Instant::NEVER);
        } else {
            return false;
        }
        true
    }

    #[inline]
    pub(super) fn candidate(&self, id: CallId, to: ScopeId, lender: Option<CallId>) -> Candidate {
        let call = &self.calls[id];
        let (scope, lane) = (&self.scopes[to], call.terms.lane);
        let takes_over = lender.is_some_and(|lender| self.calls[lender].scope == to);
        Candidate {
            size: call.terms.cost.size(),
            input: call.terms.cost.input(),
            tokens: scope.tokens(lane, call.terms.cost),
            is_retry: call.attempts.tries() > 0,
            slots_in_use: scope.lines[lane].slots.in_use().saturating_sub(takes_over.into()),
            is_for_verdict: self
                .calls
                .parent_of(id)
                .is_some_and(|it| self.calls[it].is_being_judged),
        }
    }

    /// What a call on the open track may still lack, and what an entitled one may.
    #[inline]
    pub(super) fn wait_for_slot(&mut self, id: CallId, lender: Option<CallId>) -> Admission {
        let call = &self.calls[id];
        if call.terms.lane == Lane::Task && call.phase != Phase::Entitled && !call.is_scout {
            // As in `has_slot_for_task`, for the requests that this scope itself is holding back.
            let request = self.scopes[call.scope].lines[Lane::Request].queue.first();
            if request.is_some_and(|it| self.calls[it].terms.priority >= call.terms.priority)
                && self.stalls.len() < self.limits.concurrency
            {
                return Admission::after_a_call(Obstacle::Pace, Instant::NEVER);
            }
            return Admission::Start;
        }
        self.wait_to_resume(id, lender)
    }

    #[inline]
    fn ask_shared_limits(&mut self, id: CallId, scope: ScopeId) -> Admission {
        let (lane, admission) = (self.calls[id].terms.lane, self.wait_for_budget(id));
        if self.fleet.is_none() && self.lanes[lane].ceilings.is_transparent(self.now) {
            return admission;
        }
        let (view, lender) = (self.view(scope, lane), self.lender_of(id));
        let next = self.candidate(id, scope, lender);
        match admission.and(self.lanes[lane].ceilings.admit(&view, &next)) {
            Admission::Start if self.fleet.is_some() => self
                .draw_on_fleet(lane, next.tokens, lender.is_some())
                .map_or(Admission::Start, Admission::Wait),
            admission => admission,
        }
    }

    /// Charges every limit at once, so that none is spent while waiting for another.
    #[inline]
    pub(super) fn start(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        let (lane, scope) = (call.terms.lane, &mut self.scopes[call.scope]);
        let view = scope.view(self.now, lane, &self.limits);
        call.ticket = scope.on_start(&view, self.counters.starts, call.terms.cost, &call.attempts);
        self.counters.starts = self.counters.starts.wrapping_add(1);
        self.lanes[lane].ceilings.on_start(&view, &call.ticket);
        self.lanes[lane].totals.retries += u64::from(call.ticket.is_retry);
        call.is_in_flight = true;
        self.step.starting.push((id, call.scope));
        let (scope, ticket, is_nested) = (call.scope, call.ticket, call.terms.parent.is_some());
        self.charge_hosts(scope, &view, &ticket);
        self.share_test(scope, lane);
        self.open_bill(id);
        self.enter_start(id);
        if let Some(trial) = self.trial_for(id) {
            trial.on_start(view.now);
            self.calls[id].is_probe = true;
        }
        self.place(id, Phase::Running, Instant::NEVER);
        self.calls[id].attempts.on_start();
        self.set_slot(id, Slot::Taken);
        if is_nested {
            self.on_child_started(id);
        }
    }

    /// Lets tasks that were set aside back into the queue, and tells batches of extra workers.
    #[inline]
    pub(super) fn review_cohorts(&mut self) {
        while let Some(id) = self.cohorts.next_changed() {
            let cap = self.cap_in_force(Lane::Task);
            let cohort = &mut self.cohorts[id];
            let (growth, room) = (cohort.review(), cohort.room(cap));
            if let Some(batch) = cohort.batch.filter(|_| growth != 0) {
                let batch = self.batches.change(batch);
                batch.extra_workers = batch.extra_workers.saturating_add_signed(growth);
            }
            // Not all at once, or each time that the cohort filled up they would all move again.
            let mut left = room.min(self.limits.concurrency);
            while let Some(call) = self.cohorts[id].set_aside.first().filter(|_| left > 0) {
                self.enqueue(call);
                left -= u32::from(self.calls.get(call).is_some());
            }
            self.cohorts.reviewed(id);
        }
    }
}
