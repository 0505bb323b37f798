//! The real limiter against random providers, in simulated time.

#[path = "../tests/pacing/simulator/mod.rs"]
mod simulator;

use simulator::{Report, Scenario, Summary, Tells, random_scenario};

const PROVIDERS: u64 = 2000;

fn main() {
    let run = |seed| {
        let scenario = random_scenario(seed);
        let report = scenario.run(seed);
        (scenario, report)
    };
    let runs: Vec<_> = (0..PROVIDERS).map(run).collect();
    let row = |name: &str, keep: &dyn Fn(&Scenario, &Report) -> bool| {
        let Summary { runs, median, p95, worst, refused_per_100_items: refused, lost } =
            Summary::of(runs.iter().filter(|(scenario, report)| keep(scenario, report)));
        println!(
            "| {name} | {runs} | {median:.2}x | {p95:.2}x | {worst:.1}x | {refused:.1} | {lost} |"
        );
    };
    println!(
        "| Providers | Count | Median time | 95th percentile | Worst | 429s per 100 items | Lost |"
    );
    println!("|---|---|---|---|---|---|---|");
    row("All", &|_, _| true);
    row("Those whose limit binds", &|_, report| report.is_limited);
    let names = ["a bare 429", "`Retry-After`", "exact budgets", "budgets in whole seconds"];
    for (name, tells) in names.into_iter().zip(Tells::ALL) {
        row(&format!("... with {name}"), &|it, report| report.is_limited && it.tells == tells);
    }
}
