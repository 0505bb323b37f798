//! The classifier through its two public functions.

mod properties;
mod published;
mod verdicts;
mod waits;

use paceline_core::classify::{Evidence, Verdict, classify};

/// 2026-10-06T12:00:00Z.
const NOW: f64 = 1_791_288_000_000.0;

fn answer(status: u16, headers: &str, body: &str) -> Verdict {
    classify(&Evidence { status: Some(status), headers, body, error: "" }, NOW)
}

fn thrown(status: Option<u16>, error: &str) -> Verdict {
    classify(&Evidence { status, error, ..Evidence::default() }, NOW)
}

fn wait_of(headers: &str) -> Option<f64> {
    answer(429, headers, "").wait
}
