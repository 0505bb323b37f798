//! What happens to a request apart from the limits: outages, bad items, and a queue for workers.

use super::provider::{Provider, Reply};
use super::{Item, Scenario};
use fastrand::Rng;
use paceline_core::time::{Millis, SECOND};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Status(u16),
    NoConnection,
    Reset,
    Hang,
}

/// From and until, counted from the start of the batch.
#[derive(Clone, Copy, Debug)]
pub struct Outage(pub Millis, pub Millis, pub Fate);

/// So many calls are worked on at once, and the rest wait their turn. Work goes on after its client
/// has left.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    pub count: usize,
    pub proxy: Proxy,
}

#[derive(Clone, Copy, Debug)]
pub enum Proxy {
    None,
    /// Answers 504 after this long, and leaves the call in the queue.
    Gateway(Millis),
    /// Answers 503 for a call that has queued for this long, and drops it.
    QueueTimeout(Millis),
}

pub struct Server<'a> {
    scenario: &'a Scenario,
    provider: Provider,
    start: Millis,
    free_at: Vec<Millis>,
    pub refused: u32,
    /// How long each call that was worked on had waited.
    pub waits: Vec<Millis>,
}

impl<'a> Server<'a> {
    pub fn new(scenario: &'a Scenario, start: Millis) -> Self {
        let free_at = vec![start; scenario.workers.map_or(0, |workers| workers.count)];
        let provider = Provider::new(&scenario.limits, scenario.tells, scenario.lockout);
        Self { scenario, provider, start, free_at, refused: 0, waits: Vec::new() }
    }

    /// The answer, and how long it takes.
    pub fn receive(&mut self, now: Millis, item: &Item, rng: &mut Rng) -> (Fate, Reply, Millis) {
        let Scenario { refuses_with, strays, refusal_latency, .. } = *self.scenario;
        let connects = self.outage(now).is_none_or(|it| it.2 != Fate::NoConnection);
        item.sends.update(|sends| sends + u32::from(connects));
        let stray = (rng.f64() < strays).then_some(Fate::Status(refuses_with));
        if let Some(fate) = self.outage(now).map(|it| it.2).or(item.fate).or(stray) {
            return (fate, Reply::default(), refusal_latency);
        }
        let reply = self.provider(now).receive(now, item.tokens, item.latency);
        if reply.shut_for > 0.0 {
            self.refused += 1;
            let slow = if self.scenario.has_slow_refusals { item.latency.min(SECOND) } else { 0.0 };
            return (Fate::Status(refuses_with), reply, refusal_latency + slow);
        }
        let (status, time) = self.work(now, item.latency);
        (Fate::Status(status), reply, time)
    }

    /// Sends each good item at the first moment that it would be served, and says when all are done.
    pub fn ideal_end(mut self, items: &[Item]) -> Millis {
        let Scenario { cap, processes, round_trip, jitter, .. } = *self.scenario;
        let travel = round_trip + jitter * 2.0 / 3.0;
        let mut slots = vec![self.start; cap as usize * processes];
        let mut now = self.start;
        for item in items.iter().filter(|item| item.fate.is_none()) {
            let slot = earliest(&mut slots);
            now = now.max(*slot).max(self.free_at.iter().copied().reduce(f64::min).unwrap_or(0.0));
            loop {
                now = match (self.outage(now), self.provider(now).shut_for(now, item.tokens)) {
                    (Some(outage), _) => self.start + outage.1 + 1e-6,
                    (None, wait) if wait > 0.0 => now + wait.clamp(1e-3, 1000.0),
                    _ => break,
                };
            }
            // No client learns that a call has ended before its answer arrives.
            self.provider.receive(now, item.tokens, item.latency + travel);
            *slot = now + self.work(now, item.latency).1 + travel;
        }
        slots.into_iter().fold(self.start, f64::max)
    }

    fn provider(&mut self, now: Millis) -> &mut Provider {
        if now - self.start >= self.scenario.lifted_after {
            self.provider = Provider::new(&[], self.scenario.tells, 0.0);
        }
        &mut self.provider
    }

    fn outage(&self, now: Millis) -> Option<Outage> {
        self.scenario.outages.iter().copied().find(|it| (it.0..it.1).contains(&(now - self.start)))
    }

    fn work(&mut self, now: Millis, latency: Millis) -> (u16, Millis) {
        let Some(Workers { proxy, .. }) = self.scenario.workers else { return (200, latency) };
        let free_at = earliest(&mut self.free_at);
        let wait = (*free_at - now).max(0.0);
        match proxy {
            Proxy::QueueTimeout(most) if wait > most => return (503, most),
            _ => *free_at = now + wait + latency,
        }
        self.waits.push(wait);
        match proxy {
            Proxy::Gateway(most) if wait + latency > most => (504, most),
            _ => (200, wait + latency),
        }
    }
}

fn earliest(times: &mut [Millis]) -> &mut Millis {
    times.iter_mut().min_by(|a, b| a.total_cmp(b)).expect("at least one")
}
