//! The [`Reporter`]: what the limiter has done, what it is doing, and what is in its way.
//! It only reads the other parts, and no decision depends on it.

mod busiest;
mod stats;
mod times;

use crate::classify::Kind;
use crate::collections::{ById, Heap};
use crate::content::Usage;
use crate::ids::ScopeId;
use crate::ledger::{Ledger, Row};
use crate::pace::Pace;
use crate::protocol::{Cause, Failure, FailureCode, Handoff, Lane, PerLane, ReportRow, Subject};
use crate::schedule::{Call, Phase, Scheduler};
use crate::scope::Providers;
use crate::time::Instant;

#[derive(Debug, Default)]
pub struct Reporter {
    ledger: Ledger,
    totals: PerLane<Totals>,
    usage: Usage,
    lines: ById<ScopeId, PerLane<Reported>>,
    /// The scopes, from the busiest down.
    ranking: Heap<ScopeId>,
    has_warned_of_limits: bool,
}

/// The parts that it reads, as of the last step.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub calls: &'a Scheduler,
    pub providers: &'a Providers,
    pub now: Instant,
}

#[derive(Debug, Default)]
struct Totals {
    succeeded: u64,
    failed: u64,
    retries: u64,
    throttled: u64,
}

/// What has been said of one lane of one scope.
#[derive(Debug, Default)]
struct Reported {
    /// Its place in the ledger, once it has had a call.
    row: Option<usize>,
    /// `None` while it is the configured one.
    pace: Option<Pace>,
}

impl Reporter {
    /// Keeps a report from now on.
    pub fn open(&mut self, now: Instant) {
        self.ledger.open(now);
    }

    pub fn restore(&mut self, now: Instant, row: ReportRow) {
        self.ledger.restore(now, row);
    }

    pub fn forget(&mut self, scope: ScopeId) {
        self.lines[scope] = PerLane::default();
        self.ranking.remove(scope);
    }

    /// So that the call's wait is entered, even if it never starts.
    #[inline]
    pub fn on_queued(&mut self, providers: &Providers, call: &Call) {
        self.row_of(providers, call);
    }

    #[inline]
    pub fn on_start(&mut self, providers: &Providers, call: &Call) {
        self.totals[call.lane()].retries += u64::from(call.ticket.is_retry);
        if let Some(row) = self.row_of(providers, call) {
            row.in_flight += 1;
            row.figures.tally.sent += 1.0;
            row.figures.tally.retries += f64::from(call.ticket.is_retry);
        }
    }

    #[inline]
    pub fn on_landing(&mut self, providers: &Providers, call: &Call) {
        if let Some(row) = self.row_of(providers, call) {
            // It may have started before a batch asked for a report.
            row.in_flight = row.in_flight.saturating_sub(1);
        }
    }

    pub fn on_throttled(&mut self, providers: &Providers, call: &Call) {
        self.totals[call.lane()].throttled += 1;
        if let Some(row) = self.row_of(providers, call) {
            row.figures.tally.throttled += 1.0;
        }
    }

    pub fn on_usage(&mut self, providers: &Providers, call: Option<&Call>, added: Usage) {
        self.usage.add(added);
        if let Some(row) = call.and_then(|call| self.row_of(providers, call)) {
            row.figures.tally.usage.add(added);
        }
    }

    pub fn on_spent(&mut self, providers: &Providers, call: &Call, amount: f64) {
        if let Some(row) = self.row_of(providers, call) {
            row.figures.tally.spent += amount;
        }
    }

    #[inline]
    pub fn on_ending(
        &mut self,
        providers: &Providers,
        call: &Call,
        failure: Option<Failure>,
        ending: &Handoff,
    ) {
        let totals = &mut self.totals[call.lane()];
        *(if ending.kind == Kind::Ok { &mut totals.succeeded } else { &mut totals.failed }) += 1;
        if let Some(row) = self.row_of(providers, call) {
            match cause_of(failure, ending, call.phase() == Phase::Expired) {
                Some(cause) => row.figures.tally.failures[cause as usize] += 1.0,
                None => row.figures.tally.succeeded += 1.0,
            }
        }
    }

