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
    watchers: ById<ScopeId, Vec<ScopeId>>,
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
        self.alarms.set(scope, until.min(self.alarms.due(scope)));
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
        while let Some(watcher) = self.watchers[scope].pop() {
            self.note_change(watcher);
        }
        Some(scope)
    }

    /// Has `watcher` looked at again when anything changes in `scope`.
    pub fn watch(&mut self, scope: ScopeId, watcher: ScopeId) {
        if !self.watchers[scope].contains(&watcher) {
            self.watchers[scope].push(watcher);
        }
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
