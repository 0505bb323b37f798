//! The [`Scheduler`]: where each call waits, who holds a slot, who submitted whom, and who is next.
//! It knows a scope only by its [`Address`], and nothing of gates or providers.

mod batch;
mod bodies;
mod call;
mod choosing;
mod cohort;
mod commitment;
mod directing;
mod family;
mod invariants;
mod lease;
mod line;
mod list;
mod nesting;
mod parking;
mod placement;
mod queue;
mod ready;
mod slots;
mod stalls;
mod stops;
mod surplus;
mod tenants;

pub use call::{Address, Call, Phase, Reason, Terms};
pub use choosing::Turn;
pub use commitment::{Commitment, Progress, Stage};
pub use lease::HEARTBEAT;
pub use line::{Line, Outlook};
pub use ready::Track;
pub use slots::{Slot, SlotCount};

use crate::collections::{ById, Heap, Rank, Timetable};
use crate::ids::{CallId, CohortId, LeaseId, ScopeId};
use crate::protocol::{Command, Lane, Limits, Notice, PerLane, Wait};
use crate::time::Instant;
use batch::Batches;
use call::Calls;
use cohort::Cohorts;
use family::{Family, Parent, SentRequest, Standing};
use lease::Leases;
use list::{Link, List};
use nesting::Nesting;
use parking::Parking;
use placement::Census;
use queue::Queue;
use ready::Ready;
use stalls::{Reading, Stalls};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use tenants::Tenants;

#[derive(Debug, Default)]
pub struct Scheduler {
    limits: Limits,
    now: Instant,
    is_paused: bool,
    /// The serial that had been reached when it was closed.
    closed_at: Option<u64>,
    /// Gives queued calls their turns, and names attempts and batches.
    serial: u64,
    steps: u64,
    calls: Calls,
    lines: ById<ScopeId, PerLane<Line>>,
    lanes: PerLane<LaneState>,
    ready: Ready,
    census: Census,
    standing_streams: u32,
    batches: Batches,
    cohorts: Cohorts,
    /// The cohort that is calling its tasks back, and how many more it has room to start and to resume.
    recalling: Option<(CohortId, u32, u32)>,
    nesting: Nesting,
    parking: Parking,
    stalls: Stalls,
    /// Kept from when the queue is first full.
    tenants: Option<Tenants>,
    /// The calls queued in this step, which may prove to be more than `max_queue`.
    surplus: Vec<CallId>,
    deadlines: Timetable<CallId>,
    leases: Leases,
    commands: VecDeque<Command>,
}

/// What all scopes share, for tasks or for requests.
#[derive(Debug, Default)]
struct LaneState {
    slots: SlotCount,
    /// With a store, the slots that this replica may use.
    leased: Option<u32>,
    /// The ceiling or the store that held the whole lane back in the last admission.
    wait: Option<Wait>,
    /// That was only for want of a leased slot, which an heir does not need.
    lets_heirs_by: bool,
}

impl Scheduler {
    pub fn configure(&mut self, limits: Limits) {
        self.limits = limits;
        let narrowed = self.cohorts.iter().filter(|(_, it)| it.has_waiting());
        let narrowed: Vec<_> = narrowed.map(|(id, _)| id).collect();
        narrowed.into_iter().for_each(|id| self.cohorts.note_change(id));
    }

