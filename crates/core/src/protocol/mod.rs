//! Everything that crosses between the core and TypeScript. This is the one schema: the build
//! generates `npm/generated/wire.ts` from these types.
//!
//! A driver tells a limiter [`Event`]s and is given [`Command`]s. An [`Op`] carries them, or asks a
//! question. Times cross as spans from the time of the step.

mod command;
mod event;
mod op;
mod options;
mod report;
mod wait;

pub use command::*;
pub use event::*;
pub use op::*;
pub use options::*;
pub use report::*;
pub use wait::*;

pub use crate::lane::{Lane, PerLane, Rates};
