//! How likely each value of one model's limit is, together with each state of the provider's health.

use std::array::from_fn;

/// Limits are placed on a scale of doublings, from 1 to about a million.
pub const OCTAVES: f32 = 20.0;
/// Enough to hold a limit to within one call, and still to doubt it on either side.
const MOST_SPANS: usize = 14;
/// Nothing is ruled out altogether. It also keeps the arithmetic clear of subnormal numbers.
const LEAST_WEIGHT: f32 = 1e-18;

/// A number for each state of health: five shares of calls that fail anyway, and then "down".
pub type ByHealth = [f32; DOWN + 1];
pub const DOWN: usize = 5;

/// The place of an amount on the scale. It is close to `log2`, which differs between backends.
pub fn octave(amount: f64) -> f32 {
    let above_one = amount.max(1.0).to_bits() - 1.0_f64.to_bits();
    ((above_one as f64 / (1_u64 << 52) as f64) as f32).min(OCTAVES)
}

/// The amount at a place on the scale.
pub fn amount(octave: f32) -> f64 {
    f64::from_bits(1.0_f64.to_bits() + (f64::from(octave) * (1_u64 << 52) as f64) as u64)
}

/// Where a limit lies, beside the least and the most that a load may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Below,
    Between,
    Above,
}

/// The limits from `from` up to `to`, over which its weight is spread evenly.
#[derive(Clone, Copy, Debug)]
struct Span {
    from: f32,
    to: f32,
    weight: ByHealth,
}

/// An answer says only that the limit is above some load, or below it. So the odds are a staircase,
/// with a step at each load that has told anything.
#[derive(Clone, Debug)]
pub struct Odds(Vec<Span>);

impl Odds {
    pub fn even(weight: ByHealth) -> Self {
        Self(vec![Span { from: 0.0, to: OCTAVES, weight }])
    }

    /// The weight of the limits under `load`, which would refuse it.
    pub fn under(&self, load: f32) -> ByHealth {
        let spans = self.0.iter().take_while(|span| span.from < load);
        spans.fold([0.0; DOWN + 1], |sum, span| {
            let share = ((load - span.from) / (span.to - span.from)).min(1.0);
            from_fn(|health| sum[health] + share * span.weight[health])
        })
    }

    pub fn total(&self) -> ByHealth {
        self.under(OCTAVES)
    }

    pub fn median(&self) -> f32 {
        let mut left = sum(self.total()) / 2.0;
        for span in &self.0 {
            if left <= sum(span.weight) {
                return span.from + (span.to - span.from) * left / sum(span.weight);
            }
            left -= sum(span.weight);
        }
        OCTAVES
    }

    /// Changes each weight, given where its limits lie.
    pub fn reweigh(
        &mut self,
        (low, high): (f32, f32),
        mut change: impl FnMut(Side, ByHealth) -> ByHealth,
    ) {
        self.cut(low);
        self.cut(high);
        for span in &mut self.0 {
            let side = match span.from {
                from if from < low => Side::Below,
                from if from < high => Side::Between,
                _ => Side::Above,
            };
            span.weight = change(side, span.weight).map(|weight| weight.max(LEAST_WEIGHT));
        }
        self.simplify();
    }

    /// Spreads more weight over the limits from `low` to `high`.
    pub fn add(&mut self, (low, high): (f32, f32), weight: ByHealth) {
        self.cut(low);
        self.cut(high);
        for span in self.0.iter_mut().filter(|span| span.from >= low && span.to <= high) {
            let share = (span.to - span.from) / (high - low);
            span.weight = from_fn(|health| span.weight[health] + share * weight[health]);
        }
    }

    fn cut(&mut self, at: f32) {
        let Some(index) = self.0.iter().position(|span| span.from < at && at < span.to) else {
            return;
        };
        let Span { from, to, weight } = self.0[index];
        let part = |width: f32| weight.map(|it| it * (width / (to - from)));
        self.0[index] = Span { from, to: at, weight: part(at - from) };
        self.0.insert(index + 1, Span { from: at, to, weight: part(to - at) });
    }

    /// Removes the steps whose loss matters least. A long shot keeps its shape, as it may yet come true.
    fn simplify(&mut self) {
        while self.0.len() > MOST_SPANS {
            let mut least = (f32::INFINITY, 0);
            for (index, pair) in self.0.windows(2).enumerate() {
                let (left, right) = (sum(pair[0].weight), sum(pair[1].weight));
                let left_share = (pair[0].to - pair[0].from) / (pair[1].to - pair[0].from);
                let moved = left - left_share * (left + right);
                let moved = moved * moved / (left + right);
                least = if moved < least.0 { (moved, index) } else { least };
            }
            let right = self.0.remove(least.1 + 1);
            let left = &mut self.0[least.1];
            (left.to, left.weight) = (right.to, from_fn(|it| left.weight[it] + right.weight[it]));
        }
    }
}

pub fn sum(weight: ByHealth) -> f32 {
    weight.into_iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_served_at_20_and_one_refused_at_21_leave_a_limit_of_20() {
        let mut odds = Odds::even([1.0; DOWN + 1]);
        for (load, kept) in [(20.0, Side::Above), (21.0, Side::Below)] {
            odds.reweigh((octave(load), octave(load)), |side, weight| {
                weight.map(|it| if side == kept { it } else { 0.0 })
            });
        }
        assert_eq!(amount(odds.median()).floor(), 20.0);
    }

    #[test]
    fn a_thousand_answers_leave_few_steps_and_all_the_weight() {
        let mut odds = Odds::even([1.0; DOWN + 1]);
        (1..1000).for_each(|load| odds.reweigh((octave(load.into()), OCTAVES), |_, it| it));
        assert!(odds.0.len() <= MOST_SPANS && (odds.total()[0] - 1.0).abs() < 1e-3);
    }
}
