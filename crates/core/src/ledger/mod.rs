//! The books behind `report()`: a row for each lane of each scope, in bounded memory.
//!
//! No decision depends on them. `reporting/` makes the entries.

mod timeline;

pub use timeline::Stretch;

use crate::ids::{ScopeId, ScopeKey};
use crate::protocol::{Lane, ReportRow, Slice, Subject};
use crate::time::{Instant, Millis};

/// More than anyone reads, and few enough to go through every millisecond.
pub const MOST_ROWS: usize = 64;
/// The row of [`Subject::Run`].
pub const RUN: usize = 0;

#[derive(Debug, Default)]
pub struct Row {
    pub figures: ReportRow,
    pub in_flight: u32,
    /// The scope may be forgotten and its id used again, which the key shows.
    pub scope: ScopeId,
    pub key: ScopeKey,
    pub slices: Vec<Slice>,
    /// The sends and the refusals that the slices have already.
    charted: (f64, f64),
    /// It is from an earlier ledger, and so far knows its scope only by name.
    is_restored: bool,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// Empty for a limiter whose report nobody can ask for.
    pub rows: Vec<Row>,
    pub began_at: Instant,
    /// The time up to which the rows are complete.
    pub settled_at: Instant,
    pub slice_ms: Millis,
    /// Successes on the fast path that a report has entered before their event came.
    pub passed_early: u32,
}

impl Row {
    pub fn lane(&self) -> Lane {
        if self.figures.is_request { Lane::Request } else { Lane::Task }
    }
}

impl Ledger {
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.rows.is_empty()
    }

    pub fn open(&mut self, now: Instant) {
        if !self.is_open() {
            (self.began_at, self.settled_at, self.slice_ms) = (now, now, timeline::SHORTEST_SLICE);
            let figures = ReportRow { began_at: now.0, ..ReportRow::default() };
            self.rows.push(Row { figures, ..Row::default() });
        }
    }

    /// Goes on from a row of an earlier ledger, whose timeline is not kept.
    pub fn restore(&mut self, now: Instant, figures: ReportRow) {
        self.open(now);
        if figures.subject == Subject::Run {
            self.rows.clear();
        }
        let charted = (figures.tally.sent, figures.tally.throttled);
        self.rows.push(Row { figures, charted, is_restored: true, ..Row::default() });
    }

    /// The place of a scope's row, which is a new one while there is room.
    pub fn find_or_add(
        &mut self,
        (scope, key): (ScopeId, ScopeKey),
        lane: Lane,
        subject: Subject,
        name: &str,
    ) -> usize {
        let named = self.rows.len().min(MOST_ROWS + 1);
        let is_same = |&index: &usize| {
            let row = &self.rows[index];
            let is_namesake = (row.figures.subject, row.figures.name.as_str()) == (subject, name);
            row.lane() == lane && (row.key == key || (row.is_restored && is_namesake))
        };
        let index = (RUN + 1..named).find(is_same).unwrap_or(named);
        if index == self.rows.len() {
            let mut row = Row { key, ..Row::default() };
            row.figures.subject = Subject::Others;
            if index <= MOST_ROWS {
                let figures = &mut row.figures;
                (figures.subject, figures.is_request) = (subject, lane == Lane::Request);
                figures.name.push_str(name);
            }
            self.rows.push(row);
        }
        let row = &mut self.rows[index];
        (row.scope, row.key, row.is_restored) = (scope, key, false);
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_scopes_take_64_rows_and_one_for_the_rest() {
        let mut ledger = Ledger::default();
        ledger.open(Instant(0.0));
        let mut add = |number: u64| {
            let scope = (ScopeId(0), ScopeKey::from_bits(number << 1));
            ledger.find_or_add(scope, Lane::Task, Subject::Scope, "name")
        };
        assert_eq!((0..1_000_000).map(&mut add).max(), Some(MOST_ROWS + 1));
        assert_eq!(add(2), 3, "a scope that was forgotten gets its row back");
        assert_eq!(ledger.rows.len(), MOST_ROWS + 2);
        assert_eq!(ledger.rows[MOST_ROWS + 1].figures.subject, Subject::Others);
    }
}
