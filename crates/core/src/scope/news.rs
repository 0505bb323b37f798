//! What a limiter tells the other replicas of its scopes' troubles, and what it does with theirs.

use super::Effect;
use super::Providers;
use crate::fleet::{Hold, NOTE_LIFE, News, Note};
use crate::gate::Reaction;
use crate::ids::ScopeId;
use crate::protocol::{Failure, FailureCode, Lane, Notice, Obstacle};
use crate::schedule::Scheduler;
use crate::time::{Instant, Millis};
use std::mem::take;

impl Providers {
    /// Passes on what an answer has done to its scope.
    #[inline]
    pub(super) fn share_effect(&mut self, scope: ScopeId, lane: Lane, effect: &Effect) {
        if self.fleet.is_none() {
            return;
        }
        self.enrol(scope, lane);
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
            _ if self.scopes[scope].gates.diagnosis[lane].is_apart() => return,
            FailureCode::Unavailable => News::Unavailable { max_wait: self.stored_max_wait() },
            _ => return,
        };
        if let Some(fleet) = &mut self.fleet {
            let (scope, is_request) = (self.scopes[scope].key, lane == Lane::Request);
            let note = Note { from: fleet.id, scope, is_request, at: until, news };
            fleet.tell(self.now, note, true);
        }
    }

    /// Has the scope record its calls for the fleet, and watches it while it is in trouble.
    #[inline]
    pub(super) fn enrol(&mut self, id: ScopeId, lane: Lane) {
        let (Some(fleet), scope) = (&mut self.fleet, &mut self.scopes[id]) else { return };
        if scope.gates.diagnosis[lane].enrol(self.now, fleet.id)
            && !fleet.troubled.contains(&(scope.key, lane))
        {
            fleet.troubled.push((scope.key, lane));
        }
    }

    /// Ends a step by telling what there is to tell, and says when there will be more.
    pub(super) fn share_troubles(&mut self, calls: &Scheduler) -> Instant {
        let Some(fleet) = &mut self.fleet else { return Instant::NEVER };
        let (now, mut due, mut troubled) = (self.now, Instant::NEVER, take(&mut fleet.troubled));
        troubled.retain(|&(scope, lane)| {
            let Some(id) = self.scopes.find(scope) else { return false };
            // The others may have a good key, and must not take its 401s for an outage.
            let is_private = self.scopes[id].traffic(lane).is_key_refused;
            let (line, diagnosis) =
                (calls.line(id, lane), &mut self.scopes[id].gates.diagnosis[lane]);
            let wait = line.wait().or(calls.lane_wait(lane)).filter(|_| line.waiting() > 0);
            let is_waiting = match wait.map(|it| it.reason) {
                Some(Obstacle::Pace | Obstacle::Throttled | Obstacle::Outage) => Some(true),
                Some(Obstacle::Store) => None,
                _ => Some(false),
            };
            diagnosis.enrol(now, fleet.id);
            due = due.min(diagnosis.review_sharing(now, is_waiting).unwrap_or(due));
            let Some(peers) = diagnosis.peers() else { return false };
            if let Some(wait) = wait.filter(|_| is_waiting == Some(true)) {
                fleet.listen(peers.needs_news_every(now, wait));
            }
            let is_alone = peers.is_alone();
            while let Some((at, news)) = diagnosis.poll_news(now) {
                let note =
                    Note { from: fleet.id, scope, is_request: lane == Lane::Request, at, news };
                if !is_private {
                    fleet.tell(now, note, !is_alone || matches!(news, News::Status { .. }));
                }
            }
            true
        });
        fleet.troubled = troubled;
        due
    }

    /// A reply has brought all its notes.
    pub(super) fn on_news(&mut self, calls: &mut Scheduler) {
        let Some(fleet) = &self.fleet else { return };
        for &(key, lane) in &fleet.troubled {
            let Some(id) = self.scopes.find(key) else { continue };
            self.scopes[id].gates.diagnosis[lane].on_news(fleet.heard_until());
            calls.note_change(id);
        }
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

    /// Notes come in the order in which the store got them.
    pub(super) fn on_note(
        &mut self,
        calls: &mut Scheduler,
        note: Note,
    ) -> Option<(ScopeId, Failure)> {
        let (now, at) = (self.now, note.at);
        // The store keeps a request's notes for as long as it keeps any of them.
        let is_current = now < at + NOTE_LIFE;
        self.fleet.as_ref().filter(|fleet| is_current && note.from != fleet.id)?;
        let (id, lane) = (self.scopes.find_or_add(now, note.scope), note.lane());
        match note.news {
            // A replica with less patience does not decide for this one.
            News::Unavailable { max_wait } if max_wait < self.stored_max_wait() => {}
            News::Unavailable { .. } => return self.join_stop(id, FailureCode::Unavailable, at),
            _ => {
                self.enrol(id, lane);
                let view = self.view(id, lane);
                let reaction = self.scopes[id].gates.diagnosis[lane].on_note(&view, note);
                self.enrol(id, lane);
                match (reaction, calls.any_waiting(id)) {
                    (Some(Reaction::Stop(stop)), Some(_)) => return Some((id, stop)),
                    (Some(Reaction::Down { test_at }), Some(call)) => {
                        calls.notify(call, Notice::Down { test_at })
                    }
                    _ => {}
                }
            }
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
}
