//! A cohort is the tasks of one scope that were submitted together: by one batch, or in one turn.
//!
//! A parked task's slot is free for other cohorts. Its own may use it only if its tasks are known
//! to go to different scopes, or they would all just pile up behind the same one. A task that
//! holds results counts against the cap even while parked, since a crash would lose them.

use super::{Queue, Slot};
use crate::collections::Table;
use crate::ids::{BatchId, CallId, CohortId, ScopeKey};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

/// The most workers that a cohort may have beyond the cap.
const MOST_EXTRA: u32 = 1024;

#[derive(Debug, Default)]
pub struct Cohort {
    pub batch: Option<BatchId>,
    pub set_aside: Queue,
    /// Calls of its parked tasks that wait for `room_to_resume`. Some may have moved on.
    pub held_back: VecDeque<CallId>,
    /// Its calls, and whoever else needs its id to stay valid.
    users: u32,
    /// Tasks that have begun an attempt and not ended it, parked ones included.
    workers: u32,
    parked: u32,
    parked_with_results: u32,
    parked_by_scope: Table<CohortId, u32>,
    /// The scopes that every task that has succeeded has used. `None` before the first.
    common: Option<Vec<ScopeKey>>,
    /// As last worked out.
    extra: u32,
    is_changed: bool,
}

impl Cohort {
    /// How many more tasks may start, as far as the cohort is concerned.
    #[inline]
    pub fn room(&self, cap: u32) -> u32 {
        if self.parked == 0 {
            return u32::MAX;
        }
        cap.saturating_add(self.extra).saturating_sub(self.workers)
    }

    /// How many of its parked tasks that hold no results may go on to get some.
    #[inline]
    pub fn room_to_resume(&self, cap: u32) -> u32 {
        if self.parked_with_results == 0 {
            return u32::MAX;
        }
        cap.saturating_sub(self.workers - self.parked + self.parked_with_results)
    }

    pub fn counts(&self) -> [u32; 3] {
        [self.workers, self.parked, self.parked_with_results]
    }

    #[inline]
    pub fn has_waiting(&self) -> bool {
        self.set_aside.len() > 0 || !self.held_back.is_empty()
    }

    /// Works out how many workers it may have beyond the cap, and returns the change.
    pub fn review(&mut self) -> i32 {
        let on = |scope: &ScopeKey| {
            self.parked_by_scope.find(scope.bits()).map_or(0, |id| self.parked_by_scope[id])
        };
        let avoidable = match &self.common {
            Some(common) => self.parked - common.iter().map(on).sum::<u32>(),
            None if self.parked_by_scope.len() > 1 => self.parked,
            None => 0,
        };
        let extra = avoidable.min(self.parked - self.parked_with_results).min(MOST_EXTRA);
        extra.cast_signed() - std::mem::replace(&mut self.extra, extra).cast_signed()
    }
}

#[derive(Debug, Default)]
pub struct Cohorts {
    table: Table<CohortId, Cohort>,
    /// The one last joined. It is kept while empty, as the next call is likely to join it too.
    recent: Option<(u64, CohortId)>,
    changed: Vec<CohortId>,
}

impl Cohorts {
    /// Keeps the cohort until the matching `leave`.
    #[inline]
    pub fn join(&mut self, key: u64, batch: Option<BatchId>) -> CohortId {
        let id = match self.recent {
            Some((recent, id)) if recent == key => id,
            _ => self.switch_to(key, batch),
        };
        self.retain(id);
        id
    }

    #[inline]
    pub fn retain(&mut self, id: CohortId) {
        self.table[id].users += 1;
    }

    #[inline]
    pub fn leave(&mut self, id: CohortId) {
        let cohort = &mut self.table[id];
        cohort.users -= 1;
        if cohort.users == 0 {
            self.table.remove(id);
        } else if cohort.has_waiting() {
            self.note_change(id);
        }
    }

