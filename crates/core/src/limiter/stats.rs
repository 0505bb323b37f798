//! What the limiter is doing, and what is in its way.

use super::alarms::next_due;
use super::scope::Scope;
use super::{Fault, Lane, Limiter, Limits};
use crate::classify::Unit;
use crate::pace::{Pace, Source};
use crate::time::{Instant, MINUTE, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Concurrency,
    Paused,
    Throttled,
    Pace,
    Backoff,
    RequestsPerSecond,
    RequestsPerMinute,
    TokensPerMinute,
    Quota,
    Store,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LaneStats {
    /// Slots in use, including those of attempts that ignore their signal.
    pub running: u32,
    pub waiting: u32,
    pub succeeded: u64,
    pub failed: u64,
    pub retries: u64,
    pub throttled: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stats {
    pub lanes: [LaneStats; 2],
    pub pace: Pace,
    /// Until [`Instant::NEVER`] when no time is known.
    pub obstacle: Option<(Obstacle, Instant)>,
}

impl Limiter {
    /// The pace and the obstacle are those of the named scope, or else of the busiest.
    pub fn stats(&self, now: Instant, scope: Option<&str>) -> Stats {
        let mut busiest: Option<(u32, &Scope)> = None;
        let named = scope.map(|name| [Lane::Task, Lane::Request].map(|l| Scope::key(l, name)));
        // A task that is waiting for its request tells less than the request does.
        let weight = |scope: &Scope| {
            let is_held_up = scope.waiting() > 0 || scope.stop(now).is_some();
            (is_held_up, scope.lane == Lane::Request, scope.calls, scope.used_at)
        };
        for (id, scope) in self.scopes.iter() {
            if named.is_none_or(|keys| keys.contains(&scope.twin))
                && busiest.is_none_or(|(_, other)| weight(scope) > weight(other))
            {
                busiest = Some((id, scope));
            }
        }
        let obstacle = busiest.and_then(|(id, _)| self.obstacle(now, id));
        let configured = self.limits.pace();
        Stats {
            lanes: self.lanes.each_ref().map(|lane| LaneStats {
                running: lane.in_use,
                waiting: lane.waiting,
                succeeded: lane.succeeded,
                failed: lane.failed,
                retries: lane.retries,
                throttled: lane.throttled,
            }),
            pace: busiest.map_or(configured, |(_, scope)| scope.pacer.tighten(configured)),
            obstacle: if self.paused { Some((Obstacle::Paused, Instant::NEVER)) } else { obstacle },
        }
    }

    /// Whether a new limiter with the same limits would decide as this one does.
    pub fn is_blank(&self) -> bool {
        self.calls.len() == 0
            && self.budget.is_whole(self.now)
            && !self.lanes.iter().any(|lane| lane.ceilings.any())
            && self.scopes.iter().all(|(_, scope)| scope.is_unlimited(self.now))
    }

    fn obstacle(&self, now: Instant, id: u32) -> Option<(Obstacle, Instant)> {
        let scope = &self.scopes[id];
        let lane = &self.lanes[scope.lane as usize];
        let paused_until = scope.pacer.paused_until();
        Some(match scope.stop(now) {
            Some(Fault::Quota { retry_at }) => (Obstacle::Quota, retry_at),
            Some(Fault::WaitTooLong { retry_at }) => (Obstacle::Throttled, retry_at),
            _ if now < paused_until => (Obstacle::Throttled, paused_until),
            _ if scope.next().is_some() && lane.ready.rank(id).is_none() => {
                let alarm = self.scope_alarms.rank(id).filter(|_| !scope.pacer.is_full());
                (Obstacle::Pace, alarm.map_or(Instant::NEVER, |rank| Instant(rank.0)))
            }
            // The time is only that of the next try.
            _ if matches!(lane.obstacle, Some((Obstacle::Store, _))) => {
                (Obstacle::Store, Instant::NEVER)
            }
            _ if lane.obstacle.is_some() => lane.obstacle?,
            _ if lane.in_use >= self.limits.concurrency => (Obstacle::Concurrency, Instant::NEVER),
            _ if scope.backing_off.len() > 0 => (Obstacle::Backoff, next_due(&self.alarms)),
            _ => return None,
        })
    }
}

impl Limits {
    /// The pace that the ceilings allow.
    pub(super) fn pace(&self) -> Pace {
        let mut pace = Pace::default();
        for (unit, ceiling, per) in [
            (Unit::Requests, self.requests_per_second, SECOND),
            (Unit::Requests, self.requests_per_minute, MINUTE),
            (Unit::Tokens, self.tokens_per_minute, MINUTE),
        ] {
            pace.limit(unit, ceiling, per, Source::Options);
        }
        pace
    }
}

impl Scope {
    fn waiting(&self) -> u32 {
        self.queue.len() + self.spared.len() + self.backing_off.len()
    }
}
