//! Requests that hold their slots while their bodies arrive.

use super::call::Phase;
use super::{CallId, Command, Limiter, Notice};
use crate::time::Millis;

/// Long enough for a caller that means to read a body to have begun.
const UNREAD_GRACE: Millis = 1000.0;

impl Limiter {
    pub(super) fn on_progress(&mut self, id: CallId) {
        if self.calls.phase(id) == Some(Phase::Lingering) {
            self.set_full(id, false);
            self.set_deadline(id, self.now + self.calls[id].terms.idle_timeout);
        }
    }

    pub(super) fn on_full(&mut self, id: CallId, is_unread: bool) {
        if self.calls.phase(id) != Some(Phase::Lingering) {
            return;
        }
        self.set_full(id, true);
        if is_unread {
            self.command(Command::Notice(id, Notice::UnreadBody));
            self.set_deadline(id, self.now + UNREAD_GRACE);
        }
    }

    pub(super) fn set_full(&mut self, id: CallId, is_full: bool) {
        let was_full = std::mem::replace(&mut self.calls[id].has_full_body, is_full);
        self.full_bodies = self.full_bodies + u32::from(is_full) - u32::from(was_full);
    }
}
