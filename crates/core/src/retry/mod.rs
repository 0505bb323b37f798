//! Whether a call may run again, how soon, on whose budget, and whose retry it is.

mod attempts;
mod blame;
mod budget;
mod ownership;
mod policy;

pub use attempts::Attempts;
pub use blame::MANY_CALLS;
pub use blame::{Blame, Faring};
pub use budget::RetryBudget;
pub use ownership::{Children, Symptoms};
pub use policy::{Repeat, Setback};
