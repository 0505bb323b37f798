//! The state machine, which wires the other folders together and keeps no rule's state itself.
//!
//! A step is [`Limiter::begin`], any events, [`Limiter::finish_step`], and then the commands.
//! Nothing starts until every event of the step is in, so a refusal holds back even the calls that
//! were submitted before it.

mod admission;
mod answer;
mod batches;
mod bodies;
mod busiest;
mod closing;
mod deadlines;
mod dividing;
mod ending;
mod fast_path;
mod invariants;
mod lane;
mod measuring;
mod nesting;
mod news;
mod overload;
mod parking;
mod placement;
mod pooling;
mod reporting;
mod routing;
mod sharing;
mod stats;
mod submission;
mod surplus;
#[cfg(test)]
pub(crate) mod testing;
mod turns;
mod usage;
mod waits;

pub use crate::schedule::HEARTBEAT;
pub use answer::Answer;

use crate::collections::{Heap, Timetable};
use crate::content::Usage;
use crate::fleet::{Fleet, FleetBox};
use crate::gate::{Gate, View};
use crate::ids::{CallId, ScopeId};
use crate::ledger::Ledger;
use crate::protocol::{Command, Event, Lane, Limits, Notice, PerLane};
use crate::schedule::{Batches, Calls, Cohorts, Leases, Ready, Stalls, Tenants, Terms};
use crate::scope::{Pool, Scopes};
use crate::spending::Budget;
use crate::time::Instant;
use lane::LaneState;
use nesting::Nesting;
use parking::Parking;
use placement::Census;
use std::collections::VecDeque;
use std::rc::Rc;

#[derive(Debug)]
pub struct Limiter {
    limits: Limits,
    is_paused: bool,
    /// The serial that had been reached when it was closed.
    closed_at: Option<u64>,
    now: Instant,
    /// Of the calls that are submitted next.
    terms: Option<Rc<Terms>>,
    calls: Calls,
    lanes: PerLane<LaneState>,
    scopes: Scopes,
    pool: Pool,
    ready: Ready,
    /// The scopes, from the busiest down.
    ranking: Heap<ScopeId>,
    ledger: Ledger,
    batches: Batches,
    cohorts: Cohorts,
    nesting: Nesting,
    parking: Parking,
    stalls: Stalls,
    census: Census,
    /// Kept from when the queue is first full.
    tenants: Option<Tenants>,
    deadlines: Timetable<CallId>,
    leases: Leases,
    budget: Budget,
    fleet: Option<FleetBox<Fleet>>,
    step: Step,
    counters: Counters,
    commands: VecDeque<Command>,
}

/// What one step leaves for its own end, or for the next.
#[derive(Debug, Default)]
struct Step {
    /// Told to start in the last step. Their deadlines run from this one, when they really have.
    starting: Vec<(CallId, ScopeId)>,
    /// The latest queued calls, which may prove to be more than `max_queue`.
    surplus: Vec<CallId>,
    /// The calls that are [arriving](crate::schedule::Call::is_arriving).
    arrivals: Vec<CallId>,
}

#[derive(Debug, Default)]
struct Counters {
    /// Gives queued calls their turns, and names attempts and batches.
    serial: u64,
    steps: u64,
    starts: u32,
    standing_streams: u32,
    usage: Usage,
    has_warned_of_limits: bool,
}

impl Limiter {
    pub fn new(limits: Limits) -> Self {
        let mut limiter = Self {
            limits,
            is_paused: false,
            closed_at: None,
            now: Instant::LONG_AGO,
            terms: None,
            calls: Calls::default(),
            lanes: PerLane::default(),
            scopes: Scopes::default(),
            pool: Pool::default(),
            ready: Ready::default(),
            ranking: Heap::default(),
            ledger: Ledger::default(),
            batches: Batches::default(),
            cohorts: Cohorts::default(),
            nesting: Nesting::default(),
            parking: Parking::default(),
            stalls: Stalls::default(),
            census: Census::default(),
            tenants: None,
            deadlines: Timetable::default(),
            leases: Leases::default(),
            budget: Budget::default(),
            fleet: None,
            step: Step::default(),
            counters: Counters::default(),
            commands: VecDeque::new(),
        };
        limiter.budget.spent = limits.spent_before;
        limiter.configure(limits);
        limiter
    }

    #[inline]
    pub fn begin(&mut self, now: Instant) {
        self.enter_time(now);
        self.now = self.now.max(now);
        // With nobody waiting there was no timer, so alarms may be long overdue.
        if self.census.abandoned() > 0 && self.is_idle() {
            self.ring_alarms();
        }
    }

