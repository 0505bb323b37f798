//! Which member of the [`Pool`](crate::scope::Pool) takes each of its calls.

use super::Limiter;
use crate::classify::{Kind, Unit};
use crate::gate::{Admission, Gate, Wait};
use crate::ids::{CallId, MemberId, ScopeId, ScopeKey};
use crate::pace::Pace;
use crate::protocol::{Failure, FailureCode, Lane, MemberFacts, Notice, Obstacle};
use crate::schedule::Phase;
use crate::scope::{Member, favourite};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// No name that a user gives a scope is likely to be this.
pub const POOL_SCOPE: &str = "\0pool";
/// A call waits this long for a member that it prefers, behind at most so many others.
const MEMBER_PATIENCE: Millis = 2.0 * SECOND;
const AFFINITY_BACKLOG: u32 = 8;

/// A member that could start a call now. The least is the best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Offer {
    has_failed_it: bool,
    is_unwanted: bool,
    in_flight: u32,
    /// So that members that are alike take turns.
    started: u32,
    member: ScopeId,
}

impl Limiter {
    /// Comes before its members are added, at first and whenever they change.
    pub(super) fn clear_pool(&mut self) {
        let pool = self.scopes.find_or_add(self.now, ScopeKey::of(POOL_SCOPE));
        if self.pool.scope.replace(pool).is_none() {
            self.scopes.retain(pool);
        }
        self.ready.note_change(pool);
        self.pool.members.drain(..).for_each(|member| self.scopes.release(member.scope));
        self.reroute(pool);
    }

    pub(super) fn add_member(&mut self, id: MemberId, facts: MemberFacts) {
        let MemberFacts { name, is_standby, has_url, is_renewed } = facts;
        let scope = self.scopes.named(self.now, &name);
        self.scopes.retain(scope);
        if is_renewed {
            let gates = &mut self.scopes[scope].gates;
            (gates.stop, gates.outage) = Default::default();
        }
        self.pool.members.push(Member { id, scope, is_standby, has_url });
    }

    #[inline]
    pub(super) fn is_pooled(&self, id: CallId) -> bool {
        Some(self.calls[id].terms.route.home) == self.pool.scope
    }

    /// To its parent, its batch and those who wait behind it, a pool is one scope.
    #[inline]
    pub(super) fn outer_scope(&self, id: CallId) -> ScopeId {
        let call = &self.calls[id];
        if self.is_pooled(id) { call.terms.route.home } else { call.scope }
    }

    #[inline]
    pub(super) fn scope_key(&self, id: CallId) -> ScopeKey {
        self.scopes[self.outer_scope(id)].key
    }

    /// Applies the scope's limits to `pace`. A pool has those of its members together, as far as
    /// each member that is up has one.
    pub(super) fn tighten(&self, scope: ScopeId, lane: Lane, pace: &mut Pace) {
        if self.pool.scope != Some(scope) {
            return self.scopes[scope].gates.tighten(lane, pace);
        }
        let (mut sums, mut source) = ([Some(0.0); 3], None);
        for member in self.pool.on_duty(self.now, lane, &self.scopes) {
            let (scope, mut own) = (&self.scopes[member.scope], Pace::default());
            scope.gates.tighten(lane, &mut own);
            let figures = [own.requests_per_second, own.tokens_per_minute, own.concurrency];
            for (sum, figure) in sums.iter_mut().zip(figures).filter(|_| scope.is_up(self.now)) {
                (*sum, source) = (sum.zip(figure).map(|(a, b)| a + b), own.source);
            }
        }
        let Some(source) = source else { return };
        pace.limit(Unit::Requests, sums[0], SECOND, source);
        pace.limit(Unit::Tokens, sums[1], MINUTE, source);
        pace.limit(Unit::InFlight, sums[2], 1.0, source);
    }

    /// Whether the scope's next call would test an outage. For a pool, that of every member.
    #[inline]
    pub(super) fn is_testing(&self, scope: ScopeId, lane: Lane) -> bool {
        let is_testing = |id: ScopeId| self.scopes[id].gates.is_testing(&self.view(id, lane));
        match self.pool.scope == Some(scope) {
            true => self.pool.able(lane).all(|member| is_testing(member.scope)),
            false => is_testing(scope),
        }
    }

    /// The best member that would take the call, or what is in the way. `None` if the call has left.
    pub(super) fn choose_member(&mut self, id: CallId) -> Option<(ScopeId, Admission)> {
        let call = &self.calls[id];
        let (pool, lane, affinity) = (call.scope, call.terms.lane, call.terms.affinity);
        let members = self.members_for(id);
        let favourite =
            favourite(self.now, &members, affinity, &self.scopes).filter(|_| affinity != 0);
        let wanted = favourite.or(self.calls.parent_of(id).map(|it| self.calls[it].scope));
        let up = members.iter().filter(|it| self.scopes[it.scope].is_up(self.now)).count() as u32;

        let mut best: Option<Offer> = None;
        let mut soonest = Wait { reason: Obstacle::Pace, until: Instant::NEVER, is_for_call: true };
        for member in &members {
            let scope = member.scope;
            self.watch(scope, pool);
            match self.ask_member(id, member, up) {
                Admission::Start => {
                    let line = &self.scopes[scope].lines[lane];
                    let (in_flight, started) = (line.in_flight(), line.next_serial());
                    // One that is down and due for a test has to be given a call, or it never rejoins.
                    let is_unwanted = self.scopes[scope].is_up(self.now) && Some(scope) != wanted;
                    let has_failed_it = self.calls[id].last_member == Some(member.id);
                    let offer =
                        Offer { has_failed_it, is_unwanted, in_flight, started, member: scope };
                    best = best.filter(|best| *best <= offer).or(Some(offer));
                }
                stop @ Admission::Stop(_) => return Some((scope, stop)),
                Admission::Wait(wait)
                    if Some(scope) == favourite && self.awaits(id, scope, wait) =>
                {
                    return None;
                }
                Admission::Wait(wait) if wait.until <= soonest.until => soonest = wait,
                Admission::Wait(_) => {}
            }
        }
        if let Some(stop) = self.pool_stop(lane).filter(|_| best.is_none()) {
            self.fail(id, stop);
            return None;
        }
        Some(best.map_or((pool, Admission::Wait(soonest)), |it| (it.member, Admission::Start)))
    }

