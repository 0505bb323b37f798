//! Providers that do not behave like a polite bucket or window.

use crate::simulator::*;
use crate::{assert_both_ways, limited, sliding};
use paceline_core::classify::Unit;
use paceline_core::protocol::Rates;

fn per_second(rate: f64) -> Rates {
    Rates { requests_per_second: Some(rate), ..Rates::default() }
}

#[test]
fn refusals_that_take_as_long_as_a_success_are_not_taken_for_a_limit_in_flight() {
    let rest = limited(Limit::bucket(40.0, 40.0), Tells::Wait);
    let scenario = Scenario { has_slow_refusals: true, latency: 200.0, items: 4000, ..rest };
    assert_both_ways(scenario, 1.12, 120);
}

#[test]
fn a_lockout_of_20_seconds_is_told_from_a_window_and_costs_under_55_percent() {
    let rest = limited(sliding(8.0, 1000.0, false), Tells::Nothing);
    let scenario = Scenario { lockout: 20_000.0, cap: 12, latency: 200.0, jitter: 30.0, ..rest };
    assert_both_ways(Scenario { items: 4000, ..scenario.clone() }, 1.55, 60);
    assert_both_ways(Scenario { items: 4000, ceilings: per_second(8.0), ..scenario }, 1.35, 30);
}

#[test]
fn a_ceiling_under_a_limit_with_no_burst_spreads_its_calls_after_one_wave_of_refusals() {
    let rest = limited(Limit::bucket(20.0, 1.0), Tells::Wait);
    assert_both_ways(Scenario { ceilings: per_second(18.0), latency: 100.0, ..rest }, 1.2, 40);
}

#[test]
fn a_ceiling_far_above_the_limit_changes_nothing() {
    let scenario = limited(Limit::bucket(12.0, 30.0), Tells::Wait);
    let capped = Scenario { ceilings: per_second(5000.0), ..scenario.clone() };
    assert!((capped.run(1).slowdown - scenario.run(1).slowdown).abs() < 0.01);
}

#[test]
fn a_counter_that_fades_is_followed_within_16_percent_of_ideal() {
    let rest = limited(Limit::of(Shape::Fading { span: 10_000.0 }, 150.0), Tells::Nothing);
    assert_both_ways(Scenario { latency: 100.0, items: 3000, ..rest }, 1.16, 260);
}

#[test]
fn a_limit_that_refuses_only_a_fifth_with_503s_is_paced_and_loses_nothing() {
    let rest = limited(Limit::bucket(40.0, 20.0), Tells::Nothing);
    assert_both_ways(
        Scenario { refuses_with: 503, spread: 0.1, latency: 920.0, ..rest },
        1.08,
        130,
    );
}

#[test]
fn items_that_are_always_refused_lose_no_other_and_take_under_three_times_the_ideal() {
    for (limits, step) in [(vec![], 15), (vec![], 60), (vec![Limit::bucket(15.0, 30.0)], 40)] {
        let bad_items = Some(((3..3000).step_by(step), Fate::Status(429)));
        assert_both_ways(Scenario { limits, bad_items, cap: 24, ..Scenario::default() }, 2.7, 560);
    }
}

#[test]
fn a_limit_in_flight_that_always_says_to_wait_a_minute_costs_under_70_percent() {
    let rest = limited(Limit::of(Shape::InFlight, 6.0), Tells::Always(60_000.0));
    assert_both_ways(Scenario { items: 4000, cap: 32, ..rest }, 1.7, 110);
}

#[test]
fn a_queue_at_the_server_is_kept_under_two_latencies() {
    let workers = Some(Workers { count: 10, proxy: Proxy::None });
    let report = Scenario { workers, cap: 200, ..Scenario::default() }.run(0);
    assert!(report.queued <= 2.0 && report.slowdown <= 1.05 && report.lost == 0, "{report:?}");
}

#[test]
fn large_calls_are_not_given_up_on_under_a_silent_limit_on_tokens() {
    let tokens = Limit { unit: Unit::Tokens, ..Limit::bucket(5.3 * MEAN_TOKENS, 44_000.0) };
    let rest = limited(tokens, Tells::Nothing);
    let scenario = Scenario { items: 3000, cap: 112, latency: 190.0, spread: 0.5, ..rest };
    assert_eq!((0..12).map(|seed| scenario.run(seed).lost).max(), Some(0));
}

#[test]
fn a_small_batch_loses_nothing_to_a_silent_limit_of_a_few_calls_a_minute() {
    for seed in 0..600 {
        let minute = Limit::of(Shape::Fixed { span: 60_000.0 }, (3 + seed % 5) as f64);
        let rest =
            Scenario { items: 20, cap: 8, latency: 300.0, ..limited(minute, Tells::Nothing) };
        assert_eq!(Scenario { jitter: 0.0, ..rest }.run(seed).lost, 0, "seed {seed}");
    }
}
