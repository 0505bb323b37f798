//! What a limiter tells the other replicas of its scopes' troubles, and what it does with theirs.

use super::Effect;
use super::Providers;
use crate::fleet::{Hold, NOTE_LIFE, News, Note};
use crate::ids::ScopeId;
use crate::protocol::{Failure, FailureCode, Lane, Notice};
use crate::schedule::Scheduler;
use crate::time::{Instant, Millis};

impl Providers {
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
    }

    pub fn share_stop(&mut self, scope: ScopeId, lane: Lane, stop: Failure) {
        let Some(until) = stop.retry_at else { return };
        let news = match stop.code {
            FailureCode::Quota => return self.share_hold(scope, true, until),
            FailureCode::Unauthorized => News::Unauthorized,
            FailureCode::Unavailable => News::Unavailable { max_wait: self.stored_max_wait() },
            _ => return,
        };
        self.tell(scope, lane, until, news);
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
        let (now, at) = (self.now, note.at);
        // The store keeps a request's notes for as long as it keeps any of them.
        let is_current = now < at + NOTE_LIFE;
        let fleet = self.fleet.as_mut().filter(|_| is_current)?;
        let is_own = note.from == fleet.id;
        let id = self.scopes.find_or_add(now, note.scope);
        match note.news {
            _ if is_own => {}
            News::Down | News::Testing | News::Up => {}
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
