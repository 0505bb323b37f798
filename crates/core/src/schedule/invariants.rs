//! Works every count out again from the calls. Debug builds and the property tests do so each step.

use super::Scheduler;
use super::placement::Census;
use super::{Call, Family, Phase, Reason, Slot, SlotCount};
use crate::ids::{CallId, Id, ScopeId};
use crate::protocol::Lane;
use std::collections::BTreeMap;

/// A check visits every call and scope. Beyond this many, checks are spaced out in proportion, so
/// that a debug build can still run a large batch.
const CHECKED_AT_EVERY_STEP: u64 = 64;

impl Scheduler {
    pub fn is_check_due(&self, scopes: usize) -> bool {
        let size = (self.calls.ids().count() + scopes) as u64;
        self.steps.is_multiple_of(size.div_ceil(CHECKED_AT_EVERY_STEP).pow(2).max(1))
    }

    /// For the end of a step. Panics if any count is wrong.
    pub fn check_invariants(&self, scopes: impl Iterator<Item = ScopeId>) {
        let calls: Vec<_> = self.iter().collect();
        calls.iter().for_each(|&(id, call)| self.check_call(id, call));
        self.check_lanes(&calls);
        scopes.for_each(|scope| self.check_lines(scope, &calls));
        self.check_families(&calls);
        self.check_batches_and_cohorts(&calls);
    }

    fn check_call(&self, id: CallId, call: &Call) {
        assert_ne!(call.phase, Phase::Moving, "{call:?}");
        assert!(!call.progress.is_arriving, "{call:?}");
        let needs_no_slot = call.phase.is_waiting() || call.is_standing_stream();
        assert_eq!(call.slot == Slot::None, needs_no_slot, "{call:?}");
        assert!(call.family.is_none() || call.slot != Slot::None, "{call:?}");
        let lends = call.family.as_ref().is_some_and(|it| it.has_at_work(call.terms.lane));
        assert_eq!(call.slot == Slot::Lent, lends, "{call:?}");
        if let Some(parent) = self.calls.parent_of(id) {
            assert_eq!(call.standing, self.standing_of(id, parent), "{call:?}");
        }
    }

    fn check_lanes(&self, calls: &[(CallId, &Call)]) {
        let standing = calls.iter().filter(|(_, call)| call.is_standing_stream()).count();
        assert_eq!(self.standing_streams as usize, standing);
        let (mut census, mut slots) = (Census::default(), [SlotCount::default(); 2]);
        for (_, call) in calls {
            census.count(call.terms.lane, call.phase, call.terms.batch.is_some(), 1);
            slots[call.terms.lane as usize].change(Slot::None, call.slot);
        }
        assert_eq!(
            (&self.census, self.lanes.0.each_ref().map(|lane| lane.slots)),
            (&census, slots)
        );
    }

    fn check_lines(&self, scope: ScopeId, calls: &[(CallId, &Call)]) {
        for (lane, line) in Lane::BOTH.into_iter().zip(&self.lines[scope].0) {
            let own = || calls.iter().map(|(_, call)| call).filter(|it| it.lane() == lane);
            let waits =
                |phase: Phase| phase.is_waiting() && phase != Phase::Resting(Reason::Cohort);
            assert_eq!(line.waiting(), count(own(), |it| it.scope() == scope && waits(it.phase)));
            let is_here = |call: &Call| call.address.chain().any(|it| it == scope);
            assert_eq!(line.slots.in_use(), count(own(), |it| is_here(it) && it.slot.is_counted()));
        }
    }

    fn check_families(&self, calls: &[(CallId, &Call)]) {
        let mut recounted = BTreeMap::<usize, Family>::new();
        for &(id, call) in calls {
            if let Some(parent) = self.calls.parent_of(id) {
                let family = recounted.entry(parent.index()).or_default();
                family.recount(call.terms.lane, Default::default(), call.standing);
                family.has_heir |= call.phase == Phase::Entitled && !self.stalls.is_borrower(id);
            }
        }
        for (id, call) in calls {
            let Some(family) = &call.family else { continue };
            let expected = recounted.remove(&id.index()).unwrap_or_default();
            assert_eq!((family.counts(), family.has_heir), (expected.counts(), expected.has_heir));
        }
    }

    fn check_batches_and_cohorts(&self, calls: &[(CallId, &Call)]) {
        let tasks = || calls.iter().map(|(_, call)| call).filter(|it| it.terms.lane == Lane::Task);
        for (id, batch) in self.batches.iter() {
            let own = || tasks().filter(move |call| call.terms.batch == Some(id));
            let expected = [
                count(own(), |it| it.phase.is_queued()),
                count(own(), |it| it.phase == Phase::Resting(Reason::Backoff)),
            ];
            assert_eq!(batch.counts(), expected);
        }
        for (id, cohort) in self.cohorts.iter() {
            let own = || tasks().filter(move |call| call.cohort == id);
            let expected = [
                count(own(), |it| it.slot != Slot::None),
                count(own(), |it| it.slot == Slot::Parked),
                count(own(), |it| {
                    it.slot == Slot::Parked && it.family().is_some_and(|it| it.parked_with_results)
                }),
            ];
            assert_eq!(cohort.counts(), expected);
        }
    }
}

fn count<'a>(calls: impl Iterator<Item = &'a &'a Call>, counts: impl Fn(&Call) -> bool) -> u32 {
    calls.filter(|call| counts(call)).count() as u32
}
