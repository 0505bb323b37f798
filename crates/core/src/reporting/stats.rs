//! What the limiter is doing, and what is in its way.

use super::{Reporter, Scene};
use crate::ids::{CallId, ScopeId, ScopeKey};
use crate::pace::Pace;
use crate::protocol::{AttemptCounts, Counts, Lane, Notice, Obstacle, Stats};
use crate::schedule::Scheduler;
use crate::scope::Providers;
use crate::time::Instant;

impl Reporter {
    /// The pace and the obstacle are those of the named scope, or else of the busiest.
    pub fn stats(&mut self, scene: Scene, name: Option<&str>, spent: f64) -> Stats {
        let Scene { calls, providers, .. } = scene;
        let busiest = match name.map(|name| providers.find(ScopeKey::of(name))) {
            Some(None) => None,
            among => self.busiest(scene, among.flatten()),
        };
        let obstacle = match calls.is_paused() {
            true => Some((Obstacle::Paused, Instant::NEVER)),
            false => busiest.and_then(|(scope, lane)| scene.obstacle(scope, lane)),
        };
        Stats {
            tasks: self.counts(calls, Lane::Task),
            requests: self.counts(calls, Lane::Request),
            attempts: busiest.map_or_else(Default::default, |(scope, lane)| {
                let (it, running) =
                    (providers[scope].traffic(lane), calls.line(scope, lane).slots().in_use());
                AttemptCounts {
                    running,
                    served: it.served,
                    throttled: it.refused,
                    failed: it.failed,
                }
            }),
            usage: self.usage,
            spent,
            pace: busiest.map_or(providers.own_pace(), |(scope, lane)| scene.pace(scope, lane)),
            limited_by: obstacle.map(|(reason, _)| reason),
            limited_until: obstacle.map(|(_, until)| until).filter(|&until| until < Instant::NEVER),
        }
    }

    /// Tells the call's listeners if its scope's pace has changed.
    #[inline]
    pub fn announce_pace(
        &mut self,
        calls: &mut Scheduler,
        providers: &Providers,
        id: CallId,
        now: Instant,
    ) {
        let (scope_id, lane) = (calls[id].scope(), calls[id].lane());
        let scope = &providers[scope_id];
        if scope.is_transparent(now) && self.lines[scope_id][lane].pace.is_none() {
            return;
        }
        let own = providers.own_pace();
        let (pace, configured) = (scope.pace(lane, own), scope.configured_pace(lane, own));
        let reported = &mut self.lines[scope_id][lane].pace;
        if pace.differs_from(&reported.unwrap_or(configured)) {
            *reported = Some(pace).filter(|&pace| pace != configured);
            calls.notify(id, Notice::Paced { pace });
        }
        if let Some((unit, per_minute)) = scope.overruled(lane, &configured)
            && !std::mem::replace(&mut self.has_warned_of_limits, true)
        {
            calls.notify(id, Notice::Overruled { unit, per_minute });
        }
    }

    fn counts(&self, calls: &Scheduler, lane: Lane) -> Counts {
        let totals = &self.totals[lane];
        Counts {
            running: calls.slots(lane).in_use(),
            waiting: calls.waiting(lane),
            succeeded: totals.succeeded,
            failed: totals.failed,
            retries: totals.retries,
            throttled: totals.throttled,
        }
    }
}

impl Scene<'_> {
    pub(super) fn pace(&self, scope: ScopeId, lane: Lane) -> Pace {
        self.providers.pace(scope, lane, self.providers.own_pace())
    }

    pub(super) fn obstacle(&self, id: ScopeId, lane: Lane) -> Option<(Obstacle, Instant)> {
        let (scope, now) = (&self.providers[id], self.now);
        let (line, paused_until) = (self.calls.line(id, lane), scope.paused_until());
        Some(if let Some(stop) = scope.stop(now) {
            (stop.code.obstacle(), stop.retry_at?)
        } else if let Some(test_at) = scope
            .next_test(now, lane)
            .filter(|_| line.wait().is_none() && self.providers.is_member(id))
        {
            (Obstacle::Outage, test_at)
        } else if now < paused_until {
            (Obstacle::Throttled, paused_until)
        } else if let Some(wait) = line.wait().or(self.calls.lane_wait(lane)) {
            (wait.reason, if wait.is_for_call { Instant::NEVER } else { wait.until })
        } else if line.lacks_budget() {
            (Obstacle::Budget, Instant::NEVER)
        } else if self.calls.free_slots(lane) == 0 {
            (Obstacle::Concurrency, Instant::NEVER)
        } else if line.resting() > 0 {
            (Obstacle::Backoff, self.calls.next_deadline())
        } else {
            return None;
        })
    }
}
