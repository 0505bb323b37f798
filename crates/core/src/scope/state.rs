//! One scope. Its gates are reached only through the methods here.

use super::Division;
use super::gates::Gates;
use crate::attempt::{Cost, Ticket, precedes};
use crate::classify::{Signal, Unit};
use crate::gate::{Admission, Candidate, Gate, Observation, Reaction, Used, View};
use crate::ids::{ScopeId, ScopeKey};
use crate::pace::Pace;
use crate::protocol::{Failure, Lane, Limits, PerLane, ScopeLimits};
use crate::retry::{Attempts, Faring, RetryBudget};
use crate::time::Instant;

#[derive(Debug, Default)]
pub struct Scope {
    pub key: ScopeKey,
    /// For reports alone.
    pub name: String,
    pub(super) gates: Gates,
    /// When it was last given another URL or key, and the number of the limiter's next start then.
    renewed: (Instant, u32),
    pub(super) retry_budget: RetryBudget,
    pub(super) traffic: PerLane<Traffic>,
    pub(super) host: Option<ScopeId>,
    pub(super) guests: Vec<ScopeId>,
    /// Made by the first request that has it as its origin.
    pub(super) division: Option<Box<Division>>,
}

/// One lane's attempts in one scope.
#[derive(Debug, Default)]
pub struct Traffic {
    pub in_flight: u32,
    /// The serial of the next.
    pub started: u32,
    /// By what they have shown of the provider.
    pub served: u64,
    pub refused: u64,
    pub failed: u64,
    pub failures_in_a_row: u32,
    /// The last that showed anything was a 401.
    pub is_key_refused: bool,
    /// The serial that was next when one was last served.
    served_before: u32,
    pub faring: Faring,
}

impl Traffic {
    /// The calls in flight that have been sent since any was served.
    pub fn unproven(&self) -> u32 {
        self.started.wrapping_sub(self.served_before).min(self.in_flight)
    }
}

/// What an answer has done to its scope.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// Set when the pause has begun or grown.
    pub paused_until: Option<Instant>,
    /// Set when the provider is found to be down, and at each test that it fails.
    pub test_at: Option<Instant>,
    /// For the limiter to put in force.
    pub stop: Option<Failure>,
}

impl Scope {
    #[inline]
    pub fn view(&self, now: Instant, lane: Lane, limits: &Limits) -> View {
        let (cap, max_wait) = (limits.concurrency, limits.max_wait);
        let ceiling_gap = limits.rates.gap().max(self.gates.ceilings[lane].gap());
        View { now, lane, in_flight: self.traffic[lane].in_flight, cap, ceiling_gap, max_wait }
    }

    pub fn traffic(&self, lane: Lane) -> &Traffic {
        &self.traffic[lane]
    }

    pub fn host(&self) -> Option<ScopeId> {
        self.host
    }

    pub fn guests(&self) -> &[ScopeId] {
        &self.guests
    }

    pub fn configure(&mut self, limits: &ScopeLimits) {
        self.gates.configure(limits);
    }

    /// It has another URL or key, so its troubles no longer say anything of it.
    pub fn renew(&mut self, now: Instant, next_start: u32) {
        self.renewed = (now, next_start);
        (self.gates.stop, self.gates.diagnosis) = Default::default();
    }

    /// A clock may be coarse and numbers wrap around, so it goes by both.
    #[inline]
    pub fn was_renewed_after(&self, sent: &Ticket) -> bool {
        sent.sent_at <= self.renewed.0 && precedes(sent.number, self.renewed.1)
    }

