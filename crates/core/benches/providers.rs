//! The real limiter against random providers, in simulated time.

#[path = "../tests/pacing/simulator/mod.rs"]
mod simulator;

use simulator::{Limit, Report, Scenario, Shape, Summary, Tells, random_scenario};

const PROVIDERS: u64 = 2000;
const SEEDS: u64 = 20;

fn main() {
    println!(
        "| Providers | Runs | Median time | 95th percentile | Worst | 429s per 100 items | Lost |"
    );
    println!("|---|---|---|---|---|---|---|");
    let all: Vec<_> = (0..PROVIDERS).map(|seed| run(random_scenario(seed), seed)).collect();
    let limited = all.iter().filter(|(_, report)| report.is_limited);
    print("All", all.iter());
    print("Those whose limit binds", limited.clone());
    let names = ["a bare 429", "`Retry-After`", "exact budgets", "budgets in whole seconds"];
    for (name, tells) in names.into_iter().zip(Tells::ALL) {
        print(&format!("... with {name}"), limited.clone().filter(|(it, _)| it.tells == tells));
    }
    let sees_budgets = |it: &Scenario| it.through_fetch && it.tells == Tells::Exactly;
    print("... with exact budgets, through `fetch`", limited.filter(|(it, _)| sees_budgets(it)));

    let uneven = |seed| {
        let scenario = random_scenario(seed);
        run(Scenario { jitter: scenario.round_trip / 2.0, ..scenario }, seed)
    };
    print("All, on an uneven network", (0..PROVIDERS).map(uneven).collect::<Vec<_>>().iter());
    let more = (PROVIDERS..10 * PROVIDERS).map(|seed| run(random_scenario(seed), seed));
    print("All, of ten times as many", all.iter().chain(&more.collect::<Vec<_>>()));

    let limits = vec![Limit::bucket(20.0, 20.0)];
    let stubborn = Scenario { limits, tells: Tells::Always(5000.0), ..Scenario::default() };
    let runs: Vec<_> = (0..SEEDS).map(|seed| run(stubborn.clone(), seed)).collect();
    print("A bucket that always says `Retry-After: 5`", runs.iter());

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
    let Summary { runs, median, p95, worst, refused_per_100_items: refused, lost } =
        Summary::of(runs);
    println!(
        "| {name} | {runs} | {median:.2}x | {p95:.2}x | {worst:.1}x | {refused:.1} | {lost} |"
    );
}
