//! Scopes that can stand in for each other, such as the deployments of one model.
//!
//! The calls that may go to any of them wait in a scope of the pool's own, whose gates are never
//! asked. Each attempt goes to the best member that would take it.

use super::member::{Health, Member};
use super::state::Traffic;
use super::{Choice, Providers, Scopes};
use crate::classify::{Kind, Signal, Unit};
use crate::collections::{fingerprint, scatter};
use crate::gate::{Admission, Wait};
use crate::ids::{CallId, MemberId, ScopeId, ScopeKey};
use crate::pace::Pace;
use crate::protocol::{Failure, FailureCode, Lane, MemberFacts, Notice, Obstacle};
use crate::schedule::{Call, Phase, Scheduler};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// No name that a user gives a scope is likely to be this.
pub const NAME: &str = "\0pool";
/// A call waits this long for a member that it prefers, behind at most so many others.
const MEMBER_PATIENCE: Millis = 2.0 * SECOND;
const AFFINITY_BACKLOG: u32 = 8;

/// A member that could start a call now. The least is the best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Offer {
    has_failed_it: bool,
    is_failing: bool,
    is_standby: bool,
    is_unwanted: bool,
    is_slow: bool,
    in_flight: u32,
    /// So that members that are alike take turns.
    started: u32,
    member: ScopeId,
}

#[derive(Debug, Default)]
pub struct Pool {
    /// Where its calls wait. Made with the first member.
    pub scope: Option<ScopeId>,
    pub members: Vec<Member>,
}

impl Pool {
    #[inline]
    pub fn member(&self, scope: ScopeId) -> Option<&Member> {
        self.members.iter().find(|member| member.scope == scope)
    }

    /// Those that can take calls of `lane`.
    pub fn able(&self, lane: Lane) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(move |member| lane == Lane::Task || member.has_url)
    }

    /// The same, with the standbys only while no other is up. The rest
    /// are still asked, so that they are tested and can rejoin.
    pub fn on_duty(&self, now: Instant, lane: Lane, scopes: &Scopes) -> Vec<Member> {
        let able = self.able(lane);
        let needs_standby = !able.clone().any(|it| !it.is_standby && scopes[it.scope].is_up(now));
        able.filter(|member| !member.is_standby || needs_standby).copied().collect()
    }
}

/// The member that is up and suits `affinity` best. When one leaves, only its own keys move.
pub fn favourite(
    now: Instant,
    members: &[Member],
    affinity: u64,
    scopes: &Scopes,
) -> Option<ScopeId> {
    let up = members.iter().map(|member| member.scope).filter(|&scope| scopes[scope].is_up(now));
    up.max_by_key(|&scope| scatter(scatter(affinity ^ scopes[scope].key.bits())))
}

impl Providers {
    /// Comes before its members are added, at first and whenever they change.
    pub fn clear_pool(&mut self, calls: &mut Scheduler) {
        let pool = self.scopes.find_or_add(self.now, ScopeKey::of(NAME));
        if self.pool.scope.replace(pool).is_none() {
            self.scopes.retain(pool);
        }
        calls.note_change(pool);
        self.pool.members.drain(..).for_each(|member| self.scopes.release(member.scope));
        for id in
            calls.find(&|it| it.terms.is_pooled && it.scope() != pool && it.phase().is_waiting())
        {
            self.transfer(calls, id, pool);
        }
    }

    pub fn add_member(&mut self, id: MemberId, facts: MemberFacts) {
        let MemberFacts { name, is_standby, has_url, model, address, is_renewed } = facts;
        let scope = self.scopes.named(self.now, &name);
        self.scopes.retain(scope);
        if is_renewed {
            self.scopes[scope].renew(self.now, self.starts);
        }
        let stop_key = ScopeKey::of(&(name + &address));
        let model = (!model.is_empty()).then(|| fingerprint(0, &model));
        self.pool.members.push(Member {
            id,
            scope,
            is_standby,
            has_url,
            model,
            stop_key,
            health: Health::default(),
        });
    }

    #[inline]
    pub fn is_pool(&self, scope: ScopeId) -> bool {
        self.pool.scope == Some(scope)
    }

    pub fn is_member(&self, scope: ScopeId) -> bool {
        self.pool.member(scope).is_some()
    }

    pub fn members(&self) -> usize {
        self.pool.members.len()
    }

    /// A pool has the limits of its members together, as far as each that is up has one.
    pub(super) fn pool_pace(&self, lane: Lane, mut pace: Pace) -> Pace {
        let (mut sums, mut source) = ([Some(0.0); 3], None);
        for member in self.pool.on_duty(self.now, lane, &self.scopes) {
            let scope = &self.scopes[member.scope];
            let own = scope.pace(lane, Pace::default());
            let figures = [own.requests_per_second, own.tokens_per_minute, own.concurrency];
            for (sum, figure) in sums.iter_mut().zip(figures).filter(|_| scope.is_up(self.now)) {
                (*sum, source) = (sum.zip(figure).map(|(a, b)| a + b), own.source);
            }
        }
        let Some(source) = source else { return pace };
        pace.limit(Unit::Requests, sums[0], SECOND, source);
        pace.limit(Unit::Tokens, sums[1], MINUTE, source);
        pace.limit(Unit::InFlight, sums[2], 1.0, source);
        pace
    }

