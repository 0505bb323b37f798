//! What a call is expected to cost: its quote, and what calls of its sort have cost beyond theirs.

use super::Quote;
use crate::attempt::Cost;
use crate::content::{Estimate, Prompt, Usage};

/// The output that a request with no limit of its own is quoted for.
pub const ASSUMED_OUTPUT: f64 = 4096.0;
/// How many times the most that has been seen a call may go beyond its quote.
const CAUTION: f64 = 2.0;
/// How much denser than any so far the input of a last call is taken to be.
const DENSER: f64 = 1.05;

/// A call, as one budget sees it.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub quote: Quote,
    pub cost: Cost,
    pub is_request: bool,
    /// The same for calls whose costs say something of each other's.
    pub sort: u64,
}

/// What has been seen of the calls of one sort.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forecast {
    seen: u32,
    total: f64,
    /// The most that one has cost beyond what its quote accounts for.
    excess: f64,
    /// The most real input for each token estimated.
    density: Option<f64>,
}

impl Entry {
    /// Its quote is the most that it can cost.
    pub fn is_bounded(&self) -> bool {
        self.quote.is_priced && self.prompt().is_none_or(|it| it.is_bounded())
    }

    /// A request that asks no model may be what saves a result that has been paid for.
    pub fn may_cost(&self) -> bool {
        self.quote.is_priced || !self.is_request
    }

    pub fn is_deferred(&self) -> bool {
        matches!(self.cost, Cost::Request { estimate } if estimate.prompt == Prompt::Deferred)
    }

    pub fn prompt(&self) -> Option<Estimate> {
        match self.cost {
            Cost::Request { estimate } if self.quote.is_priced => Some(estimate),
            _ => None,
        }
    }

    /// The part of the quote for so much input.
    fn for_input(&self, tokens: f64) -> f64 {
        let most = self.prompt().map_or(0.0, |it| it.most_input);
        self.quote.input * (tokens / most.max(1.0)).min(1.0)
    }

    /// Output that has no limit is all excess.
    fn for_output_limit(&self) -> f64 {
        let is_open = self.prompt().is_some_and(|it| it.max_output.is_none());
        if is_open { 0.0 } else { self.quote.output }
    }
}

impl Forecast {
    pub fn seen(&self) -> u32 {
        self.seen
    }

    pub fn excess(&self) -> f64 {
        self.excess
    }

    /// What a call reserves.
    pub fn most(&self, entry: &Entry) -> f64 {
        entry.quote.input + entry.quote.output + CAUTION * self.excess
    }

    /// What the last calls are judged by. They go one at a time, so a mistake is small.
    pub fn likely(&self, entry: &Entry) -> f64 {
        entry.for_input(DENSER * self.input(entry)) + entry.for_output_limit() + self.excess
    }

    /// What a call in flight has cost if its process dies.
    pub fn usual(&self, entry: &Entry) -> f64 {
        match self.seen {
            0 => self.presumed(entry),
            seen => (self.total / f64::from(seen)).min(self.most(entry)),
        }
    }

    /// What a call has cost that may have been billed, and has shown nothing of how much.
    pub fn presumed(&self, entry: &Entry) -> f64 {
        let rest = entry.quote.output.max(entry.for_output_limit() + self.excess);
        entry.for_input(self.input(entry)) + rest
    }

    /// A call has ended, at the price `own`. With the calls inside it, it has cost `whole`.
    pub fn learn(&mut self, entry: &Entry, own: f64, whole: f64, usage: Option<Usage>) {
        self.seen = self.seen.saturating_add(1);
        self.total += own;
        let mut quoted = entry.for_input(self.input(entry)) + entry.for_output_limit();
        if let Some((estimate, usage)) = entry.prompt().zip(usage) {
            let input = usage.input_tokens.min(estimate.most_input);
            let density = input / estimate.input.max(1.0);
            self.density = Some(density.max(self.density.unwrap_or(0.0)));
            // Output that went unused must not hide input that the provider has added.
            let limit = estimate.max_output.filter(|_| usage.input_tokens > input);
            let share = limit.map_or(1.0, |it| (usage.output_tokens / it).min(1.0));
            quoted = entry.for_input(input) + share * entry.for_output_limit();
        }
        self.excess = self.excess.max(whole - quoted);
    }

    /// In tokens.
    fn input(&self, entry: &Entry) -> f64 {
        entry
            .prompt()
            .map_or(0.0, |it| self.density.map_or(it.presumed_input, |density| density * it.input))
    }
}
