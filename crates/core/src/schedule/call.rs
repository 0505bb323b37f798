//! One call, from its submission until its work is over.

use super::{Commitment, Family, Link, Parent, Progress, Reading, Slot, Standing};
use crate::attempt::{Cost, Ticket};
use crate::content::Labels;
use crate::ids::{BatchId, CallId, CohortId, Id, MemberId, ScopeId, ScopeKey};
use crate::protocol::Lane;
use crate::retry::{Attempts, Repeat};
use crate::time::{Instant, Millis};
use std::ops::{Index, IndexMut};
use std::rc::Rc;

/// An [`Order`](crate::protocol::Order), resolved once and shared by its calls.
#[derive(Debug)]
pub struct Terms {
    pub lane: Lane,
    /// The scope that they are named for, which is kept while they last.
    pub home: Address,
    /// Of a request, which may belong to one part of that scope.
    pub labels: Option<Labels>,
    /// They may go to any member of the pool, which `home` stands for.
    pub is_pooled: bool,
    pub is_write: bool,
    pub may_call_back: bool,
    /// For the name of that part.
    pub model: String,
    /// Who takes turns with whom: the tenant, else the batch, else everyone else.
    pub share: u64,
    pub priority: f64,
    /// Calls with the same one keep to one member of the pool. Zero if there is none.
    pub affinity: u64,
    pub cost: Cost,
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
    pub is_begun: bool,
}

/// A scope, with as much as the scheduler has to know of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Address {
    pub scope: ScopeId,
    /// The scopes whose slots its calls use too, from the nearest.
    pub hosts: [Option<ScopeId>; 2],
    pub key: ScopeKey,
}

impl Address {
    /// The scope, and then its hosts.
    #[inline]
    pub fn chain(self) -> impl Iterator<Item = ScopeId> {
        [Some(self.scope), self.hosts[0], self.hosts[1]].into_iter().map_while(|it| it)
    }
}

/// Why a call that has yet to start is out of its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is a retry whose time has not come.
    Backoff,
    /// Its cohort has as many workers as it may.
    Cohort,
    /// It would bring a worker its first result, and a cap's worth of the cohort's may hold some.
    Results,
    /// A budget has no room for it yet.
    Budget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Between two of the other phases, within one event.
    Moving,

    Queued,
    /// Queued, with a slot promised to it.
    Entitled,
    Resting(Reason),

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
        matches!(
            self,
            Self::Queued
                | Self::Entitled
                | Self::Resting(Reason::Cohort | Reason::Results | Reason::Budget)
        )
    }

    #[inline]
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Queued | Self::Entitled | Self::Resting(_))
    }

    /// Its caller has its result.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Abandoned | Self::Draining)
    }
}

/// Only the scheduler changes where a call is. The public fields are the other parts' notes on it.
#[derive(Debug)]
pub struct Call {
    pub(super) phase: Phase,
    pub(super) slot: Slot,
    /// Of its running or next attempt.
    pub(super) address: Address,
    /// Of a task.
    pub(super) cohort: CohortId,
    /// When the phase runs out, and when the whole call does.
    pub(super) deadline: Instant,
    pub(super) total_deadline: Instant,
    /// Its place in the order in which calls were queued.
    pub(super) turn: u64,
    pub(super) link: Link,
    /// Made when the running attempt submits a call.
    pub(super) family: Option<Box<Family>>,
    /// How its parent counts it.
    pub(super) standing: Standing,
    /// Made when a request's answer is in its caller's hands while it still has its slot.
    pub(super) reading: Option<Box<Reading>>,
    /// Its commitment had begun when it was queued.
    pub(super) goes_first: bool,
    /// Sent ahead of its batch's other items, to learn something for them.
    pub(super) is_scout: bool,
    /// It is a scout, or a call inside one, and goes before the rest of its scope.
    pub(super) is_far_ahead: bool,

    pub terms: Rc<Terms>,
    pub attempts: Attempts,
    /// When it was submitted, or when its latest backoff ends.
    pub retry_at: Instant,
    pub is_withdrawn: bool,
    /// Of its running or last attempt.
    pub ticket: Ticket,
    pub visit: Visit,
    /// A budget has had it wait, out of a queue in which it was first.
    pub(super) has_had_turn: bool,
    pub commitment: Option<Rc<Commitment>>,
    pub progress: Progress,
}

/// How a call stands with its provider.
#[derive(Debug, Default)]
pub struct Visit {
    /// Counted in its scope's calls in flight.
    pub is_in_flight: bool,
    /// Its head is in, and it waits for its body or the user's `verdict`.
    pub is_being_judged: bool,
    /// Counted by its scope as a refusal that is still being judged.
    pub is_pending_refusal: bool,
    /// Its place among the sends of its origin's parts.
    pub origin_serial: u32,
    /// Of the pool, which had its last attempt.
    pub last_member: Option<MemberId>,
    /// It has waited for the member that its affinity names.
    pub has_awaited_member: bool,
    /// The members whose model has found its prompt too long, as bits by their place in the pool.
    pub too_long_for: u64,
    /// The head of its answer is in, and it waits for the first output.
    pub awaits_output: bool,
    /// The latency of a success that its scope is to hear of only once the body has ended.
    pub withheld: Option<Millis>,
}

impl Call {
    #[inline]
    pub fn new(terms: Rc<Terms>, cohort: CohortId, now: Instant) -> Self {
        Self {
            phase: Phase::Moving,
            slot: Slot::None,
            address: terms.home,
            cohort,
            deadline: Instant::NEVER,
            total_deadline: now + terms.total_timeout,
            turn: 0,
            link: Link::default(),
            family: None,
            standing: Standing::default(),
            reading: None,
            goes_first: false,
            is_scout: false,
            is_far_ahead: false,
            attempts: Attempts::at_most(terms.max_attempts),
            retry_at: now,
            is_withdrawn: false,
            ticket: Ticket::default(),
            visit: Visit::default(),
            has_had_turn: false,
            commitment: None,
            progress: Progress::default(),
            terms,
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn scope(&self) -> ScopeId {
        self.address.scope
    }

    pub fn lane(&self) -> Lane {
        self.terms.lane
    }

    /// To its parent, its batch and those who wait behind it, a pool is one scope.
    #[inline]
    pub fn outer(&self) -> &Address {
        if self.terms.is_pooled { &self.terms.home } else { &self.address }
    }

    pub fn family(&self) -> Option<&Family> {
        self.family.as_deref()
    }

    pub fn total_deadline(&self) -> Instant {
        self.total_deadline
    }

    /// Whether the whole call runs out no later than its phase.
    pub fn is_total_deadline_next(&self) -> bool {
        self.total_deadline <= self.deadline
    }

    /// It is queued behind other work, and not ahead of it as part of a commitment that has begun.
    pub fn is_in_backlog(&self) -> bool {
        self.phase == Phase::Queued && !self.goes_first
    }

    /// The requests of such a task speak for their providers, so its own failures do not.
    pub fn has_made_requests(&self) -> bool {
        self.lane() == Lane::Task && self.family().is_some_and(|it| it.has_made_requests)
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
