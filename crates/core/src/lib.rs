//! Every decision paceline makes: admission, deadlines, retries, pacing and classification.
//!
//! The crate has no I/O, clock, timer or entropy source. Time and randomness are arguments.
//! Start at [`protocol`], then [`limiter`]. `docs/architecture.md` has the map and the glossary.

#![forbid(unsafe_code)]

pub mod attempt;
pub mod classify;
mod collections;
pub mod content;
mod diagnosis;
pub mod engine;
pub mod fleet;
mod gate;
pub mod ids;
pub mod lane;
mod ledger;
pub mod limiter;
mod overload;
pub mod pace;
pub mod protocol;
mod reporting;
mod retry;
pub mod review;
mod schedule;
mod scope;
pub mod spending;
pub mod time;
pub mod wire;
