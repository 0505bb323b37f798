//! The `budget`: a cap on what a limiter spends in its life.
//!
//! A call reserves the most that it could cost, and settles at what it did. It starts only if its
//! reservation fits beside the others. The last calls go one at a time, and so can be judged less
//! harshly, as a mistake about one call is small.

use crate::attempt::Cost;
use crate::content::{Prompt, Usage};
use crate::wire::Wire;

/// The output that a request with no limit of its own is quoted for.
pub const ASSUMED_OUTPUT: f64 = 4096.0;
/// How far beyond the most that has been seen a call is taken to go, with others and alone.
const CAUTIOUS: f64 = 2.0;
const LIKELY: f64 = 1.05;
/// Real input for each token estimated, until one answer has shown it. Code has about this many.
const FIRST_INPUT_SCALE: f64 = 1.25;
/// Until then, a provider may add any amount of its own, so only this share is reserved at once.
const FIRST_SHARE: f64 = 0.25;

/// The price of a call's worst case: of its most input, and of its output limit or its stated cost.
/// Both are zero for a call that says nothing of what it will spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Quote {
    pub input: f64,
    pub output: f64,
}

/// One attempt's part in the budget.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bill {
    /// Until it is settled.
    reserved: Option<f64>,
    /// For the attempt, and for the calls inside it.
    pub charged: f64,
    /// The part of that which stands for the attempt's own stated cost.
    pub presumed: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    Now,
    /// Once running calls have settled.
    Later,
    Never,
}

#[derive(Debug, Default)]
pub struct Budget {
    pub limit: Option<f64>,
    pub spent: f64,
    /// The user's `price` has failed, so what is spent is no longer known.
    pub is_price_bad: bool,
    reserved: f64,
    reservations: u32,
    /// The most that has been seen: of real input for each token estimated, of input beyond what
    /// the request could hold, of output, and of the price of a call with no quote or with a
    /// partial prompt.
    input_scale: Option<f64>,
    added_input: f64,
    longest_output: Option<f64>,
    dearest_unquoted: f64,
    dearest_partial: Option<f64>,
}

impl Budget {
    pub fn room_for(&self, quote: Quote, cost: Cost) -> Room {
        let left = self.limit.unwrap_or(f64::INFINITY) - self.spent;
        let is_guess = self.longest_output.is_none() && matches!(cost, Cost::Request { .. });
        let share = if is_guess { FIRST_SHARE } else { 1.0 };
        if self.is_price_bad {
            Room::Never
        } else if is_partial(cost) && self.dearest_partial.is_none() && self.reservations > 0 {
            Room::Later
        } else if self.reserved + self.most(quote, cost) <= share * left {
            Room::Now
        } else if self.reservations > 0 {
            Room::Later
        } else if self.likely(quote, cost) <= left {
            Room::Now
        } else {
            Room::Never
        }
    }

    pub fn reserve(&mut self, quote: Quote, cost: Cost) -> Bill {
        let most = self.most(quote, cost);
        self.reserved += most;
        self.reservations += u32::from(most > 0.0);
        Bill { reserved: Some(most), ..Bill::default() }
    }

    /// Gives back a reservation. False if that has been done already.
    pub fn release(&mut self, bill: &mut Bill) -> bool {
        let Some(reserved) = bill.reserved.take() else { return false };
        self.reservations -= u32::from(reserved > 0.0);
        // Sums of fractions do not come back to zero by themselves.
        self.reserved = if self.reservations == 0 { 0.0 } else { self.reserved - reserved };
        true
    }

    /// Takes note of what a call has really used, at `price`.
    pub fn learn(&mut self, quote: Quote, cost: Cost, usage: &Usage, price: f64) {
        let most = |old: Option<f64>, new: f64| Some(old.unwrap_or(0.0).max(new));
        if quote == Quote::default() {
            self.dearest_unquoted = self.dearest_unquoted.max(price);
        }
        if let Cost::Request { estimate } = cost {
            self.longest_output = most(self.longest_output, usage.output_tokens);
            if is_partial(cost) {
                self.dearest_partial = most(self.dearest_partial, price);
                return;
            }
            let own = usage.input_tokens.min(estimate.most_input);
            self.input_scale = most(self.input_scale, own / estimate.input.max(1.0));
            self.added_input = self.added_input.max(usage.input_tokens - own);
        }
    }

