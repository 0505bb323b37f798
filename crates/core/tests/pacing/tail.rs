//! Providers on which a pacer that is good in the median can lose items or take twice as long.

use crate::simulator::*;
use crate::{limited, sliding};

const SEEDS: u64 = 8;

/// Refusals take as long as calls do.
fn slow(limit: Limit, tells: Tells, cap: u32, latency: f64) -> Scenario {
    Scenario { has_slow_refusals: true, cap, latency, spread: 0.0, ..limited(limit, tells) }
}

/// No run is slower than `slowdown` or loses an item.
#[track_caller]
fn assert_tail(scenario: Scenario, slowdown: f64) {
    let runs: Vec<_> = (0..SEEDS).map(|seed| (scenario.clone(), scenario.run(seed))).collect();
    let it = Summary::of(runs.iter());
    assert!(it.worst <= slowdown && it.lost == 0, "{it:?}");
}

/// A refused request keeps its worker, so only retries are left to seek the limit with.
#[test]
fn a_wave_that_refuses_most_workers_loses_nothing() {
    assert_tail(slow(Limit::bucket(20.0, 20.0), Tells::Wait, 128, 3000.0), 1.5);
}

#[test]
fn a_slot_that_comes_free_during_a_test_goes_to_a_fresh_call() {
    let rest = slow(Limit::bucket(50.0, 500.0), Tells::Wait, 64, 200.0);
    assert_tail(Scenario { items: 6000, through_fetch: false, ..rest }, 1.1);
}

#[test]
fn a_rate_just_under_what_the_cap_allows_is_measured_and_not_guessed_again_and_again() {
    let rest = slow(Limit::bucket(50.0, 50.0), Tells::Nothing, 64, 1000.0);
    assert_tail(Scenario { items: 6000, ..rest }, 1.2);
}

#[test]
fn the_burst_that_spends_a_deep_bucket_does_not_hold_its_estimate_up() {
    let rest = limited(Limit::bucket(2.0, 120.0), Tells::Wait);
    assert_tail(Scenario { items: 720, cap: 128, latency: 50.0, ..rest }, 1.05);
}

#[test]
fn a_limit_with_no_burst_is_not_guessed_to_give_one_call_a_second() {
    let rest = limited(Limit::bucket(20.0, 1.0), Tells::Nothing);
    let near = Scenario { round_trip: 2.0, jitter: 1.0, spread: 0.0, ..rest };
    assert_tail(Scenario { items: 600, latency: 200.0, ..near }, 1.65);
}

#[test]
fn a_counter_that_fades_is_not_taken_for_the_window_that_its_first_burst_suggests() {
    let rest = limited(Limit::of(Shape::Fading { span: 10_000.0 }, 100.0), Tells::Nothing);
    assert_tail(Scenario { items: 600, latency: 200.0, round_trip: 2.0, ..rest }, 1.4);
}

#[test]
fn slow_refusals_do_not_spread_a_quota_over_two_windows() {
    let fixed = Limit::of(Shape::Fixed { span: 10_000.0 }, 500.0);
    let rest = slow(fixed, Tells::Wait, 128, 1000.0);
    assert_tail(Scenario { items: 6000, spread: 0.85, ..rest }, 1.7);
}

#[test]
fn a_quick_stray_among_slow_refusals_does_not_make_a_shallow_limit_seem_deep() {
    let rest = slow(Limit::bucket(10.0, 3.0), Tells::Nothing, 128, 1000.0);
    assert_tail(Scenario { items: 1200, strays: 0.005, jitter: 50.0, ..rest }, 1.25);
}

#[test]
fn bare_strays_do_not_cut_the_pace_of_a_limit_that_gives_hints() {
    let rest = limited(sliding(50.0, 1000.0, false), Tells::Wait);
    assert_tail(Scenario { items: 6000, latency: 200.0, strays: 0.005, ..rest }, 1.2);
}

#[test]
fn a_header_that_has_overtaken_other_calls_does_not_let_their_part_of_a_window_be_spent_twice() {
    let rest = limited(Limit::of(Shape::Fixed { span: 1000.0 }, 20.0), Tells::Exactly);
    assert_tail(Scenario { cap: 64, latency: 50.0, jitter: 50.0, ..rest }, 1.05);
}
