//! Providers and batches drawn at random, over the whole range that the pacer is meant for.

use super::Workload;
use super::{Fate, Limit, MEAN_TOKENS, Outage, Proxy, Report, Scenario, Shape, Tells, Workers};
use fastrand::Rng;
use paceline_core::classify::Unit;
use paceline_core::time::{Millis, SECOND};

/// Each figure is drawn on its own, so in many scenarios the cap is reached before any limit.
pub fn random_scenario(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let per_second = spread(rng, 0.1, 1000.0);
    let latency = spread(rng, 20.0, 30.0 * SECOND);
    let mut limits = vec![random_limit(rng, per_second, latency)];
    if rng.f64() < 0.25 {
        let per_second = per_second * spread(rng, 1.0, 4.0);
        limits.push(random_limit(rng, per_second, latency));
    }
    Scenario {
        limits,
        tells: Tells::ALL[rng.usize(..Tells::ALL.len())],
        items: spread(rng, 50.0, 10_000.0).round() as usize,
        cap: spread(rng, 2.0, 256.0).round() as u32,
        latency,
        round_trip: spread(rng, 4.0, 80.0).min(latency).round(),
        through_fetch: rng.bool(),
        ..Scenario::default()
    }
}

/// A limit in round numbers that binds for minutes, behind whatever a real network and gateway add.
pub fn ordinary_scenario(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed.wrapping_mul(0xd1b5_4a32_d192_ed03));
    let per_second: f64 = pick(rng, &[2.0, 5.0, 10.0, 20.0, 50.0]);
    let seconds: f64 = pick(rng, &[1.0, 1.0, 1.0, 10.0, 60.0]);
    let (quota, span) = (per_second * seconds, seconds * SECOND);
    let limits = [
        Limit::bucket(per_second, quota),
        Limit::bucket(per_second, quota),
        Limit::bucket(per_second, (per_second / 4.0).ceil()),
        Limit::of(Shape::Fixed { span }, quota),
        Limit::of(Shape::Sliding { span, counts_refusals: false }, quota),
    ];
    let tells = [Tells::Nothing, Tells::Wait, Tells::Wait, Tells::Exactly, Tells::RoughBudgets];
    Scenario {
        limits: vec![pick(rng, &limits)],
        tells: pick(rng, &tells),
        strays: pick(rng, &[0.0, 0.0, 0.0, 0.005]),
        items: (per_second * (6.0 * seconds).max(120.0)).min(9000.0) as usize,
        cap: 8 << rng.u32(..5),
        latency: pick(rng, &[50.0, 200.0, 200.0, 1000.0, 3000.0]),
        spread: pick(rng, &[0.0, 0.15, 0.5, 0.85]),
        has_slow_refusals: rng.bool(),
        jitter: pick(rng, &[0.0, 10.0, 50.0]),
        through_fetch: rng.u8(..3) > 0,
        ..Scenario::default()
    }
}

