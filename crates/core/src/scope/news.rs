//! What a limiter tells the other replicas of its scopes' troubles, and what it does with theirs.

use super::Effect;
use super::Providers;
use crate::classify::Signal;
use crate::fleet::{Hold, NOTE_LIFE, News, Note};
use crate::gate::Down;
use crate::ids::ScopeId;
use crate::protocol::{Failure, FailureCode, Lane, Notice};
use crate::schedule::Scheduler;
use crate::time::{Instant, Millis};

impl Providers {
    /// Comes before the scope hears of an answer, so that its pace can be shared from the first refusal.
    #[inline]
    pub(super) fn expect_news(&mut self, scope: ScopeId, lane: Lane, signal: Signal) {
        let is_shared = self.scopes[scope].gates.pace[lane].shared.is_some();
        if is_shared || matches!(signal, Signal::Refused | Signal::Overloaded) {
            self.watch_pace(scope, lane);
        }
    }

    /// Passes on what an answer has done to its scope.
    #[inline]
    pub(super) fn share_effect(&mut self, scope: ScopeId, lane: Lane, effect: &Effect) {
        if self.fleet.is_none() {
            return;
        }
        if let Some(until) = effect.paused_until {
            self.share_hold(scope, false, until);
        }
        if let Some(stop) = effect.stop {
            self.share_stop(scope, lane, stop);
        }
        let outage = &mut self.scopes[scope].gates.outage[lane];
        if let Some(at) = outage.take_recovery() {
            self.tell(scope, lane, at.max(self.now), News::Up);
        } else if let Some(down) = effect.down.filter(|it| it.is_confirmed && outage.announce()) {
            self.tell(scope, lane, down.test_at, News::Down);
        }
    }

    pub fn share_stop(&mut self, scope: ScopeId, lane: Lane, stop: Failure) {
        let Some(until) = stop.retry_at else { return };
        let news = match stop.code {
            FailureCode::Quota => return self.share_hold(scope, true, until),
            FailureCode::Unauthorized => News::Unauthorized,
            FailureCode::Unavailable => News::Unavailable { max_wait: self.stored_max_wait() },
            _ => return,
        };
        if self.scopes[scope].gates.outage[lane].announce() {
            self.tell(scope, lane, until, news);
        }
    }

    /// Bids for the fleet's next test of an outage, if the next call would be that. False if it
    /// may start now.
    #[inline]
    pub fn bids_for_test(&mut self, scope: ScopeId, lane: Lane) -> bool {
        if self.fleet.is_none() {
            return false;
        }
        let Some(until) = self.scopes[scope].gates.outage[lane].bid(self.now) else {
            return false;
        };
        self.tell(scope, lane, until, News::Testing);
        true
    }

    pub(super) fn on_hold(
        &mut self,
        calls: &mut Scheduler,
        Hold { scope, is_quota, until }: Hold,
    ) -> Option<(ScopeId, Failure)> {
        let id = self.scopes.find_or_add(self.now, scope);
        let scope = &mut self.scopes[id];
        if is_quota {
            return self.join_stop(id, FailureCode::Quota, until);
        } else if scope.gates.pause.extend(until)
            && let Some(call) = calls.any_waiting(id)
        {
            calls.notify(call, Notice::Paused { until });
        }
        calls.note_change(id);
        None
    }

