//! A steady pace: for a token bucket, and for limits of no known shape.

use super::MEMORY;
use super::evidence::Fit;
use super::record::Record;
use crate::pace::history::History;
use crate::pace::{AttemptRisk, Estimator, Next};
use crate::time::{Instant, Millis, SECOND};

/// How far under a fitted rate to cruise.
const MARGIN: f64 = 0.01;
/// With no shape to go by: the most that one episode cuts, how far out the rate is taken to be,
/// the share of the depth to draw on, and the turns to rest after a refusal.
const NOISY_CUT: f64 = 0.05;
const NOISY_ERROR: f64 = 0.12;
const NOISY_BURST: f64 = 0.15;
const NOISY_REST: f64 = 1.5;
/// A refusal is reckoned to cost this many calls, besides the turns that its pause wastes.
const REFUSAL_COST: f64 = 3.0;
/// A cruise lasts no longer than the largest of: this time, this many calls, and a multiple of
/// the turns that a refusal wastes.
const CRUISE_TIME: Millis = 20.0 * SECOND;
const CRUISE_CALLS: f64 = 40.0;
const CRUISE_PER_LOSS: f64 = 30.0;
const SHORTEST_CRUISE: f64 = 4.0;
/// The most that one call adds to the speed while the limit is being looked for.
const STEEPEST: f64 = 1.12;
/// Past this multiple of the rate the limit has risen, and the speed grows by the second too.
const RISEN: f64 = 1.25;
const RISE_TIME: Millis = 4.0 * SECOND;
/// Past this one, what got through on the way there says little of the limit.
const FAR_RISEN: f64 = 2.0;
/// Past this one, the limit is gone. So is one that has long held no call back.
const GONE: f64 = 32.0;
/// How late a timer may be without costing a turn.
const TIMER_SLACK: Millis = 3.0;

/// Cruises just under the rate, then speeds up until it is refused, which measures the rate again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bucket {
    /// The time per call.
    pub gap: Millis,
    /// The calls that may go at once to make up for lost time.
    burst: f64,
    /// If not zero, calls wait and pay by how their size compares with this.
    usual_size: f64,
    /// The calls that it takes to be 10% over the rate, and the calls sent.
    cruise: f64,
    sent: f64,
    boost: f64,
    due: Instant,
    /// When a call last had to wait its turn.
    pressed_at: Instant,
}

impl Bucket {
    /// At the rate of the bucket that fits. `old` is the time per call until now.
    pub fn fitted(history: &History, record: &mut Record, fit: Fit, old: Option<Millis>) -> Self {
        let (Fit { reach, period }, last) = (fit, record.back(0).last);
        let calls = record.back(0).calls_since(record.back(reach)).max(1) as f64;
        // A count may be out by half a call.
        let error = (period.width() / period.too_short).max(0.5 / calls);
        // In a wide bracket, what has been getting through is the better guess. Only a firm
        // fit may cut deep.
        let likely = period.safe().min(record.average(1).max(1.3 * period.too_short));
        let deepest_cut = old.unwrap_or(f64::INFINITY) * (1 + reach) as f64;
        let mut new = Self::at(history, record, (likely * (1.0 + MARGIN)).min(deepest_cut), 0.5);
        new.due = last.open_by.min(last.shut_until + new.gap) + new.burst.min(1.0) * new.gap;
        new.planned(history, record, error)
    }

    /// At the rate that has been getting through. Calls may be refused for their size.
    pub fn averaged(
        history: &History,
        record: &mut Record,
        old: Option<Millis>,
        has_risen: bool,
        usual_size: f64,
    ) -> Self {
        let mut gap = record.average(1);
        if has_risen && record.calls(1) > 16.0 {
            // Most of that time was spent far under the limit.
            gap = gap.min(record.latest_refill().max(gap / 8.0));
        }
        // One unlucky call must not cost much, unless the pace was never close.
        let old = old.map_or(f64::INFINITY, |old| old.max(record.average(4) / 1.5));
        let new = Self::at(history, record, gap.min(old * (1.0 + NOISY_CUT)), NOISY_BURST);
        let due = record.back(0).last.shut_until + NOISY_REST * new.gap;
        Self { due, usual_size, ..new }.planned(history, record, NOISY_ERROR)
    }

    /// How many usual calls a call of `size` is worth.
    pub fn weight(size: f32, usual_size: f64) -> f64 {
        let is_known = size > 0.0 && usual_size > 0.0;
        if is_known { (f64::from(size) / usual_size).clamp(0.1, 10.0) } else { 1.0 }
    }

    /// False once the limit is gone.
    pub fn on_start(&mut self, now: Instant, size: f32) -> bool {
        let (gap, due) = (self.gap / self.boost, self.due_for(size));
        self.due = due.max(now - self.burst * gap) + gap;
        // A trickle tests nothing.
        if now - due < 0.9 * gap + TIMER_SLACK {
            (self.sent, self.pressed_at) = (self.sent + 1.0, now);
            // Flat at first, then ever steeper.
            let square = (self.sent / self.cruise) * (self.sent / self.cruise);
            let curve = (1.0 + 0.1 * square * square).min(self.boost * STEEPEST);
            let rise = if self.boost > RISEN { (1.0 + gap / RISE_TIME).min(RISEN) } else { 1.0 };
            self.boost = curve.max(self.boost * rise);
        }
        self.boost < GONE && now < self.pressed_at + MEMORY.max(CRUISE_CALLS * self.gap)
    }

    pub fn is_testing(&self) -> bool {
        self.boost > 1.0 + MARGIN
    }

    pub fn has_risen(&self) -> bool {
        self.boost > FAR_RISEN
    }

    /// `share` is how much of the bucket's depth to draw on.
    fn at(history: &History, record: &mut Record, gap: Millis, share: f64) -> Self {
        let spare = record.opening.settle(history, gap) - 1.0;
        let burst = (share * spare).max(spare.min(TIMER_SLACK / gap));
        Self { gap, burst, boost: 1.0, ..Self::default() }
    }

    /// Cruises until the time lost to an `error` in the rate would outweigh a refusal.
    fn planned(self, history: &History, record: &Record, error: f64) -> Self {
        let summary = record.back(0);
        // A bucket saves up what it gains in a pause, as far as it has room.
        let loss = (summary.pause().min(summary.rounding().max(2.0 * SECOND)) / self.gap
            - self.burst)
            .max(0.0);
        let longest = (CRUISE_TIME / self.gap).max(CRUISE_CALLS).max(CRUISE_PER_LOSS * loss);
        let cruise = ((REFUSAL_COST + 1.5 * loss) / error).min(longest).max(SHORTEST_CRUISE);
        let sent = history.end().saturating_sub(summary.place) as f64;
        Self {
            cruise,
            sent,
            pressed_at: summary.paused_until,
            due: self.due + sent * self.gap,
            ..self
        }
    }

    fn due_for(&self, size: f32) -> Instant {
        self.due + (Self::weight(size, self.usual_size) - 1.0) * self.gap / self.boost
    }
}

impl Estimator for Bucket {
    fn opens_at(&self, history: &History, next: Next) -> Instant {
        let due = self.due_for(next.size);
        let keeps_to_rate = next.risk != AttemptRisk::Fresh && self.is_testing();
        if keeps_to_rate { due.max(history.last_sent() + self.gap) } else { due }
    }
}
