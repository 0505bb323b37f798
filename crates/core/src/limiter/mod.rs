//! The state machine. It takes each call through its life by asking and telling its parts, which
//! keep all the state: the [`Scheduler`], the [`Providers`], [`Overload`], [`Spending`] and the
//! [`Reporter`].
//!
//! A step is [`Limiter::begin`], any events, [`Limiter::finish_step`], and then the commands.
//! Nothing starts until every event of the step is in, so a refusal holds back even the calls that
//! were submitted before it.

mod admission;
mod answer;
mod deadlines;
mod ending;
mod submission;
#[cfg(test)]
pub(crate) mod testing;
mod usage;

pub use crate::schedule::HEARTBEAT;
pub use crate::scope::Answer;

use crate::ids::CallId;
use crate::overload::Overload;
use crate::protocol::{Command, Event, FailureCode, Limits, ReportRow, Slice, Stats};
use crate::reporting::{Reporter, Scene};
use crate::schedule::{Address, Scheduler, Terms};
use crate::scope::Providers;
use crate::spending::{Budgets, Spending};
use crate::time::Instant;
use std::rc::Rc;

#[derive(Debug, Default)]
pub struct Limiter {
    limits: Limits,
    now: Instant,
    /// Of the calls that are submitted next.
    terms: Option<Rc<Terms>>,
    /// Told to start in the last step. Their deadlines run from this one, when they really have.
    starting: Vec<(CallId, Address)>,
    calls: Scheduler,
    providers: Providers,
    overload: Overload,
    spending: Spending,
    reporter: Reporter,
}

impl Limiter {
    pub fn new(limits: Limits) -> Self {
        Self::sharing(limits, Budgets::default())
    }

    /// One whose calls may be inside the batches of other limiters, and so under their `budgets`.
    pub fn sharing(limits: Limits, budgets: Budgets) -> Self {
        let spending = Spending::new(budgets);
        let mut limiter = Self { now: Instant::LONG_AGO, spending, ..Self::default() };
        limiter.configure(limits);
        limiter
    }

    #[inline]
    pub fn begin(&mut self, now: Instant) {
        // A batch's own limiter keeps no report unless the batch asks for one.
        if self.limits.is_shared {
            self.reporter.open(now);
        }
        let (reporter, scene) = self.reporting();
        reporter.enter_time(scene, now);
        self.now = self.now.max(now);
        self.calls.begin(self.now);
        self.overload.begin(self.now);
        for scope in self.providers.begin(self.now) {
            self.overload.forget(scope);
            self.reporter.forget(scope);
        }
        // With nobody waiting there was no timer, so alarms may be long overdue.
        if self.calls.is_idle() && !self.calls.is_empty() {
            self.ring_alarms();
        }
    }

    /// Events about calls that have moved on are ignored: commands and events cross in flight.
    #[inline]
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Configure { limits } => self.configure(limits),
            Event::ConfigureScope { name, limits } => {
                self.providers.configure_scope(&mut self.calls, &name, &limits);
            }
            Event::RestoreRow { row } => self.reporter.restore(self.now, *row),
            Event::ClearPool => self.providers.clear_pool(&mut self.calls),
            Event::AddMember { member, facts } => self.providers.add_member(member, *facts),
            Event::SetPaused { is_paused } => self.calls.set_paused(is_paused),
            Event::Close => {
                self.calls.close();
                self.providers.close();
            }

            Event::OpenBatch { batch, facts } => {
                if facts.wants_report {
                    self.reporter.open(self.now);
                }
                self.calls.open_batch(batch, facts);
            }
            Event::Stopped { batch } => self.on_batch_stopped(batch),
            Event::Scouted { batch, call } => self.calls.on_scouted(batch, call),

            Event::Order { order } => self.on_order(&order),
            Event::Submit { call } => self.on_submit(call),
            Event::Started { call } => self.on_started(call),
            Event::Passed { count, at } => self.on_passed(count, Instant(at)),

            Event::Succeeded { call } => self.on_succeeded(call),
            Event::HeadReceived { call, head } => self.on_head(call, &head),
            Event::Answered { call, answer } => self.on_reported(call, &answer),
            Event::ChildEnded { parent, child } => self.calls.on_child_ended(parent, *child),
            Event::Usage { call, report } => self.on_usage(call, &report),
            Event::Release { call, jitter } => self.on_release(call, jitter),