/// Outages, bad items and a queue for workers, each in half the scenarios, and a limit in a third.
pub fn troubled_scenario(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(!seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let latency = spread(rng, 50.0, 5.0 * SECOND);
    let cap = spread(rng, 2.0, 256.0).round() as u32;
    // No item takes more than 4.5 times the median.
    let timeout = (latency * spread(rng, 6.0, 40.0)).min(30.0 * SECOND).round();
    let workers = rng.bool().then(|| {
        let proxies =
            [Proxy::None, Proxy::Gateway(timeout * 0.9), Proxy::QueueTimeout(timeout / 3.0)];
        let count = (f64::from(cap) / spread(rng, 1.0, 16.0)).ceil() as usize;
        Workers { count, proxy: pick(rng, &proxies) }
    });
    let at_once = workers.map_or(f64::from(cap), |workers| workers.count as f64);
    let per_second = at_once * SECOND / latency;
    let items = (at_once * spread(rng, 30.0, 300.0)).clamp(100.0, 6000.0) as usize;
    let limits = (rng.u8(..3) == 0).then(|| {
        let per_second = per_second * spread(rng, 0.2, 1.5);
        random_limit(rng, per_second, latency)
    });

    let statuses = [500, 502, 503, 529].map(Fate::Status);
    let fates = [&statuses[..], &[Fate::NoConnection, Fate::Reset, Fate::Hang]].concat();
    let (length, mut until) = (items as f64 / per_second * SECOND, 0.0);
    let outages = (0..pick(rng, &[0, 0, 0, 1, 1, 3])).map(|_| {
        let from = until + length * rng.f64() / 2.0;
        until = from + spread(rng, SECOND, 200.0 * SECOND);
        let outage = Outage(from, until, pick(rng, &fates));
        until += 2.0 * timeout + 10.0 * SECOND;
        outage
    });
    let outages = outages.collect();
    let bad_items = rng.bool().then(|| {
        let (from, step) = (rng.usize(..items / 2), pick(rng, &[1, 1, 7, 30]));
        let count = spread(rng, 1.0, items as f64 / 10.0) as usize;
        (
            (from..items.min(from + count * step)).step_by(step),
            pick(rng, &[statuses[0], Fate::Reset]),
        )
    });
    Scenario {
        limits: limits.into_iter().collect(),
        tells: Tells::ALL[rng.usize(..Tells::ALL.len())],
        outages,
        bad_items,
        workers,
        items,
        timeout,
        cap,
        latency,
        round_trip: spread(rng, 4.0, 80.0).min(latency / 2.0).round(),
        through_fetch: rng.bool(),
        ..Scenario::default()
    }
}

/// A limit, trouble, a workload and the user's options, all drawn together.
pub fn everyday_scenario(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed.wrapping_mul(0xa076_1d64_78bd_642f));
    let (latency, per_second) = (spread(rng, 50.0, 3.0 * SECOND), spread(rng, 0.5, 20.0));
    let workloads = [
        (Workload::Rounds(1), 1),
        (Workload::Rounds(1), 40),
        (Workload::Rounds(rng.usize(2..30)), 120),
        (Workload::Arrivals(spread(rng, 1.2, 10.0) * SECOND / per_second), 200),
        (Workload::Batch, rng.usize(2..30)),
        (Workload::Batch, 500),
    ];
    let (workload, items) = pick(rng, &workloads);
    let statuses = [500, 502, 503, 529, 429].map(Fate::Status);
    let fate = pick(rng, &[&statuses[..], &[Fate::NoConnection, Fate::Reset]].concat());
    // What one call alone is promised to outlast.
    let longest = if fate == statuses[0] { 10.0 * SECOND } else { 60.0 * SECOND };
    let from = pick(rng, &[0.0, 1.0, 10.0]) * latency;
    let outage = Outage(from, from + spread(rng, SECOND, longest), fate);
    let seconds = pick(rng, &[1.0, 10.0]);
    let (quota, span) = (f64::ceil(per_second * seconds), seconds * SECOND);
    let shapes = [Shape::Fixed { span }, Shape::Sliding { span, counts_refusals: false }];
    let limits = [Limit::bucket(per_second, quota), Limit::of(pick(rng, &shapes), quota)];
    Scenario {
        limits: rng.bool().then(|| pick(rng, &limits)).into_iter().collect(),
        tells: pick(rng, &Tells::ALL),
        outages: rng.bool().then_some(outage).into_iter().collect(),
        bad_items: (rng.u8(..4) == 0).then(|| ((7..items).step_by(20), statuses[0])),
        strays: pick(rng, &[0.0, 0.0, 0.02, 0.1]),
        max_attempts: pick(rng, &[None, None, None, Some(1), Some(3), Some(8)]),
        total_timeout: if rng.u8(..4) == 0 {
            spread(rng, 5.0, 120.0) * SECOND
        } else {
            f64::INFINITY
        },
        cap: 1 << rng.u32(..7),
        through_fetch: rng.bool(),
        workload,
        items,
        latency,
        ..Scenario::default()
    }
}

fn random_limit(rng: &mut Rng, per_second: f64, latency: Millis) -> Limit {
    let usual = [SECOND, 10.0 * SECOND, 60.0 * SECOND][rng.usize(..3)];
    let span = if rng.bool() { usual } else { spread(rng, SECOND, 60.0 * SECOND).round() };
    let span = span.max(SECOND / per_second).round();
    let quota = (per_second * span / SECOND).round();
    match rng.u8(..10) {
        0..3 => Limit::bucket(per_second, (per_second * spread(rng, 0.1, 60.0)).ceil()),
        3 => {
            let calls = (per_second * spread(rng, 1.0, 60.0)).max(4.0);
            let bucket = Limit::bucket(per_second * MEAN_TOKENS, (calls * MEAN_TOKENS).round());
            Limit { unit: Unit::Tokens, ..bucket }
        }
        4..6 => Limit::of(Shape::Fixed { span }, quota),
        6..9 => Limit::of(Shape::Sliding { span, counts_refusals: rng.u8(..3) == 0 }, quota),
        _ => Limit::of(Shape::InFlight, (per_second * latency / SECOND).ceil()),
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Each order of magnitude is as likely as any other.
fn spread(rng: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(rng.f64())
}

#[derive(Debug)]
pub struct Summary {
    pub median: f64,
    pub p95: f64,
    pub worst: f64,
    pub refused_per_100_items: f64,
    pub lost: u32,
}

impl Summary {
    pub fn of<'a>(runs: impl Iterator<Item = &'a (Scenario, Report)> + Clone) -> Self {
        let mut slowdowns: Vec<_> = runs.clone().map(|(_, report)| report.slowdown).collect();
        slowdowns.sort_by(f64::total_cmp);
        let percentile =
            |share: f64| slowdowns[(share * slowdowns.len() as f64).ceil() as usize - 1];
        let items: usize = runs.clone().map(|(scenario, _)| scenario.items).sum();
        let refused: u32 = runs.clone().map(|(_, report)| report.refused).sum();
        Self {
            median: percentile(0.5),
            p95: percentile(0.95),
            worst: percentile(1.0),
            refused_per_100_items: 100.0 * f64::from(refused) / items as f64,
            lost: runs.map(|(_, report)| report.lost).sum(),
        }
    }
}
