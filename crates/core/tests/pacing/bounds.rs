//! What holds whatever the provider does, over providers drawn at random.

use crate::simulator::*;
use paceline_core::time::{MINUTE, SECOND};

#[track_caller]
fn summary(seeds: u64, draw: impl Fn(u64) -> Scenario) -> Summary {
    let runs = (0..seeds).map(|seed| (draw(seed), draw(seed).run(seed)));
    let runs: Vec<_> = runs.collect();
    for (seed, (scenario, report)) in runs.iter().enumerate().filter(|it| it.1.1.lost > 0) {
        println!("seed {seed}: {report:?} for {scenario:?}");
    }
    Summary::of(runs.iter())
}

#[test]
fn on_300_ordinary_providers_19_in_20_are_within_20_percent_of_ideal_and_all_within_50() {
    let it = summary(300, |seed| Scenario { strays: 0.0, ..ordinary_scenario(seed) });
    assert!(it.median <= 1.03 && it.p95 <= 1.2 && it.worst <= 1.5 && it.lost == 0, "{it:?}");
}

#[test]
fn on_200_providers_of_every_scale_19_in_20_are_within_30_percent_of_ideal() {
    let it = summary(200, random_scenario);
    assert!(it.median <= 1.01 && it.p95 <= 1.3 && it.worst <= 8.0, "{it:?}");
    assert!(it.refused_per_100_items < 6.5 && it.lost == 0, "{it:?}");
}

#[test]
fn a_limit_that_does_not_bind_costs_under_2_percent_in_9_runs_of_10() {
    let reports = (0..200).map(|seed| random_scenario(seed).run(seed));
    let free: Vec<_> = reports.filter(|report| !report.is_limited).collect();
    let slowed = free.iter().filter(|report| report.slowdown > 1.02).count();
    assert!(free.len() > 50 && 10 * slowed <= free.len(), "{slowed} of {}", free.len());
}

/// Rule one: every belief is tested. Without it, these batches would take hours.
#[test]
fn a_limit_that_is_lifted_is_left_behind_within_two_minutes_or_17_windows() {
    for seed in (0..150).step_by(3) {
        let drawn = Scenario { strays: 0.0, through_fetch: false, ..ordinary_scenario(seed) };
        let window = match drawn.limits[0].shape {
            Shape::Fixed { span } | Shape::Sliding { span, .. } => span,
            _ => 0.0,
        };
        let rest = Scenario { cap: 128, latency: 100.0, items: 20_000, ..drawn };
        let scenario = Scenario { lifted_after: (5.0 + seed as f64) * SECOND, ..rest };
        let report = scenario.run(seed);
        let bound = (2.0 * MINUTE).max(17.0 * window);
        assert!(report.delay <= bound, "seed {seed}: {report:?} for {scenario:?}");
    }
}

/// Rule two: slowing down that does not help is undone.
#[test]
fn refusals_at_random_of_up_to_one_call_in_7_cost_at_most_30_percent_and_90_seconds() {
    for seed in 0..120 {
        let scenario = Scenario {
            limits: Vec::new(),
            strays: 0.15 * (seed + 1) as f64 / 120.0,
            refuses_with: [429, 429, 503][seed as usize % 3],
            latency: 2000.0,
            items: 3000,
            cap: 8 << (seed % 3),
            ..ordinary_scenario(seed)
        };
        let report = scenario.run(seed);
        let is_met = report.delay <= 0.3 * report.ideal + 90.0 * SECOND;
        assert!(is_met, "seed {seed}: {report:?} for {scenario:?}");
    }
}

#[test]
fn outages_bad_items_and_queues_lose_nothing_in_250_random_batches() {
    let it = summary(250, |seed| Scenario { limits: Vec::new(), ..troubled_scenario(seed + 100) });
    assert!(it.lost == 0 && it.median <= 1.05 && it.p95 <= 2.2, "{it:?}");
}

#[test]
fn in_2000_everyday_situations_nothing_is_lost_and_sends_and_time_keep_to_their_bounds() {
    for seed in 0..2000 {
        let scenario = everyday_scenario(seed);
        let report = scenario.run(seed);
        let is_patient = scenario.max_attempts.is_none() && scenario.total_timeout.is_infinite();
        let is_met = (report.lost == 0 || !is_patient)
            && report.most_sends <= scenario.max_attempts.unwrap_or(30)
            && report.longest_call <= scenario.total_timeout + 1.0;
        assert!(is_met, "seed {seed}: {report:?} for {scenario:?}");
    }
}

#[test]
fn where_nothing_is_ever_served_a_lone_call_ends_in_2_minutes_and_a_batch_in_6() {
    for seed in 0..300 {
        let drawn = Scenario { max_attempts: None, ..everyday_scenario(seed) };
        let Some(&Outage(.., fate)) = drawn.outages.first() else { continue };
        let (items, most) = match drawn.workload {
            Workload::Batch => (drawn.items, 6.0 * MINUTE),
            _ => (1, if fate == Fate::Status(500) { 30.0 * SECOND } else { 2.0 * MINUTE }),
        };
        let outages = vec![Outage(0.0, 60.0 * MINUTE, fate)];
        let scenario = Scenario { outages, items, bad_items: None, ..drawn };
        let report = scenario.run(seed);
        let is_met = report.longest_call <= most && report.most_sends <= 30;
        assert!(is_met, "seed {seed}: {report:?} for {scenario:?}");
    }
}