    /// Whether the call may start now.
    #[inline]
    pub fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        self.gates.admit(view, next)
    }

    /// The same for a guest's call, which only what the user has configured can hold back.
    pub fn admit_guest(&mut self, view: &View, next: &Candidate) -> Admission {
        self.gates.cap.admit(view, next).and(self.gates.ceilings.admit(view, next))
    }

    pub fn on_guest_start(&mut self, view: &View, sent: &Ticket) {
        self.gates.ceilings.on_start(view, sent);
    }

    /// The latest starts have really been made by `now`.
    #[inline]
    pub fn confirm_starts(&mut self, now: Instant) {
        self.gates.ceilings.0.iter_mut().for_each(|it| it.confirm(now));
    }

    pub fn on_body_ended(&mut self, view: &View, sent: &Ticket) {
        self.gates.on_body_ended(view, sent);
    }

    pub fn on_usage(&mut self, view: &View, sent: &Ticket, used: &Used) {
        self.gates.on_usage(view, sent, used);
    }

    /// An answer that looks like a refusal is still being read or judged.
    pub fn add_pending_refusal(&mut self, now: Instant) {
        self.gates.pending.add(now);
    }

    pub fn remove_pending_refusal(&mut self) {
        self.gates.pending.remove();
    }

    /// Whether it would admit any call, whatever was started meanwhile.
    #[inline]
    pub fn is_transparent(&self, now: Instant) -> bool {
        self.gates.is_transparent(now)
    }

    /// While it is down.
    #[inline]
    pub fn next_test(&self, now: Instant, lane: Lane) -> Option<Instant> {
        self.gates.diagnosis[lane].next_test(now)
    }

    pub fn paused_until(&self) -> Instant {
        self.gates.pause.until()
    }

    #[inline]
    pub fn can_never_fit(&self, lane: Lane, cost: Cost) -> bool {
        self.gates.ceilings[lane].can_never_fit(cost)
    }

    pub fn is_filled_by(&self, lane: Lane, slots: u32) -> bool {
        self.gates.cap[lane].is_filled_by(slots)
    }

    /// When its ceilings would have let so many `calls` start, if each takes `tokens`.
    pub fn has_room_for(&mut self, now: Instant, lane: Lane, calls: f64, tokens: f64) -> Instant {
        self.gates.ceilings[lane].has_room_for(now, calls, tokens)
    }

    /// `pace`, lowered to all the limits that it has.
    pub fn pace(&self, lane: Lane, mut pace: Pace) -> Pace {
        self.gates.tighten(lane, &mut pace);
        pace
    }

    /// The same, for only those that the user has set.
    pub fn configured_pace(&self, lane: Lane, mut pace: Pace) -> Pace {
        self.gates.cap.tighten(lane, &mut pace);
        self.gates.ceilings.tighten(lane, &mut pace);
        pace
    }

    /// The calls a second that the provider has been found to take.
    pub fn provider_rate(&self, lane: Lane) -> Option<f64> {
        self.gates.diagnosis[lane].pace().requests_per_second
    }

    /// The unit in which `configured` is clearly more than the headers allow, and what they do.
    pub fn overruled(&self, lane: Lane, configured: &Pace) -> Option<(Unit, f64)> {
        self.gates.diagnosis[lane].overruled(configured)
    }

    /// The tokens to reserve for `cost`.
    #[inline]
    pub fn tokens(&self, lane: Lane, cost: Cost) -> f64 {
        self.gates.diagnosis[lane].tokens(cost)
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
            serial: self.traffic[view.lane].started,
            beside: view.in_flight,
            is_retry: attempts.tries() > 0,
            is_suspect: self.traffic[view.lane].faring.doubts(&attempts.blame),
            is_test: self.gates.diagnosis[view.lane].tests_limit(attempts.tries()),
            size: cost.size(),
            input: cost.input(),
            tokens: self.tokens(view.lane, cost),
        };
        let traffic = &mut self.traffic[view.lane];
        (traffic.in_flight, traffic.started) =
            (traffic.in_flight + 1, ticket.serial.wrapping_add(1));
        self.gates.on_start(view, &ticket);
        ticket
    }

    #[inline]
    pub fn on_answer(&mut self, view: &View, seen: &Observation) -> Effect {
        let traffic = &mut self.traffic[view.lane];
        match seen.signal {
            Signal::Served => {
                (traffic.served, traffic.served_before) = (traffic.served + 1, traffic.started)
            }
            Signal::Refused => traffic.refused += 1,
            Signal::None => {}
            _ => traffic.failed += 1,
        }
        traffic.failures_in_a_row = match seen.signal {
            Signal::Served => 0,
            signal => traffic.failures_in_a_row + u32::from(signal != Signal::None),
        };
        if seen.signal != Signal::None {
            traffic.is_key_refused = seen.signal == Signal::Unauthorized;
        }
        match self.gates.on_answer(view, seen) {
            None => Effect::default(),
            Some(Reaction::Stop(stop)) => {
                Effect { stop: Some(self.gates.stop.timed(view.now, stop)), ..Effect::default() }
            }
            Some(Reaction::Down { test_at }) => {
                Effect { test_at: Some(test_at), ..Effect::default() }
            }
            Some(Reaction::PauseUntil(until)) => {
                let pause = &mut self.gates.pause;
                let paused_until = Some(until).filter(|&until| until > pause.until());
                Effect { paused_until, test_at: None, stop: pause.on_refusal(view, seen, until) }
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
            && Lane::BOTH.iter().all(|&lane| self.next_test(now, lane).is_none())
    }

    pub fn on_stop(&mut self, now: Instant, failure: Failure) -> Failure {
        let failure = self.gates.stop.timed(now, failure);
        self.gates.stop.extend(failure);
        self.gates.pause.on_stop();
        failure
    }

    /// Whether forgetting it now would break a promise, and not only lose a lesson.
    pub(super) fn is_binding(&self, now: Instant) -> bool {
        self.stop(now).is_some()
            || now < self.gates.pause.until()
            || self.gates.ceilings.0.iter().any(|ceilings| ceilings.has_charges(now))
    }
}
