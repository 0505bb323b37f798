//! How a call comes to be queued.

use super::Limiter;
use super::pooling::POOL_SCOPE;
use crate::collections::{fingerprint, scatter};
use crate::ids::{CallId, CohortId};
use crate::protocol::{FailureCode, Lane, Order, RequestFacts};
use crate::retry::Repeat;
use crate::schedule::{Call, Phase, Terms};
use crate::scope::Route;
use crate::spending::Quote;
use crate::time::Instant;
use std::rc::Rc;

impl Limiter {
    pub(super) fn on_order(&mut self, order: &Order) {
        let parent = order.parent.and_then(|parent| self.adopt(parent));
        let share = match (order.tenant.as_str(), parent, order.batch) {
            ("", Some(parent), _) => self.calls[parent.id].terms.share,
            ("", None, Some(batch)) if !self.is_fan_out(batch, order.total_timeout) => {
                scatter(u64::from(batch.0) + 1)
            }
            ("", None, _) => 0,
            (tenant, ..) => fingerprint(0, tenant),
        };
        let name = if order.is_pooled { POOL_SCOPE } else { &order.scope };
        let scope = self.scopes.named(self.now, name);
        if !order.host.is_empty() {
            let host = self.scopes.named(self.now, &order.host);
            self.scopes.set_host(scope, host);
        }
        self.scopes.retain(scope);
        if let Some(RequestFacts { labels: Some(labels), model, .. }) = &order.request
            && !model.is_empty()
        {
            self.ledger.note_model(labels.model, model);
        }
        let terms = Terms {
            lane: if order.request.is_some() { Lane::Request } else { Lane::Task },
            route: Route { home: scope, labels: order.request.as_ref().and_then(|it| it.labels) },
            share,
            priority: order.priority,
            affinity: if order.affinity.is_empty() { 0 } else { fingerprint(0, &order.affinity) },
            cost: order.cost,
            // A budget may be set while the call waits, and then it is one of unknown cost.
            quote: order.quote.or(self.budget.limit.is_none().then(Quote::default)),
            batch: order.batch,
            parent,
            timeout: order.timeout,
            detects_stall: order.request.is_none() && !order.is_timeout_own,
            total_timeout: order.total_timeout,
            idle_timeout: order.idle_timeout,
            max_attempts: order.max_attempts,
            repeat: Repeat::of(order),
            drains: order.drains,
        };
        if let Some(old) = self.terms.replace(Rc::new(terms)) {
            self.scopes.release(old.route.home);
        }
    }

    #[inline]
    pub(super) fn on_submit(&mut self, id: CallId) {
        self.register(id);
        if self.is_too_late(id) {
            return self.fail(id, FailureCode::Closed.into());
        }
        self.on_request_submitted(id);
        self.on_arrival(id);
        if self.calls[id].terms.batch.is_none() && self.census.queued() >= self.limits.max_queue {
            self.step.surplus.push(id);
        }
        self.enqueue(id);
    }

    /// Adds a call on the current terms, and leaves it for the caller to place.
    #[inline]
    pub(super) fn register(&mut self, id: CallId) {
        let terms = self.terms.clone().expect("an order before the first call");
        // Once for its route, and once as the scope that it is in.
        self.scopes.retain(terms.route.home);
        self.scopes.retain(terms.route.home);
        let cohort = self.join_cohort(&terms);
        let is_nested = terms.parent.is_some();
        if let Some(batch) = terms.batch {
            self.on_batch_submit(batch, cohort, is_nested);
        }
        self.calls.insert(id, Call::new(terms, cohort, self.now));
        self.commit(id);
        if is_nested {
            self.on_child_submitted(id);
        }
    }

    /// Chooses the scope of the call's next attempt, and has it wait there.
    #[inline]
    pub(super) fn enqueue(&mut self, id: CallId) {
        self.take(id);
        let route = self.calls[id].terms.route;
        let scope = self.scope_for(&route);
        self.assign(id, scope);
        // So that its wait is entered, even if it never starts.
        self.row_of(id);
        let call = &self.calls[id];
        let (scope, Terms { lane, cost, .. }) = (&self.scopes[call.scope], &*call.terms);
        let ceilings = [&self.lanes[*lane].ceilings, &scope.gates.ceilings[*lane]];
        if let Some(stop) = scope.stop(self.now) {
            self.fail(id, stop);
        } else if ceilings.iter().any(|ceilings| ceilings.can_never_fit(*cost)) {
            self.fail(id, FailureCode::TooLarge.into());
        } else {
            self.place(id, Phase::Queued, Instant::NEVER);
        }
    }

    #[inline]
    fn join_cohort(&mut self, terms: &Terms) -> CohortId {
        if terms.lane == Lane::Request {
            return CohortId::default();
        }
        let together = terms.batch.map_or(!self.counters.steps, |batch| self.batches[batch].serial);
        let parent = terms.parent.map_or(0, |parent| parent.serial);
        let key = scatter(scatter(together) ^ parent) ^ self.scopes[terms.route.home].key.bits();
        self.cohorts.join(key, terms.batch)
    }
}
