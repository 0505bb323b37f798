//! A scope is the calls that share a provider's limits and troubles. It serves both lanes, and owns
//! its gates, its retry budget and its waiting calls.
//!
//! A scope may be a *guest* of another, its *host*, as a model is of its origin. The host's cap and
//! ceilings then hold for both, and they share their outages.

pub mod division;
mod line;
mod pool;
mod route;
mod table;

pub use division::Division;
pub use line::Line;
pub use pool::{Member, Pool, favourite};
pub use route::Route;
pub use table::Scopes;

use crate::attempt::{Cost, Ticket};
use crate::classify::Signal;
use crate::gate::{Down, Gate, Gates, Observation, Reaction, View};
use crate::ids::{CallId, ScopeId, ScopeKey};
use crate::protocol::{Failure, Lane, Limits, PerLane};
use crate::retry::{Attempts, RetryBudget};
use crate::time::Instant;

#[derive(Debug, Default)]
pub struct Scope {
    pub key: ScopeKey,
    /// For reports alone.
    pub name: String,
    pub gates: Gates,
    pub retry_budget: RetryBudget,
    pub lines: PerLane<Line>,
    pub host: Option<ScopeId>,
    pub guests: Vec<ScopeId>,
    /// Other scopes whose next call waits for something to change here.
    pub watchers: Vec<ScopeId>,
    /// Made by the first request that has it as its origin.
    pub division: Option<Box<Division>>,
}

/// What an answer has done to its scope.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// Set when the pause has begun or grown.
    pub paused_until: Option<Instant>,
    pub down: Option<Down>,
    /// For the limiter to put in force.
    pub stop: Option<Failure>,
}

impl Scope {
    #[inline]
    pub fn view(&self, now: Instant, lane: Lane, limits: &Limits) -> View {
        let (cap, max_wait) = (limits.concurrency, limits.max_wait);
        let ceiling_gap = limits.rates.gap().max(self.gates.ceilings[lane].gap());
        View { now, lane, in_flight: self.lines[lane].in_flight(), cap, ceiling_gap, max_wait }
    }

    /// The tokens to reserve for `cost`.
    #[inline]
    pub fn tokens(&self, lane: Lane, cost: Cost) -> f64 {
        self.gates.pace[lane].pacer.tokens(cost)
    }

    /// Charges every gate for a start, which is the limiter's `number`th.
    #[inline]
    pub fn on_start(
        &mut self,
        view: &View,
        number: u32,
        cost: Cost,
        attempts: &Attempts,
    ) -> Ticket {
        let ticket = Ticket {
            sent_at: view.now,
            number,
            serial: self.lines[view.lane].enter_flight(),
            beside: view.in_flight,
            is_retry: attempts.tries() > 0,
            size: cost.size(),
            input: cost.input(),
            tokens: self.tokens(view.lane, cost),
        };
        self.gates.on_start(view, &ticket);
        ticket
    }

    #[inline]
    pub fn on_answer(&mut self, view: &View, seen: &Observation) -> Effect {
        let line = &mut self.lines[view.lane];
        match seen.signal {
            Signal::Served => {
                (line.served, line.served_before) = (line.served + 1, line.next_serial())
            }
            Signal::Refused => line.refused += 1,
            Signal::None => {}
            _ => line.failed += 1,
        }
        line.failures_in_a_row = match seen.signal {
            Signal::Served => 0,
            signal => line.failures_in_a_row + u32::from(signal != Signal::None),
        };
        match self.gates.on_answer(view, seen) {
            None => Effect::default(),
            Some(Reaction::Stop(stop)) => {
                Effect { stop: Some(self.gates.stop.timed(view.now, stop)), ..Effect::default() }
            }
            Some(Reaction::Down(down)) => {
                if down.is_confirmed {
                    self.gates.pace[view.lane].pacer.forget_overload();
                }
                Effect { down: Some(down), ..Effect::default() }
            }
            Some(Reaction::PauseUntil(until)) => {
                let pause = &mut self.gates.pause;
                let paused_until = Some(until).filter(|&until| until > pause.until());
                Effect { paused_until, down: None, stop: pause.on_refusal(view, seen, until) }
            }
        }
    }

    #[inline]
    pub fn stop(&self, now: Instant) -> Option<Failure> {
        self.gates.stop.in_force(now)
    }

    /// Being paced or paused is not being down, but a stop is until a call has got through again.
    pub fn is_up(&self, now: Instant) -> bool {
        self.gates.stop.is_lifted()
            && self.gates.outage.0.iter().all(|it| it.next_test(now).is_none())
    }

    pub fn on_stop(&mut self, now: Instant, failure: Failure) -> Failure {
        let failure = self.gates.stop.timed(now, failure);
        self.gates.stop.extend(failure);
        self.gates.pause.on_stop();
        failure
    }

    /// Any call that waits here. Requests come first, so that a task hears of its request's end.
    pub fn any_waiting(&self) -> Option<CallId> {
        self.lines[Lane::Request].any_waiting().or(self.lines[Lane::Task].any_waiting())
    }

    /// Whether forgetting it now would break a promise, and not only lose a lesson.
    fn is_binding(&self, now: Instant) -> bool {
        self.stop(now).is_some()
            || now < self.gates.pause.until()
            || self.gates.ceilings.0.iter().any(|ceilings| ceilings.has_charges(now))
    }
}