    /// The best member that would take the call, or what is in the way.
    pub(super) fn choose_member(&mut self, calls: &mut Scheduler, id: CallId) -> Choice {
        let call = &calls[id];
        let (pool, lane, affinity) = (call.scope(), call.terms.lane, call.terms.affinity);
        let members = self.members_for(calls, id);
        if members.is_empty() && self.pool.able(lane).next().is_some() {
            return Choice::Fail(FailureCode::TooLarge.into());
        }
        let latencies = members.iter().filter_map(|it| it.health.latency(self.now));
        let quickest = latencies.fold(f64::INFINITY, f64::min);
        let favourite =
            favourite(self.now, &members, affinity, &self.scopes).filter(|_| affinity != 0);
        let wanted = favourite.or(calls.parent_of(id).map(|it| calls[it].scope()));
        let up = members.iter().filter(|it| self.scopes[it.scope].is_up(self.now)).count() as u32;

        let mut best: Option<Offer> = None;
        let mut soonest = Wait { reason: Obstacle::Pace, until: Instant::NEVER, is_for_call: true };
        for member in &members {
            let scope = member.scope;
            calls.watch(scope, lane, pool);
            match self.ask_member(calls, id, member, up) {
                Admission::Start => {
                    let Traffic { in_flight, started, .. } = self.scopes[scope].traffic[lane];
                    // One that is down and due for a test has to be given a call, or it never rejoins.
                    let is_up = self.scopes[scope].is_up(self.now);
                    let offer = Offer {
                        has_failed_it: calls[id].visit.last_member == Some(member.id),
                        is_failing: member.health.is_shunned(self.now),
                        is_standby: member.is_standby,
                        is_unwanted: is_up && Some(scope) != wanted,
                        is_slow: is_up && member.health.is_slower_than(self.now, quickest),
                        in_flight,
                        started,
                        member: scope,
                    };
                    best = best.filter(|best| *best <= offer).or(Some(offer));
                }
                stop @ Admission::Stop(_) => return Choice::Asked(scope, stop),
                Admission::Wait(wait)
                    if Some(scope) == favourite && self.awaits(calls, id, scope, wait) =>
                {
                    return Choice::Moved;
                }
                Admission::Wait(wait) if wait.until <= soonest.until => soonest = wait,
                Admission::Wait(_) => {}
            }
        }
        match (best, self.stop_of(&members)) {
            (Some(offer), _) => Choice::Asked(offer.member, Admission::Start),
            (None, Some(stop)) => Choice::Fail(stop),
            (None, None) => Choice::Asked(pool, Admission::Wait(soonest)),
        }
    }

    /// Those that may take the call. The standbys may if none of the others is doing well. A few
    /// calls cannot show that a member is down, so for one that has failed twice less will do.
    fn members_for(&self, calls: &Scheduler, id: CallId) -> Vec<Member> {
        let (call, lane) = (&calls[id], calls[id].lane());
        if call.visit.too_long_for != 0 && self.roomier_members(call).next().is_some() {
            return self.roomier_members(call).collect();
        }
        // A worker that is run again makes a fresh request, and its running try has not failed.
        let reruns =
            calls.parent_of(id).map_or(0, |it| calls[it].attempts.tries().saturating_sub(1));
        let fits = |it: &&Member| !self.scopes[it.scope].can_never_fit(lane, call.terms.cost);
        let mut members: Vec<_> = self.pool.able(lane).filter(fits).copied().collect();
        let is_well = |it: &Member| {
            let scope = &self.scopes[it.scope];
            let has_failed_twice =
                call.attempts.tries() + reruns >= 2 && scope.traffic[lane].failures_in_a_row > 0;
            scope.is_up(self.now) && !it.health.is_failing() && !has_failed_twice
        };
        if members.iter().any(|it| !it.is_standby && is_well(it)) {
            members.retain(|it| !it.is_standby);
        }
        members
    }

    /// Rules out each member with the model that has found the call's prompt too long. Says whether
    /// any other is up.
    pub fn on_too_long(&self, call: &mut Call) -> bool {
        let asked = fingerprint(0, &call.terms.model);
        let model_of = |member: &Member| member.model.unwrap_or(asked);
        let model = self.pool.member(call.scope()).map(model_of);
        for (place, member) in self.pool.members.iter().enumerate() {
            call.visit.too_long_for |= u64::from(Some(model_of(member)) == model) << (place % 64);
        }
        self.roomier_members(call).any(|it| self.scopes[it.scope].is_up(self.now))
    }

