//! What a limiter tells the other replicas of its scopes' troubles, and what it does with theirs.

use super::Limiter;
use crate::classify::Signal;
use crate::fleet::{Hold, NOTE_LIFE, News, Note};
use crate::gate::View;
use crate::ids::ScopeId;
use crate::protocol::{Failure, FailureCode, Lane, Notice};
use crate::scope::Effect;
use crate::time::{Instant, Millis};

impl Limiter {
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

    pub(super) fn share_stop(&mut self, scope: ScopeId, lane: Lane, stop: Failure) {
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
    pub(super) fn bids_for_test(&mut self, scope: ScopeId, view: &View) -> bool {
        let Some(until) = self.scopes[scope].gates.outage[view.lane].bid(view.now) else {
            return false;
        };
        self.tell(scope, view.lane, until, News::Testing);
        true
    }

    pub(super) fn on_hold(&mut self, Hold { scope, is_quota, until }: Hold) {
        let id = self.scopes.find_or_add(self.now, scope);
        let scope = &mut self.scopes[id];
        if is_quota {
            self.join_stop(id, FailureCode::Quota, until);
        } else if scope.gates.pause.extend(until)
            && let Some(call) = scope.any_waiting()
        {
            self.notify(call, Notice::Paused { until });
        }
        self.ready.note_change(id);
    }

    /// Notes come in the order in which the store got them, this replica's own among them.
    pub(super) fn on_note(&mut self, note: Note) {
        let (now, lane, at) = (self.now, note.lane(), note.at);
        // The store keeps a request's notes for as long as it keeps any of them.
        let is_current = now < at + NOTE_LIFE || note.news.is_of_past();
        let Some(fleet) = self.fleet.as_mut().filter(|_| is_current) else { return };
        let is_own = note.from == fleet.id;
        let id = self.scopes.find_or_add(now, note.scope);
        let scope = &mut self.scopes[id];
        let (outage, line) = (&mut scope.gates.outage[lane], &scope.lines[lane]);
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
                outage.join(now, at, line.next_serial());
                scope.gates.pace[lane].pacer.forget_overload();
                if let Some(call) = line.any_waiting() {
                    self.notify(call, Notice::Down { test_at: at.max(now) });
                }
            }
            News::Up => outage.on_recovery(now),
            News::Unauthorized => self.join_stop(id, FailureCode::Unauthorized, at),
            // A replica with less patience does not decide for this one.
            News::Unavailable { max_wait } if max_wait < self.stored_max_wait() => {}
            News::Unavailable { .. } => self.join_stop(id, FailureCode::Unavailable, at),
        }
        self.ready.note_change(id);
    }

    /// In whole milliseconds that a store can hold, so that equal settings compare equal.
    fn stored_max_wait(&self) -> Millis {
        self.limits.max_wait.min(u32::MAX.into()).floor()
    }

    fn join_stop(&mut self, scope: ScopeId, code: FailureCode, until: Instant) {
        if until > self.now {
            // So that one call, and not a burst, finds out whether the stop is over.
            self.scopes[scope].gates.stop.timed(self.now, code.into());
            self.stop_scope(scope, code.until(until));
        }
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
