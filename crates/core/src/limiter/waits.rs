//! When a call that has just been queued can expect to start.

use super::Limiter;
use crate::attempt::Cost;
use crate::ids::CallId;
use crate::pace::Pace;
use crate::protocol::{Lane, Obstacle};
use crate::time::{Instant, Millis, SECOND};

impl Limiter {
    /// The start of the `nth` of the calls that come with `id`. It is the earliest that the limits
    /// allow, so that nothing is refused on a guess, unless a measured `gap` makes it later.
    pub(super) fn start_of(&mut self, id: CallId, nth: u32, gap: Millis) -> Instant {
        let call = &self.calls[id];
        let ahead = self.scopes[call.scope].lines[call.terms.lane].queue.ahead_of(call, nth);
        // A sum of so many gaps strays from its mean by about the root of their number.
        self.start_after(id, ahead).max(self.now + (ahead + ahead.sqrt()) * gap)
    }

    /// When the tasks that have begun, and the one whose first request is `id`, could all be done.
    /// A window that lets them all begin may not let them all finish.
    pub(super) fn end_of_begun_work(&mut self, id: CallId, work: Millis) -> Instant {
        let service = &self.scopes[self.calls[id].scope].lines[Lane::Request].service;
        // A task that is held up on its way has, on average, half of its `work` left.
        let (requests, time) =
            (service.requests_to_come(), service.slot_time.high().max(work / 2.0));
        requests.map_or(self.now, |requests| self.start_after(id, requests.ceil() - 1.0) + time)
    }

    /// The slots in use in the call's scope. Those of a pool's calls are counted by its members.
    #[inline]
    pub(super) fn slots_beside(&self, id: CallId) -> u32 {
        let (call, lane) = (&self.calls[id], self.calls[id].terms.lane);
        match self.is_pooled(id) {
            true => self.lanes[lane].slots.in_use(),
            false => self.scopes[call.scope].lines[lane].slots.in_use(),
        }
    }

    /// The earliest that the limits let the call start, with so many `ahead` of it.
    fn start_after(&mut self, id: CallId, ahead: f64) -> Instant {
        let (call, now, is_pooled) = (&self.calls[id], self.now, self.is_pooled(id));
        let (lane, mut pace) = (call.terms.lane, Pace::default());
        self.tighten(call.scope, lane, &mut pace);
        let in_use = self.slots_beside(id);
        let scope = &mut self.scopes[call.scope];
        let (line, shared) = (&scope.lines[lane], &mut self.lanes[lane]);
        let is_at_rest = in_use == 0;

        let mut opens_at = now.max(scope.gates.pause.until());
        let mut at = now;
        for wait in [line.wait, shared.wait].into_iter().flatten().filter(|it| !it.is_for_call) {
            // Running calls give back the tokens that they turn out not to need.
            if wait.reason != Obstacle::TokensPerMinute || is_at_rest {
                opens_at = opens_at.max(wait.until);
            }
            // A provider's rate says little while there is some of its allowance in hand.
            let rate = match wait.reason {
                _ if is_pooled => pace.requests_per_second,
                Obstacle::Pace | Obstacle::Throttled => {
                    scope.gates.pace[lane].pacer.report(Pace::default()).requests_per_second
                }
                _ => None,
            };
            if let Some(rate) = rate {
                at = opens_at + ahead * SECOND / rate;
            }
        }

        let next = line.queue.first().map_or(call, |it| &self.calls[it]);
        let tokens = match (call.terms.cost, next.terms.cost) {
            (Cost::Stated { tokens }, Cost::Stated { tokens: other }) => tokens.min(other),
            _ => 0.0,
        };
        for ceilings in [&mut shared.ceilings, &mut scope.gates.ceilings[lane]] {
            at = at.max(ceilings.has_room_for(now, ahead + 1.0, tokens));
        }

        let cap = pace.concurrency.unwrap_or(f64::MAX).min(self.limits.concurrency.into()).max(1.0);
        let service = &line.service;
        let round = (service.slot_time.mean - service.slot_time.deviation).max(0.0);
        if f64::from(in_use) >= cap {
            opens_at = opens_at.max(service.busy_since + round);
        }
        at.max(opens_at + (ahead / cap).floor() * round)
    }
}