    /// A request that was counted as a success has failed in its body.
    pub fn on_taken_back(&mut self, providers: &Providers, call: &Call, kind: Kind) {
        self.totals[call.lane()].succeeded -= 1;
        if let Some(row) = self.row_of(providers, call) {
            // It may have been counted before a batch asked for a report.
            row.figures.tally.succeeded = (row.figures.tally.succeeded - 1.0).max(0.0);
        }
        if kind == Kind::Throttled {
            self.on_throttled(providers, call);
        }
        self.on_ending(providers, call, None, &Handoff { kind, ..Handoff::default() });
    }

    /// So many tasks of the scope have succeeded on the fast path.
    pub fn on_passed(&mut self, scene: Scene, scope: ScopeId, count: u32, at: Instant) {
        self.totals[Lane::Task].succeeded += u64::from(count);
        self.on_scope_changed(scene, scope);
        self.enter_passed(scene.providers, scope, count, at);
    }

    fn enter_passed(&mut self, providers: &Providers, scope: ScopeId, count: u32, at: Instant) {
        let count = f64::from(count.saturating_sub(std::mem::take(&mut self.ledger.passed_early)));
        if count > 0.0 && self.ledger.is_open() {
            let index = self.place_of_row(providers, scope, Lane::Task);
            let tally = &mut self.ledger.rows[index].figures.tally;
            (tally.sent, tally.succeeded) = (tally.sent + count, tally.succeeded + count);
            self.ledger.chart_counts(index, at.min(self.ledger.settled_at));
        }
    }

    /// The row that the call counts in, if a report is being kept.
    #[inline]
    fn row_of(&mut self, providers: &Providers, call: &Call) -> Option<&mut Row> {
        let index = self
            .ledger
            .is_open()
            .then(|| self.place_of_row(providers, call.scope(), call.lane()))?;
        Some(&mut self.ledger.rows[index])
    }

    #[inline]
    fn place_of_row(&mut self, providers: &Providers, scope: ScopeId, lane: Lane) -> usize {
        self.lines[scope][lane].row.unwrap_or_else(|| self.add_row(providers, scope, lane))
    }

    #[cold]
    fn add_row(&mut self, providers: &Providers, id: ScopeId, lane: Lane) -> usize {
        let subject = match providers.is_member(id) {
            true => Subject::Member,
            false if providers.is_pool(id) => Subject::Pool,
            false => Subject::Scope,
        };
        let index =
            self.ledger.find_or_add((id, providers[id].key), lane, subject, &providers[id].name);
        *self.lines[id][lane].row.insert(index)
    }
}

/// `None` for a success.
#[inline]
fn cause_of(failure: Option<Failure>, ending: &Handoff, has_expired: bool) -> Option<Cause> {
    Some(match (failure.or(ending.stop).map(|it| it.code), ending.kind) {
        (_, Kind::Ok) => return None,
        (Some(FailureCode::Cancelled), _) => Cause::Cancelled,
        (Some(FailureCode::Unauthorized), _) => Cause::Unauthorized,
        (Some(FailureCode::Unavailable), _) => Cause::Outage,
        (Some(FailureCode::Budget | FailureCode::BadPrice | FailureCode::Uncountable), _) => {
            Cause::Budget
        }
        (Some(FailureCode::TotalTimeout), _) => Cause::Timeout,
        (None, _) if has_expired => Cause::Timeout,
        _ if ending.status == Some(401) => Cause::Unauthorized,
        (_, Kind::Throttled) => Cause::Throttled,
        (_, Kind::Quota) => Cause::Quota,
        (_, Kind::Transient) => Cause::Transient,
        (_, Kind::Permanent) => Cause::Permanent,
    })
}
