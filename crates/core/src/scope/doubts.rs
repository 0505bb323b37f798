//! Answers that may not be what they seem: a success whose body is still arriving, and a page that
//! forbids a call. Each is taken at its word until the scope has shown otherwise.

use super::{Answer, Providers};
use crate::classify::{Caveat, Signal, Verdict};
use crate::schedule::Call;
use crate::time::Instant;

/// A site that forbids everything is not one that has begun to block us.
const SERVED_BEFORE_BLOCK: u64 = 20;

#[derive(Debug, Default)]
pub struct Doubts {
    /// When a body last failed, until one that was asked for since has arrived whole.
    body_failed_at: Option<Instant>,
    /// During a run of pages that forbid calls, how many calls had been served before it.
    served_before_pages: Option<u64>,
}

impl Providers {
    /// Whether a request's success has to wait for the end of its body before its scope hears of
    /// it. Otherwise each first word would end an outage in which every stream breaks.
    pub fn withholds(&self, call: &Call, answer: &Answer) -> bool {
        let doubts = &self.doubts[call.scope()][call.lane()];
        doubts.body_failed_at.is_some() && answer.verdict == Verdict::SUCCESS
    }

    /// The body of a request that had succeeded has failed, through its provider's fault. That is
    /// observed next, even if the success has been already.
    pub fn on_body_failed(&mut self, call: &mut Call) {
        self.doubts[call.scope()][call.lane()].body_failed_at = Some(self.now);
        if call.visit.withheld.is_none() {
            let traffic = &mut self.scopes[call.scope()].traffic[call.lane()];
            traffic.served = traffic.served.saturating_sub(1);
            // The time that its body took is no sign of a queue at the provider.
            call.visit.withheld = Some(0.0);
        }
    }

    /// A body whose success was withheld has arrived.
    pub fn on_body_whole(&mut self, call: &Call) {
        let doubts = &mut self.doubts[call.scope()][call.lane()];
        doubts.body_failed_at.take_if(|failed_at| call.ticket.sent_at >= *failed_at);
    }

    /// One page after another that forbids a call, where many were served before, is a firewall's.
    pub fn is_blocked(&mut self, call: &Call, verdict: &Verdict) -> bool {
        let traffic = &self.scopes[call.scope()].traffic[call.lane()];
        let before = &mut self.doubts[call.scope()][call.lane()].served_before_pages;
        let is_page = verdict.caveat == Some(Caveat::BlockPage);
        let is_blocked = is_page && before.is_some_and(|served| served >= SERVED_BEFORE_BLOCK);
        if is_page {
            before.get_or_insert(traffic.served);
        } else if verdict.signal == Signal::Served {
            *before = None;
        }
        is_blocked
    }
}
