//! Seeded properties of the state machine, under a driver that does everything at random.

mod world;

use paceline_core::protocol::Command;
use world::{Seen, World};

/// `PACELINE_SEEDS` asks for a longer run.
fn for_each_run(check: impl Fn(&mut World)) {
    let seeds = std::env::var("PACELINE_SEEDS").map_or(300, |count| count.parse().unwrap());
    (0..seeds).for_each(|seed| check(&mut World::run(seed)));
}

fn starts(world: &World) -> impl Iterator<Item = &Seen> {
    world.log.iter().filter(|seen| matches!(seen.command, Command::Start { .. }))
}

#[test]
fn no_lane_is_ever_above_the_cap() {
    for_each_run(|world| {
        for start in starts(world) {
            assert!(start.working <= start.cap, "seed {}: {start:?}", world.seed);
        }
    });
}

#[test]
fn every_call_ends_exactly_once_and_gives_its_slot_back() {
    for_each_run(|world| {
        for (id, call) in world.calls.iter().enumerate() {
            assert_eq!((call.finishes, call.forgets), (1, 1), "seed {}: call {id}", world.seed);
        }
        let stats = world.limiter.stats(world.now, None);
        let lanes = [stats.tasks, stats.requests];
        assert_eq!(lanes.map(|lane| lane.running + lane.waiting), [0, 0], "seed {}", world.seed);
    });
}

#[test]
fn nothing_starts_in_a_pause() {
    for_each_run(|world| {
        for start in starts(world) {
            assert!(start.at >= start.paused_until, "seed {}: {start:?}", world.seed);
        }
    });
}

#[test]
fn no_call_has_more_attempts_than_it_is_allowed() {
    for_each_run(|world| {
        for (id, call) in world.calls.iter().enumerate() {
            assert!(call.attempts <= call.most_attempts, "seed {}: call {id}", world.seed);
        }
    });
}

#[test]
fn waking_at_the_time_it_asked_for_makes_progress() {
    for_each_run(|world| assert_eq!(world.idle_wakes, 0, "seed {}", world.seed));
}

#[test]
fn a_ceiling_holds_in_every_window() {
    for_each_run(|world| {
        let Some(rate) = world.limits.rates.requests_per_second else { return };
        for lane in [0, 1] {
            let times: Vec<_> = starts(world).filter(|s| s.lane == lane).map(|s| s.at).collect();
            for run in times.windows(rate as usize + 1) {
                assert!(run[rate as usize] - run[0] > 999.999, "seed {}: {run:?}", world.seed);
            }
        }
    });
}

#[test]
fn a_report_counts_every_call_once_and_no_more_time_than_has_passed() {
    for_each_run(|world| {
        let (now, seed) = (world.now, world.seed);
        let rows: Vec<_> = (0..).map_while(|row| world.limiter.report(now, 0, row)).collect();
        let mut ended = 0.0;
        for row in &rows {
            ended += row.tally.succeeded + row.tally.failures.iter().sum::<f64>();
            let time = row.tally.unheld_ms + row.tally.held_ms.iter().sum::<f64>();
            assert!(time <= now.0 - row.began_at + 0.001, "seed {seed}");
        }
        assert_eq!(ended, world.calls.len() as f64, "seed {seed}");
    });
}
