//! Requests that hold their slots while their bodies arrive, and standing streams, which do not.

use super::Scheduler;
use super::{Phase, Track};
use crate::ids::CallId;
use crate::protocol::{Lane, Notice};
use crate::time::{Instant, Millis};

/// Long enough for a caller that means to read a body to have begun.
const UNREAD_GRACE: Millis = 1000.0;

impl Scheduler {
    /// A request's head is in its caller's hands, for a `verdict`.
    pub fn on_judging(&mut self, id: CallId) {
        if self.calls[id].lane() == Lane::Request {
            self.stalls.on_begun(&mut self.calls, id, self.serial);
            self.stalls.on_stalled(&mut self.calls, id, self.now);
        }
    }

    pub fn on_judged(&mut self, id: CallId) {
        if !self.calls[id].terms.may_call_back {
            self.stalls.on_reading_ended(&mut self.calls, id);
        }
    }

    pub fn on_body_opened(&mut self, id: CallId) {
        if self.drains_in_slot(id) {
            self.stalls.on_begun(&mut self.calls, id, self.serial);
        }
    }

    pub fn on_body_progress(&mut self, id: CallId) {
        if self.calls.phase(id) == Some(Phase::Running) {
            self.calls[id].visit.awaits_output = true;
            self.set_deadline(id, self.now + self.calls[id].terms.idle_timeout);
        } else if self.calls.phase(id) == Some(Phase::Draining) {
            if !self.calls[id].terms.may_call_back {
                self.stalls.on_resumed(&mut self.calls, id);
            }
            // A standing stream may have no deadline to put off.
            if self.calls[id].deadline < Instant::NEVER {
                self.set_deadline(id, self.now + self.calls[id].terms.idle_timeout);
            }
        }
    }

    pub fn on_body_full(&mut self, id: CallId, is_unread: bool) {
        if !self.drains_in_slot(id) {
            return;
        }
        self.stalls.on_stalled(&mut self.calls, id, self.now);
        if is_unread {
            self.notify(id, Notice::UnreadBody);
            self.set_deadline(id, self.now + UNREAD_GRACE);
        }
    }

    /// A standing stream is no work for its server, and may never end, so it has vacated its slot.
    /// Silence is normal for it, and only the deadlines that the user has set for a body apply.
    pub fn on_body_standing(&mut self, id: CallId, has_idle_timeout: bool) {
        let deadline = if has_idle_timeout { self.calls[id].deadline } else { Instant::NEVER };
        self.standing_streams += 1;
        self.place(id, Phase::Draining, deadline);
    }

    pub fn drains_in_slot(&self, id: CallId) -> bool {
        self.calls.get(id).is_some_and(|it| it.phase == Phase::Draining && !it.is_standing_stream())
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
