//! Makes the entries in the [`Ledger`](crate::ledger::Ledger), and reads them out.
//!
//! Nothing changes between two steps, so the time since the last is entered as the next begins,
//! under whatever was in each scope's way.

use super::Limiter;
use crate::classify::Kind;
use crate::content::Labels;
use crate::ids::{CallId, ScopeId};
use crate::ledger::{RUN, Row, Stretch};
use crate::pace::Pace;
use crate::protocol::{Cause, Failure, FailureCode, Handoff, Lane, Obstacle};
use crate::protocol::{ReportRow, Slice, Subject};
use crate::schedule::Phase;
use crate::time::{Instant, Millis};

/// A shorter time is entered with the next, so that a rush of steps costs nothing.
const SHORTEST_ENTRY: Millis = 1.0;

impl Limiter {
    /// A report begins with row 0, which brings them all up to `now`. `passed` are the successes on
    /// the fast path that the limiter has yet to hear of.
    pub fn report(&mut self, now: Instant, passed: u32, index: usize) -> Option<ReportRow> {
        if index == RUN && self.ledger.is_open() {
            let early = self.ledger.passed_early;
            self.enter_passed(passed.max(early), self.now);
            self.ledger.passed_early = passed.max(early);
            self.settle(now);
        }
        let (began_at, slice_ms) = (self.ledger.began_at.0, self.ledger.slice_ms);
        Some(ReportRow { began_at, slice_ms, ..self.ledger.rows.get(index)?.figures.clone() })
    }

    pub fn slice(&self, row: usize, index: usize) -> Option<Slice> {
        self.ledger.rows.get(row)?.slices.get(index).copied()
    }

    /// For the start of a step, while everything is as the last one left it.
    #[inline]
    pub(super) fn enter_time(&mut self, now: Instant) {
        if !self.ledger.is_open() {
            if self.limits.is_shared {
                self.ledger.open(now);
            }
        } else if now - self.ledger.settled_at >= SHORTEST_ENTRY {
            self.settle(now);
        }
    }

    /// The row that the call counts in, if a report is being kept.
    #[inline]
    pub(super) fn row_of(&mut self, id: CallId) -> Option<&mut Row> {
        if !self.ledger.is_open() {
            return None;
        }
        let index = self.place_of_row(self.calls[id].scope, self.calls[id].terms.lane);
        Some(&mut self.ledger.rows[index])
    }

    #[inline]
    pub(super) fn enter_start(&mut self, id: CallId) {
        let is_retry = self.calls[id].ticket.is_retry;
        if let Some(row) = self.row_of(id) {
            row.in_flight += 1;
            row.figures.tally.sent += 1.0;
            row.figures.tally.retries += f64::from(is_retry);
        }
    }

    #[inline]
    pub(super) fn enter_landing(&mut self, id: CallId) {
        if let Some(row) = self.row_of(id) {
            // It may have started before a batch asked for a report.
            row.in_flight = row.in_flight.saturating_sub(1);
        }
    }

    #[inline]
    pub(super) fn enter_ending(&mut self, id: CallId, failure: Option<Failure>, ending: &Handoff) {
        let has_expired = self.calls[id].phase == Phase::Expired;
        if let Some(Row { figures: ReportRow { tally, .. }, .. }) = self.row_of(id) {
            match cause_of(failure, ending, has_expired) {
                Some(cause) => tally.failures[cause as usize] += 1.0,
                None => tally.succeeded += 1.0,
            }
        }
    }

    pub(super) fn enter_passed(&mut self, count: u32, at: Instant) {
        let count = f64::from(count.saturating_sub(std::mem::take(&mut self.ledger.passed_early)));
        let terms = self.terms.as_deref().filter(|_| count > 0.0 && self.ledger.is_open());
        if let Some(scope) = terms.map(|it| it.route.home) {
            let index = self.place_of_row(scope, Lane::Task);
            let tally = &mut self.ledger.rows[index].figures.tally;
            (tally.sent, tally.succeeded) = (tally.sent + count, tally.succeeded + count);
            self.ledger.chart_counts(index, at.min(self.ledger.settled_at));
        }
    }

    /// A part is called after its origin and, if that is what sets it apart, its model.
    pub(super) fn name_part(&mut self, part: ScopeId, home: ScopeId, labels: Option<Labels>) {
        let origin = &self.scopes[home];
        let mut name = origin.name.clone();
        let labels = labels.filter(|_| origin.division.as_ref().is_some_and(|it| it.is_by_model()));
        if let Some(model) = labels.and_then(|it| self.ledger.model(it.model)) {
            name.push('/');
            name.push_str(model);
        }
        self.scopes[part].name = name;
    }

