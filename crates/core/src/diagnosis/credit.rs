//! When to risk a call. This is the only probe, for limits and outages alike.
//!
//! Waiting while the provider has room wastes time, and so does a call that fails. A call goes once
//! the time that was probably wasted in waiting has paid for its chance of failing. So neither kind
//! of waste is ever much greater than the other, and no belief goes untested for long.

use super::belief::Forecast;
use crate::time::{Instant, Millis};

/// A failed call is as bad as this much delay, beside any pause that it draws.
pub const PRICE: Millis = 200.0;
/// The chance that every model is wrong, and the provider has room. With the price it sets the
/// longest time between tests, which is 8 s.
const HUMILITY: f64 = 0.025;
/// Timers are no more exact than this.
const PRECISION: Millis = 1.0;

#[derive(Debug)]
pub struct Credit {
    /// Time that was probably wasted, less what failed calls have cost. It may be a debt.
    saved: Millis,
    /// The same for the wait of the next call alone, which it may spend whatever the debt.
    earned: Millis,
    /// What the call that was last asked about can be expected to cost.
    risk: Millis,
    wait: Option<Wait>,
}

/// A call is being kept waiting, and this share of that time is probably wasted.
#[derive(Clone, Copy, Debug)]
struct Wait {
    from: Instant,
    until: Instant,
    waste: f64,
}

impl Default for Credit {
    /// The first failure leaves enough for one more call, as it may have been a stray.
    fn default() -> Self {
        Self { saved: f64::MAX, earned: 0.0, risk: 0.0, wait: None }
    }
}

impl Credit {
    /// When a call may go that has to wait until `from` anyway, if failing would cost `price`.
    pub fn opens_at(
        &mut self,
        now: Instant,
        from: Instant,
        price: Millis,
        forecast: impl Fn(Instant) -> Forecast,
    ) -> Instant {
        self.rest(now);
        let from = from.max(now);
        let risk = |wait: Millis| {
            let Forecast { open, lockout, .. } = forecast(from + wait);
            (1.0 - open) * price + lockout
        };
        let waste = |wait: Millis| forecast(from + wait / 2.0).waste.max(HUMILITY);
        let at_hand = self.at_hand();
        self.risk = risk(0.0);
        if self.risk <= at_hand {
            return from;
        }
        let wait = least_time(|wait| {
            // Forecasts are slow, and the first is often enough to tell.
            let lacking = risk(wait) - at_hand;
            lacking <= wait * HUMILITY || (lacking <= wait && lacking <= wait * waste(wait))
        });
        self.wait = Some(Wait { from, until: from + wait, waste: waste(wait) });
        from + wait
    }

    /// No call is being kept waiting for the sake of the forecast.
    pub fn rest(&mut self, now: Instant) {
        if let Some(Wait { from, until, waste }) = self.wait.take() {
            self.earned += waste * (until.min(now) - from).max(0.0);
        }
    }

    /// Pays for the call that was last asked about, until it is known how it went.
    pub fn stake(&mut self) -> Millis {
        let stake = std::mem::take(&mut self.risk).min(self.at_hand());
        self.saved += std::mem::take(&mut self.earned) - stake;
        stake
    }

    /// Whether the call that was last asked about has a real chance of failing.
    pub fn is_risky(&self) -> bool {
        self.risk > PRICE / 8.0
    }

    pub fn refund(&mut self, stake: Millis) {
        self.saved += stake;
    }

    /// A failure has cost this `share` of its price. What is left is within one price either way,
    /// so that neither a long calm nor a wave of failures counts for long.
    pub fn charge(&mut self, price: Millis, share: f64) {
        self.saved = (self.saved - share * price).clamp(-price, price);
    }

    fn at_hand(&self) -> Millis {
        // A wait that was worked out to be just enough must not fall short by rounding.
        self.saved.max(0.0) + self.earned + f64::from(f32::EPSILON)
    }
}

/// The shortest wait that is enough, given that any longer one is too.
fn least_time(is_enough: impl Fn(Millis) -> bool) -> Millis {
    let (mut short, mut long) = (0.0, 16.0 * PRECISION);
    while !is_enough(long) {
        (short, long) = (long, 4.0 * long);
    }
    while long - short > PRECISION {
        let middle = (short + long) / 2.0;
        *(if is_enough(middle) { &mut long } else { &mut short }) = middle;
    }
    long
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(open: f64) -> Millis {
        let mut credit = Credit { saved: 0.0, ..Credit::default() };
        let forecast = |_| Forecast { open, waste: open, lockout: 0.0 };
        credit.opens_at(Instant(0.0), Instant(0.0), PRICE, forecast).0
    }

    #[test]
    fn a_sure_call_goes_at_once_an_even_one_after_the_price_and_a_hopeless_one_after_8_s() {
        assert_eq!([1.0, 0.5, 0.0].map(|open| (wait(open) / 10.0).round()), [0.0, 20.0, 800.0]);
    }
}