            Event::Budget { terms } => self.spending.on_budget(terms),
            Event::EndBudget { number, is_recorded } => {
                self.spending.end_budget(number, is_recorded)
            }
            Event::Quote { call, quote } => self.on_quote(call, *quote),
            Event::Charge { call, charge } => {
                self.spending.charge(call, *charge);
                self.tell_balances();
            }

            Event::Withdraw { call } => self.on_withdraw(call),
            Event::Abort { call } => self.on_abort(call),
            Event::Drop { call } => {
                self.on_abort(call);
                self.on_release(call, 0.0);
            }

            Event::BodyOpened { call } => self.calls.on_body_opened(call),
            Event::BodyProgress { call } => self.calls.on_body_progress(call),
            Event::BodyFull { call, is_unread } => self.calls.on_body_full(call, is_unread),
            Event::BodyFailed { call, answer } => self.on_body_failed(call, &answer),
            Event::BodyStanding { call, has_idle_timeout } => {
                if self.calls.drains_in_slot(call) {
                    self.report_withheld(call);
                    self.vacate(call);
                    self.calls.on_body_standing(call, has_idle_timeout);
                }
            }

            Event::Renew { lease } => self.calls.renew_lease(lease),
            Event::EndLease { lease } => self.calls.end_lease(lease),
            Event::Store { report } => {
                if let Some((scope, stop)) = self.providers.on_report(&mut self.calls, *report) {
                    self.stop_scope(scope, stop);
                }
            }
        }
    }

    /// Acts on the events and the time, and says when the next step is due at the latest.
    /// After any start that is at once, as soon as the commands have been carried out.
    #[inline]
    pub fn finish_step(&mut self) -> Instant {
        self.confirm_starts();
        self.ring_alarms();
        if self.providers.has_lost_store(&mut self.calls) {
            for id in self.calls.find(&|call| call.phase().is_waiting()) {
                self.fail(id, FailureCode::StoreUnavailable.into());
            }
        }
        self.recall_for_budget();
        let wake_at = self.start_what_can().min(self.spending.due(self.now));
        self.calls.direct_batches();
        let wake_at = wake_at.min(self.providers.review_fleet(&mut self.calls));
        let wake_at = self.calls.finish_step(wake_at);
        if self.starting.is_empty() { wake_at } else { self.now }
    }

    #[inline]
    pub fn poll_command(&mut self) -> Option<Command> {
        self.calls.poll_command()
    }

    /// Nobody waits for an attempt that was given up on, or for a standing stream to end.
    pub fn has_no_callers(&self) -> bool {
        self.calls.has_no_callers()
    }

    /// Whether a new limiter with the same limits would decide as this one does.
    pub fn is_blank(&self) -> bool {
        self.calls.is_empty() && self.spending.spent().is_none() && self.providers.is_blank()
    }

    /// The pace and the obstacle are those of the named scope, or else of the busiest.
    pub fn stats(&mut self, now: Instant, name: Option<&str>) -> Stats {
        let spent = self.spending.spent().unwrap_or(0.0);
        let (reporter, scene) = self.reporting();
        reporter.stats(Scene { now, ..scene }, name, spent)
    }

    /// `passed` are the successes on the fast path that the limiter has yet to hear of.
    pub fn report(&mut self, now: Instant, passed: u32, row: usize) -> Option<ReportRow> {
        let passed = self.terms.as_ref().map(|terms| (terms.home.scope, passed));
        let (reporter, scene) = self.reporting();
        reporter.report(scene, now, passed, row)
    }

    pub fn slice(&self, row: usize, index: usize) -> Option<Slice> {
        self.reporter.slice(row, index)
    }

    /// For the end of a step. Panics if any count is wrong.
    pub fn check_invariants(&self) {
        let Self { calls, providers, now, .. } = self;
        if calls.is_check_due(providers.len()) {
            calls.check_invariants(providers.ids());
            providers.check_invariants(calls, self.terms.as_deref());
            self.reporter.check_invariants(Scene { calls, providers, now: *now });
        }
    }

    fn configure(&mut self, limits: Limits) {
        self.limits = limits;
        self.calls.configure(limits);
        self.providers.configure(limits);
        self.overload.configure(limits.concurrency);
    }

    #[inline]
    fn reporting(&mut self) -> (&mut Reporter, Scene<'_>) {
        (
            &mut self.reporter,
            Scene { calls: &self.calls, providers: &self.providers, now: self.now },
        )
    }
}
