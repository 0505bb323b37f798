//! How a call comes to be queued, or to skip the queue.
//!
//! When nothing could hold a task back, the limiter opens the *fast path*: so many may start unasked.
//! A task that succeeds before the next step is then only counted, and passes its slot on.

use super::Limiter;
use crate::collections::{fingerprint, scatter};
use crate::ids::CallId;
use crate::protocol::{FailureCode, Lane, Order};
use crate::retry::Repeat;
use crate::schedule::{Phase, Terms};
use crate::time::Instant;
use std::rc::Rc;

impl Limiter {
    /// How many tasks on the current terms may be running unasked, until the next event.
    /// `None` when each start needs a decision of its own.
    #[inline]
    pub fn allowance(&self) -> Option<u32> {
        let terms = self.terms.as_deref()?;
        let is_plain = terms.lane == Lane::Task && terms.parent.is_none() && !terms.drains;
        let is_open = is_plain
            && !self.is_contested()
            && !self.calls.is_paused()
            && !self.calls.is_closed()
            && self.providers.is_open_to(terms);
        is_open.then(|| self.calls.free_slots(Lane::Task))
    }

    /// With no call waiting, here or in another replica, there is no order to keep, no request to
    /// yield to, and nobody parked.
    #[inline]
    pub fn is_contested(&self) -> bool {
        self.providers.has_store() || Lane::BOTH.iter().any(|&lane| self.calls.waiting(lane) > 0)
    }

    pub(super) fn on_order(&mut self, order: &Order) {
        let parent = order.parent.and_then(|parent| self.calls.adopt(parent));
        let share = match (order.tenant.as_str(), parent, order.batch) {
            ("", Some(parent), _) => self.calls[parent.id].terms.share,
            ("", None, Some(batch))
                if !self.overload.is_fan_out(&self.calls, batch, order.total_timeout) =>
            {
                scatter(u64::from(batch.0) + 1)
            }
            ("", None, _) => 0,
            (tenant, ..) => fingerprint(0, tenant),
        };
        let request = order.request.as_ref();
        let terms = Terms {
            lane: if order.request.is_some() { Lane::Request } else { Lane::Task },
            home: self.providers.home_of(order),
            labels: request.and_then(|it| it.labels),
            model: request.map(|it| it.model.clone()).unwrap_or_default(),
            is_write: request.is_some_and(|it| it.is_write()),
            may_call_back: request.is_some_and(|it| it.may_call_back),
            is_pooled: order.is_pooled,
            share,
            priority: order.priority,
            affinity: if order.affinity.is_empty() { 0 } else { fingerprint(0, &order.affinity) },
            cost: order.cost,
            batch: order.batch,
            parent,
            timeout: order.timeout,
            detects_stall: order.request.is_none() && !order.is_timeout_own,
            total_timeout: order.total_timeout,
            idle_timeout: order.idle_timeout,
            max_attempts: order.max_attempts,
            repeat: Repeat::of(order),
            drains: order.drains,
            is_begun: order.is_begun,
        };
        if let Some(old) = self.terms.replace(Rc::new(terms)) {
            self.providers.release(&old);
        }
    }

    #[inline]
    pub(super) fn on_submit(&mut self, id: CallId) {
        self.add(id);
        if self.calls.is_too_late(id) {
            return self.fail(id, FailureCode::Closed.into());
        } else if self.calls.is_dismissed(id) {
            return self.fail(id, FailureCode::Stopped.into());
        }
        self.providers.on_arrival(&mut self.calls, id);
        self.overload.on_arrival(&mut self.calls, id);
        self.calls.note_newcomer(id);
        self.enqueue(id);
    }

    /// A task on the fast path is still running.
    pub(super) fn on_started(&mut self, id: CallId) {
        self.add(id);
        self.start(id, self.calls[id].scope());
    }

    pub(super) fn on_passed(&mut self, count: u32, at: Instant) {
        let terms = self.terms.clone().expect("the terms of the allowance");
        self.providers.on_passed(&terms, count, at);
        self.overload.measure_passed(&mut self.calls, &terms, count);
        let (reporter, scene) = self.reporting();
        reporter.on_passed(scene, terms.home.scope, count, at);
    }

    /// Chooses the scope of the call's next attempt, and has it wait there.
    #[inline]
    pub(super) fn enqueue(&mut self, id: CallId) {
        let routed = self.providers.route(&mut self.calls, id);
        self.reporter.on_queued(&self.providers, &self.calls[id]);
        match routed {
            Ok(()) => self.calls.place(id, Phase::Queued, Instant::NEVER),
            Err(failure) => self.fail(id, failure),
        }
    }

    /// Adds a call on the current terms, and leaves it for the caller to place.
    #[inline]
    fn add(&mut self, id: CallId) {
        self.calls.add(id, self.terms.clone().expect("an order before the first call"));
        self.providers.on_added(&self.calls[id]);
        self.overload.commit(&mut self.calls, id);
        // A scope that lets few calls be in flight must not count the one that waits for the next.
        if let Some(parent) = self.calls.parent_of(id)
            && self.calls[id].lane() == self.calls[parent].lane()
        {
            self.leave_flight(parent);
        }
    }
}
