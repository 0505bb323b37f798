//! A call's last attempt is not spent on finding out whether the provider will take it.
//!
//! There are four ways to save it, and their rules are all here:
//! - while a gate is testing the provider, a retry *yields* to calls that have attempts to spare;
//! - if there are none, the task that waits for it *asks for a tester*: one more worker;
//! - in a batch, a refused item's last attempt is *deferred* until the other items are done;
//! - with a store, the *fleet pauses* before it, as this replica cannot know what others have sent.

use super::Setback;
use crate::attempt::AttemptRisk;
use crate::classify::Kind;
use crate::gate::Testing;
use crate::ids::CallId;
use crate::schedule::List;
use crate::time::{MINUTE, Millis};

/// How long a retry yields, so that steady traffic cannot starve it.
const LONGEST_YIELD: Millis = MINUTE;
/// Each deferred item stays in memory, and has its batch pull another.
const MOST_DEFERRED: u32 = 1024;
/// Twice the time that a pause takes to reach every replica.
const FLEET_PAUSE: Millis = 500.0;
/// Failing to connect costs no attempt. But outside an outage, a call gives up after this many
/// tries, or as many as it has attempts.
const CONNECTIONS: u32 = 3;

/// What a call has used of its attempts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempts {
    made: u32,
    most: u32,
    /// Tries that never connected, and so are not among those made.
    unsent: u32,
    /// Of the last attempt that failed.
    pub kind: Kind,
    pub status: Option<u16>,
    pub was_unsent: bool,
    /// It has yielded, or been deferred, for as long as it may.
    pub is_out_of_patience: bool,
    has_paused_fleet: bool,
}

impl Attempts {
    pub fn at_most(most: u32) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn made(&self) -> u32 {
        self.made
    }

    #[inline]
    pub fn tries(&self) -> u32 {
        self.made + self.unsent
    }

    /// Those that are left, less the last.
    #[inline]
    pub fn spare(&self) -> u32 {
        self.most.saturating_sub(self.made + 1)
    }

    #[inline]
    pub fn on_start(&mut self) {
        self.made += 1;
    }

    pub fn on_failure(&mut self, setback: &Setback, testing: Testing) {
        (self.kind, self.status) = (setback.kind, setback.status);
        (self.is_out_of_patience, self.was_unsent) = (false, setback.is_unsent);
        if setback.is_unsent {
            self.made -= 1;
            self.unsent = if testing > Testing::Health { 1 } else { self.unsent + 1 };
        }
    }

    pub fn was_refused(&self) -> bool {
        self.kind == Kind::Throttled || self.status == Some(503)
    }

    pub fn are_left(&self) -> bool {
        self.made < self.most && self.unsent < self.most.max(CONNECTIONS)
    }

    #[inline]
    pub fn risk(&self) -> AttemptRisk {
        if self.is_on_last_retry() { AttemptRisk::Last } else { AttemptRisk::Fresh }
    }

    /// How long to let fresh calls go first. Where a limit is tested, that is only if a refusal
    /// would lose the call, or if it belongs to a batch or a task, and so has others to wait for.
    pub fn yields_for(
        &self,
        testing: Testing,
        is_one_of_many: bool,
        max_wait: Millis,
    ) -> Option<Millis> {
        let is_at_risk = self.is_on_last_retry() || (self.made > 0 && is_one_of_many);
        match testing {
            Testing::Limit if is_at_risk && !self.is_out_of_patience => {
                Some(max_wait.min(LONGEST_YIELD))
            }
            Testing::Health if self.is_on_last_retry() => Some(f64::INFINITY),
            Testing::Outage(_) if self.tries() > 0 => Some(f64::INFINITY),
            _ => None,
        }
    }

    /// Without a hint nothing says when the refusals end, so a fresh call should find out. To ask
    /// after every refusal would save more last attempts, but would double a batch's workers.
    pub fn asks_for_tester(&self, testing: Testing, is_paced: bool, has_hint: bool) -> bool {
        match testing {
            Testing::Nothing | Testing::Limit => self.is_on_last_retry() && is_paced && !has_hint,
            Testing::Health => self.is_on_last_retry(),
            Testing::Outage(_) => true,
        }
    }

    /// How long the fleet should pause before the next attempt. It does so once for each call.
    pub fn take_fleet_pause(&mut self, max_wait: Millis) -> Option<Millis> {
        (self.is_one_refusal_from_loss() && !std::mem::replace(&mut self.has_paused_fleet, true))
            .then(|| FLEET_PAUSE.min(max_wait))
    }

    fn is_on_last_retry(&self) -> bool {
        (self.made > 0 && self.made + 1 == self.most)
            || self.unsent + 1 == self.most.max(CONNECTIONS)
    }

    fn is_one_refusal_from_loss(&self) -> bool {
        self.kind == Kind::Throttled && self.is_on_last_retry()
    }
}

/// The items of one batch that wait for the rest. They are let go one at a time.
#[derive(Debug, Default)]
pub struct Deferred {
    pub calls: List,
    released: Option<CallId>,
}

impl Deferred {
    pub fn takes(&self, attempts: &Attempts) -> bool {
        attempts.is_one_refusal_from_loss() && self.calls.len() < MOST_DEFERRED
    }

    pub fn next(&self) -> Option<CallId> {
        self.calls.first().filter(|_| self.released.is_none())
    }

    pub fn release(&mut self, call: CallId) {
        self.released = Some(call);
    }

    pub fn on_finished(&mut self, call: CallId) {
        self.released.take_if(|released| *released == call);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(times: u32) -> Attempts {
        Attempts { made: times, kind: Kind::Throttled, ..Attempts::at_most(3) }
    }

    #[test]
    fn a_lone_call_yields_only_its_last_attempt_and_an_item_every_retry() {
        let yields = |in_batch| {
            [0, 1, 2].map(|n| refused(n).yields_for(Testing::Limit, in_batch, 1e9).is_some())
        };
        assert_eq!((yields(false), yields(true)), ([false, false, true], [false, true, true]));
    }

    #[test]
    fn a_call_with_one_attempt_in_all_has_nothing_to_save() {
        assert_eq!(Attempts::at_most(1).risk(), AttemptRisk::Fresh);
    }

    #[test]
    fn the_fleet_pauses_once_for_a_call() {
        let mut attempts = refused(2);
        assert_eq!([0, 1].map(|_| attempts.take_fleet_pause(1e9)), [Some(FLEET_PAUSE), None]);
    }
}
