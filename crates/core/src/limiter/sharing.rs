//! Where a limiter meets its [`Fleet`]. Without a store none of this runs.

use super::admission::LaneState;
use super::scope::Scope;
use super::{CallId, Command, Fault, Lane, Limiter, Limits, Notice, Obstacle};
use crate::fleet::{Fleet, Hold, Message, Report, Usage};
use crate::time::{Instant, Millis};

/// Twice the time that a pause takes to reach every replica.
const ROOM: Millis = 500.0;

impl LaneState {
    /// Takes a start from this replica's share, or says what is in the way.
    pub(super) fn draw_on(
        &mut self,
        fleet: &mut Fleet,
        now: Instant,
        lane: Lane,
        cap: u32,
        tokens: f64,
    ) -> Option<(Obstacle, Instant)> {
        self.show_to(fleet, now, lane as usize, cap);
        let at = fleet.admit(now, lane as usize, tokens);
        (at > now).then_some((Obstacle::Store, at))
    }

    fn show_to(&mut self, fleet: &mut Fleet, now: Instant, lane: usize, cap: u32) {
        let [per_second, per_minute, tokens] = self.ceilings.usage(now);
        // Overdue slots are left out, or work that never ends would hold up the others for ever.
        let (limit, used) = (fleet.cap(cap).into(), (self.in_use - self.overdue).into());
        let slots = Usage { limit, used, eases_at: Instant::NEVER, ..Usage::default() };
        fleet.lanes[lane].observe([slots, per_second, per_minute, tokens], self.waiting);
    }
}

impl Limiter {
    /// What to tell the store.
    #[inline]
    pub fn poll_message(&mut self) -> Option<Message> {
        self.fleet.as_mut()?.poll_message()
    }

    pub(super) fn on_report(&mut self, report: Report) {
        match (report, &mut self.fleet) {
            (Report::Join { term }, fleet) => *fleet = Some(Box::new(Fleet::new(term))),
            (Report::Grant(pool, grant), Some(fleet)) => fleet.on_grant(self.now, pool, grant),
            (Report::Hold { scope, is_quota, ttl }, _) => {
                self.on_hold(Hold { scope, is_quota, until: self.now + ttl });
            }
            (Report::Replied(lowest), Some(fleet)) => {
                fleet.on_reply(self.now, lowest[0] as u32);
                // A ceiling that only another replica has set applies here too.
                let own = self.limits;
                let lower = |own: Option<f64>, other: f64| {
                    Some(own.unwrap_or(other).min(other)).filter(|limit| limit.is_finite())
                };
                let limits = Limits {
                    requests_per_second: lower(own.requests_per_second, lowest[1]),
                    requests_per_minute: lower(own.requests_per_minute, lowest[2]),
                    tokens_per_minute: lower(own.tokens_per_minute, lowest[3]),
                    ..own
                };
                self.lanes.iter_mut().for_each(|lane| lane.ceilings.configure(&limits));
            }
            (Report::Failed, Some(fleet)) => fleet.on_failure(),
            (_, None) => {}
        }
    }

    /// Passes a pause or a quota stop on to the other replicas.
    /// What this replica knows of the provider says nothing of what the others have just sent. So
    /// before a last attempt the whole fleet pauses, once. False when the call may start now.
    pub(super) fn make_room_for(&mut self, id: CallId) -> bool {
        let call = &mut self.calls[id];
        if !call.is_on_last_chance() || std::mem::replace(&mut call.has_room, true) {
            return false;
        }
        let (scope, until) = (call.terms.scope, self.now + ROOM.min(self.limits.max_wait));
        self.scopes[scope].pacer.pause_until(until);
        self.share_hold(scope, false, until);
        true
    }

    pub(super) fn share_hold(&mut self, scope: u32, is_quota: bool, until: Instant) {
        if let Some(fleet) = &mut self.fleet {
            let scope = Scope::in_lane(self.scopes[scope].twin, Lane::Task);
            fleet.share(self.now, Hold { scope, is_quota, until });
        }
    }

    /// Fails the waiting calls once the store has been silent for too long.
    pub(super) fn give_up_on_store(&mut self) {
        let Some(fleet) = &mut self.fleet else { return };
        if fleet.is_lost(self.now, self.limits.max_wait) {
            fleet.on_given_up();
            for id in self.calls.ids() {
                if self.calls.get(id).is_some_and(|call| call.is_waiting()) {
                    self.fail(id, Fault::StoreUnavailable);
                }
            }
        }
    }

    /// Says when the fleet next needs a step.
    pub(super) fn review_fleet(&mut self) -> Instant {
        let is_idle = self.is_idle();
        let Some(fleet) = &mut self.fleet else { return Instant::NEVER };
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.show_to(fleet, self.now, index, self.limits.concurrency);
        }
        let due = fleet.review(self.now);
        if is_idle && due < Instant::NEVER {
            // Work that ignores its signal has its lease renewed, but must not keep a process alive.
            fleet.wake_when_idle(due, self.abandoned == 0);
        }
        due
    }

    fn on_hold(&mut self, Hold { scope, is_quota, until }: Hold) {
        let id = self.scope_keyed(scope);
        for id in [Some(id), self.twin(id)].into_iter().flatten() {
            let scope = &mut self.scopes[id];
            if is_quota {
                // So that one call, and not a burst, finds out whether the stop is over.
                scope.on_quota(self.now);
                continue;
            }
            if until > scope.pacer.paused_until()
                && let Some(call) = scope.next()
            {
                self.commands.push_back(Command::Notice(call, Notice::Paused { until }));
            }
            scope.pacer.pause_until(until);
        }
        if is_quota {
            self.stop_scope(id, Fault::Quota { retry_at: until });
        }
    }
}
