//! Which member of the [`Pool`](crate::scope::Pool) takes each of its calls.
//!
//! Fresh calls wait in the pool's queue, and retries beside it. A member that is being tested takes
//! the fresh ones, so that retries go where they are likeliest to succeed.

use super::Limiter;
use crate::attempt::AttemptRisk;
use crate::classify::{Kind, Unit};
use crate::gate::{Admission, Gate, Tester, Testing, Wait};
use crate::ids::{CallId, MemberId, ScopeId, ScopeKey};
use crate::pace::Pace;
use crate::protocol::{Failure, FailureCode, Lane, MemberFacts, Notice, Obstacle};
use crate::schedule::{Phase, Track};
use crate::scope::{Member, favourite};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// No name that a user gives a scope is likely to be this.
pub const POOL_SCOPE: &str = "\0pool";
/// A call waits this long for the member that its affinity names, behind at most so many others.
const AFFINITY_PATIENCE: Millis = 2.0 * SECOND;
const AFFINITY_BACKLOG: u32 = 8;
/// Long enough for a member to have refused the call before, if it was going to.
const SILENCE: Millis = 200.0;

/// A member that could start a call now. The least is the best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Offer {
    is_unwanted: bool,
    in_flight: u32,
    /// So that members that are alike take turns.
    started: u32,
    call: CallId,
    member: ScopeId,
}

/// How the members that are on duty stand.
#[derive(Clone, Copy)]
struct Outlook {
    /// The least that any of them is being tested for.
    calmest: Testing,
    up: u32,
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