    /// `parked` is the scope that a parked task waits for, and whether it holds results.
    #[inline]
    pub fn on_slot_changed(
        &mut self,
        id: CohortId,
        from: Slot,
        to: Slot,
        parked: (ScopeKey, bool),
    ) {
        let cohort = &mut self.table[id];
        cohort.workers =
            cohort.workers + u32::from(to != Slot::None) - u32::from(from != Slot::None);
        if (from == Slot::Parked) != (to == Slot::Parked) {
            let step = if to == Slot::Parked { 1 } else { -1 };
            let counts = &mut cohort.parked_by_scope;
            let entry = counts.find_or_add(parked.0.bits());
            cohort.parked_with_results =
                cohort.parked_with_results.strict_add_signed(step * i32::from(parked.1));
            cohort.parked = cohort.parked.strict_add_signed(step);
            counts[entry] = counts[entry].strict_add_signed(step);
            if counts[entry] == 0 {
                counts.remove(entry);
            }
        } else if !cohort.has_waiting() {
            return;
        }
        self.note_change(id);
    }

    /// A task that used no scope at all, as with a cached item, says nothing of the others.
    pub fn on_success(&mut self, id: CohortId, used: &[ScopeKey]) {
        if used.is_empty() {
            return;
        }
        let cohort = &mut self.table[id];
        cohort.common.get_or_insert_with(|| used.into()).retain(|scope| used.contains(scope));
        if cohort.parked > 0 {
            self.note_change(id);
        }
    }

    /// Has it reviewed before the next admission.
    pub fn note_change(&mut self, id: CohortId) {
        if !std::mem::replace(&mut self.table[id].is_changed, true) {
            self.retain(id);
            self.changed.push(id);
        }
    }

    /// The caller reviews it, and then calls `reviewed`.
    #[inline]
    pub fn next_changed(&mut self) -> Option<CohortId> {
        self.changed.pop()
    }

    pub fn reviewed(&mut self, id: CohortId) {
        let cohort = &mut self.table[id];
        (cohort.is_changed, cohort.users) = (false, cohort.users - 1);
        if cohort.users == 0 {
            self.table.remove(id);
        }
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (CohortId, &Cohort)> {
        self.table.iter()
    }

    fn switch_to(&mut self, key: u64, batch: Option<BatchId>) -> CohortId {
        if let Some((_, old)) = self.recent {
            self.leave(old);
        }
        let id = self.table.find_or_add(key);
        self.table[id].batch = batch;
        self.retain(id);
        self.recent = Some((key, id));
        id
    }
}

impl Index<CohortId> for Cohorts {
    type Output = Cohort;

    #[inline]
    fn index(&self, id: CohortId) -> &Cohort {
        &self.table[id]
    }
}

impl IndexMut<CohortId> for Cohorts {
    fn index_mut(&mut self, id: CohortId) -> &mut Cohort {
        &mut self.table[id]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The room under a cap of 4, after tasks that used `succeeded` and with 4 parked on `held`.
    fn room(succeeded: &[&[&str]], held: [&str; 4]) -> u32 {
        let mut cohorts = Cohorts::default();
        let id = cohorts.join(1, None);
        for names in succeeded {
            cohorts.on_success(id, &names.iter().map(|it| ScopeKey::of(it)).collect::<Vec<_>>());
        }
        for name in held {
            cohorts.on_slot_changed(id, Slot::None, Slot::Parked, (ScopeKey::of(name), false));
        }
        cohorts[id].review();
        cohorts[id].room(4)
    }

    #[test]
    fn tasks_that_all_need_the_held_scope_get_no_more_workers() {
        assert_eq!(room(&[], ["a"; 4]), 0);
        assert_eq!(room(&[&["a"], &[]], ["a"; 4]), 0);
        assert_eq!(room(&[&["page 1", "model"], &["page 2", "model"]], ["model"; 4]), 0);
    }

    #[test]
    fn each_task_parked_on_a_scope_that_others_do_without_makes_room_for_one() {
        assert_eq!(room(&[&["b"]], ["a"; 4]), 4);
        assert_eq!(room(&[], ["a", "a", "b", "c"]), 4);
        assert_eq!(room(&[&["page 1", "model"]], ["page 2", "model", "model", "model"]), 1);
    }
}
