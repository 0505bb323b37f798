//! From `crates/core`: `node fuzz/seed.mjs && cargo fuzz run classify --sanitizer none`.
//!
//! An input is a status, the time, headers, a body and an error, with a NUL after each.

#![no_main]

use paceline_core::classify::{Evidence, published_limits, classify};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let mut parts = text.split('\0');
    let mut next = || parts.next().unwrap_or_default();
    let (status, now) = (next().parse().ok(), next().parse().unwrap_or(f64::NAN));
    let evidence = Evidence { status, headers: next(), body: next(), error: next() };

    let is_sane = |figure: f64| figure.is_finite() && figure >= 0.0;
    assert!(classify(&evidence, now).wait.is_none_or(is_sane));
    for budget in published_limits(&evidence, now) {
        let figures = [budget.limit, Some(budget.remaining), budget.reset, budget.window];
        assert!(figures.into_iter().flatten().all(is_sane));
    }
});
