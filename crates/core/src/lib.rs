//! Every decision paceline makes: admission, deadlines, retries, pacing and classification.
//!
//! The crate has no I/O, clock, timer or entropy source. Time and randomness are arguments.

#![forbid(unsafe_code)]

pub mod classify;
mod collections;
pub mod fleet;
pub mod limiter;
pub mod pace;
pub mod review;
pub mod time;
pub mod wire;
