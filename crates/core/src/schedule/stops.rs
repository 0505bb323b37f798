//! Whether a scope's stop is the end of a batch.
//!
//! Which scope an item needs shows only when its worker makes a request, and a request to a stopped
//! scope is turned away unsent. So the batch goes on, and gives up only once so many items in a row
//! have met a stop that running more would do harm.

use super::family::SLOW;
use crate::attempt::{Ticket, precedes};
use crate::ids::ScopeKey;
use crate::protocol::{Handoff, InBatch};
use crate::time::{Instant, Millis};

/// How many items may meet a stop in a row: if all may need one scope, and if some are known not to.
type Patience = [f64; 2];
const IF_PAID: Patience = [12.0, 256.0];
const IF_SLOW: Patience = [64.0, f64::INFINITY];
const IF_FREE: Patience = [10_000.0, f64::INFINITY];
/// A lazy source may never end.
const IF_LAZY: Patience = [10_000.0, 100_000.0];

#[derive(Debug, Default)]
pub struct Stops {
    /// The number of the limiter's next start when an item first met a stop.
    first_stop: Option<u32>,
    /// The scope that an item has last ended in, and whether any has shown that they differ.
    scope: Option<ScopeKey>,
    is_varied: bool,
    /// Since an item was last served: the share of its patience that is spent, and when one last ended.
    spent: f64,
    last_at: Option<Instant>,
    is_paying: bool,
}

/// An item that has ended.
pub struct Item<'a> {
    pub end: &'a Handoff,
    /// Of its last start.
    pub ticket: Ticket,
    pub now: Instant,
    /// The number of the limiter's next start.
    pub next: u32,
}

impl Stops {
    /// Items are being paid for in vain, so they should go one at a time.
    pub fn is_wary(&self) -> bool {
        self.is_paying && !self.is_varied
    }

    /// It may come to giving up, which should go by items from all over the batch.
    pub fn wants_sample(&self) -> bool {
        self.spent >= 1.0 / IF_SLOW[0]
    }

    /// For an item whose request met a scope's stop.
    pub fn on_stopped(&mut self, item: &Item, is_lazy: bool, max_wait: Millis) -> InBatch {
        self.note_scope(item);
        self.is_paying |= item.end.was_served;
        if !self.is_after_stop(item) {
            self.first_stop.get_or_insert(item.next);
            return InBatch::GoesOn;
        }
        let patience = match item.end.was_served {
            true => IF_PAID,
            false if is_lazy => IF_LAZY,
            false if item.now - item.ticket.sent_at >= SLOW => IF_SLOW,
            false => IF_FREE,
        };
        // Items that come slowly wear it out within `max_wait`, but one long silence is not many items.
        let gap = self.last_at.replace(item.now).map_or(0.0, |last| item.now - last);
        let by_time = if self.is_varied { 0.0 } else { (gap / max_wait).min(1.0 / IF_PAID[0]) };
        self.spent += by_time.max(1.0 / patience[usize::from(self.is_varied)]);
        if self.spent >= 1.0 {
            InBatch::Stops
        } else if item.end.was_sent {
            InBatch::GoesOn
        } else {
            InBatch::Skipped
        }
    }

    /// For an item that ended with no stop.
    pub fn on_served(&mut self, item: &Item) {
        self.note_scope(item);
        // Calls that were under way when their scope stopped are still served.
        if !self.is_after_stop(item) {
            return;
        }
        self.is_paying = false;
        // One that made no request, as with a cached item, says nothing of the others.
        if item.end.request.is_some() {
            (self.is_varied, self.spent, self.last_at) = (true, 0.0, None);
        }
    }

    fn is_after_stop(&self, item: &Item) -> bool {
        self.first_stop.is_some_and(|first| !precedes(item.ticket.number, first))
    }

    fn note_scope(&mut self, item: &Item) {
        if let Some(scope) = item.end.request {
            self.is_varied |= self.scope.replace(scope).is_some_and(|last| last != scope);
        }
    }
}
