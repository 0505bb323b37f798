//! Whole batches through the real limiter, against simulated providers.

mod awkward;
mod bounds;

mod simulator;
mod tail;

use paceline_core::classify::Unit;
use simulator::{Limit, MEAN_TOKENS, Scenario, Shape, Tells};

fn limited(limit: Limit, tells: Tells) -> Scenario {
    Scenario { limits: vec![limit], tells, items: 2000, cap: 48, ..Scenario::default() }
}

fn sliding(quota: f64, span: f64, counts_refusals: bool) -> Limit {
    Limit::of(Shape::Sliding { span, counts_refusals }, quota)
}

/// Over three seeds, through `fetch`.
#[track_caller]
fn assert_through_fetch(scenario: &Scenario, slowdown: f64, refused: u32) {
    for seed in 0..3 {
        let report = scenario.run(seed);
        let is_met = report.slowdown <= slowdown && report.refused <= refused && report.lost == 0;
        assert!(is_met, "seed {seed}: {report:?} for {scenario:?}");
    }
}

/// The same, and through thrown errors too.
#[track_caller]
fn assert_both_ways(scenario: Scenario, slowdown: f64, refused: u32) {
    assert_through_fetch(&scenario, slowdown, refused);
    assert_through_fetch(&Scenario { through_fetch: false, ..scenario }, slowdown, refused);
}

#[test]
fn published_budgets_are_spent_within_3_percent_of_ideal_with_no_refusal() {
    let tokens = Limit { unit: Unit::Tokens, ..Limit::bucket(5.0 * MEAN_TOKENS, 300_000.0) };
    let fixed = Limit::of(Shape::Fixed { span: 60_000.0 }, 250.0);
    for limit in [Limit::bucket(7.0, 420.0), tokens, fixed, sliding(250.0, 60_000.0, false)] {
        for tells in [Tells::Exactly, Tells::Roughly] {
            assert_through_fetch(&limited(limit, tells), 1.03, 0);
        }
    }
}

#[test]
fn headers_that_come_only_with_refusals_do_not_slow_a_batch() {
    let scenario = limited(Limit::bucket(7.0, 420.0), Tells::Exactly);
    assert_through_fetch(&Scenario { through_fetch: false, ..scenario }, 1.03, 45);
}

#[test]
fn a_bucket_is_found_from_refusals_within_3_percent_of_ideal() {
    assert_both_ways(limited(Limit::bucket(12.0, 30.0), Tells::Wait), 1.03, 45);
    assert_both_ways(limited(Limit::bucket(18.0, 8.0), Tells::Nothing), 1.03, 75);
}

#[test]
fn a_window_is_found_from_refusals_within_20_percent_of_ideal() {
    let fixed = Limit::of(Shape::Fixed { span: 17_000.0 }, 130.0);
    for limit in [fixed, sliding(130.0, 17_000.0, false)] {
        assert_both_ways(limited(limit, Tells::Wait), 1.2, 60);
        assert_both_ways(limited(limit, Tells::Nothing), 1.2, 200);
    }
    assert_both_ways(limited(sliding(130.0, 17_000.0, true), Tells::Wait), 1.2, 40);
}

#[test]
fn a_one_second_window_behind_a_one_second_hint_is_not_taken_for_a_slower_bucket() {
    assert_both_ways(
        limited(Limit::of(Shape::Fixed { span: 1000.0 }, 15.0), Tells::Wait),
        1.15,
        60,
    );
}

#[test]
fn a_limit_on_calls_in_flight_is_found_within_3_percent_of_ideal() {
    for tells in [Tells::Nothing, Tells::Wait] {
        assert_both_ways(limited(Limit::of(Shape::InFlight, 9.0), tells), 1.03, 70);
    }
}

#[test]
fn a_limit_on_calls_in_flight_is_found_though_calls_end_while_a_refusal_is_on_its_way() {
    for (slots, tells) in [(5.0, Tells::Nothing), (20.0, Tells::Wait)] {
        let scenario = limited(Limit::of(Shape::InFlight, slots), tells);
        assert_both_ways(Scenario { round_trip: 2.0, refusal_latency: 50.0, ..scenario }, 1.1, 80);
    }
}

#[test]
fn a_rate_that_falls_or_rises_is_followed_within_10_percent_of_ideal() {
    for (per_second, change) in [(15.0, (90_000.0, 0.25, 200_000.0)), (5.0, (150_000.0, 5.0, 1e9))]
    {
        let limit = Limit::of(Shape::Bucket { per_second, change }, 30.0);
        assert_both_ways(Scenario { items: 5000, ..limited(limit, Tells::Wait) }, 1.1, 90);
    }
}

#[test]
fn a_silent_rate_that_falls_and_recovers_is_not_taken_for_a_window() {
    for (per_second, factor, depth) in [(20.0, 0.25, 15.0), (21.5, 0.4, 12.0), (10.0, 0.4, 7.0)] {
        let shape = Shape::Bucket { per_second, change: (110_000.0, factor, 230_000.0) };
        let scenario = limited(Limit::of(shape, depth), Tells::Nothing);
        assert_both_ways(Scenario { items: 280 * per_second as usize, ..scenario }, 1.1, 250);
    }
}