    /// A few calls cannot show that a member is down. So one that has failed twice, with none of
    /// those on duty served since, may go to a standby.
    fn members_for(&self, id: CallId) -> Vec<Member> {
        let (call, lane) = (&self.calls[id], self.calls[id].terms.lane);
        let on_duty = self.pool.on_duty(self.now, lane, &self.scopes);
        let is_failing = |it: &Member| self.scopes[it.scope].lines[lane].failures_in_a_row >= 2;
        let needs_standby = call.attempts.tries() >= 2 && on_duty.iter().all(is_failing);
        if needs_standby { self.pool.able(lane).copied().collect() } else { on_duty }
    }

    /// `up` is how many of the members that could take the call are up.
    fn ask_member(&mut self, id: CallId, member: &Member, up: u32) -> Admission {
        let (call, scope) = (&self.calls[id], &self.scopes[member.scope]);
        let (lane, is_up) = (call.terms.lane, scope.is_up(self.now));
        let view = self.view(member.scope, lane);
        if let Some(stop) = scope.stop(self.now) {
            let until = stop.retry_at.unwrap_or(Instant::NEVER);
            return Admission::at(until, &view, stop.code.obstacle());
        }
        let has_other = up > is_up.into();
        // A retry waits a while for a member that is likelier to serve it.
        let has_failed_it =
            call.last_member == Some(member.id) && call.attempts.kind != Kind::Throttled;
        let is_shunned = has_other && (has_failed_it || (!is_up && call.attempts.tries() > 0));
        if is_shunned && self.now < call.retry_at + MEMBER_PATIENCE {
            return Admission::after_a_call(Obstacle::Backoff, call.retry_at + MEMBER_PATIENCE);
        }
        // A task's requests are what test it, if they have found it down.
        let is_down_for_requests =
            lane == Lane::Task && scope.gates.outage[Lane::Request].next_test(self.now).is_some();
        // One that hangs, or has yet to show its limit, must not take every slot.
        let line = &scope.lines[lane];
        let has_its_share = up > 1 && line.unproven() >= view.cap.div_ceil(up);
        let is_busy = line.queue.len() > 0 || has_its_share || (is_down_for_requests && has_other);
        let mut admission = self.ask_scope(id, member.scope);
        if is_busy {
            admission = admission.and(Admission::after_a_call(Obstacle::Pace, Instant::NEVER));
        }
        if let Admission::Wait(wait) = admission {
            let scope = &mut self.scopes[member.scope];
            scope.lines[lane].wait = Some(wait);
            if scope.gates.pace[lane].shared.is_some() {
                self.watch_pace(member.scope, lane);
            }
        }
        admission
    }

    /// The stop that ends soonest, if every member that could take a call of `lane` has one.
    pub(super) fn pool_stop(&self, lane: Lane) -> Option<Failure> {
        let mut soonest: Option<Failure> = None;
        for member in self.pool.on_duty(self.now, lane, &self.scopes) {
            let stop = self.scopes[member.scope].stop(self.now)?;
            soonest = soonest.filter(|it| it.retry_at <= stop.retry_at).or(Some(stop));
        }
        soonest.or(Some(FailureCode::Unavailable.into()))
    }

    /// Whether a member other than the call's own is up.
    pub(super) fn has_other_member(&self, id: CallId) -> bool {
        let call = &self.calls[id];
        let is_other =
            |it: &Member| it.scope != call.scope && self.scopes[it.scope].is_up(self.now);
        self.is_pooled(id) && self.pool.able(call.terms.lane).any(is_other)
    }

    /// Tells the driver which member has the attempt that is starting.
    #[inline]
    pub(super) fn announce_member(&mut self, id: CallId) {
        if let Some(&Member { id: member, .. }) = self.pool.member(self.calls[id].scope) {
            self.calls[id].last_member = Some(member);
            self.notify(id, Notice::Routed { member });
        }
    }

    /// Has a fresh call wait in its favourite member's own queue, if that costs little.
    fn awaits(&mut self, id: CallId, member: ScopeId, wait: Wait) -> bool {
        let (call, until) = (&self.calls[id], self.now + MEMBER_PATIENCE);
        let is_cheap = (wait.is_for_call || wait.until <= until)
            && self.scopes[member].lines[call.terms.lane].queue.len() < AFFINITY_BACKLOG
            && call.phase == Phase::Queued
            && !call.has_awaited_member;
        if is_cheap {
            self.calls[id].has_awaited_member = true;
            self.take(id);
            self.assign(id, member);
            self.place(id, Phase::Queued, until);
        }
        is_cheap
    }
}
