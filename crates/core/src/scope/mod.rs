//! The [`Providers`]: all that is known of where calls go, and whether each would take one now.
//!
//! A scope is the calls that share a provider's limits and troubles. It serves both lanes. It may be
//! a *guest* of another, its *host*, as a model is of its origin. The host's cap and ceilings then
//! hold for both.

mod answers;
mod dividing;
mod division;
mod doubts;
mod gates;
mod member;
mod news;
mod pool;
mod resources;
mod sharing;
mod state;
mod table;

pub use answers::{Answer, LONGEST_HINT};
pub use state::Scope;

use crate::attempt::Ticket;
use crate::collections::ById;
use crate::fleet::{Fleet, FleetBox};
use crate::gate::{Admission, Candidate, Ceilings, Gate, Used, View, Wait};
use crate::ids::{CallId, ScopeId, ScopeKey};
use crate::pace::Pace;
use crate::protocol::{Failure, FailureCode, Lane, Limits, Order, PerLane, ScopeLimits};
use crate::retry::Blame;
use crate::schedule::{Address, Call, Outlook, Scheduler, Terms};
use crate::time::Instant;
use division::Division;
use doubts::Doubts;
use pool::Pool;
use state::Effect;
use std::ops::Index;
use table::Scopes;

#[derive(Debug, Default)]
pub struct Providers {
    limits: Limits,
    now: Instant,
    scopes: Scopes,
    pool: Pool,
    doubts: ById<ScopeId, PerLane<Doubts>>,
    /// The limiter's own, which all scopes share.
    ceilings: PerLane<Ceilings>,
    fleet: Option<FleetBox<Fleet>>,
    /// How many attempts have started. It wraps around.
    starts: u32,
}

/// What is to become of the call that is next in its line.
pub enum Choice {
    /// What the scope, or the best member of the pool, has said.
    Asked(ScopeId, Admission),
    /// No member of its pool could ever take it.
    Fail(Failure),
    /// It, or the line, is no longer as it was.
    Moved,
}

impl Providers {
    pub fn configure(&mut self, limits: Limits) {
        self.limits = limits;
        self.ceilings.0.iter_mut().for_each(|ceilings| ceilings.set(limits.rates));
        if let Some(fleet) = &mut self.fleet {
            fleet.on_configure();
        }
    }

    pub fn configure_scope(&mut self, calls: &mut Scheduler, name: &str, limits: &ScopeLimits) {
        let scope = self.scopes.named(self.now, name);
        self.scopes[scope].configure(limits);
        calls.note_change(scope);
    }

    /// Returns the scopes that it has forgotten, whose ids will be used again.
    #[inline]
    pub fn begin(&mut self, now: Instant) -> Vec<ScopeId> {
        self.now = now;
        let forgotten = self.scopes.forget_idle(now);
        forgotten.iter().for_each(|&scope| self.doubts[scope] = PerLane::default());
        forgotten
    }

    /// `None` if it has been forgotten.
    pub fn get(&self, id: ScopeId) -> Option<&Scope> {
        self.scopes.get(id)
    }

    pub fn find(&self, key: ScopeKey) -> Option<ScopeId> {
        self.scopes.find(key)
    }

    pub fn ids(&self) -> impl Iterator<Item = ScopeId> {
        self.scopes.iter().map(|(id, _)| id)
    }

    pub fn len(&self) -> usize {
        self.scopes.len()
    }

    pub fn used_at(&self, id: ScopeId) -> Instant {
        self.scopes.used_at(id)
    }

    pub fn starts(&self) -> u32 {
        self.starts
    }

    /// The scope that an order names. It is kept until the order is [released](Self::release).
    pub fn home_of(&mut self, order: &Order) -> Address {
        let name = if order.is_pooled { pool::NAME } else { &order.scope };
        let scope = self.scopes.named(self.now, name);
        if !order.host.is_empty() {
            let host = self.scopes.named(self.now, &order.host);
            self.scopes.set_host(scope, host);
        }
        self.scopes.retain(scope);
        self.scopes.address(scope)
    }

    pub fn release(&mut self, order: &Terms) {
        self.scopes.release(order.home.scope);
    }

    /// A call keeps its home, and the scope that it is in.
    #[inline]
    pub fn on_added(&mut self, call: &Call) {
        [call.terms.home.scope, call.scope()].into_iter().for_each(|it| self.scopes.retain(it));
    }

    #[inline]
    pub fn on_removed(&mut self, call: &Call) {
        [call.terms.home.scope, call.scope()].into_iter().for_each(|it| self.scopes.release(it));
    }

    /// Chooses the scope that the call waits in for its next attempt, unless waiting is in vain.
    #[inline]
    pub fn route(&mut self, calls: &mut Scheduler, id: CallId) -> Result<(), Failure> {
        let scope = self.scope_for(&calls[id].terms);
        self.assign(calls, id, scope);
        let (scope, Terms { lane, cost, .. }) = (&self.scopes[scope], &*calls[id].terms);
        match scope.stop(self.now) {
            Some(stop) => Err(stop),
            None if self.ceilings[*lane].can_never_fit(*cost)
                || scope.can_never_fit(*lane, *cost) =>
            {
                Err(FailureCode::TooLarge.into())
            }
            None => Ok(()),
        }
    }

