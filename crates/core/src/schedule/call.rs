//! One call, from its submission until its work is over.

use super::{Commitment, Family, Link, Parent, Reading, Slot, Standing};
use crate::attempt::{Cost, Ticket};
use crate::ids::{BatchId, CallId, CohortId, Id, MemberId, ScopeId, ScopeKey};
use crate::protocol::Lane;
use crate::retry::{Attempts, Repeat};
use crate::scope::Route;
use crate::spending::{Bill, Quote};
use crate::time::{Instant, Millis};
use std::ops::{Index, IndexMut};
use std::rc::Rc;

/// An [`Order`](crate::protocol::Order), resolved once and shared by its calls.
#[derive(Debug)]
pub struct Terms {
    pub lane: Lane,
    pub route: Route,
    /// Who takes turns with whom: the tenant, else the batch, else everyone else.
    pub share: u64,
    pub priority: f64,
    /// Calls with the same one keep to one member of the pool. Zero if there is none.
    pub affinity: u64,
    pub cost: Cost,
    pub quote: Option<Quote>,
    pub batch: Option<BatchId>,
    pub parent: Option<Parent>,
    pub timeout: Millis,
    /// The timeout only detects a stall, and so does not run while the call's children are at work.
    pub detects_stall: bool,
    pub total_timeout: Millis,
    pub idle_timeout: Millis,
    pub max_attempts: Option<u32>,
    pub repeat: Repeat,
    pub drains: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Between two of the other phases, within one event.
    Moving,

    Queued,
    /// Queued, with a slot promised to it.
    Entitled,
    /// Out of the queue, while its cohort has as many workers as it may.
    SetAside,
    BackingOff,

    Running,
    /// Timed out, and to be retried once the attempt settles.
    Expired,
    /// Finished, but the attempt has not settled.
    Abandoned,
    /// Finished, but its body is still arriving or its record is being written.
    Draining,
}

impl Phase {
    /// It would start if it were its turn. `maxQueue` counts these.
    #[inline]
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Queued | Self::Entitled | Self::SetAside)
    }

    #[inline]
    pub fn is_waiting(self) -> bool {
        self.is_queued() || self == Self::BackingOff
    }

    /// Its caller has its result.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Abandoned | Self::Draining)
    }
}

#[derive(Debug)]
pub struct Call {
    pub terms: Rc<Terms>,
    pub phase: Phase,
    pub slot: Slot,
    pub attempts: Attempts,
    /// The scope of its running or next attempt.
    pub scope: ScopeId,
    /// Of a task.
    pub cohort: CohortId,
    /// When the phase runs out, and when the whole call does.
    pub deadline: Instant,
    pub total_deadline: Instant,
    /// When it was submitted, or when its latest backoff ends.
    pub retry_at: Instant,
    /// Of its running or last attempt.
    pub ticket: Ticket,
    /// Its place in the order in which calls were queued.
    pub turn: u64,
    pub link: Link,
    /// Made when the running attempt submits a call.
    pub family: Option<Box<Family>>,
    /// How its parent counts it.
    pub standing: Standing,
    /// Made when a request's answer is in its caller's hands while it still has its slot.
    pub reading: Option<Box<Reading>>,
    /// Made when an attempt starts under a budget.
    pub bill: Option<Box<Bill>>,
    /// Of the pool, which had its last attempt.
    pub last_member: Option<MemberId>,
    /// It has waited for the member that its affinity names.
    pub has_awaited_member: bool,
    pub commitment: Option<Rc<Commitment>>,
    /// It was submitted in this step, and its queue has yet to count it as ahead of others.
    pub is_arriving: bool,
    /// Its commitment had begun when it was queued.
    pub goes_first: bool,
    /// Its start was counted as progress of its line's backlog.
    pub has_left_backlog: bool,
    pub has_succeeded: bool,
    /// Of the outermost task of a commitment: the scope of its first request, and how many
    /// requests it has started there.
    pub requests_to: ScopeKey,
    pub requests: u32,
    /// It was sent to find out whether its origin has several budgets.
    pub is_probe: bool,
    /// Counted in its scope's calls in flight.
    pub is_in_flight: bool,
    pub is_withdrawn: bool,
    /// Sent ahead of its batch's other items, to learn something for them.
    pub is_scout: bool,
    /// It is a scout, or a call inside one, and goes before the rest of its scope.
    pub is_far_ahead: bool,
    /// Its head is in, and it waits for its body or the user's `verdict`.
    pub is_being_judged: bool,
    /// Counted by its scope as a refusal that is still being judged.
    pub is_pending_refusal: bool,
}

