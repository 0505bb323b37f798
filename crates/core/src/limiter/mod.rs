//! The state machine. A step is [`Limiter::begin`], any events, [`Limiter::finish_step`], and then
//! the commands.
//!
//! Nothing starts until every event of the step is in, so a refusal holds back even the calls
//! that were submitted before it.

mod admission;
mod alarms;
mod allowance;
mod answer;
mod batch;
mod body;
mod call;
mod ceilings;
mod ending;
mod family;
mod lease;
mod placement;
mod protocol;
mod queue;
mod retry;
mod scope;
mod sharing;
mod stats;

pub use lease::HEARTBEAT;
pub use protocol::*;
pub use stats::{LaneStats, Obstacle, Stats};

use crate::collections::{Heap, Table, fingerprint};
use crate::fleet::Fleet;
use crate::time::Instant;
use admission::LaneState;
use batch::Batch;
use call::{Call, Calls, Terms};
use lease::Leases;
use retry::{Repeat, RetryBudget};
use scope::Scope;
use std::collections::VecDeque;
use std::rc::Rc;

#[derive(Debug)]
pub struct Limiter {
    limits: Limits,
    warned_of_limits: bool,
    paused: bool,
    now: Instant,
    /// Of the calls that are submitted next.
    terms: Option<Rc<Terms>>,
    calls: Calls,
    lanes: [LaneState; 2],
    scopes: Table<Scope>,
    scopes_after_sweep: usize,
    batches: Vec<Batch>,
    /// Batches whose lookahead or held calls may have to change.
    changed_batches: Vec<BatchId>,
    budget: RetryBudget,
    leases: Leases,
    fleet: Option<Box<Fleet>>,
    /// Calls by their next deadline, and scopes by the end of their wait.
    alarms: Heap,
    scope_alarms: Heap,
    /// Request scopes with queued calls, by priority.
    backlog: Heap,
    /// Told to start in the last step. Their deadlines run from this one, when they really have.
    starting: Vec<CallId>,
    /// Queued calls outside any batch, and the latest of them that may prove too many.
    queued: u32,
    surplus: Vec<CallId>,
    /// Their parents are told after admission, as most start in the step that they are queued in.
    moved_children: Vec<CallId>,
    /// Calls that nobody is waiting for.
    abandoned: u32,
    /// Requests whose bodies wait for their readers.
    full_bodies: u32,
    serial: u64,
    commands: VecDeque<Command>,
}

impl Limiter {
    pub fn new(limits: Limits) -> Self {
        let mut limiter = Self {
            limits,
            warned_of_limits: false,
            paused: false,
            now: Instant::LONG_AGO,
            terms: None,
            calls: Calls::default(),
            lanes: Default::default(),
            scopes: Table::default(),
            scopes_after_sweep: 0,
            batches: Vec::new(),
            changed_batches: Vec::new(),
            budget: RetryBudget::default(),
            leases: Leases::default(),
            fleet: None,
            alarms: Heap::default(),
            scope_alarms: Heap::default(),
            backlog: Heap::default(),
            starting: Vec::new(),
            queued: 0,
            surplus: Vec::new(),
            moved_children: Vec::new(),
            abandoned: 0,
            full_bodies: 0,
            serial: 0,
            commands: VecDeque::new(),
        };
        limiter.configure(limits);
        limiter
    }

    #[inline]
    pub fn begin(&mut self, now: Instant) {
        self.now = self.now.max(now);
        // With nobody waiting there was no timer, so alarms may be long overdue.
        if self.abandoned > 0 && self.is_idle() {
            self.ring_alarms();
        }
    }

