//! The calls that share a pause, a stop and a learned pace.

use super::call::List;
use super::queue::Queue;
use super::{CallId, Fault, Lane, Limiter};
use crate::collections::fingerprint;
use crate::pace::{Admission, AttemptRisk, Cost, Pace, Pacer};
use crate::time::{Instant, Millis};

/// How long a spent quota is taken on trust before one call checks it. Doubles up to the longest.
const FIRST_QUOTA_STOP: Millis = 5000.0;
const LONGEST_QUOTA_STOP: Millis = 60_000.0;

/// Idle scopes are forgotten once this many newer ones have appeared.
const REMEMBERED: usize = 1024;
/// Past this many, even one with a pause or a stop in force is forgotten.
const MOST_REMEMBERED: usize = 65_536;

#[derive(Debug, Default)]
pub struct Scope {
    pub lane: Lane,
    /// The key of the scope with the same name in the other lane, which shares its pauses and stops.
    pub twin: u64,
    pub pacer: Pacer,
    pub queue: Queue,
    pub spared: List,
    pub backing_off: List,
    /// Every call that refers to it, and those of them that are at the provider.
    pub calls: u32,
    pub in_flight: u32,
    /// Answers that look like refusals and are still being read.
    pub glimpsed: u32,
    pub used_at: Instant,
    /// Time lost to refusals since the last success.
    pub refused_for: Millis,
    /// `None` while it is the configured one.
    pub reported_pace: Option<Pace>,
    stop: Option<Fault>,
    /// The length of the last quota stop; zero once a call has got through.
    quota_stop: Millis,
    used_since_sweep: bool,
}

impl Scope {
    pub fn key(lane: Lane, name: &str) -> u64 {
        Self::in_lane(fingerprint(0, name), lane)
    }

    /// Keys of one name differ in the last bit alone, so either gives the other.
    pub fn in_lane(key: u64, lane: Lane) -> u64 {
        key & !1 | lane as u64
    }

    #[inline]
    pub fn next(&self) -> Option<CallId> {
        self.queue.first().or(self.spared.first())
    }

    #[inline]
    pub fn admit(
        &mut self,
        now: Instant,
        cost: Cost,
        stake: AttemptRisk,
        max_wait: Millis,
    ) -> Admission {
        if self.glimpsed > 0 || (self.quota_stop > 0.0 && self.in_flight > 0) {
            return Admission::WaitForCall;
        }
        self.pacer.admit(now, cost, stake, max_wait)
    }

    /// Nothing that has happened so far could hold any call back.
    #[inline]
    pub fn is_unlimited(&self, now: Instant) -> bool {
        self.glimpsed == 0
            && self.stop.is_none()
            && self.pacer.is_free()
            && self.pacer.paused_until() <= now
    }

    #[inline]
    pub fn stop(&self, now: Instant) -> Option<Fault> {
        self.stop.filter(|fault| fault.retry_at().is_some_and(|at| now < at))
    }

    /// The stop for a quota answer. Answers from the same wave share one.
    pub fn on_quota(&mut self, now: Instant) -> Fault {
        if let Some(fault @ Fault::Quota { .. }) = self.stop(now) {
            return fault;
        }
        self.quota_stop = (self.quota_stop * 2.0).clamp(FIRST_QUOTA_STOP, LONGEST_QUOTA_STOP);
        Fault::Quota { retry_at: now + self.quota_stop }
    }

    #[inline]
    pub fn on_accepted(&mut self, now: Instant) {
        self.refused_for = 0.0;
        // While the stop lasts, only calls sent before it can answer.
        if self.stop.is_some() && self.stop(now).is_none() {
            (self.stop, self.quota_stop) = (None, 0.0);
        }
    }
}

impl Limiter {
    pub(super) fn scope_named(&mut self, lane: Lane, name: &str) -> u32 {
        let id = self.scope_keyed(Scope::key(lane, name));
        (self.scopes[id].used_at, self.scopes[id].used_since_sweep) = (self.now, true);
        id
    }

    pub(super) fn scope_keyed(&mut self, key: u64) -> u32 {
        self.scopes.find(key).unwrap_or_else(|| {
            self.forget_idle_scopes();
            let id = self.scopes.find_or_add(key);
            let lane =
                if key == Scope::in_lane(key, Lane::Task) { Lane::Task } else { Lane::Request };
            (self.scopes[id].lane, self.scopes[id].twin) = (lane, key ^ 1);
            if let Some(twin) = self.twin(id) {
                let until = self.scopes[twin].pacer.paused_until();
                self.scopes[id].pacer.pause_until(until);
                self.scopes[id].stop = self.scopes[twin].stop;
            }
            id
        })
    }

    pub(super) fn twin(&self, scope: u32) -> Option<u32> {
        self.scopes.find(self.scopes[scope].twin)
    }

    /// Fails the scope's waiting calls, and those that come until the fault's `retry_at`.
    pub(super) fn stop_scope(&mut self, scope: u32, fault: Fault) {
        for id in [Some(scope), self.twin(scope)].into_iter().flatten() {
            let scope = &mut self.scopes[id];
            if scope.stop.and_then(Fault::retry_at) < fault.retry_at() {
                scope.stop = Some(fault);
            }
            scope.refused_for = 0.0;
            while let Some(call) = self.scopes[id].next().or(self.scopes[id].backing_off.first()) {
                self.fail(call, fault);
            }
        }
    }

    fn forget_idle_scopes(&mut self) {
        let count = self.scopes.len();
        if count < self.scopes_after_sweep + REMEMBERED.max(self.scopes_after_sweep / 2) {
            return;
        }
        let ids: Vec<u32> = self.scopes.iter().map(|(id, _)| id).collect();
        for id in ids {
            let scope = &mut self.scopes[id];
            let binds = scope.stop(self.now).is_some() || self.now < scope.pacer.paused_until();
            let recent = std::mem::take(&mut scope.used_since_sweep);
            let is_ordered = self.terms.as_ref().is_some_and(|terms| terms.scope == id);
            if scope.calls == 0 && !recent && !is_ordered && (!binds || count > MOST_REMEMBERED) {
                self.scopes.remove(id);
            }
        }
        self.scopes_after_sweep = self.scopes.len();
    }
}
