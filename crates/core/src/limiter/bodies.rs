//! Requests that hold their slots while their bodies arrive.

use super::Limiter;
use crate::ids::CallId;
use crate::protocol::{Lane, Notice};
use crate::schedule::{Phase, Track};
use crate::time::{Instant, Millis};

/// Long enough for a caller that means to read a body to have begun.
const UNREAD_GRACE: Millis = 1000.0;

impl Limiter {
    pub(super) fn on_body_opened(&mut self, id: CallId) {
        if self.calls.phase(id) == Some(Phase::Draining) {
            self.stalls.on_begun(&mut self.calls, id, self.counters.serial);
        }
    }

    pub(super) fn on_body_progress(&mut self, id: CallId) {
        if self.calls.phase(id) == Some(Phase::Draining) {
            self.stalls.on_resumed(&mut self.calls, id);
            self.set_deadline(id, self.now + self.calls[id].terms.idle_timeout);
        }
    }

    pub(super) fn on_body_full(&mut self, id: CallId, is_unread: bool) {
        if self.calls.phase(id) != Some(Phase::Draining) {
            return;
        }
        self.stalls.on_stalled(&mut self.calls, id, self.now);
        if is_unread {
            self.notify(id, Notice::UnreadBody);
            self.set_deadline(id, self.now + UNREAD_GRACE);
        }
    }

    /// If requests are waiting only for slots that stalled requests hold, lets one past.
    /// Says when to look again.
    #[inline]
    pub(super) fn lend_stalled_slot(&mut self) -> Instant {
        let lane = Lane::Request;
        let stalled = self.stalls.len();
        if stalled == 0 || stalled < self.lanes[lane].slots.in_use() {
            return Instant::NEVER;
        }
        let is_listed = self.ready.first(lane, Track::Open).is_some();
        // A scope's own cap can be full of them too, and then the scope is not listed.
        if is_listed && stalled < self.cap_in_force(lane) {
            return Instant::NEVER;
        }
        match self.stalls.lend(&mut self.calls, self.now) {
            Ok(borrower) => self.place(borrower, Phase::Entitled, Instant::NEVER),
            Err(ask_at) => return ask_at,
        }
        Instant::NEVER
    }
}
