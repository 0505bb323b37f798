//! Where calls meet [`Spending`](crate::spending::Spending), and where what they have really used
//! settles their ceilings.

use super::Limiter;
use crate::attempt::Cost;
use crate::content::Metering;
use crate::gate::Used;
use crate::ids::CallId;
use crate::protocol::{FailureCode, Lane, Notice, UsageReport, UsageSource};
use crate::schedule::{Phase, Reason};
use crate::spending::{Close, Quote, Quoted, Room};
use crate::time::Instant;

impl Limiter {
    pub(super) fn on_usage(&mut self, call: Option<CallId>, report: &UsageReport) {
        self.reporter.on_usage(
            &self.providers,
            call.and_then(|id| self.calls.get(id)),
            report.added,
        );
        let Some(id) = call.filter(|&id| self.calls.get(id).is_some()) else { return };
        // Half an answer says little of what the provider has produced.
        if report.source != UsageSource::CutBody {
            self.settle_ceilings(id, report);
        }
        if report.source != UsageSource::Caller {
            self.calls.on_usage_stated(id);
        }
    }

    pub(super) fn on_quote(&mut self, id: CallId, quote: Quote) {
        let Some(call) = self.calls.get(id) else { return };
        let (cost, is_request) = (call.terms.cost, call.lane() == Lane::Request);
        let (scope, series) = (call.terms.home.key.bits(), self.calls.long_batch_of(id));
        self.spending.on_quote(id, quote, Quoted { cost, is_request, scope, series });
    }

    /// Moves or ends a call that its budgets have no room for, and says if it did.
    #[inline]
    pub(super) fn lacks_budget(&mut self, id: CallId) -> bool {
        match self.spending.ask(id, self.calls[id].terms.priority, self.now) {
            Room::Now => return false,
            Room::Later => self.calls.place(id, Phase::Resting(Reason::Budget), Instant::NEVER),
            Room::Never => self.fail(id, FailureCode::Budget.into()),
            Room::Uncountable => self.fail(id, FailureCode::Uncountable.into()),
            Room::Unknown => self.fail(id, FailureCode::BadPrice.into()),
        }
        true
    }

    #[inline]
    pub(super) fn recall_for_budget(&mut self) {
        for id in self.spending.ready(self.now) {
            if self.calls.phase(id) == Some(Phase::Resting(Reason::Budget)) {
                self.enqueue(id);
            }
        }
    }

    /// `close` is unset for an attempt that has come to its own end.
    #[inline]
    pub(super) fn close_bill(&mut self, id: CallId, close: Option<Close>) {
        let own =
            if self.calls[id].progress.has_succeeded { Close::Succeeded } else { Close::Failed };
        self.spending.close(id, close.unwrap_or(own));
        self.tell_balances();
    }

    #[inline]
    pub(super) fn tell_balances(&mut self) {
        while let Some(news) = self.spending.poll_news() {
            self.calls.notify(news.call, Notice::Balance { balance: news.balance });
            self.reporter.on_spent(&self.providers, &self.calls[news.call], news.own_charge);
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

    /// Of the call, and for a task of its last request, if that stated no usage.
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
}
