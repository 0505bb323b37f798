//! When a call that has just been queued can expect to start.

use super::Overload;
use crate::attempt::Cost;
use crate::ids::CallId;
use crate::pace::Pace;
use crate::protocol::{Lane, Obstacle};
use crate::schedule::Scheduler;
use crate::scope::Providers;
use crate::time::{Instant, Millis, SECOND};

impl Overload {
    /// The start of the `nth` of the calls that come with `id`. It is the earliest that the limits
    /// allow, so that nothing is refused on a guess, unless a measured `gap` makes it later.
    pub(super) fn start_of(
        &self,
        calls: &Scheduler,
        providers: &mut Providers,
        id: CallId,
        nth: u32,
        gap: Millis,
    ) -> Instant {
        let call = &calls[id];
        let ahead = calls.line(call.scope(), call.lane()).queue().ahead_of(call, nth);
        // A sum of so many gaps strays from its mean by about the root of their number.
        self.start_after(calls, providers, id, ahead).max(self.now + (ahead + ahead.sqrt()) * gap)
    }

    /// When the tasks that have begun, and the one whose first request is `id`, could all be done.
    /// A window that lets them all begin may not let them all finish.
    pub(super) fn end_of_begun_work(
        &self,
        calls: &Scheduler,
        providers: &mut Providers,
        id: CallId,
        work: Millis,
    ) -> Instant {
        let service = &self.services[calls[id].scope()][Lane::Request];
        // A task that is held up on its way has, on average, half of its `work` left.
        let (requests, time) =
            (service.requests_to_come(), service.slot_time.high().max(work / 2.0));
        requests.map_or(self.now, |requests| {
            self.start_after(calls, providers, id, requests.ceil() - 1.0) + time
        })
    }

    /// The earliest that the limits let the call start, with so many `ahead` of it.
    fn start_after(
        &self,
        calls: &Scheduler,
        providers: &mut Providers,
        id: CallId,
        ahead: f64,
    ) -> Instant {
        let (call, now) = (&calls[id], self.now);
        let (scope, lane, in_use) = (call.scope(), call.lane(), slots_beside(calls, id));
        let (line, pace) = (calls.line(scope, lane), providers.pace(scope, lane, Pace::default()));
        let is_at_rest = in_use == 0;

        let mut opens_at = now.max(providers[scope].paused_until());
        let mut at = now;
        for wait in
            [line.wait(), calls.lane_wait(lane)].into_iter().flatten().filter(|it| !it.is_for_call)
        {
            // Running calls give back the tokens that they turn out not to need.
            if wait.reason != Obstacle::TokensPerMinute || is_at_rest {
                opens_at = opens_at.max(wait.until);
            }
            // A provider's rate says little while there is some of its allowance in hand.
            let rate = match wait.reason {
                _ if call.terms.is_pooled => pace.requests_per_second,
                Obstacle::Pace | Obstacle::Throttled => providers[scope].provider_rate(lane),
                _ => None,
            };
            if let Some(rate) = rate {
                at = opens_at + ahead * SECOND / rate;
            }
        }

        let next = line.queue().first().map_or(call, |it| &calls[it]);
        let tokens = match (call.terms.cost, next.terms.cost) {
            (Cost::Stated { tokens }, Cost::Stated { tokens: other }) => tokens.min(other),
            _ => 0.0,
        };
        at = at.max(providers.has_room_for(scope, lane, ahead + 1.0, tokens));

        let cap = pace.concurrency.unwrap_or(f64::MAX).min(self.cap.into()).max(1.0);
        let service = &self.services[scope][lane];
        let round = (service.slot_time.mean - service.slot_time.deviation).max(0.0);
        if f64::from(in_use) >= cap {
            opens_at = opens_at.max(service.busy_since + round);
        }
        at.max(opens_at + (ahead / cap).floor() * round)
    }
}

/// The slots in use in the call's scope. Those of a pool's calls are counted by its members.
#[inline]
pub fn slots_beside(calls: &Scheduler, id: CallId) -> u32 {
    let call = &calls[id];
    match call.terms.is_pooled {
        true => calls.slots(call.lane()).in_use(),
        false => calls.line(call.scope(), call.lane()).slots().in_use(),
    }
}
