//! Which scope each request is in, given the [parts](super::division) of its origin.

use super::division::Denial;
use super::{Answer, Providers};
use crate::classify::Signal;
use crate::ids::{CallId, ScopeId, ScopeKey};
use crate::protocol::Lane;
use crate::schedule::{Call, Scheduler, Terms};

impl Providers {
    /// The scope for the next attempt of a call on these terms.
    #[inline]
    pub(super) fn scope_for(&mut self, terms: &Terms) -> ScopeId {
        let (home, has_store) = (terms.home.scope, self.has_store());
        let Some((labels, division)) =
            terms.labels.as_ref().zip(self.scopes[home].division.as_ref())
        else {
            return home;
        };
        let part = division.part(labels, terms.is_write);
        if division.is_at_home(part, has_store) {
            return home;
        }
        let is_named_for_model = division.has_own_model(part) && !terms.model.is_empty();
        let key = ScopeKey::from_bits(terms.home.key.bits() ^ part.bits());
        let scope = self.scopes.find_or_add(self.now, key);
        self.scopes.set_host(scope, home);
        if self.scopes[scope].name.is_empty() {
            let origin = self.scopes[home].name.clone();
            self.scopes[scope].name =
                if is_named_for_model { origin + "/" + &terms.model } else { origin };
        }
        scope
    }

    /// Comes before the request is routed.
    #[inline]
    pub fn on_arrival(&mut self, calls: &mut Scheduler, id: CallId) {
        let Terms { home, labels: Some(labels), is_write, .. } = *calls[id].terms else { return };
        if self.scopes[home.scope].division.get_or_insert_default().on_arrival(&labels, is_write) {
            self.reroute(calls, home.scope);
        }
    }

    #[inline]
    pub(super) fn count_for_origin(&mut self, call: &mut Call) {
        if let Some(division) = &mut self.scopes[call.terms.home.scope].division {
            call.visit.origin_serial = division.on_start();
        }
    }

    /// Comes before any scope hears of an answer. Returns the one whose limits it speaks of.
    #[inline]
    pub(super) fn divide(&mut self, calls: &mut Scheduler, id: CallId, answer: &Answer) -> ScopeId {
        let (call, signal) = (&calls[id], answer.verdict.signal);
        let Terms { home, labels: Some(labels), is_write, .. } = *call.terms else {
            return call.scope();
        };
        let division = self.scopes[home.scope].division.get_or_insert_default();
        if answer.resource != 0 {
            division.resources.learn(&labels, answer.resource);
        }
        let (part, serial) = (division.part(&labels, is_write), call.visit.origin_serial);
        let wait = match signal {
            Signal::Refused => Some(answer.verdict.scope_wait.unwrap_or(0.0)),
            Signal::Exhausted | Signal::Unauthorized => Some(f64::INFINITY),
            // One failure may be a stray, which is no reason to part them.
            _ => (signal.is_trouble() && (call.ticket.is_retry || division.is_divided()))
                .then_some(0.0),
        };
        let is_changed = match wait {
            Some(wait) => division.on_denial(
                self.now,
                Denial { part, serial, wait, is_refusal: signal == Signal::Refused },
            ),
            None => !answer.published.is_empty() && division.on_limit(part),
        };
        // Otherwise a request moves at its turn, which is too late only if its scope is held.
        let is_spent = wait.is_some() || answer.published.iter().any(|it| it.remaining < 1.0);
        let waiting = calls.line(call.scope(), Lane::Request).waiting();
        if is_changed || (is_spent && division.resources.is_worth_a_search(waiting)) {
            self.reroute(calls, calls[id].scope());
            self.reroute(calls, home.scope);
        }
        self.scope_for(&calls[id].terms)
    }

    /// Moves a waiting request that now belongs in another scope, and says whether it did.
    #[inline]
    pub(super) fn moves(&mut self, calls: &mut Scheduler, id: CallId) -> bool {
        let terms = &calls[id].terms;
        let scope = if terms.labels.is_some() { self.scope_for(terms) } else { calls[id].scope() };
        let moves = scope != calls[id].scope();
        if moves {
            self.transfer(calls, id, scope);
        }
        moves
    }

    fn reroute(&mut self, calls: &mut Scheduler, scope: ScopeId) {
        for id in calls.waiting_in(scope, Lane::Request) {
            self.moves(calls, id);
        }
    }
}