    /// What to charge a call that may have been billed, and has not said for how much.
    pub fn presume(&mut self, quote: Quote, cost: Cost) -> f64 {
        if is_partial(cost) {
            // Or calls like it would go one at a time for ever.
            self.dearest_partial.get_or_insert(0.0);
        }
        let output = self.longest_output.unwrap_or(0.0).max(ASSUMED_OUTPUT);
        quote.at(cost, self.input_of(cost), output).max(self.dearest_like(cost))
    }

    fn most(&self, quote: Quote, cost: Cost) -> f64 {
        if quote == Quote::default() {
            return CAUTIOUS * self.dearest_unquoted;
        }
        let output = (CAUTIOUS * self.longest_output.unwrap_or(0.0)).max(ASSUMED_OUTPUT);
        let input = quote.at(cost, CAUTIOUS * self.input_of(cost), 0.0) - quote.at(cost, 0.0, 0.0);
        input.max(quote.input) + quote.at(cost, 0.0, output) + CAUTIOUS * self.dearest_like(cost)
    }

    fn likely(&self, quote: Quote, cost: Cost) -> f64 {
        if quote == Quote::default() {
            return self.dearest_unquoted;
        }
        let (input, output) = (self.input_of(cost), self.longest_output.unwrap_or(0.0));
        quote.at(cost, LIKELY * input, LIKELY * output).max(LIKELY * self.dearest_like(cost))
    }

    /// In tokens, going by the densest so far.
    fn input_of(&self, cost: Cost) -> f64 {
        let Cost::Request { estimate } = cost else { return 0.0 };
        self.input_scale.unwrap_or(FIRST_INPUT_SCALE) * estimate.input + self.added_input
    }

    fn dearest_like(&self, cost: Cost) -> f64 {
        self.dearest_partial.filter(|_| is_partial(cost)).unwrap_or(0.0)
    }
}

fn is_partial(cost: Cost) -> bool {
    matches!(cost, Cost::Request { estimate } if estimate.prompt == Prompt::Partial)
}

impl Quote {
    /// The price of so many tokens of input, if an answer with no limit is `output` tokens long.
    fn at(self, cost: Cost, input: f64, output: f64) -> f64 {
        let Cost::Request { estimate } = cost else { return self.input + self.output };
        let input = input / estimate.most_input.max(1.0);
        let output = estimate.max_output.map_or(output / ASSUMED_OUTPUT, |_| 1.0);
        input * self.input + output * self.output
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::Estimate;

    /// About 100 tokens in, and at most 500 out.
    const QUOTE: Quote = Quote { input: 400.0, output: 500.0 };

    fn cost() -> Cost {
        let estimate =
            Estimate { input: 100.0, most_input: 400.0, max_output: Some(500.0), ..<_>::default() };
        Cost::Request { estimate }
    }

    fn having_seen(input_tokens: f64, left: f64) -> Budget {
        let mut budget = Budget { limit: Some(left), ..Budget::default() };
        budget.learn(QUOTE, cost(), &Usage { input_tokens, ..Usage::default() }, 0.0);
        budget
    }

    #[test]
    fn a_call_waits_for_reservations_and_fails_only_when_it_does_not_fit_alone() {
        let mut budget = having_seen(100.0, 1000.0);
        let mut bill = budget.reserve(QUOTE, cost());
        assert_eq!(budget.room_for(QUOTE, cost()), Room::Later);
        assert!(budget.release(&mut bill) && !budget.release(&mut bill));
        budget.spent = 390.0;
        assert_eq!(budget.room_for(QUOTE, cost()), Room::Now);
        budget.spent = 400.0;
        assert_eq!(budget.room_for(QUOTE, cost()), Room::Never);
    }

    #[test]
    fn input_that_the_provider_adds_raises_the_worst_case() {
        let most = |input| having_seen(input, 1e9).most(QUOTE, cost());
        assert_eq!([100.0, 3000.0].map(most), [900.0, 6500.0]);
    }
}
