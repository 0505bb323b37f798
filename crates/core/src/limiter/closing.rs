//! A closed limiter finishes what has begun, and takes nothing new.

use super::Limiter;
use crate::ids::CallId;

impl Limiter {
    pub(super) fn on_close(&mut self) {
        self.closed_at.get_or_insert(self.counters.serial);
        if let Some(fleet) = &mut self.fleet {
            fleet.is_closed = true;
        }
    }

    /// Whether a call that has just been submitted is no part of work from before the close.
    #[inline]
    pub(super) fn is_too_late(&self, id: CallId) -> bool {
        self.closed_at.is_some_and(|closed_at| {
            let batch = self.calls[id].terms.batch.map(|batch| &self.batches[batch]);
            self.calls.parent_of(id).is_none()
                && batch.is_none_or(|it| it.serial > closed_at && !it.is_nested)
        })
    }
}
