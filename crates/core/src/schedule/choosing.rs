//! Which line is served next, as far as slots decide that.

use super::{Outlook, Phase, Reason, Scheduler, Track};
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Lane, Obstacle, Wait};
use crate::time::Instant;

/// A line whose first call could have a slot.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub scope: ScopeId,
    pub lane: Lane,
    pub track: Track,
}

impl Scheduler {
    /// Comes before the turns of one admission.
    #[inline]
    pub fn open_admission(&mut self) {
        self.name_heirs();
        self.wake_slot_waiters();
        self.lanes.0.iter_mut().for_each(|lane| lane.wait = None);
    }

    /// Has the next admission look at the scope again.
    #[inline]
    pub fn note_change(&mut self, scope: ScopeId) {
        self.ready.note_change(scope);
    }

    /// Has `watcher` looked at again when anything changes in `scope`.
    pub fn watch(&mut self, scope: ScopeId, lane: Lane, watcher: ScopeId) {
        self.ready.watch(scope, lane, watcher);
    }

    /// Has the scope looked at again at `at`.
    pub fn wake_at(&mut self, scope: ScopeId, at: Instant) {
        self.ready.wake_at(scope, at);
    }

    /// Lists one scope that has changed afresh, and says which.
    #[inline]
    pub fn poll_changed(&mut self) -> Option<ScopeId> {
        let id = self.ready.next_changed()?;
        for (lane, line) in Lane::BOTH.into_iter().zip(&mut self.lines[id].0) {
            for track in [Track::Open, Track::Entitled] {
                let priority = line.first(track).map(|first| self.calls[first].terms.priority);
                self.ready.list(id, lane, track, priority);
            }
            line.wait = None;
        }
        Some(id)
    }

    /// Requests first: they are the work of tasks that have begun.
    #[inline]
    pub fn next_turn(&self) -> Option<Turn> {
        [Lane::Request, Lane::Task].into_iter().find_map(|lane| {
            self.next_scope(lane).map(|(scope, track)| Turn { scope, lane, track })
        })
    }

    #[inline]
    pub fn choose(&self, Turn { scope, lane, track }: Turn, outlook: &Outlook) -> CallId {
        self.lines[scope][lane].choose(track, &self.calls, outlook).expect("a listed line's call")
    }

    /// Moves a call that has lost its claim to a slot or whose cohort is full, and says if it did.
    #[inline]
    pub fn steps_aside(&mut self, id: CallId) -> bool {
        let call = &self.calls[id];
        if call.phase == Phase::Entitled && !self.is_still_entitled(id) {
            self.place(id, Phase::Queued, Instant::NEVER);
        } else if call.lane() == Lane::Task
            && !call.is_scout
            && self.cohorts[call.cohort].room(self.cap_in_force(Lane::Task)) == 0
        {
            self.place(id, Phase::Resting(Reason::Cohort), Instant::NEVER);
        } else if let Some(cohort) = self.cohort_full_of_results(id) {
            self.cohorts[cohort].held_back.push_back(id);
            self.place(id, Phase::Resting(Reason::Results), Instant::NEVER);
        } else {
            return false;
        }
        true
    }

    /// What a call on the open track may still lack, and what an entitled one may.
    #[inline]
    pub fn wait_for_slot(&mut self, id: CallId) -> Option<Wait> {
        let call = &self.calls[id];
        if call.lane() == Lane::Request || call.phase == Phase::Entitled || call.is_scout {
            return self.wait_to_resume(id);
        }
        // As in `has_slot_for_task`, for the requests that this scope itself is holding back.
        let request = self.lines[call.scope()][Lane::Request].queue.first()?;
        let yields = self.calls[request].terms.priority >= call.terms.priority
            && self.stalls.len() < self.limits.concurrency;
        yields.then_some(Wait::for_a_call(Obstacle::Pace, Instant::NEVER))
    }

    /// Counts a queued call that has been judged in time as ahead of those that arrive after it.
    pub fn accept(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        self.lines[call.scope()][call.lane()].queue.on_accepted(call);
    }

    /// Leaves the line out until the wait is over, or something in its scope changes.
    pub fn hold(&mut self, Turn { scope, lane, track }: Turn, wait: Wait) {
        self.note_wait(scope, lane, wait);
        self.ready.hold(scope, lane, track, wait.until);
    }

    /// For a scope that has held back a call of another line, as a member does its pool's.
    pub fn note_wait(&mut self, scope: ScopeId, lane: Lane, wait: Wait) {
        self.lines[scope][lane].wait = Some(wait);
    }

