//! What a failure costs, and so when the next call may go.

use super::*;
use crate::time::before_rounding;

/// Failures that noise would seldom bring hold every call until they have been weighed.
const SELDOM: f32 = 0.002;
/// A pause in which fewer calls than this would have gone is little loss.
const FEW_CALLS: f64 = 3.0;
/// The time that the rate of calls is measured over.
const LATELY: Millis = 2.0 * SECOND;
/// However fast calls go, a failed one is no worse than the time that so many take.
const MOST_CALLS_PER_PRICE: f64 = 25.0;
/// A peer may be late for its turn, so each call that is not yet seen counts for this many.
const UNSEEN: f64 = 1.15;

impl Inquiry {
    /// When a call may go, if it has to wait until `from` anyway.
    /// It needs room for so many `spare` calls too.
    pub fn opens_at(
        &mut self,
        now: Instant,
        from: Instant,
        size: f32,
        in_flight: u32,
        spare: u32,
    ) -> Instant {
        let (from, others, unseen) = self.peers.as_ref().map_or((from, 0, 0), |peers| {
            (from.max(peers.gathered_at), peers.in_flight(now, in_flight), peers.unseen(now))
        });
        let due = self.settle(now).max(from);
        if self.has_news() {
            self.credit.rest(now);
            self.held_until = Instant::NEVER;
            return due;
        }
        self.held_until = self.held_until.min(now);
        if let Some(peers) = self.peers.as_ref().filter(|_| unseen > 0) {
            let since = peers.heard_until.max(self.held_until).max(from);
            if since != std::mem::replace(&mut self.log.unseen_since, since) {
                self.plan = None;
            }
        }
        let next = (size, in_flight + others, unseen + spare);
        let plan = self.plan.filter(|&(call, at)| call == next && now < at && from <= at);
        let at = plan.map_or_else(|| self.plan_for(now, from, next), |(_, at)| at);
        self.plan = Some((next, at));
        if at > now { at.min(due) } else { at }
    }

    /// Charges the credit for a failure, as far as waiting would have avoided it.
    pub(super) fn pay_for(
        &mut self,
        sent: Sent,
        signal: Signal,
        hint: Option<Millis>,
        avoidable: f64,
    ) {
        if signal == Signal::Refused {
            // A hint that is always the same says nothing of when the provider opens.
            let is_constant = hint == self.last_hint.0 && sent.at > self.last_hint.1;
            let needed = |hint| if is_constant { 0.0 } else { before_rounding(hint) };
            let doubt = hint.map_or(0.0, |hint| hint - needed(hint) + self.slowest);
            let least = self.least_lost_pause(sent.at);
            self.last_hint = (hint, sent.at + hint.unwrap_or(0.0));
            let calls = self.rate(sent.at) * doubt;
            self.lost_pause = (doubt * calls / (calls + FEW_CALLS)).max(least);
        }
        let pause = if signal == Signal::Refused { self.lost_pause } else { 0.0 };
        // What was saved up to wait behind a peer's test is not left over for the next.
        let is_peers_test =
            sent.from != OWN && signal != Signal::Refused && sent.at > self.served_at;
        let share = if is_peers_test { 2.0 * avoidable } else { avoidable };
        self.credit.charge(self.price(sent.at) + pause, share);
    }

    fn plan_for(
        &mut self,
        now: Instant,
        from: Instant,
        (size, in_flight, unseen): Next,
    ) -> Instant {
        // Calls that are still out may as well have failed, for all that they say of an outage.
        let tested_at = self.unsettled.back().map_or(Instant::LONG_AGO, |it| it.sent.at);
        let (all, beside) = (self.unsettled.len(), (in_flight, in_flight));
        let next = Call {
            at: now,
            size: self.size(size),
            beside,
            after: (all, all),
            unseen: f64::from(unseen) * UNSEEN,
        };
        // Calls that are refused together draw one pause between them. An outage draws none.
        let staked: Millis = self.unsettled.iter().map(|it| it.stake).sum();
        let pause = if self.belief.is_failing_unrefused() { 0.0 } else { self.lost_pause };
        let price = self.price(now) + (pause - staked).max(0.0);
        // The peers that are ahead test an outage first, and their tests have to be paid for too.
        let is_failing = self.belief.began_failing_after(self.served_at);
        let price = price * if is_failing { 1.0 + next.unseen } else { 1.0 };
        let forecast = |at| self.belief.forecast(&self.log, &Call { at, ..next }, tested_at);
        self.credit.opens_at(now, from, price, forecast)
    }

    /// Whether failures that have yet to be weighed are likely to change the belief.
    fn has_news(&self) -> bool {
        let unproven = self.unsettled.iter().rev().take_while(|it| it.sent.at >= self.served_at);
        let failures = unproven.filter(|it| it.is_failed());
        failures.map(|_| self.belief.noise()).product::<f32>() < SELDOM
    }

    fn price(&self, now: Instant) -> Millis {
        // Until any call has been served, a mistake of our own is as likely as an outage.
        let is_unknown = self.log.past(Meter::Calls, 0, 0.0).total() == 0.0;
        (PRICE * if is_unknown { 2.0 } else { 1.0 }).min(MOST_CALLS_PER_PRICE / self.rate(now))
    }

    /// Under a limit, tests need not be so frequent, and should be far less so than calls.
    fn least_lost_pause(&self, now: Instant) -> Millis {
        if self.belief.limit().is_none() && f64::from(self.noise()) < LEAST_AVOIDABLE {
            return PRICE / 2.0;
        }
        let since = self.log.past(Meter::Calls, 0, 0.0).time_of_last(FEW_CALLS).unwrap_or(now);
        ((now - since) / FEW_CALLS / 3.0).clamp(PRICE, 20.0 * PRICE)
    }

    /// Calls served in each millisecond, of late.
    fn rate(&self, now: Instant) -> f64 {
        // A late refusal may be struck out before its own call is counted.
        (self.log.past(Meter::Calls, 0, 0.0).since(now - LATELY) / LATELY).max(0.0)
    }
}