    /// Events about calls that have moved on are ignored: commands and events cross in flight.
    #[inline]
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Configure { limits } => self.configure(limits),
            Event::ConfigureScope { name, limits } => {
                let scope = self.scopes.named(self.now, &name);
                self.scopes[scope].gates.configure(&limits);
                self.ready.note_change(scope);
            }
            Event::ClearPool => self.clear_pool(),
            Event::AddMember { member, facts } => self.add_member(member, *facts),
            Event::SetPaused { is_paused } => self.is_paused = is_paused,
            Event::Close => self.on_close(),

            Event::OpenBatch { batch, facts } => self.open_batch(batch, facts),
            Event::Drained { .. } => {}
            Event::Scouted { batch, call, is_last } => self.on_scouted(batch, call, is_last),

            Event::Order { order } => self.on_order(&order),
            Event::Submit { call } => self.on_submit(call),
            Event::Started { call } => self.on_started(call),
            Event::Passed { count, at } => self.on_passed(count, Instant(at)),

            Event::Succeeded { call } => self.on_succeeded(call),
            Event::HeadReceived { call, head } => self.on_head(call, &head),
            Event::Answered { call, answer } => self.on_reported(call, &answer),
            Event::ChildEnded { parent, child } => self.on_child_ended(parent, *child),
            Event::Usage { call, report } => self.on_usage(call, &report),
            Event::Release { call, jitter } => self.on_release(call, jitter),

            Event::Withdraw { call } => self.on_withdraw(call),
            Event::Abort { call } => self.on_abort(call),
            Event::Drop { call } => {
                self.on_abort(call);
                self.on_release(call, 0.0);
            }

            Event::BodyOpened { call } => self.on_body_opened(call),
            Event::BodyProgress { call } => self.on_body_progress(call),
            Event::BodyFull { call, is_unread } => self.on_body_full(call, is_unread),
            Event::BodyStanding { call, has_idle_timeout } => {
                self.on_body_standing(call, has_idle_timeout);
            }

            Event::Renew { lease } => self.leases.renew(self.now, lease),
            Event::EndLease { lease } => self.leases.end(lease),
            Event::Store { report } => self.on_report(*report),
        }
    }

    /// Acts on the events and the time, and says when the next step is due at the latest.
    /// After any start that is at once, as soon as the commands have been carried out.
    #[inline]
    pub fn finish_step(&mut self) -> Instant {
        self.confirm_starts();
        self.ring_alarms();
        self.give_up_on_store();
        let wake_at = self.start_what_can();
        self.direct_batches();
        let wake_at = wake_at.min(self.review_fleet());
        self.counters.steps += 1;

        if !self.step.starting.is_empty() {
            self.now
        } else if self.is_idle() {
            self.batches.scouts_due.next_due()
        } else {
            wake_at.min(self.next_alarm())
        }
    }

    #[inline]
    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    /// Each of these can make work for the others, so they go round until none does.
    #[inline]
    fn start_what_can(&mut self) -> Instant {
        loop {
            self.review_cohorts();
            self.name_heirs();
            let wake_at = self.admit();
            self.judge_arrivals();
            self.refuse_surplus();
            // Only then is it known that a child which has not started is really held up.
            if !self.has_changes() {
                self.count_waiting_children();
                self.park_held_up();
                let lend_at = self.lend_stalled_slot();
                if !self.has_changes() {
                    return wake_at.min(lend_at);
                }
            }
        }
    }

    #[inline]
    fn has_changes(&self) -> bool {
        self.ready.has_changes() || self.cohorts.has_changes() || self.nesting.has_changes()
    }

    /// Nobody waits for an attempt that was given up on, or for a standing stream to end.
    pub fn has_no_callers(&self) -> bool {
        self.calls.len() == self.census.abandoned() + self.counters.standing_streams
    }

    fn is_idle(&self) -> bool {
        self.calls.len() == self.census.abandoned()
    }

    fn configure(&mut self, limits: Limits) {
        self.limits = limits;
        (self.budget.limit, self.budget.is_price_bad) = (limits.budget, false);
        self.lanes.0.iter_mut().for_each(|lane| lane.ceilings.set(limits.rates));
        let narrowed: Vec<_> = self
            .cohorts
            .iter()
            .filter(|(_, it)| it.set_aside.len() > 0)
            .map(|(id, _)| id)
            .collect();
        narrowed.into_iter().for_each(|id| self.cohorts.note_change(id));
        if let Some(fleet) = &mut self.fleet {
            fleet.on_configure();
        }
    }

    #[inline]
    fn view(&self, scope: ScopeId, lane: Lane) -> View {
        self.scopes[scope].view(self.now, lane, &self.limits)
    }

    #[inline]
    fn next_serial(&mut self) -> u64 {
        self.counters.serial += 1;
        self.counters.serial
    }

    #[inline]
    fn command(&mut self, command: Command) {
        self.commands.push_back(command);
    }

    fn notify(&mut self, call: CallId, notice: Notice) {
        self.command(Command::Notify { call, notice });
    }
}
