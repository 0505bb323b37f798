//! Which scope a call waits in, and what that scope's hosts ask of it.

use super::Limiter;
use crate::attempt::Ticket;
use crate::classify::Signal;
use crate::gate::{Admission, Candidate, Down, Gate, View};
use crate::ids::{CallId, ScopeId};
use crate::protocol::Lane;
use crate::schedule::Phase;
use crate::scope::Route;

impl Limiter {
    /// The scope for the next attempt of a call on `route`.
    #[inline]
    pub(super) fn scope_for(&mut self, &Route { home, labels }: &Route) -> ScopeId {
        let origin = &self.scopes[home];
        let division = labels.as_ref().zip(origin.division.as_deref());
        let Some(key) = division.and_then(|(labels, it)| it.key_for(origin.key, labels)) else {
            return home;
        };
        let part = self.scopes.find_or_add(self.now, key);
        self.scopes.set_host(part, home);
        if self.scopes[part].name.is_empty() {
            self.name_part(part, home, labels);
        }
        part
    }

    /// For a call that is in no list.
    #[inline]
    pub(super) fn assign(&mut self, id: CallId, scope: ScopeId) {
        let old = std::mem::replace(&mut self.calls[id].scope, scope);
        if old != scope {
            self.scopes.retain(scope);
            self.scopes.release(old);
        }
    }

    /// Moves the waiting calls of `home` that now belong in another scope.
    pub(super) fn reroute(&mut self, home: ScopeId) {
        for id in self.find_calls(&|it| it.terms.route.home == home && it.phase.is_waiting()) {
            let (route, call) = (self.calls[id].terms.route, &self.calls[id]);
            let (old, deadline) = (call.scope, call.deadline);
            let phase = if call.phase == Phase::Entitled { Phase::Queued } else { call.phase };
            let scope = self.scope_for(&route);
            if scope != old {
                self.take(id);
                self.assign(id, scope);
                self.row_of(id);
                self.place(id, phase, deadline);
            }
        }
    }

    /// Asks the caps and the ceilings of the scope's hosts.
    #[inline]
    pub(super) fn ask_hosts(&mut self, scope: ScopeId, view: &View, next: &Candidate) -> Admission {
        let mut guest = scope;
        while let Some(id) = self.scopes[guest].host {
            let host = &mut self.scopes[id];
            let next = Candidate { slots_in_use: host.lines[view.lane].slots.in_use(), ..*next };
            let gates = &mut host.gates;
            let admission = gates.cap.admit(view, &next).and(gates.ceilings.admit(view, &next));
            if admission != Admission::Start {
                self.watch(id, scope);
                return admission;
            }
            guest = id;
        }
        Admission::Start
    }

    #[inline]
    pub(super) fn charge_hosts(&mut self, mut scope: ScopeId, view: &View, sent: &Ticket) {
        while let Some(host) = self.scopes[scope].host {
            self.scopes[host].gates.ceilings.on_start(view, sent);
            scope = host;
        }
    }

    /// Has `watcher` looked at again when anything changes in `scope`.
    pub(super) fn watch(&mut self, scope: ScopeId, watcher: ScopeId) {
        let watchers = &mut self.scopes[scope].watchers;
        if !watchers.contains(&watcher) {
            watchers.push(watcher);
        }
    }

    /// Holds the other scopes of the same origin for an outage that `scope` has met, or has them
    /// test at once when it is over.
    pub(super) fn spread_outage(
        &mut self,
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
                    outage.follow(self.now, since, down.test_at, kin.lines[lane].next_serial());
                }
                None => outage.test_now(self.now),
            }
            self.ready.note_change(other);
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
}
