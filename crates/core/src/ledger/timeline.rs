//! Each row's history as slices of equal length, which are joined in pairs as the run grows.

use super::Ledger;
use crate::pace::Pace;
use crate::protocol::{Obstacle, Slice};
use crate::time::{Instant, Millis, SECOND};

/// Doubling it leads to whole seconds.
pub const SHORTEST_SLICE: Millis = SECOND / 64.0;
/// About as many bars as a chart has room for.
const MOST_SLICES: f64 = 128.0;

/// A time in which nothing about a row has changed.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub from: Instant,
    pub to: Instant,
    pub held_by: Option<Obstacle>,
    pub pace: Pace,
}

impl Ledger {
    /// Makes the slices long enough to reach `now`.
    pub fn reach(&mut self, now: Instant) {
        while now - self.began_at >= MOST_SLICES * self.slice_ms {
            self.slice_ms *= 2.0;
            for row in &mut self.rows {
                for index in 1..row.slices.len() {
                    let later = std::mem::take(&mut row.slices[index]);
                    join(&mut row.slices[index / 2], &later);
                }
                row.slices.truncate(row.slices.len().div_ceil(2));
            }
        }
    }

    /// Puts the row's latest sends and refusals in the slice that has `at`.
    pub fn chart_counts(&mut self, index: usize, at: Instant) {
        let row = &mut self.rows[index];
        let counts = (row.figures.tally.sent, row.figures.tally.throttled);
        let before = std::mem::replace(&mut row.charted, counts);
        if counts != before {
            let (slice, _) = self.slice_at(index, at - self.began_at);
            slice.sent += counts.0 - before.0;
            slice.throttled += counts.1 - before.1;
        }
    }

    pub fn add_time(&mut self, index: usize, Stretch { from, to, held_by, pace }: Stretch) {
        let row = &mut self.rows[index];
        let (tally, in_flight) = (&mut row.figures.tally, f64::from(row.in_flight));
        *held_by.map_or(&mut tally.unheld_ms, |it| &mut tally.held_ms[it as usize]) += to - from;
        let (mut at, to) = (from - self.began_at, to - self.began_at);
        while at < to {
            let (slice, end) = self.slice_at(index, at);
            let span = end.min(to) - at;
            slice.call_ms += in_flight * span;
            slice.pace = pace;
            match held_by {
                Some(Obstacle::Outage) => slice.outage_ms += span,
                Some(Obstacle::Paused) => slice.paused_ms += span,
                Some(Obstacle::Throttled) => slice.throttled_ms += span,
                _ => {}
            }
            at = end;
        }
    }

    /// With its end. Both times count from the start of the run.
    fn slice_at(&mut self, index: usize, at: Millis) -> (&mut Slice, Millis) {
        let (slices, mut place) = (&mut self.rows[index].slices, (at / self.slice_ms) as usize);
        let end_of = |place: usize| (place + 1) as f64 * self.slice_ms;
        // The division may have rounded.
        place += usize::from(end_of(place) <= at);
        while slices.len() <= place {
            slices.push(Slice::default());
        }
        (&mut slices[place], end_of(place))
    }
}

fn join(slice: &mut Slice, later: &Slice) {
    slice.sent += later.sent;
    slice.throttled += later.throttled;
    slice.call_ms += later.call_ms;
    slice.outage_ms += later.outage_ms;
    slice.paused_ms += later.paused_ms;
    slice.throttled_ms += later.throttled_ms;
    if later.pace.source.is_some() {
        slice.pace = later.pace;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::RUN;
    use crate::time::DAY;

    #[test]
    fn a_year_fits_in_128_slices_and_loses_no_time() {
        let mut ledger = Ledger::default();
        ledger.open(Instant(0.0));
        for day in 0..365 {
            let [from, to] = [day, day + 1].map(|day| Instant(f64::from(day) * DAY));
            ledger.reach(to);
            let (held_by, pace) = (Some(Obstacle::Outage), Pace::default());
            ledger.add_time(RUN, Stretch { from, to, held_by, pace });
        }
        let slices = &ledger.rows[RUN].slices;
        assert!((64..=128).contains(&slices.len()));
        assert_eq!(slices.iter().map(|it| it.outage_ms).sum::<f64>(), 365.0 * DAY);
    }
}
