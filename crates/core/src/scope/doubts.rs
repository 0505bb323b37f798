//! Answers that may not be what they seem: a success whose body is still arriving, a page that
//! forbids a call, and a 401 after a wait. What the scope has shown lately decides each.

use super::{Answer, Providers};
use crate::classify::{Caveat, Signal, Verdict};
use crate::schedule::Call;
use crate::time::Instant;

/// A site that forbids everything is not one that has begun to block us.
const SERVED_BEFORE_BLOCK: u64 = 20;
/// Times the cap: each worker may have had a few requests waiting when its token expired.
const MOST_EXCUSED: u32 = 2;

#[derive(Debug, Default)]
pub struct Doubts {
    /// When a body last failed, until one that was asked for since has arrived whole.
    body_failed_at: Option<Instant>,
    /// During a run of pages that forbid calls, how many calls had been served before it.
    served_before_pages: Option<u64>,
    /// The 401s that have been put down to a wait, and how many calls had been served by then.
    excused: (u32, u64),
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

    /// Whether a request's 401 is to say nothing of its scope. Holding the scope for one that came
    /// of a wait would only make the next requests stale too. There is no excuse for a key that has
    /// never worked, or that has been turned away fresh since it last did.
    pub fn excuses(&mut self, call: &Call, was_held: bool) -> bool {
        let served = self.scopes[call.scope()].traffic[call.lane()].served;
        let (count, since) = &mut self.doubts[call.scope()][call.lane()].excused;
        if std::mem::replace(since, served) != served {
            *count = 0;
        }
        *count = if was_held { count.saturating_add(1) } else { u32::MAX };
        served > 0 && *count < u32::MAX && count.div_ceil(MOST_EXCUSED) <= self.limits.concurrency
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