    /// The whole lane waits behind one call, so that small ones do not starve a large one.
    pub fn hold_lane(&mut self, Turn { lane, track, .. }: Turn, wait: Wait) {
        let is_for_lease = wait.reason == Obstacle::Store && track == Track::Open;
        (self.lanes[lane].wait, self.lanes[lane].lets_heirs_by) = (Some(wait), is_for_lease);
    }

    /// Sends the line behind the others.
    #[inline]
    pub fn end_turn(&mut self, Turn { scope, lane, track }: Turn) {
        self.ready.list(scope, lane, track, None);
    }

    /// Comes once nothing more can start. Says when to admit again, or `None` if that is now, as
    /// slots have come free.
    #[inline]
    pub fn close_admission(&mut self) -> Option<Instant> {
        self.ready.wake_next_watchers();
        if self.has_changes() {
            return None;
        }
        // Only now is it known that a child which has not started is really held up.
        self.count_waiting_children();
        self.park_held_up();
        let lend_at = self.lend_stalled_slot();
        let waits = self.lanes.0.iter().filter_map(|lane| lane.wait);
        (!self.has_changes()).then(|| waits.fold(lend_at, |at, wait| at.min(wait.until)))
    }

    /// A call that its cohort has room for again, which the caller queues. Batches are told of
    /// extra workers on the way.
    #[inline]
    pub fn poll_recalled(&mut self) -> Option<CallId> {
        loop {
            if let Some((id, left, resuming)) = &mut self.recalling {
                while *resuming > 0
                    && let Some(call) = self.cohorts[*id].held_back.pop_front()
                {
                    if self.calls.phase(call) == Some(Phase::Resting(Reason::Results)) {
                        *resuming -= 1;
                        return Some(call);
                    }
                }
                if let Some(call) = self.cohorts[*id].set_aside.first().filter(|_| *left > 0) {
                    *left -= 1;
                    return Some(call);
                }
                self.cohorts.reviewed(*id);
            }
            self.recalling = None;
            let (id, cap) = (self.cohorts.next_changed()?, self.cap_in_force(Lane::Task));
            let cohort = &mut self.cohorts[id];
            let (growth, room, resuming) =
                (cohort.review(), cohort.room(cap), cohort.room_to_resume(cap));
            if let Some(batch) = cohort.batch.filter(|_| growth != 0 || room == 0) {
                self.batches.change(batch).on_cohort_reviewed(growth, room == 0 && cap > 1);
            }
            // Not all at once, or each time that the cohort filled up they would all move again.
            self.recalling = Some((id, room.min(self.limits.concurrency), resuming));
        }
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        self.ready.has_changes() || self.cohorts.has_changes() || self.nesting.has_changes()
    }

    /// Whether a task of `priority` that has no claim to a slot would get one.
    #[inline]
    pub(super) fn has_slot_for_task(&self, priority: f64) -> bool {
        // It would only add to requests that are waiting for the cap, a ceiling or the store. But if
        // every request is waiting for its reader, the readers may be waiting for tasks.
        let requests = self.ready.first(Lane::Request, Track::Open);
        let yields = requests.is_some_and(|(request, _)| request >= priority)
            && self.stalls.len() < self.limits.concurrency;
        !yields && self.free_slots(Lane::Task) > 0
    }

    /// Something that all scopes share holds back the lane, whatever slots are free.
    #[inline]
    pub(super) fn is_shut(&self, lane: Lane) -> bool {
        self.is_paused || self.lanes[lane].wait.is_some()
    }

    #[inline]
    pub(super) fn is_shut_to_heirs(&self, lane: Lane) -> bool {
        self.is_paused || (self.lanes[lane].wait.is_some() && !self.lanes[lane].lets_heirs_by)
    }

    #[inline]
    fn next_scope(&self, lane: Lane) -> Option<(ScopeId, Track)> {
        if self.is_shut_to_heirs(lane) {
            return None;
        }
        let open = self.ready.first(lane, Track::Open).filter(|&(priority, _)| match lane {
            _ if self.is_shut(lane) => false,
            Lane::Task => self.has_slot_for_task(priority),
            Lane::Request => self.free_slots(lane) > 0,
        });
        match (open, self.ready.first(lane, Track::Entitled)) {
            (open, Some((priority, scope))) if open.is_none_or(|(other, _)| priority >= other) => {
                Some((scope, Track::Entitled))
            }
            (open, _) => open.map(|(_, scope)| (scope, Track::Open)),
        }
    }
}