    /// Events about calls that have moved on are ignored: commands and events cross in flight.
    #[inline]
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Configure(limits) => self.configure(limits),
            Event::SetPaused(paused) => self.paused = paused,
            Event::OpenBatch { batch, endless, varied } => self.open_batch(batch, endless, varied),
            Event::Drained(batch) => self.on_drained(batch),
            Event::Order(order) => self.on_order(&order),
            Event::Submit(call) => self.on_submit(call),
            Event::Started(call) => self.on_started(call),
            Event::Passed(count) => self.on_passed(count),
            Event::Succeeded(call) => self.on_succeeded(call),
            Event::Glimpsed(call, kind) => self.on_glimpsed(call, kind),
            Event::Answered(call, answer) => self.on_answered(call, &answer),
            Event::Release { call, jitter } => self.on_release(call, jitter),
            Event::Withdraw(call) => self.on_withdraw(call),
            Event::Abort(call) => self.on_abort(call),
            Event::Drop(call) => {
                self.on_abort(call);
                self.on_release(call, 0.0);
            }
            Event::Usage { call, tokens } => self.on_usage(call, tokens),
            Event::Progress(call) => self.on_progress(call),
            Event::Full { call, is_unread } => self.on_full(call, is_unread),
            Event::Renew(lease) => self.leases.renew(self.now, lease),
            Event::EndLease(lease) => self.leases.end(lease),
            Event::Store(report) => self.on_report(report),
        }
    }

    /// Acts on the events and the time, and says when the next step is due at the latest.
    /// After any start that is at once, as soon as the commands have been carried out.
    #[inline]
    pub fn finish_step(&mut self) -> Instant {
        self.confirm_starts();
        self.ring_alarms();
        if self.fleet.is_some() {
            self.give_up_on_store();
        }
        let mut wake_at = Instant::NEVER;
        // A call that fails in the queue can be the last one that its batch was waiting for.
        for round in 0.. {
            if round > 0 && self.changed_batches.is_empty() {
                break;
            }
            self.review_batches();
            wake_at = self.admit();
            self.refuse_surplus();
        }
        while let Some(child) = self.moved_children.pop() {
            if self.calls.get(child).is_some() {
                self.tell_parents(child);
            }
        }
        if self.fleet.is_some() {
            wake_at = wake_at.min(self.review_fleet());
        }
        if !self.starting.is_empty() {
            self.now
        } else if self.is_idle() {
            Instant::NEVER
        } else {
            wake_at.min(self.next_alarm())
        }
    }

    #[inline]
    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    fn is_idle(&self) -> bool {
        self.calls.len() == self.abandoned
    }

    fn configure(&mut self, limits: Limits) {
        self.limits = limits;
        self.lanes.iter_mut().for_each(|lane| lane.ceilings.configure(&limits));
        if let Some(fleet) = &mut self.fleet {
            fleet.on_configure();
        }
    }

    fn on_order(&mut self, order: &Order) {
        let lane = if order.request.is_some() { Lane::Request } else { Lane::Task };
        let parent = order.parent.and_then(|parent| self.adopt(parent));
        let share = match (order.tenant, parent, order.batch) {
            ("", Some(parent), _) => self.calls[parent.id].terms.share,
            ("", None, Some(batch)) => fingerprint(u64::from(batch) + 1, ""),
            (tenant, ..) => fingerprint(0, tenant),
        };
        self.terms = Some(Rc::new(Terms {
            lane,
            scope: self.scope_named(lane, order.scope),
            share,
            priority: order.priority,
            cost: order.cost,
            batch: order.batch,
            parent,
            timeout: order.timeout,
            total_timeout: order.total_timeout,
            idle_timeout: order.idle_timeout,
            max_attempts: order.max_attempts,
            repeat: Repeat::of(order),
            lingers: order.lingers,
        }));
    }

    #[inline]
    fn on_submit(&mut self, id: CallId) {
        if !self.register(id) {
            return;
        }
        let terms = &self.calls[id].terms;
        if terms.batch.is_none() && self.queued >= self.limits.max_queue {
            self.surplus.push(id);
        }
        if terms.parent.is_some() && terms.lane == Lane::Task {
            self.set_borrowing(id, true);
        }
        self.enqueue(id);
    }

    /// Adds a call on the current terms, and leaves it for the caller to place.
    #[inline]
    fn register(&mut self, id: CallId) -> bool {
        let Some(terms) = self.terms.clone() else { return false };
        self.scopes[terms.scope].calls += 1;
        if let Some(batch) = terms.batch {
            self.on_batch_submit(batch, terms.parent.is_some());
        }
        self.calls.insert(id, Call::new(terms, self.now));
        true
    }

    #[inline]
    fn command(&mut self, command: Command) {
        self.commands.push_back(command);
    }
}
