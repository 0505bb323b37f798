//! What the core knows of a batch, and how many items it should have unfinished.

use super::stops::Stops;
use super::{Commitment, Phase, Reason};
use crate::collections::Timetable;
use crate::ids::{BatchId, CohortId, Id};
use crate::protocol::BatchFacts;
use std::mem::replace;
use std::ops::Index;
use std::rc::Rc;

/// Each item that waits between attempts lets the batch pull one more, up to this many.
const MOST_RESTING: u32 = 256;
/// How far a batch reads ahead to have items to choose from. A collection is in memory already.
const LAZY_READ_AHEAD: u32 = 1024;
const COLLECTION_READ_AHEAD: u32 = 100_000;

pub enum Move {
    Scout { distance: u32 },
    Mix,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub facts: BatchFacts,
    /// Tells it from earlier batches with the same id.
    pub serial: u64,
    pub stops: Stops,
    pub is_nested: bool,
    pub commitment: Option<Rc<Commitment>>,
    /// Its latest cohort, which would otherwise forget what it knows between two items.
    pub cohort: Option<CohortId>,
    /// What its cohorts may have beyond the cap.
    pub extra_workers: u32,
    looks_further: bool,
    /// Its workers have all been taken up, with some of them parked.
    was_stuck: bool,
    has_scouted: bool,
    is_mixed: bool,
    queued: u32,
    resting: u32,
    /// Queued items that the scopes they name have held back while slots stood free.
    held: u32,
    /// As last told. A batch that has just opened is told in any case, and may wait for that.
    lookahead: Option<Option<u32>>,
    is_changed: bool,
}

impl Batch {
    pub fn counts(&self) -> [u32; 2] {
        [self.queued, self.resting]
    }

    /// How far ahead to look for an item that is unlike those that are failing: by turns, as far as
    /// a lazy source could, and as far as this one can.
    pub fn far_item(&mut self) -> u32 {
        self.looks_further = !self.looks_further;
        let is_near = self.looks_further || self.facts.is_lazy || self.facts.has_reader;
        if is_near { LAZY_READ_AHEAD } else { COLLECTION_READ_AHEAD }
    }

    pub fn on_cohort_reviewed(&mut self, growth: i32, is_stuck: bool) {
        self.extra_workers = self.extra_workers.saturating_add_signed(growth);
        self.was_stuck |= is_stuck && self.facts.has_scope_limits && !self.facts.varies_in_scope;
    }

    /// Items may be sorted by scope. If the one that they are at is slow or stopped, a scout shows
    /// whether there are others, and a collection is then taken in no order.
    pub fn poll_move(&mut self) -> Option<Move> {
        let is_doubtful = self.was_stuck || self.stops.is_wary();
        let wants_mix = self.stops.wants_sample() || (self.was_stuck && self.extra_workers > 0);
        if wants_mix && !self.facts.is_lazy && !replace(&mut self.is_mixed, true) {
            return Some(Move::Mix);
        }
        let distance = if self.facts.is_lazy { LAZY_READ_AHEAD } else { u32::MAX };
        (is_doubtful && !replace(&mut self.has_scouted, true)).then_some(Move::Scout { distance })
    }

    /// What is read ahead gets to run, which a reader that has stopped would not want. So a stream
    /// reads ahead only to get past items whose scopes are held, and has to be watched for them.
    pub fn is_watched(&self) -> bool {
        self.facts.has_reader && self.facts.varies_in_scope && self.queued > 0
    }

    /// The new lookahead, if it has changed. `has_idle_slot`: after admission, one is still free.
    pub fn poll_lookahead(&mut self, has_idle_slot: bool) -> Option<Option<u32>> {
        self.held = if has_idle_slot && self.is_watched() { self.queued } else { self.held };
        self.held = self.held.min(self.queued).min(LAZY_READ_AHEAD);
        let BatchFacts { is_lazy, has_reader, varies_in_scope, varies_in_order, .. } = self.facts;
        let to_choose_from = match (varies_in_scope || varies_in_order) && !has_reader {
            false => self.held,
            true if is_lazy => LAZY_READ_AHEAD,
            true => COLLECTION_READ_AHEAD,
        };
        let items = to_choose_from
            + self.resting.min(MOST_RESTING)
            + self.extra_workers
            // Its parent's deadline stands still only while an item can be seen to queue.
            + u32::from(self.is_nested);
        let lookahead = (!self.stops.is_wary()).then_some(items);
        (self.lookahead.replace(lookahead) != Some(lookahead)).then_some(lookahead)
    }
}

#[derive(Debug, Default)]
pub struct Batches {
    entries: Vec<Batch>,
    changed: Vec<BatchId>,
    /// When each batch has waited long enough for its source to bring a scout.
    pub scouts_due: Timetable<BatchId>,
}

impl Batches {
    /// Returns the batch that last had the id.
    pub fn open(&mut self, id: BatchId, facts: BatchFacts, serial: u64) -> Batch {
        if self.entries.len() <= id.index() {
            self.entries.resize_with(id.index() + 1, Batch::default);
        }
        let batch = self.change(id);
        replace(batch, Batch { facts, serial, is_changed: true, ..Batch::default() })
    }

    /// Has it reviewed in this step.
    #[inline]
    pub fn change(&mut self, id: BatchId) -> &mut Batch {
        let batch = &mut self.entries[id.index()];
        if !replace(&mut batch.is_changed, true) {
            self.changed.push(id);
        }
        batch
    }

    /// For what cannot affect its lookahead.
    #[inline]
    pub fn quietly(&mut self, id: BatchId) -> &mut Batch {
        &mut self.entries[id.index()]
    }

    /// One of its calls has entered `phase` (a step of 1) or left it (-1).
    #[inline]
    pub fn on_moved(&mut self, id: BatchId, phase: Phase, step: i32) {
        if phase.is_queued() {
            let batch = self.quietly(id);
            batch.queued = batch.queued.strict_add_signed(step);
            if batch.is_watched() || batch.held > 0 {
                self.change(id);
            }
        } else if phase == Phase::Resting(Reason::Backoff) {
            let batch = self.change(id);
            batch.resting = batch.resting.strict_add_signed(step);
        }
    }

    /// The batches to review, which stay so until `settle`.
    #[inline]
    pub fn changed(&self, index: usize) -> Option<BatchId> {
        self.changed.get(index).copied()
    }

    /// Ends a step.
    #[inline]
    pub fn settle(&mut self) {
        self.changed.retain(|id| {
            let batch = &mut self.entries[id.index()];
            batch.is_changed = batch.is_watched();
            batch.is_changed
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = (BatchId, &Batch)> {
        self.entries.iter().enumerate().map(|(index, batch)| (BatchId::at(index), batch))
    }
}

impl Index<BatchId> for Batches {
    type Output = Batch;

    #[inline]
    fn index(&self, id: BatchId) -> &Batch {
        &self.entries[id.index()]
    }
}