    fn roomier_members(&self, call: &Call) -> impl Iterator<Item = Member> {
        let (ruled_out, lane) = (call.visit.too_long_for, call.lane());
        let members = self.pool.members.iter().copied().enumerate();
        let left = members.filter(move |(place, _)| ruled_out >> (place % 64) & 1 == 0);
        left.map(|(_, member)| member).filter(move |member| lane == Lane::Task || member.has_url)
    }

    /// `up` is how many of the members that could take the call are up.
    fn ask_member(
        &mut self,
        calls: &mut Scheduler,
        id: CallId,
        member: &Member,
        up: u32,
    ) -> Admission {
        let (call, scope) = (&calls[id], &self.scopes[member.scope]);
        let (lane, is_up) = (call.terms.lane, scope.is_up(self.now));
        let view = self.view(member.scope, lane);
        if let Some(stop) = scope.stop(self.now) {
            let until = stop.retry_at.unwrap_or(Instant::NEVER);
            return Admission::at(until, &view, stop.code.obstacle());
        }
        let has_other = up > is_up.into();
        // A retry waits a while for a member that is likelier to serve it.
        let has_failed_it =
            call.visit.last_member == Some(member.id) && call.attempts.kind != Kind::Throttled;
        let is_shunned = has_other && (has_failed_it || (!is_up && call.attempts.tries() > 0));
        if is_shunned && self.now < call.retry_at + MEMBER_PATIENCE {
            return Admission::after_a_call(Obstacle::Backoff, call.retry_at + MEMBER_PATIENCE);
        }
        // A task's requests are what test it, if they have found it down.
        let is_down_for_requests =
            lane == Lane::Task && scope.next_test(self.now, Lane::Request).is_some();
        // One that hangs, or has yet to show its limit, must not take every slot.
        let has_its_share = up > 1 && scope.traffic[lane].unproven() >= view.cap.div_ceil(up);
        let is_busy = calls.line(member.scope, lane).queue().len() > 0
            || has_its_share
            || (is_down_for_requests && has_other);
        let mut admission = self.ask(calls, id, member.scope);
        if is_busy {
            admission = admission.and(Admission::after_a_call(Obstacle::Pace, Instant::NEVER));
        }
        if let Admission::Wait(wait) = admission {
            calls.note_wait(member.scope, lane, wait);
        }
        admission
    }

    /// The stop that ends soonest, if every member that could take a call of `lane` has one.
    pub fn pool_stop(&self, lane: Lane) -> Option<Failure> {
        self.stop_of(&self.pool.on_duty(self.now, lane, &self.scopes))
    }

    fn stop_of(&self, members: &[Member]) -> Option<Failure> {
        let mut soonest: Option<Failure> = None;
        for member in members {
            let stop = self.scopes[member.scope].stop(self.now)?;
            soonest = soonest.filter(|it| it.retry_at <= stop.retry_at).or(Some(stop));
        }
        soonest.or(Some(FailureCode::Unavailable.into()))
    }

    /// Whether a member other than the call's own is up.
    pub fn has_other_member(&self, call: &Call) -> bool {
        let is_other =
            |it: &Member| it.scope != call.scope() && self.scopes[it.scope].is_up(self.now);
        call.terms.is_pooled && self.pool.able(call.terms.lane).any(is_other)
    }

    #[inline]
    pub(super) fn note_health(
        &mut self,
        call: &Call,
        latency: Millis,
        signal: Signal,
        wait: Option<Millis>,
    ) {
        if let Some(member) = self.pool.members.iter_mut().find(|it| it.scope == call.scope()) {
            member.health.on_answer(self.now, call.ticket.sent_at, latency, signal, wait);
        }
    }

    /// Tells the driver which member has the attempt that is starting.
    #[inline]
    pub fn announce_member(&mut self, calls: &mut Scheduler, id: CallId) {
        if let Some(it) = self.pool.members.iter_mut().find(|it| it.scope == calls[id].scope()) {
            let member = it.id;
            it.health.on_start(self.now);
            calls[id].visit.last_member = Some(member);
            calls.notify(id, Notice::Routed { member });
        }
    }

    /// Has a fresh call wait in its favourite member's own queue, if that costs little.
    fn awaits(&mut self, calls: &mut Scheduler, id: CallId, member: ScopeId, wait: Wait) -> bool {
        let (call, until) = (&calls[id], self.now + MEMBER_PATIENCE);
        let is_cheap = (wait.is_for_call || wait.until <= until)
            && calls.line(member, call.lane()).queue().len() < AFFINITY_BACKLOG
            && call.phase() == Phase::Queued
            && !call.visit.has_awaited_member;
        if is_cheap {
            calls[id].visit.has_awaited_member = true;
            self.assign(calls, id, member);
            calls.place(id, Phase::Queued, until);
        }
        is_cheap
    }
}