    /// Takes the call out of wherever it waits, to be placed in `scope`.
    #[inline]
    pub fn assign(&mut self, calls: &mut Scheduler, id: CallId, scope: ScopeId) {
        if calls[id].scope() != scope {
            self.leave_for(&mut calls[id], scope);
            calls.readdress(id, self.scopes.address(scope));
        }
    }

    /// Has a waiting call wait as it does now, in another scope.
    fn transfer(&mut self, calls: &mut Scheduler, id: CallId, scope: ScopeId) {
        self.leave_for(&mut calls[id], scope);
        calls.transfer(id, self.scopes.address(scope));
    }

    fn leave_for(&mut self, call: &mut Call, scope: ScopeId) {
        self.scopes.retain(scope);
        self.scopes.release(call.scope());
        // It was measured against other calls than those that it is joining.
        if !call.terms.is_pooled {
            call.attempts.blame = Blame::default();
        }
    }

    #[inline]
    pub fn outlook(&self, id: ScopeId, lane: Lane) -> Outlook<'_> {
        let traffic = &self.scopes[id].traffic[lane];
        let is_testing = |id: ScopeId| self.scopes[id].next_test(self.now, lane).is_some();
        let test = match self.is_pool(id) {
            true => self.pool.able(lane).try_fold(0u32, |sum, it| {
                is_testing(it.scope).then(|| sum.wrapping_add(self[it.scope].traffic[lane].started))
            }),
            false => is_testing(id).then_some(traffic.started),
        };
        Outlook { faring: &traffic.faring, test }
    }

    /// Asks each scope that could take the call, which for most calls is the one that it waits in.
    #[inline]
    pub fn choose(&mut self, calls: &mut Scheduler, id: CallId) -> Choice {
        let scope = calls[id].scope();
        if self.is_pool(scope) {
            self.choose_member(calls, id)
        } else if self.moves(calls, id) {
            Choice::Moved
        } else {
            Choice::Asked(scope, self.ask(calls, id, scope))
        }
    }

    /// Whether the limiter's own ceilings and its store would let the call start in `scope`.
    /// A `Start` is charged to the store, so this is asked last.
    #[inline]
    pub fn ask_shared(&mut self, calls: &Scheduler, id: CallId, scope: ScopeId) -> Admission {
        let lane = calls[id].lane();
        if self.fleet.is_none() && self.ceilings[lane].is_transparent(self.now) {
            return Admission::Start;
        }
        let (view, next) = (self.view(scope, lane), self.candidate(calls, id, scope));
        match self.ceilings[lane].admit(&view, &next) {
            Admission::Start if self.fleet.is_some() => self
                .draw_on_fleet(calls, lane, next.tokens, calls.lender_of(id).is_some())
                .map_or(Admission::Start, Admission::Wait),
            admission => admission,
        }
    }

    /// Charges every limit at once, so that none is spent while waiting for another.
    #[inline]
    pub fn on_start(&mut self, call: &mut Call) {
        let (scope, lane) = (call.scope(), call.lane());
        let view = self.view(scope, lane);
        call.ticket =
            self.scopes[scope].on_start(&view, self.starts, call.terms.cost, &call.attempts);
        (call.visit.is_in_flight, call.visit.awaits_output) = (true, false);
        self.starts = self.starts.wrapping_add(1);
        self.ceilings[lane].on_start(&view, &call.ticket);
        for host in call.address().chain().skip(1) {
            self.scopes[host].on_guest_start(&view, &call.ticket);
        }
        self.count_for_origin(call);
    }

    /// A start that was made in the last step has really happened by now.
    #[inline]
    pub fn confirm_start(&mut self, address: Address) {
        for scope in address.chain() {
            if self.scopes.get(scope).is_some() {
                self.scopes[scope].confirm_starts(self.now);
            }
        }
        self.ceilings.0.iter_mut().for_each(|ceilings| ceilings.confirm(self.now));
    }

    /// Says whether the provider was still thought to be working on the call.
    #[inline]
    pub fn leave_flight(&mut self, call: &mut Call) -> bool {
        let was_in_flight = std::mem::take(&mut call.visit.is_in_flight);
        self.scopes[call.scope()].traffic[call.lane()].in_flight -= u32::from(was_in_flight);
        was_in_flight
    }

    pub fn on_body_ended(&mut self, call: &Call) {
        let view = self.view(call.scope(), call.lane());
        self.scopes[call.scope()].on_body_ended(&view, &call.ticket);
    }

    /// Settles what was reserved for an attempt. Its `scope` may have been forgotten.
    pub fn on_usage(
        &mut self,
        calls: &mut Scheduler,
        scope: ScopeKey,
        lane: Lane,
        sent: &Ticket,
        used: &Used,
    ) {
        let scope = self.scopes.find(scope);
        let view = match scope {
            Some(scope) => self.view(scope, lane),
            None => Scope::default().view(self.now, lane, &self.limits),
        };
        self.ceilings[lane].on_usage(&view, sent, used);
        for scope in scope.map(|it| self.scopes.address(it)).into_iter().flat_map(Address::chain) {
            self.scopes[scope].on_usage(&view, sent, used);
            calls.note_change(scope);
        }
    }

    /// For a task whose requests were all turned away, which should not hold up the next.
    pub fn on_turned_away(&mut self, call: &Call) {
        self.ceilings[call.lane()].give_back(&call.ticket);
    }

    /// Whether any task on these terms would be admitted, whatever was started meanwhile.
    #[inline]
    pub fn is_open_to(&self, terms: &Terms) -> bool {
        !terms.is_pooled
            && self.ceilings[terms.lane].is_transparent(self.now)
            && self.scopes[terms.home.scope].is_transparent(self.now)
    }

    /// Whether nothing that it knows could hold a call back.
    pub fn is_blank(&self) -> bool {
        let is_blank =
            |it: &Scope| it.is_transparent(self.now) && it.retry_budget.is_whole(self.now);
        self.pool.members.is_empty()
            && self.ceilings.is_transparent(self.now)
            && self.scopes.iter().all(|(_, scope)| is_blank(scope))
    }

    /// The pace that the limiter's own ceilings allow.
    pub fn own_pace(&self) -> Pace {
        let mut pace = Pace::default();
        Ceilings::tighten_to(&self.limits.rates, &mut pace);
        pace
    }

    /// `pace`, lowered to the limits of the scope.
    pub fn pace(&self, scope: ScopeId, lane: Lane, pace: Pace) -> Pace {
        if self.is_pool(scope) { self.pool_pace(lane, pace) } else { self[scope].pace(lane, pace) }
    }

    /// When the ceilings would have let so many `calls` of the scope start, if each takes `tokens`.
    pub fn has_room_for(&mut self, scope: ScopeId, lane: Lane, calls: f64, tokens: f64) -> Instant {
        let shared = self.ceilings[lane].has_room_for(self.now, calls, tokens);
        shared.max(self.scopes[scope].has_room_for(self.now, lane, calls, tokens))
    }

    /// Panics if any count is wrong. `order` is that of the calls that are submitted next.
    pub fn check_invariants(&self, calls: &Scheduler, order: Option<&Terms>) {
        let count =
            |counts: &dyn Fn(&Call) -> bool| calls.iter().filter(|it| counts(it.1)).count() as u32;
        for (id, scope) in self.scopes.iter() {
            let is_ordered = order.is_some_and(|terms| terms.home.scope == id);
            let is_in_pool = self.is_pool(id) || self.is_member(id);
            let others = scope.guests.len() as u32 + u32::from(is_ordered) + u32::from(is_in_pool);
            let users = count(&|it| it.scope() == id) + count(&|it| it.terms.home.scope == id);
            assert_eq!(self.scopes.users(id), users + others);
            for lane in Lane::BOTH {
                let is_here = |it: &Call| it.scope() == id && it.lane() == lane;
                assert_eq!(
                    scope.traffic[lane].in_flight,
                    count(&|it| is_here(it) && it.visit.is_in_flight)
                );
            }
        }
    }

    /// Whether `scope` and its hosts would take the call now.
    #[inline]
    fn ask(&mut self, calls: &mut Scheduler, id: CallId, scope: ScopeId) -> Admission {
        let lane = calls[id].lane();
        let (view, next) = (self.view(scope, lane), self.candidate(calls, id, scope));
        self.enrol(scope, lane);
        let mut admission = self.scopes[scope].admit(&view, &next);
        for host in self.scopes.address(scope).chain().skip(1) {
            if admission == Admission::Start {
                let next =
                    Candidate { slots_in_use: calls.line(host, lane).slots().in_use(), ..next };
                admission = self.scopes[host].admit_guest(&view, &next);
                if let Admission::Wait(wait) = &mut admission {
                    // The host keeps the one alarm, or all its guests would wake for each start.
                    calls.watch(host, lane, scope);
                    calls.wake_at(host, wait.until);
                    *wait = Wait::for_a_call(wait.reason, Instant::NEVER);
                }
            }
        }
        admission
    }

    #[inline]
    fn candidate(&self, calls: &Scheduler, id: CallId, to: ScopeId) -> Candidate {
        let Terms { lane, cost, .. } = *calls[id].terms;
        let takes_over = calls.lender_of(id).is_some_and(|lender| calls[lender].scope() == to);
        Candidate {
            size: cost.size(),
            input: cost.input(),
            tokens: self.scopes[to].tokens(lane, cost),
            tries: calls[id].attempts.tries(),
            slots_in_use: calls.line(to, lane).slots().in_use().saturating_sub(takes_over.into()),
            is_for_verdict: calls.parent_of(id).is_some_and(|it| calls[it].visit.is_being_judged),
        }
    }

    #[inline]
    fn view(&self, scope: ScopeId, lane: Lane) -> View {
        self.scopes[scope].view(self.now, lane, &self.limits)
    }
}

impl Index<ScopeId> for Providers {
    type Output = Scope;

    #[inline]
    fn index(&self, id: ScopeId) -> &Scope {
        &self.scopes[id]
    }
}