    #[inline]
    pub fn begin(&mut self, now: Instant) {
        self.now = now;
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn set_leased(&mut self, lane: Lane, slots: u32) {
        self.lanes[lane].leased = Some(slots);
    }

    /// What has begun is finished, and nothing new is taken.
    pub fn close(&mut self) {
        self.closed_at.get_or_insert(self.serial);
    }

    pub fn is_closed(&self) -> bool {
        self.closed_at.is_some()
    }

    /// Whether a call that has just been submitted is no part of work from before the close.
    #[inline]
    pub fn is_too_late(&self, id: CallId) -> bool {
        self.closed_at.is_some_and(|closed_at| {
            let batch = self.calls[id].terms.batch.map(|batch| &self.batches[batch]);
            self.calls.parent_of(id).is_none()
                && !self.calls[id].terms.is_begun
                && batch.is_none_or(|it| it.serial > closed_at && !it.is_nested)
        })
    }

    #[inline]
    pub fn get(&self, id: CallId) -> Option<&Call> {
        self.calls.get(id)
    }

    #[inline]
    pub fn phase(&self, id: CallId) -> Option<Phase> {
        self.calls.phase(id)
    }

    /// The call that submitted `child`, while the attempt that did so lasts.
    #[inline]
    pub fn parent_of(&self, child: CallId) -> Option<CallId> {
        self.calls.parent_of(child)
    }

    pub fn root_of(&self, id: CallId) -> CallId {
        std::iter::successors(Some(id), |&it| self.parent_of(it)).last().unwrap_or(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.calls.ids().filter_map(|id| Some((id, self.calls.get(id)?)))
    }

    /// The calls that pass `test`, in the order in which they came to be as they are.
    pub fn find(&self, test: &dyn Fn(&Call) -> bool) -> Vec<CallId> {
        let mut found = Heap::default();
        for (id, call) in self.iter().filter(|(_, call)| test(call)) {
            found.set(id, Rank(0.0, call.turn));
        }
        std::iter::from_fn(|| found.pop()).collect()
    }

    #[inline]
    pub fn line(&self, scope: ScopeId, lane: Lane) -> &Line {
        &self.lines[scope][lane]
    }

    pub fn waiting_in(&self, scope: ScopeId, lane: Lane) -> Vec<CallId> {
        let (Line { entitled, queue, resting, .. }, calls) =
            (&self.lines[scope][lane], &self.calls);
        entitled.iter(calls).chain(queue.iter(calls)).chain(resting.iter(calls)).collect()
    }

    /// Requests come first, so that a task hears of its request's end.
    pub fn any_waiting(&self, scope: ScopeId) -> Option<CallId> {
        let [tasks, requests] = &self.lines[scope].0;
        requests.any_waiting().or(tasks.any_waiting())
    }

    pub fn slots(&self, lane: Lane) -> SlotCount {
        self.lanes[lane].slots
    }

    #[inline]
    pub fn free_slots(&self, lane: Lane) -> u32 {
        self.lanes[lane].slots.free(self.limits.concurrency)
    }

    #[inline]
    pub fn cap_in_force(&self, lane: Lane) -> u32 {
        self.limits.concurrency.min(self.lanes[lane].leased.unwrap_or(u32::MAX))
    }

    pub fn waiting(&self, lane: Lane) -> u32 {
        self.census.waiting(lane)
    }

    /// What held the whole lane back in the last admission.
    pub fn lane_wait(&self, lane: Lane) -> Option<Wait> {
        self.lanes[lane].wait
    }

    pub fn is_empty(&self) -> bool {
        self.calls.len() == 0
    }

    /// Only attempts that were given up on are left, if any.
    pub fn is_idle(&self) -> bool {
        self.calls.len() == self.census.abandoned()
    }

    /// Nobody waits for an attempt that was given up on, or for a standing stream to end.
    pub fn has_no_callers(&self) -> bool {
        self.calls.len() == self.census.abandoned() + self.standing_streams
    }

    pub fn renew_lease(&mut self, lease: LeaseId) {
        self.leases.renew(self.now, lease);
    }

    pub fn end_lease(&mut self, lease: LeaseId) {
        self.leases.end(lease);
    }

    /// A call whose phase, or whose whole time, has run out.
    #[inline]
    pub fn poll_deadline(&mut self) -> Option<CallId> {
        self.deadlines.pop_due(self.now)
    }

    pub fn next_deadline(&self) -> Instant {
        self.deadlines.next_due()
    }

    /// Acts on whatever else has come due.
    #[inline]
    pub fn ring_alarms(&mut self) {
        self.ready.ring_alarms(self.now);
        while let Some(batch) = self.batches.scouts_due.pop_due(self.now) {
            self.command(Command::Scout { batch, distance: 0 });
        }
        while let Some(lease) = self.leases.poll_lapsed(self.now) {
            self.command(Command::Lapsed { lease });
        }
    }

    /// Ends a step, and says when the next is due if nothing else needs one before `wake_at`.
    #[inline]
    pub fn finish_step(&mut self, wake_at: Instant) -> Instant {
        self.steps += 1;
        let scout_at = self.batches.scouts_due.next_due();
        if self.is_idle() {
            return scout_at;
        }
        let alarms = [self.deadlines.next_due(), self.ready.next_due(), self.leases.next_due()];
        alarms.into_iter().fold(wake_at.min(scout_at), Instant::min)
    }

    #[inline]
    pub fn command(&mut self, command: Command) {
        self.commands.push_back(command);
    }

    pub fn notify(&mut self, call: CallId, notice: Notice) {
        self.command(Command::Notify { call, notice });
    }

    #[inline]
    pub fn poll_command(&mut self) -> Option<Command> {
        self.commands.pop_front()
    }

    #[inline]
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

impl Index<CallId> for Scheduler {
    type Output = Call;

    #[inline]
    fn index(&self, id: CallId) -> &Call {
        &self.calls[id]
    }
}

impl IndexMut<CallId> for Scheduler {
    #[inline]
    fn index_mut(&mut self, id: CallId) -> &mut Call {
        &mut self.calls[id]
    }
}
