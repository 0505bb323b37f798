//! What calls have really used: it settles their ceilings, and their part of the budget.

use super::Limiter;
use crate::attempt::Cost;
use crate::content::Metering;
use crate::gate::{Admission, Used};
use crate::ids::CallId;
use crate::protocol::{FailureCode, Lane, Obstacle, UsageReport, UsageSource};
use crate::spending::{Quote, Room};
use crate::time::Instant;

impl Limiter {
    pub(super) fn on_usage(&mut self, call: Option<CallId>, report: &UsageReport) {
        self.reporter.on_usage(
            &self.providers,
            call.and_then(|id| self.calls.get(id)),
            report.added,
        );
        // A call that is gone has been charged what it was presumed to cost.
        let Some(id) = call.filter(|&id| self.calls.get(id).is_some()) else { return };
        // Half an answer says little of what the provider has produced.
        if report.source != UsageSource::CutBody {
            self.settle_ceilings(id, report);
        }
        self.settle_bill(id, report);
    }

    /// `None` if the call is outside the budget.
    #[inline]
    fn quote_of(&self, id: CallId) -> Option<Quote> {
        self.budget.limit.and_then(|_| self.calls[id].terms.quote)
    }

    #[inline]
    pub(super) fn wait_for_budget(&self, id: CallId) -> Admission {
        let terms = &self.calls[id].terms;
        match self.quote_of(id).map(|quote| self.budget.room_for(quote, terms.cost)) {
            None | Some(Room::Now) => Admission::Start,
            Some(Room::Later) => Admission::after_a_call(Obstacle::Budget, Instant::NEVER),
            Some(_) if self.budget.is_price_bad => Admission::Stop(FailureCode::BadPrice.into()),
            Some(Room::Never) => Admission::Stop(FailureCode::Budget.into()),
        }
    }

    #[inline]
    pub(super) fn open_bill(&mut self, id: CallId) {
        if let Some(quote) = self.quote_of(id) {
            let call = &mut self.calls[id];
            call.bill = Some(self.budget.reserve(quote, call.terms.cost).into());
        }
    }

    /// Ends the attempt's reservation, if no usage has. `is_billed`: the provider may have acted.
    #[inline]
    pub(super) fn close_bill(&mut self, id: CallId, is_billed: bool) {
        let call = &mut self.calls[id];
        let Some(bill) = &mut call.bill else { return };
        if self.budget.release(bill) && is_billed {
            let presumed =
                self.budget.presume(call.terms.quote.unwrap_or_default(), call.terms.cost);
            bill.presumed = presumed;
            self.charge(id, presumed);
        }
    }

    /// A reservation must not wait for a call that waits for it. A child that has a quote is taken
    /// to be what its parent's cost was for.
    pub(super) fn close_bill_for_child(&mut self, parent: CallId, child: CallId) {
        let is_quoted = self.calls[child].terms.quote.is_some_and(|it| it != Default::default());
        self.close_bill(parent, !is_quoted);
        if let Some(bill) = self.calls[parent].bill.as_mut().filter(|_| is_quoted) {
            let refund = std::mem::take(&mut bill.presumed);
            self.charge(parent, -refund);
        }
    }

    /// For an attempt whose input was rejected unread, as a pack's is for one bad item.
    pub(super) fn give_back_tokens(&mut self, id: CallId) {
        let call = &self.calls[id];
        if call.ticket.tokens > 0.0 && !call.family().is_some_and(|it| it.holds_results) {
            let (scope, lane, ticket) = (call.address().key, call.lane(), call.ticket);
            // With no cost either, so that it says nothing of how good estimates are.
            let cost = Cost::Stated { tokens: 0.0 };
            let used = Used { cost, input: 0.0, output: 0.0, is_reported: false };
            self.providers.on_usage(&mut self.calls, scope, lane, &ticket, &used);
        }
    }

    /// Of the call, and for a task of its last request.
    fn settle_ceilings(&mut self, id: CallId, report: &UsageReport) {
        let call = &self.calls[id];
        let own = (call.terms.lane, call.address().key, call.ticket, call.terms.cost);
        let is_reported = report.source == UsageSource::Caller;
        let request = call.family().and_then(|it| it.last_request).filter(|_| is_reported);
        let request = request.map(|it| (Lane::Request, it.scope, it.ticket, it.cost));
        for (lane, scope, ticket, cost) in [own].into_iter().chain(request) {
            let (input, output) = report.usage.metered(match cost {
                Cost::Request { estimate } if !is_reported => estimate.metering,
                _ => Metering::default(),
            });
            let used = Used { cost, input, output, is_reported };
            self.providers.on_usage(&mut self.calls, scope, lane, &ticket, &used);
        }
    }

    fn settle_bill(&mut self, id: CallId, &UsageReport { usage, price, source, .. }: &UsageReport) {
        let call = &mut self.calls[id];
        let (quote, cost) = (call.terms.quote.unwrap_or_default(), call.terms.cost);
        let Some(price) = price else { return };
        if price.is_nan() {
            self.budget.is_price_bad = true;
            return;
        }
        let bill = call.bill.get_or_insert_default();
        self.budget.release(bill);
        bill.presumed = 0.0;
        let amount = match source {
            UsageSource::Body => price,
            UsageSource::CutBody => price.max(self.budget.presume(quote, cost)),
            // It stands for all that the attempt has spent.
            UsageSource::Caller => price - bill.charged,
        };
        // A task whose requests reserve for themselves need not.
        if source != UsageSource::CutBody && !self.calls[id].has_made_requests() {
            self.budget.learn(quote, cost, &usage, price);
        }
        self.charge(id, amount);
    }

    fn charge(&mut self, id: CallId, amount: f64) {
        self.budget.spent += amount;
        self.reporter.on_spent(&self.providers, &self.calls[id], amount);
        let mut next = Some(id);
        while let Some(id) = next {
            self.calls[id].bill.get_or_insert_default().charged += amount;
            next = self.calls.parent_of(id);
        }
    }
}
