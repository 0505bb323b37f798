//! What the driver says of budgets, and is told of them. It has the user's `price`, so every
//! amount here is in the unit of the budget's limit.

use crate::content::Usage;
use crate::wire::Wire;

#[derive(Clone, Copy, Debug, Default, Wire)]
pub struct BudgetTerms {
    /// No other budget of the engine has it.
    pub number: u32,
    /// Infinite for a budget that has been taken away.
    pub limit: f64,
    /// As in its last [`Balance`], from before the core knew of it.
    pub spent: f64,
    pub dearest: f64,
    /// It is the limiter's, and not a batch's.
    pub is_own: bool,
}

/// The price of a call's worst case, for one budget.
#[derive(Clone, Copy, Debug, Default, Wire)]
pub struct Quote {
    pub budget: u32,
    /// Names the call on any limiter, and the nearest call above it that the budget covers.
    pub serial: u32,
    pub parent: Option<u32>,
    /// It has a `cost`, or asks something of a model. Otherwise both amounts are zero.
    pub is_priced: bool,
    pub input: f64,
    /// Of its output limit, or of its `cost`.
    pub output: f64,
}

/// What an answer or a worker has shown of an attempt's cost, for one budget.
#[derive(Clone, Copy, Debug, Default, Wire)]
pub struct Charge {
    pub budget: u32,
    /// Of the usage that it states. Not a number if the user's `price` has failed.
    pub price: f64,
    /// The same, with what is missing from it estimated.
    pub guess: f64,
    /// Set if nothing is missing.
    pub usage: Option<Usage>,
    /// The guess is good enough: no more is to be presumed.
    pub is_known: bool,
    /// It may have cost any amount more than the guess.
    pub is_uncountable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Balance {
    pub budget: u32,
    pub spent: f64,
    /// What the calls in flight will have cost, if they are never heard of again.
    pub expected: f64,
    /// The most that a call has cost beyond its quote.
    pub dearest: f64,
}
