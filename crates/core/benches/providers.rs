//! The real limiter against random providers, in simulated time.

#[allow(dead_code, unused_imports, reason = "some of it is only for the tests")]
#[path = "../tests/pacing/simulator/mod.rs"]
mod simulator;

use paceline_core::time::MINUTE;
use simulator::*;

/// Well clear of the seeds that the tests use.
const FIRST_SEED: u64 = 100_000;
const PROVIDERS: u64 = 2000;
const SEEDS: u64 = 20;

fn main() {
    println!(
        "| Providers | Runs | Median time | 95th percentile | Worst | 429s per 100 items | Lost |"
    );
    println!("|---|---|---|---|---|---|---|");
    let draw = |draw: fn(u64) -> Scenario| {
        (FIRST_SEED..FIRST_SEED + PROVIDERS).map(|seed| run(draw(seed), seed)).collect::<Vec<_>>()
    };
    print("Ordinary", draw(ordinary_scenario).iter());

    let all = draw(random_scenario);
    let limited = all.iter().filter(|(_, report)| report.is_limited);
    print("Of every scale", all.iter());
    print("... whose limit binds", limited.clone());
    print("... and lasts a minute or more", limited.filter(|(_, report)| report.ideal >= MINUTE));

    let troubled = draw(troubled_scenario);
    print("Troubled, with no limit", troubled.iter().filter(|(it, _)| it.limits.is_empty()));
    print("Troubled, with a limit", troubled.iter().filter(|(it, _)| !it.limits.is_empty()));

    let window = Limit::of(Shape::Fixed { span: 5000.0 }, 200.0);
    for (name, limit, tells) in [
        ("a published bucket", Limit::bucket(10.0, 600.0), Tells::Exactly),
        ("a bucket, `Retry-After`", Limit::bucket(20.0, 40.0), Tells::Wait),
        ("a window, `Retry-After`", window, Tells::Wait),
        ("calls in flight, a bare 429", Limit::of(Shape::InFlight, 12.0), Tells::Nothing),
    ] {
        let rest = Scenario { processes: 4, cap: 32, latency: 500.0, ..Scenario::default() };
        let scenario = Scenario { limits: vec![limit], tells, ..rest };
        let runs: Vec<_> = (0..SEEDS).map(|seed| run(scenario.clone(), seed)).collect();
        print(&format!("4 processes share {name}"), runs.iter());
    }
}

fn run(scenario: Scenario, seed: u64) -> (Scenario, Report) {
    let report = scenario.run(seed);
    (scenario, report)
}

fn print<'a>(name: &str, runs: impl Iterator<Item = &'a (Scenario, Report)> + Clone) {
    let Summary { median, p95, worst, refused_per_100_items: refused, lost } =
        Summary::of(runs.clone());
    let runs = runs.count();
    println!(
        "| {name} | {runs} | {median:.2}x | {p95:.2}x | {worst:.1}x | {refused:.1} | {lost} |"
    );
}
