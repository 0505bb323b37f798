//! What the limiter is doing, and what is in its way.

use super::Limiter;
use crate::gate::{Ceilings, Gate};
use crate::ids::{CallId, ScopeId, ScopeKey};
use crate::pace::Pace;
use crate::protocol::{AttemptCounts, Counts, Lane, Notice, Obstacle, Stats};
use crate::time::Instant;

impl Limiter {
    /// The pace and the obstacle are those of the named scope, or else of the busiest.
    pub fn stats(&mut self, now: Instant, name: Option<&str>) -> Stats {
        let busiest = match name {
            Some(name) => {
                self.scopes.find(ScopeKey::of(name)).and_then(|id| self.busiest(now, Some(id)))
            }
            None => self.busiest(now, None),
        };
        let obstacle = match self.is_paused {
            true => Some((Obstacle::Paused, Instant::NEVER)),
            false => busiest.and_then(|(scope, lane)| self.obstacle(now, scope, lane)),
        };
        Stats {
            tasks: self.counts(Lane::Task),
            requests: self.counts(Lane::Request),
            attempts: busiest.map_or_else(Default::default, |(scope, lane)| {
                let line = &self.scopes[scope].lines[lane];
                let (running, served, throttled) = (line.slots.in_use(), line.served, line.refused);
                AttemptCounts { running, served, throttled, failed: line.failed }
            }),
            usage: self.counters.usage,
            spent: self.budget.spent,
            pace: busiest.map_or(self.own_pace(), |(scope, lane)| self.pace(scope, lane)),
            limited_by: obstacle.map(|(reason, _)| reason),
            limited_until: obstacle.map(|(_, until)| until).filter(|&until| until < Instant::NEVER),
        }
    }

    /// Whether a new limiter with the same limits would decide as this one does.
    pub fn is_blank(&self) -> bool {
        self.calls.len() == 0
            && self.budget.limit.is_none()
            && self.pool.members.is_empty()
            && self.lanes.0.iter().all(|lane| lane.ceilings.is_transparent(self.now))
            && self.scopes.iter().all(|(_, scope)| {
                scope.gates.is_transparent(self.now) && scope.retry_budget.is_whole(self.now)
            })
    }

    /// Tells the call's listeners if its scope's pace has changed.
    pub(super) fn announce_pace(&mut self, id: CallId) {
        let (scope_id, lane) = (self.calls[id].scope, self.calls[id].terms.lane);
        let (pace, mut configured) = (self.pace(scope_id, lane), self.own_pace());
        let scope = &mut self.scopes[scope_id];
        scope.gates.cap.tighten(lane, &mut configured);
        scope.gates.ceilings.tighten(lane, &mut configured);
        let overruled = scope.gates.pace[lane].pacer.overruled(&configured);
        let reported = &mut scope.lines[lane].reported_pace;
        if pace.differs_from(&reported.unwrap_or(configured)) {
            *reported = Some(pace).filter(|&pace| pace != configured);
            self.notify(id, Notice::Paced { pace });
        }
        if let Some((unit, per_minute)) = overruled.filter(|_| !self.counters.has_warned_of_limits)
        {
            self.counters.has_warned_of_limits = true;
            self.notify(id, Notice::Overruled { unit, per_minute });
        }
    }

    fn own_pace(&self) -> Pace {
        let mut pace = Pace::default();
        Ceilings::tighten_to(&self.limits.rates, &mut pace);
        pace
    }

    pub(super) fn pace(&self, scope: ScopeId, lane: Lane) -> Pace {
        let mut pace = self.own_pace();
        self.tighten(scope, lane, &mut pace);
        pace
    }

    fn counts(&self, lane: Lane) -> Counts {
        let totals = &self.lanes[lane].totals;
        Counts {
            running: self.lanes[lane].slots.in_use(),
            waiting: self.census.waiting(lane),
            succeeded: totals.succeeded,
            failed: totals.failed,
            retries: totals.retries,
            throttled: totals.throttled,
        }
    }

    pub(super) fn obstacle(
        &self,
        now: Instant,
        id: ScopeId,
        lane: Lane,
    ) -> Option<(Obstacle, Instant)> {
        let (scope, shared) = (&self.scopes[id], &self.lanes[lane]);
        let (line, paused_until) = (&scope.lines[lane], scope.gates.pause.until());
        Some(if let Some(stop) = scope.stop(now) {
            (stop.code.obstacle(), stop.retry_at?)
        } else if let Some(test_at) = scope.gates.outage[lane]
            .next_test(now)
            .filter(|_| line.wait.is_none() && self.pool.member(id).is_some())
        {
            (Obstacle::Outage, test_at)
        } else if now < paused_until {
            (Obstacle::Throttled, paused_until)
        } else if let Some(wait) = line.wait.or(shared.wait) {
            (wait.reason, if wait.is_for_call { Instant::NEVER } else { wait.until })
        } else if self.free_slots(lane) == 0 {
            (Obstacle::Concurrency, Instant::NEVER)
        } else if line.backing_off.len() > 0 {
            (Obstacle::Backoff, self.deadlines.next_due())
        } else {
            return None;
        })
    }
}