    /// Notes come in the order in which the store got them, this replica's own among them.
    pub(super) fn on_note(
        &mut self,
        calls: &mut Scheduler,
        note: Note,
    ) -> Option<(ScopeId, Failure)> {
        let (now, lane, at) = (self.now, note.lane(), note.at);
        // The store keeps a request's notes for as long as it keeps any of them.
        let is_current = now < at + NOTE_LIFE || note.news.is_of_past();
        let fleet = self.fleet.as_mut().filter(|_| is_current)?;
        let is_own = note.from == fleet.id;
        let id = self.scopes.find_or_add(now, note.scope);
        let scope = &mut self.scopes[id];
        let outage = &mut scope.gates.outage[lane];
        if matches!(note.news, News::Down | News::Testing) {
            fleet.listen_until(at + NOTE_LIFE);
        }
        match note.news {
            News::Testing => outage.on_bid(now, at, is_own),
            News::Pace { news } => {
                self.watch_pace(id, lane);
                let view = self.view(id, lane);
                if let Some((shared, pacer)) = self.scopes[id].gates.pace[lane].split(&view) {
                    shared.on_news(pacer, now, note.from, at, news);
                }
            }
            _ if is_own => {}
            News::Down => {
                outage.join(now, at, scope.traffic[lane].started);
                scope.gates.pace[lane].pacer.forget_overload();
                if let Some(call) = calls.line(id, lane).any_waiting() {
                    calls.notify(call, Notice::Down { test_at: at.max(now) });
                }
            }
            News::Up => outage.on_recovery(now),
            News::Unauthorized => return self.join_stop(id, FailureCode::Unauthorized, at),
            // A replica with less patience does not decide for this one.
            News::Unavailable { max_wait } if max_wait < self.stored_max_wait() => {}
            News::Unavailable { .. } => return self.join_stop(id, FailureCode::Unavailable, at),
        }
        calls.note_change(id);
        None
    }

    /// In whole milliseconds that a store can hold, so that equal settings compare equal.
    fn stored_max_wait(&self) -> Millis {
        self.limits.max_wait.min(u32::MAX.into()).floor()
    }

    fn join_stop(
        &mut self,
        scope: ScopeId,
        code: FailureCode,
        until: Instant,
    ) -> Option<(ScopeId, Failure)> {
        (until > self.now).then(|| {
            // So that one call, and not a burst, finds out whether the stop is over.
            self.scopes[scope].gates.stop.timed(self.now, code.into());
            (scope, code.until(until))
        })
    }

    /// Holds the other scopes of the same origin for an outage that `scope` has met, or has them
    /// test at once when it is over.
    pub(super) fn spread_outage(
        &mut self,
        calls: &mut Scheduler,
        scope: ScopeId,
        lane: Lane,
        signal: Signal,
        down: Option<Down>,
    ) {
        let since = self.scopes[scope].gates.outage[lane].down_since();
        // A key is bad for its own calls alone.
        let down = down.filter(|it| it.is_confirmed && signal != Signal::Unauthorized).zip(since);
        if down.is_none() && since.is_some() {
            return;
        }
        for other in self.kin_of(scope) {
            let kin = &mut self.scopes[other];
            let outage = &mut kin.gates.outage[lane];
            match down {
                Some((down, since)) => {
                    outage.follow(self.now, since, down.test_at, kin.traffic[lane].started);
                }
                None => outage.test_now(self.now),
            }
            calls.note_change(other);
        }
    }

    /// If a call that is starting tests an outage, it does so for the whole origin.
    #[inline]
    pub(super) fn share_test(&mut self, scope: ScopeId, lane: Lane) {
        if self.scopes[scope].gates.outage[lane].is_origins_test() {
            for other in self.kin_of(scope) {
                self.scopes[other].gates.outage[lane].await_test(self.now);
            }
        }
    }

    fn kin_of(&self, scope: ScopeId) -> Vec<ScopeId> {
        let host = self.scopes[scope].host.unwrap_or(scope);
        let all = self.scopes[host].guests.iter().copied().chain([host]);
        all.filter(|&other| other != scope).collect()
    }

    #[inline]
    pub(super) fn is_down_with_kin(&self, scope: ScopeId, lane: Lane) -> bool {
        let scope = &self.scopes[scope];
        (scope.host.is_some() || !scope.guests.is_empty())
            && scope.gates.outage[lane].down_since().is_some()
    }

    fn share_hold(&mut self, scope: ScopeId, is_quota: bool, until: Instant) {
        if let Some(fleet) = &mut self.fleet {
            fleet.share(self.now, Hold { scope: self.scopes[scope].key, is_quota, until });
        }
    }

    pub(super) fn tell(&mut self, scope: ScopeId, lane: Lane, at: Instant, news: News) {
        if let Some(fleet) = &mut self.fleet {
            let (scope, is_request) = (self.scopes[scope].key, lane == Lane::Request);
            let from = fleet.id;
            fleet.tell(self.now, Note { from, scope, is_request, at, news });
        }
    }
}