    /// As [`admit_from`](Self::admit_from), for the pool's own scope.
    pub(super) fn admit_from_pool(&mut self, pool: ScopeId, lane: Lane, track: Track) {
        let head = self.scopes[pool].lines[lane].next(track).expect("a listed scope's next call");
        if self.steps_aside(head, lane) || self.refuses_at_turn(head) {
            return;
        }
        if let Admission::Wait(wait) = self.wait_for_slot(head, self.lender_of(head)) {
            return self.hold(pool, lane, track, wait);
        }
        let members = self.members_for(head, lane);
        let affinity = self.calls[head].terms.affinity;
        let favourite =
            favourite(self.now, &members, affinity, &self.scopes).filter(|_| affinity != 0);
        let wanted = favourite.or(self.calls.parent_of(head).map(|it| self.calls[it].scope));
        let calmest = members.iter().map(|it| self.testing_of(it.scope, lane)).min();
        let up = members.iter().filter(|it| self.scopes[it.scope].is_up(self.now)).count() as u32;
        let outlook = Outlook { calmest: calmest.unwrap_or(Testing::Nothing), up };

        let mut best: Option<Offer> = None;
        let mut soonest = Wait { reason: Obstacle::Pace, until: Instant::NEVER, is_for_call: true };
        for &Member { scope: member, .. } in &members {
            self.watch(member, pool);
            let (call, admission) = self.ask_member(member, head, track, outlook);
            match admission {
                Admission::Start => {
                    let line = &self.scopes[member].lines[lane];
                    let (in_flight, started) = (line.in_flight(), line.next_serial());
                    // One that is down and due for a test has to be given a call, or it never rejoins.
                    let is_up = self.scopes[member].is_up(self.now);
                    let is_unwanted = is_up && (Some(member) != wanted || call != head);
                    let offer = Offer { is_unwanted, in_flight, started, call, member };
                    best = best.filter(|best| *best <= offer).or(Some(offer));
                }
                Admission::Stop(failure) => return self.stop_for(member, lane, failure),
                Admission::Wait(wait)
                    if Some(member) == favourite && self.awaits(head, member, wait) =>
                {
                    return;
                }
                Admission::Wait(wait) if wait.until <= soonest.until => soonest = wait,
                Admission::Wait(_) => {}
            }
        }
        match (best, self.pool_stop(lane)) {
            (Some(Offer { call, member, .. }), _) => self.try_start(call, member, track),
            (None, Some(stop)) => self.fail(head, stop),
            (None, None) => self.hold(pool, lane, track, soonest),
        }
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

    /// A few calls cannot show that a member is down before they have spent their attempts. So a
    /// last attempt may go to a standby as soon as all the others are failing.
    fn members_for(&mut self, id: CallId, lane: Lane) -> Vec<Member> {
        let on_duty = self.pool.on_duty(self.now, lane, &self.scopes);
        let attempts = &self.calls[id].attempts;
        let is_desperate = attempts.risk() == AttemptRisk::Last
            && attempts.tries() > 0
            && attempts.kind != Kind::Throttled
            && on_duty.iter().all(|it| self.testing_of(it.scope, lane) >= Testing::Health);
        if is_desperate { self.pool.able(lane).copied().collect() } else { on_duty }
    }

    /// The call that the member would take, and whether it can.
    fn ask_member(
        &mut self,
        member: ScopeId,
        head: CallId,
        track: Track,
        outlook: Outlook,
    ) -> (CallId, Admission) {
        let lane = self.calls[head].terms.lane;
        let view = self.view(member, lane);
        if let Some(stop) = self.scopes[member].stop(self.now) {
            let until = stop.retry_at.unwrap_or(Instant::NEVER);
            return (head, Admission::at(until, &view, stop.code.obstacle()));
        }
        let testing = self.testing_of(member, lane);
        let id = match self.call_for(member, head, track, testing, outlook) {
            Ok(id) => id,
            Err(until) => return (head, Admission::after_a_call(Obstacle::Backoff, until)),
        };
        let mut next = self.candidate(id, member, self.lender_of(id));
        // A test that fails costs its call little while there is another member to go to.
        let is_any_well = outlook.calmest < Testing::Health;
        if is_any_well {
            next.spare_attempts = u32::MAX;
        }
        let scope = &mut self.scopes[member];
        let mut admission = scope.gates.admit(&view, &next);
        // Its own calls go first. And a task's requests are what test it, if they have found it down.
        let is_down_for_requests =
            lane == Lane::Task && scope.gates.outage[Lane::Request].next_test(self.now).is_some();
        // One that hangs, or has yet to show its limit, must not take every slot.
        let line = &scope.lines[lane];
        let has_its_share = outlook.up > 1 && line.unproven() >= view.cap.div_ceil(outlook.up);
        if line.queue.len() > 0 || has_its_share || (is_down_for_requests && is_any_well) {
            admission = admission.and(Admission::after_a_call(Obstacle::Pace, Instant::NEVER));
        }
        let pacer = &scope.gates.pace[lane].pacer;
        if next.risk == AttemptRisk::Last && pacer.is_free() {
            admission =
                admission.and(Admission::at(pacer.last_sent() + SILENCE, &view, Obstacle::Pace));
        }
        if let Admission::Wait(wait) = admission {
            scope.lines[lane].wait = Some(wait);
            if scope.gates.pace[lane].shared.is_some() {
                self.watch_pace(member, lane);
            }
        }
        (id, admission)
    }

    /// If it has none for now, when it may have.
    fn call_for(
        &self,
        member: ScopeId,
        head: CallId,
        track: Track,
        testing: Testing,
        outlook: Outlook,
    ) -> Result<CallId, Instant> {
        let terms = &self.calls[head].terms;
        let line = &self.scopes[terms.route.home].lines[terms.lane];
        let id = self.pool.member(member).map(|it| it.id);
        let is_calmest = testing <= outlook.calmest || outlook.calmest > Testing::Health;
        let is_up = self.scopes[member].is_up(self.now);
        let is_fresh = |id: &CallId| self.calls[*id].attempts.tries() == 0;
        let first = Some(head).filter(|&it| self.calls[it].phase != Phase::YieldingToFresh);
        let tester = match testing {
            Testing::Outage(tester) if is_calmest && track == Track::Open => line.find(tester),
            _ => None,
        };
        // The calmest may be the very one that has failed it.
        let suits = |id: CallId| is_calmest || (is_up && !self.calls[id].attempts.was_refused());
        let goes_first = |retry: &CallId| {
            let call = &self.calls[*retry];
            let yields = call.attempts.yields_for(testing, call.is_one_of_many(), 1.0).is_some();
            match first {
                Some(first) => !yields && call.terms.priority >= self.calls[first].terms.priority,
                None => !yields || suits(*retry),
            }
        };
        let retries = [line.yielding.first(), line.yielding_last.first()].into_iter().flatten();
        let retries = retries.filter(|it| track == Track::Open && goes_first(it));
        let first = first.filter(|it| is_fresh(it) || suits(*it) || testing < Testing::Health);
        let mut free_at = Instant::NEVER;
        for candidate in tester.into_iter().chain(retries).chain(first) {
            let call = &self.calls[candidate];
            // A retry skips its backoff only where that risks little.
            let is_safe = call.last_member != id
                && testing == Testing::Nothing
                && call.attempts.risk() != AttemptRisk::Last;
            let has_failed_it = call.last_member == id && !call.attempts.was_refused();
            if has_failed_it && outlook.up > is_up.into() && !call.attempts.is_out_of_patience {
                continue;
            } else if is_safe || call.retry_at <= self.now {
                return Ok(candidate);
            }
            free_at = free_at.min(call.retry_at);
        }
        Err(free_at)
    }

    /// One call checks on a member whose stop is over, as in an outage. And the first calls that a
    /// member is sent may all be refused.
    fn testing_of(&mut self, member: ScopeId, lane: Lane) -> Testing {
        let view = self.view(member, lane);
        let scope = &mut self.scopes[member];
        let least = match &scope.lines[lane] {
            _ if !scope.is_up(self.now) => Testing::Outage(Tester::Next),
            line if line.served == 0 && line.in_flight() > 0 => Testing::Limit,
            _ => Testing::Nothing,
        };
        scope.gates.testing(&view).max(least)
    }

    /// Has a fresh call wait in its favourite member's own queue, if that costs little.
    fn awaits(&mut self, id: CallId, member: ScopeId, wait: Wait) -> bool {
        let (call, until) = (&self.calls[id], self.now + AFFINITY_PATIENCE);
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
