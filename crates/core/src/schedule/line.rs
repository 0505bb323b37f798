//! One lane's calls in one scope, and which of them is tried next.

use super::{Calls, List, Queue, SlotCount, Track};
use crate::ids::CallId;
use crate::protocol::Wait;
use crate::retry::Faring;

#[derive(Debug, Default)]
pub struct Line {
    pub(super) queue: Queue,
    pub(super) entitled: Queue,
    /// The calls that are out of the queue for a while, each with its reason.
    pub(super) resting: List,
    /// Those of them that wait for a budget.
    pub(super) lacking_budget: u32,
    /// A queued call from far ahead in its batch, which goes before the others.
    pub(super) scout: Option<CallId>,
    /// With those of the scope's guests.
    pub(super) slots: SlotCount,
    pub(super) wait: Option<Wait>,
}

/// What its scope knows that bears on the choice of a line's next call.
pub struct Outlook<'a> {
    pub faring: &'a Faring,
    /// Set while calls go one at a time to test an outage. It grows by one with each.
    pub test: Option<u32>,
}

impl Line {
    /// Who is first on a track.
    #[inline]
    pub fn first(&self, track: Track) -> Option<CallId> {
        match track {
            Track::Open => self.scout.or(self.queue.first()),
            Track::Entitled => self.entitled.first(),
        }
    }

    /// The call to try next. While nothing has been served since a retry failed, an untried call
    /// says more of the provider, unless that named a wait. The tests of an outage take turns: the
    /// last untried call, in case the first are bad, then the first, and then a retry, in case
    /// every call fails once.
    #[inline]
    pub(super) fn choose(&self, track: Track, calls: &Calls, outlook: &Outlook) -> Option<CallId> {
        let first = self.first(track)?;
        let attempts = &calls[first].attempts;
        let other = match outlook.test.map(|number| number % 3) {
            _ if track == Track::Entitled => None,
            Some(0) => self.scout.or(self.queue.last()),
            Some(2) => self.queue.first(),
            _ if attempts.tries() == 0 || calls[first].goes_first => None,
            _ if attempts.blame.was_told_to_wait() => None,
            _ if outlook.faring.has_served_since(&attempts.blame) => None,
            _ => self.queue.first_fresh(),
        };
        other.or(Some(first))
    }

    pub fn any_waiting(&self) -> Option<CallId> {
        self.first(Track::Entitled).or(self.first(Track::Open)).or(self.resting.first())
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn waiting(&self) -> u32 {
        self.queue.len() + self.entitled.len() + self.resting.len()
    }

    pub fn resting(&self) -> u32 {
        self.resting.len()
    }

    pub fn lacks_budget(&self) -> bool {
        self.lacking_budget > 0
    }

    pub fn slots(&self) -> SlotCount {
        self.slots
    }

    /// Why its next call was last held back, until its scope is asked again.
    pub fn wait(&self) -> Option<Wait> {
        self.wait
    }
}