impl Call {
    #[inline]
    pub fn new(terms: Rc<Terms>, cohort: CohortId, now: Instant) -> Self {
        Self {
            phase: Phase::Moving,
            slot: Slot::None,
            attempts: Attempts::at_most(terms.max_attempts),
            scope: terms.route.home,
            cohort,
            deadline: Instant::NEVER,
            total_deadline: now + terms.total_timeout,
            retry_at: now,
            ticket: Ticket::default(),
            turn: 0,
            link: Link::default(),
            family: None,
            standing: Standing::default(),
            reading: None,
            bill: None,
            last_member: None,
            has_awaited_member: false,
            commitment: None,
            is_arriving: false,
            goes_first: false,
            has_left_backlog: false,
            has_succeeded: false,
            requests_to: ScopeKey::default(),
            requests: 0,
            is_probe: false,
            is_in_flight: false,
            is_withdrawn: false,
            is_scout: false,
            is_far_ahead: false,
            is_being_judged: false,
            is_pending_refusal: false,
            terms,
        }
    }

    pub fn is_deadline_suspended(&self) -> bool {
        self.family.as_ref().is_some_and(|family| {
            family.has_waiting() || (self.terms.detects_stall && family.has_any_at_work())
        })
    }

    /// Its body is still open, but it has given up its slot.
    pub fn is_standing_stream(&self) -> bool {
        self.phase == Phase::Draining && self.slot == Slot::None
    }

    pub fn has_waiting_children(&self) -> bool {
        self.family.as_ref().is_some_and(|family| family.has_waiting())
    }
}

#[derive(Debug, Default)]
pub struct Calls {
    entries: Vec<Option<Call>>,
    len: u32,
}

impl Calls {
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Every id that may be in use.
    pub fn ids(&self) -> impl Iterator<Item = CallId> + use<> {
        (0..self.entries.len()).map(CallId::at)
    }

    #[inline]
    pub fn get(&self, id: CallId) -> Option<&Call> {
        self.entries.get(id.index())?.as_ref()
    }

    #[inline]
    pub fn phase(&self, id: CallId) -> Option<Phase> {
        self.get(id).map(|call| call.phase)
    }

    /// Whether it has been in its scope's queue ever since it was given `turn`.
    pub fn is_queued_as(&self, id: CallId, turn: u64) -> bool {
        self.get(id).is_some_and(|call| call.phase == Phase::Queued && call.turn == turn)
    }

    /// The call that submitted `child`, while the attempt that did so lasts.
    #[inline]
    pub fn parent_of(&self, child: CallId) -> Option<CallId> {
        let parent = self[child].terms.parent?;
        self.get(parent.id)?.family.as_ref()?.is_of(parent).then_some(parent.id)
    }

    /// Of a call that is known to have one.
    pub fn family(&mut self, id: CallId) -> &mut Family {
        self[id].family.as_mut().expect("a call with children")
    }

    #[inline]
    pub fn insert(&mut self, id: CallId, call: Call) {
        if self.entries.len() <= id.index() {
            self.entries.resize_with(id.index() + 1, || None);
        }
        let place = &mut self.entries[id.index()];
        assert!(place.is_none(), "a call's id was used twice");
        *place = Some(call);
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, id: CallId) {
        self.entries[id.index()] = None;
        self.len -= 1;
    }
}

impl Index<CallId> for Calls {
    type Output = Call;

    #[inline]
    fn index(&self, id: CallId) -> &Call {
        self.get(id).expect("a known call")
    }
}

impl IndexMut<CallId> for Calls {
    #[inline]
    fn index_mut(&mut self, id: CallId) -> &mut Call {
        self.entries[id.index()].as_mut().expect("a known call")
    }
}