#[test]
fn a_rate_that_falls_and_soon_recovers_is_followed_within_12_percent_of_ideal() {
    let shape = Shape::Bucket { per_second: 25.0, change: (80_000.0, 0.3, 140_000.0) };
    let scenario = limited(Limit::of(shape, 40.0), Tells::Wait);
    assert_both_ways(Scenario { items: 4000, ..scenario }, 1.12, 75);
}

#[test]
fn a_rate_and_a_limit_in_flight_are_found_together() {
    let mut scenario = limited(Limit::bucket(12.0, 30.0), Tells::Nothing);
    scenario.limits.push(Limit::of(Shape::InFlight, 14.0));
    assert_both_ways(scenario, 1.1, 90);
}

#[test]
fn a_limit_per_second_and_a_limit_per_minute_are_found_together() {
    let mut scenario = limited(sliding(20.0, 1000.0, false), Tells::Wait);
    scenario.limits.push(sliding(300.0, 60_000.0, false));
    assert_both_ways(Scenario { latency: 400.0, ..scenario }, 1.05, 90);
}

#[test]
fn a_shallow_bucket_that_fills_up_during_every_hint_is_found_within_25_percent_of_ideal() {
    assert_both_ways(limited(Limit::bucket(26.0, 5.0), Tells::Wait), 1.25, 75);
}

#[test]
fn a_window_of_a_few_calls_is_found_within_40_percent_of_ideal() {
    let fixed = Limit::of(Shape::Fixed { span: 4400.0 }, 3.0);
    for limit in [fixed, sliding(3.0, 1200.0, false)] {
        for tells in [Tells::Nothing, Tells::Wait] {
            assert_both_ways(Scenario { cap: 8, ..limited(limit, tells) }, 1.4, 430);
        }
    }
}

#[test]
fn a_window_of_a_few_calls_that_counts_refusals_loses_nothing() {
    let scenario = |tells| Scenario { cap: 8, ..limited(sliding(5.0, 10_000.0, true), tells) };
    assert_both_ways(scenario(Tells::Wait), 1.15, 180);
    assert_both_ways(scenario(Tells::Nothing), 2.4, 550);
}

#[test]
fn a_hint_that_never_changes_is_obeyed_but_not_taken_for_the_limit() {
    for limit in [Limit::bucket(20.0, 20.0), Limit::of(Shape::InFlight, 18.0)] {
        assert_both_ways(limited(limit, Tells::Always(5000.0)), 1.35, 50);
    }
}

#[test]
fn an_unpublished_token_limit_is_found_within_10_percent_of_ideal() {
    let tokens = Limit { unit: Unit::Tokens, ..Limit::bucket(5.0 * MEAN_TOKENS, 300_000.0) };
    assert_both_ways(limited(tokens, Tells::Wait), 1.1, 250);
}

#[test]
fn requests_that_overtake_each_other_do_not_mislead_a_meter() {
    let tokens = Limit { unit: Unit::Tokens, ..Limit::bucket(10.0 * MEAN_TOKENS, 30_000.0) };
    let fixed = Limit::of(Shape::Fixed { span: 2500.0 }, 4.0);
    let limits = [tokens, Limit::bucket(0.7, 2.0), fixed, sliding(7.0, 1000.0, false)];
    for limit in limits.into_iter().chain([sliding(54.0, 18_000.0, true)]) {
        let scenario = Scenario { jitter: 20.0, items: 1000, ..limited(limit, Tells::Exactly) };
        assert_through_fetch(&scenario, 1.2, 200);
    }
}

#[test]
fn stray_429s_and_503s_cost_under_5_percent() {
    for refuses_with in [429, 503] {
        assert_both_ways(Scenario { strays: 0.005, refuses_with, ..Scenario::default() }, 1.05, 0);
    }
}

#[test]
fn a_limit_that_answers_503_is_paced_too() {
    let scenario = limited(Limit::bucket(12.0, 30.0), Tells::Nothing);
    assert_both_ways(Scenario { refuses_with: 503, ..scenario }, 1.1, 480);
}

#[test]
fn four_processes_share_a_published_budget_with_no_refusal() {
    let scenario = limited(Limit::bucket(7.0, 420.0), Tells::Exactly);
    assert_through_fetch(&Scenario { processes: 4, cap: 16, ..scenario }, 1.05, 0);
}

#[test]
fn four_processes_converge_on_a_limit_that_only_refusals_reveal() {
    let scenario = limited(Limit::bucket(12.0, 30.0), Tells::Wait);
    for seed in 0..3 {
        let report = Scenario { processes: 4, cap: 16, ..scenario.clone() }.run(seed);
        assert!(report.slowdown <= 1.4 && report.refused <= 270 && report.lost == 0, "{report:?}");
    }
}
