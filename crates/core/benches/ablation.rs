//! What each group of the diagnosis's models is worth: the same providers, with it switched off.
//!
//! `cargo bench -p paceline-core --bench ablation --features ablation`, with `SEEDS` for more runs.

#[allow(dead_code, unused_imports, reason = "some of it is only for the tests")]
#[path = "../tests/pacing/simulator/mod.rs"]
mod simulator;

use simulator::*;
use std::env;
use std::process::Command;

/// A shape, a meter or a quirk. The first matches no model.
const GROUPS: &str = "nothing Bucket SlidingWindow ClockWindow FadingWindow InFlight Tokens Arrivals \
    LocksOut Wanders Leaks Flaps";
/// Well clear of the seeds that the tests use.
const FIRST_SEED: u64 = 100_000;

fn main() {
    // The models are read once, so each group has a process of its own.
    if let Ok(group) = env::var("WITHOUT") {
        return measure(&group);
    }
    println!(
        "| Without | Providers | Median time | 95th percentile | Worst | 429s per 100 items | Lost |"
    );
    println!("|---|---|---|---|---|---|---|");
    for group in GROUPS.split_whitespace() {
        let status = Command::new(env::current_exe().unwrap()).env("WITHOUT", group).status();
        assert!(status.unwrap().success(), "without {group}");
    }
}

fn measure(group: &str) {
    let seeds = env::var("SEEDS").map_or(200, |it| it.parse().expect("SEEDS is a number"));
    let locking = |seed| Scenario { lockout: 10_000.0, ..ordinary_scenario(seed) };
    let sweeps: [(&str, &dyn Fn(u64) -> Scenario); 4] = [
        ("ordinary", &ordinary_scenario),
        ("of every scale", &random_scenario),
        ("troubled", &troubled_scenario),
        ("that lock out", &locking),
    ];
    for (name, draw) in sweeps {
        let run = |seed| (draw(seed), draw(seed).run(seed));
        let runs: Vec<_> = (FIRST_SEED..FIRST_SEED + seeds).map(run).collect();
        let Summary { median, p95, worst, refused_per_100_items: refused, lost } =
            Summary::of(runs.iter());
        println!(
            "| {group} | {name} | {median:.3}x | {p95:.2}x | {worst:.1}x | {refused:.1} | {lost} |"
        );
    }
}
