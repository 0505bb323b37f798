//! Whether a call may run again, how soon, on whose budget, and whose retry it is.

mod budget;
mod last_attempt;
mod ownership;
mod policy;

pub use budget::RetryBudget;
pub use last_attempt::{Attempts, Deferred};
pub use ownership::{Children, Symptoms};
pub use policy::{FIRST_BACKOFF, Repeat, Setback, backoff};
