//! What the fleet had sent by the time that it began to take turns.
//!
//! Each replica has seen only its own part of that, and so takes the limit for a fraction of what
//! it is. Their counts are added up and replayed, as if one limiter had made every call.

use super::news::Refusal;
use crate::pace::Pacer;
use crate::time::Instant;

/// A replica that has made this share of the calls knows the limit better than a replay would.
const MOST_OF_THEM: f64 = 0.75;
/// No pacer remembers more.
const MOST_CALLS: f64 = 8192.0;

/// Calls that are taken to have gone evenly from one time to another.
#[derive(Clone, Copy, Debug)]
struct Run {
    calls: f64,
    first: Instant,
    last: Instant,
}

#[derive(Debug, Default)]
pub struct Census {
    /// The earlier calls, and those of the last second.
    runs: [Option<Run>; 2],
    calls: f64,
    own_calls: f64,
    refusals: Vec<(Instant, Refusal)>,
}

impl Census {
    pub fn add_calls(
        &mut self,
        calls: f64,
        (first, last): (Instant, Instant),
        is_recent: bool,
        is_own: bool,
    ) {
        self.calls += calls;
        self.own_calls += if is_own { calls } else { 0.0 };
        let run = self.runs[usize::from(is_recent)].get_or_insert(Run { calls: 0.0, first, last });
        *run =
            Run { calls: run.calls + calls, first: run.first.min(first), last: run.last.max(last) };
    }

    pub fn add_refusal(&mut self, sent_at: Instant, refusal: Refusal) {
        self.refusals.push((sent_at, refusal));
    }

    pub fn is_mostly_own(&self) -> bool {
        self.own_calls >= MOST_OF_THEM * self.calls
    }

    pub fn replay(&self, pacer: &mut Pacer) {
        pacer.start_over();
        for Run { calls, first, last } in self.runs.into_iter().flatten() {
            for left in (0..calls.min(MOST_CALLS) as u32).rev() {
                pacer.count_turn(last - (last - first) * f64::from(left) / calls);
            }
        }
        // All are sent before any is answered, so that they are one wave.
        let (first, last_sent) = (pacer.next_serial(), pacer.last_sent());
        self.refusals.iter().for_each(|&(at, _)| _ = pacer.count_turn(at));
        for (serial, &(at, refusal)) in (first..).zip(&self.refusals) {
            refusal.teach(pacer, serial, at.max(last_sent), at);
        }
    }
}
