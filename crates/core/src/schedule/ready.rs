//! Which scope is served next: the one whose next call has the highest priority, then each in turn.

use crate::collections::{ById, Heap, Rank, Timetable};
use crate::ids::ScopeId;
use crate::protocol::{Lane, PerLane};
use crate::time::Instant;
use std::collections::VecDeque;

/// The two ways in which a call can get a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track {
    /// It competes for a free one.
    Open,
    /// It has been promised one, such as its parent's.
    Entitled,
}

/// A scope is listed while it has a call that its gates are not known to hold back.
#[derive(Debug, Default)]
pub struct Ready {
    listed: PerLane<[Heap<ScopeId>; 2]>,
    turn: u64,
    /// When scopes that are held have to be looked at again.
    alarms: Timetable<ScopeId>,
    changed: VecDeque<ScopeId>,
    is_changed: ById<ScopeId, bool>,
    /// For each scope, the others whose next call waits for something to change there.
    /// A host may have any number, so they are woken one at a time, until one has to wait again.
    watchers: ById<ScopeId, PerLane<VecDeque<ScopeId>>>,
    watched: ById<ScopeId, PerLane<Vec<ScopeId>>>,
    /// Those that have woken a watcher, which has not come back.
    waking: Vec<(ScopeId, Lane)>,
}

impl Ready {
    /// With the priority of its next call.
    #[inline]
    pub fn first(&self, lane: Lane, track: Track) -> Option<(f64, ScopeId)> {
        self.listed[lane][track as usize].first().map(|(rank, scope)| (-rank.0, scope))
    }

    /// `priority` is that of the scope's next call. It keeps its turn if that is as before.
    #[inline]
    pub fn list(&mut self, scope: ScopeId, lane: Lane, track: Track, priority: Option<f64>) {
        let heap = &mut self.listed[lane][track as usize];
        match priority {
            None => heap.remove(scope),
            Some(priority) if heap.rank(scope).is_some_and(|rank| rank.0 == -priority) => {}
            Some(priority) => {
                self.turn += 1;
                heap.set(scope, Rank(-priority, self.turn));
            }
        }
    }

    /// Leaves the scope out until `until`, or until something in it changes.
    pub fn hold(&mut self, scope: ScopeId, lane: Lane, track: Track, until: Instant) {
        self.list(scope, lane, track, None);
        self.wake_at(scope, until);
    }

    /// Has the next admission look at the scope again.
    #[inline]
    pub fn note_change(&mut self, scope: ScopeId) {
        if !std::mem::replace(&mut self.is_changed[scope], true) {
            self.changed.push_back(scope);
        }
    }

    /// The caller lists it afresh.
    #[inline]
    pub fn next_changed(&mut self) -> Option<ScopeId> {
        let scope = self.changed.pop_front()?;
        self.is_changed[scope] = false;
        self.alarms.set(scope, Instant::NEVER);
        for lane in Lane::BOTH {
            if !self.watchers[scope][lane].is_empty() {
                self.wake_watcher(scope, lane);
            }
        }
        Some(scope)
    }

    /// Has `watcher` looked at again when anything changes in `scope`.
    pub fn watch(&mut self, scope: ScopeId, lane: Lane, watcher: ScopeId) {
        self.waking.retain(|&it| it != (scope, lane));
        if !self.watched[watcher][lane].contains(&scope) {
            self.watched[watcher][lane].push(scope);
            self.watchers[scope][lane].push_back(watcher);
        }
    }

    /// Has the scope count as changed at `at`.
    pub fn wake_at(&mut self, scope: ScopeId, at: Instant) {
        self.alarms.set(scope, at.min(self.alarms.due(scope)));
    }

    /// For when nothing more can start: a watcher that did not come back may have left room.
    #[inline]
    pub fn wake_next_watchers(&mut self) {
        for (scope, lane) in std::mem::take(&mut self.waking) {
            self.wake_watcher(scope, lane);
        }
    }

    fn wake_watcher(&mut self, scope: ScopeId, lane: Lane) {
        let Some(watcher) = self.watchers[scope][lane].pop_front() else { return };
        self.watched[watcher][lane].retain(|&it| it != scope);
        if !self.waking.contains(&(scope, lane)) {
            self.waking.push((scope, lane));
        }
        self.note_change(watcher);
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    #[inline]
    pub fn ring_alarms(&mut self, now: Instant) {
        while let Some(scope) = self.alarms.pop_due(now) {
            self.note_change(scope);
        }
    }

    #[inline]
    pub fn next_due(&self) -> Instant {
        self.alarms.next_due()
    }
}