    #[inline]
    fn place_of_row(&mut self, scope: ScopeId, lane: Lane) -> usize {
        self.scopes[scope].lines[lane].row.unwrap_or_else(|| self.add_row(scope, lane))
    }

    #[cold]
    fn add_row(&mut self, id: ScopeId, lane: Lane) -> usize {
        let subject = match self.pool.member(id) {
            Some(_) => Subject::Member,
            None if self.pool.scope == Some(id) => Subject::Pool,
            None => Subject::Scope,
        };
        let scope = &mut self.scopes[id];
        let index = self.ledger.find_or_add((id, scope.key), lane, subject, &scope.name);
        *scope.lines[lane].row.insert(index)
    }

    fn settle(&mut self, now: Instant) {
        let (from, now) = (self.ledger.settled_at, now.max(self.ledger.settled_at));
        self.ledger.settled_at = now;
        self.ledger.reach(now);
        let busiest = self.busiest(self.now, None);
        for index in 0..self.ledger.rows.len() {
            self.ledger.chart_counts(index, from);
            let row = &self.ledger.rows[index];
            let subject = row.figures.subject;
            let line = match subject {
                Subject::Run => busiest,
                Subject::Others => {
                    busiest.filter(|&(id, lane)| self.scopes[id].lines[lane].row == Some(index))
                }
                _ => Some((row.scope, row.lane()))
                    .filter(|_| self.scopes.get(row.scope).is_some_and(|it| it.key == row.key)),
            };
            let is_at_work = if index == RUN { !self.is_idle() } else { row.in_flight > 0 };
            let mut pace = Pace::default();
            if let Some((scope, lane)) = line.filter(|_| subject != Subject::Others) {
                pace = self.pace(scope, lane);
            }
            if pace.source.is_some() {
                self.ledger.rows[index].figures.pace = pace;
            }
            let mut hold = line.and_then(|(scope, lane)| self.hold_on(scope, lane));
            if index == RUN && is_at_work && hold.is_none() {
                hold = self.hold_on_run().map(|reason| (reason, Instant::NEVER));
            }
            let lifts_at = hold.map_or(from, |(_, until)| until.max(from).min(now));
            let held_by = hold.map(|(reason, _)| reason);
            self.ledger.add_time(index, Stretch { from, to: lifts_at, held_by, pace });
            if is_at_work {
                self.ledger
                    .add_time(index, Stretch { from: lifts_at, to: now, held_by: None, pace });
            }
        }
    }

    /// What has been in the way of the line's calls since the last step, and when that lifts
    /// without another. `None` too if it has no calls.
    fn hold_on(&self, id: ScopeId, lane: Lane) -> Option<(Obstacle, Instant)> {
        let (scope, shared) = (&self.scopes[id], &self.lanes[lane]);
        let line = &scope.lines[lane];
        let has_calls = line.waiting() + line.in_flight() > 0;
        // A member's calls wait in the pool, or have gone to other members.
        let is_wanted =
            self.pool.member(id).is_some() && shared.slots.in_use() + self.census.waiting(lane) > 0;
        if !has_calls && !is_wanted {
            return None;
        } else if self.is_paused {
            return Some((Obstacle::Paused, Instant::NEVER));
        } else if scope.gates.outage[lane].next_test(self.now).is_some() {
            return Some((Obstacle::Outage, Instant::NEVER));
        }
        match self.obstacle(self.now, id, lane)? {
            (Obstacle::Concurrency, _) if !has_calls => None,
            // A retry that rests beside calls at work is not what the others are waiting for.
            (Obstacle::Backoff, _) if line.in_flight() > 0 => None,
            // A timer that is late does not make the wait any less of one.
            (reason, _) if line.waiting() > 0 => Some((reason, Instant::NEVER)),
            hold => Some(hold),
        }
    }

    /// For when nothing holds the busiest scope. Workers may still fill the cap.
    fn hold_on_run(&self) -> Option<Obstacle> {
        match self.is_paused {
            true => Some(Obstacle::Paused),
            false => (self.free_slots(Lane::Task) == 0).then_some(Obstacle::Concurrency),
        }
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
        (Some(FailureCode::Budget | FailureCode::BadPrice), _) => Cause::Budget,
        (Some(FailureCode::TotalTimeout), _) => Cause::Timeout,
        (None, _) if has_expired => Cause::Timeout,
        _ if ending.status == Some(401) => Cause::Unauthorized,
        (_, Kind::Throttled) => Cause::Throttled,
        (_, Kind::Quota) => Cause::Quota,
        (_, Kind::Transient) => Cause::Transient,
        (_, Kind::Permanent) => Cause::Permanent,
    })
}
