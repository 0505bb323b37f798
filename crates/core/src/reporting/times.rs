//! Enters in the ledger where the time has gone, and reads it out.
//!
//! Nothing changes between two steps, so the time since the last is entered as the next begins,
//! under whatever was in each scope's way.

use super::{Reporter, Scene};
use crate::ids::ScopeId;
use crate::ledger::{RUN, Stretch};
use crate::pace::Pace;
use crate::protocol::{Lane, Obstacle, ReportRow, Slice, Subject};
use crate::time::{Instant, Millis};

/// A shorter time is entered with the next, so that a rush of steps costs nothing.
const SHORTEST_ENTRY: Millis = 1.0;

impl Reporter {
    /// A report begins with row 0, which brings them all up to `now`. `passed` are the successes on
    /// the fast path that the limiter has yet to hear of, with their scope.
    pub fn report(
        &mut self,
        scene: Scene,
        now: Instant,
        passed: Option<(ScopeId, u32)>,
        index: usize,
    ) -> Option<ReportRow> {
        if index == RUN && self.ledger.is_open() {
            if let Some((scope, count)) = passed {
                let count = count.max(self.ledger.passed_early);
                self.enter_passed(scene.providers, scope, count, scene.now);
                self.ledger.passed_early = count;
            }
            self.settle(scene, now);
        }
        let figures = self.ledger.rows.get(index)?.figures.clone();
        let began_at = if index == RUN { figures.began_at } else { self.ledger.began_at.0 };
        Some(ReportRow { began_at, slice_ms: self.ledger.slice_ms, ..figures })
    }

    pub fn slice(&self, row: usize, index: usize) -> Option<Slice> {
        self.ledger.rows.get(row)?.slices.get(index).copied()
    }

    /// For the start of a step at `now`, while everything is as the last one left it.
    #[inline]
    pub fn enter_time(&mut self, scene: Scene, now: Instant) {
        if self.ledger.is_open() && now - self.ledger.settled_at >= SHORTEST_ENTRY {
            self.settle(scene, now);
        }
    }

    fn settle(&mut self, scene: Scene, now: Instant) {
        let (from, now) = (self.ledger.settled_at, now.max(self.ledger.settled_at));
        self.ledger.settled_at = now;
        self.ledger.reach(now);
        let busiest = self.busiest(scene, None);
        for index in 0..self.ledger.rows.len() {
            self.ledger.chart_counts(index, from);
            let row = &self.ledger.rows[index];
            let subject = row.figures.subject;
            let line = match subject {
                Subject::Run => busiest,
                Subject::Others => {
                    busiest.filter(|&(id, lane)| self.lines[id][lane].row == Some(index))
                }
                _ => Some((row.scope, row.lane()))
                    .filter(|_| scene.providers.get(row.scope).is_some_and(|it| it.key == row.key)),
            };
            let is_at_work = if index == RUN { !scene.calls.is_idle() } else { row.in_flight > 0 };
            let mut pace = Pace::default();
            if let Some((scope, lane)) = line.filter(|_| subject != Subject::Others) {
                pace = scene.pace(scope, lane);
            }
            if pace.source.is_some() {
                self.ledger.rows[index].figures.pace = pace;
            }
            let mut hold = line.and_then(|(scope, lane)| scene.hold_on(scope, lane));
            if index == RUN && is_at_work && hold.is_none() {
                hold = scene.hold_on_run().map(|reason| (reason, Instant::NEVER));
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
}

impl Scene<'_> {
    /// What has been in the way of the line's calls since the last step, and when that lifts
    /// without another. `None` too if it has no calls.
    fn hold_on(&self, id: ScopeId, lane: Lane) -> Option<(Obstacle, Instant)> {
        let (scope, line) = (&self.providers[id], self.calls.line(id, lane));
        let has_calls = line.waiting() + scope.traffic(lane).in_flight > 0;
        // A member's calls wait in the pool, or have gone to other members.
        let is_wanted = self.providers.is_member(id)
            && self.calls.slots(lane).in_use() + self.calls.waiting(lane) > 0;
        if !has_calls && !is_wanted {
            return None;
        } else if self.calls.is_paused() {
            return Some((Obstacle::Paused, Instant::NEVER));
        } else if scope.next_test(self.now, lane).is_some() {
            return Some((Obstacle::Outage, Instant::NEVER));
        }
        match self.obstacle(id, lane)? {
            (Obstacle::Concurrency, _) if !has_calls => None,
            // A retry that rests beside calls at work is not what the others are waiting for.
            (Obstacle::Backoff, _) if scope.traffic(lane).in_flight > 0 => None,
            // A timer that is late does not make the wait any less of one.
            (reason, _) if line.waiting() > 0 => Some((reason, Instant::NEVER)),
            hold => Some(hold),
        }
    }

    /// For when nothing holds the busiest scope. Workers may still fill the cap.
    fn hold_on_run(&self) -> Option<Obstacle> {
        match self.calls.is_paused() {
            true => Some(Obstacle::Paused),
            false => (self.calls.free_slots(Lane::Task) == 0).then_some(Obstacle::Concurrency),
        }
    }
}
