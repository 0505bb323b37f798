//! Sends a batch through the real limiter to a simulated provider, jumping from event to event.

mod client;
mod provider;
mod random;

pub use provider::{Limit, Shape, Tells};
pub use random::{Summary, random_scenario};

use client::Client;
use fastrand::Rng;
use paceline_core::classify::{Evidence, Verdict, classify};
use paceline_core::ids::CallId;
use paceline_core::limiter::Answer;
use paceline_core::time::{MINUTE, Millis};
use provider::{Provider, Reply};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub limits: Vec<Limit>,
    pub tells: Tells,
    /// The status that a limit answers with.
    pub refuses_with: u16,
    /// The share of calls that get that status for no reason.
    pub strays: f64,
    pub items: usize,
    pub cap: u32,
    /// The median time that the provider works on a call.
    pub latency: Millis,
    /// The time that it takes over a refusal, having decided on it.
    pub refusal_latency: Millis,
    pub round_trip: Millis,
    /// The most that a request or an answer may be delayed, so that some overtake others.
    pub jitter: Millis,
    /// Otherwise workers are opaque, and only their errors carry headers.
    pub through_fetch: bool,
    /// Each has its own limiter and an equal part of the items.
    pub processes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// The time taken, over that of a client that knows the limits.
    pub slowdown: f64,
    /// The limits cost even that client time.
    pub is_limited: bool,
    /// Refusals by a limit, so not strays.
    pub refused: u32,
    pub lost: u32,
}

pub struct Item {
    latency: Millis,
    tokens: f64,
    bytes: f64,
}

/// The average of an item's tokens.
pub const MEAN_TOKENS: f64 = 1000.0;

enum Packet {
    Request,
    Response(u16, Reply),
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            limits: Vec::new(),
            tells: Tells::Nothing,
            refuses_with: 429,
            strays: 0.0,
            items: 3000,
            cap: 64,
            latency: 1000.0,
            refusal_latency: 0.0,
            round_trip: 40.0,
            jitter: 0.0,
            through_fetch: true,
            processes: 1,
        }
    }
}

impl Scenario {
    pub fn run(&self, seed: u64) -> Report {
        let mut rng = Rng::with_seed(seed);
        let items: Vec<_> = (0..self.items).map(|_| self.item(&mut rng)).collect();
        let start = (rng.f64() * MINUTE).floor();
        let (end, refused, lost) = self.send(&items, start, &mut rng);
        let ideal = self.ideal_end(&self.limits, &items, start) - start;
        let is_limited = ideal > 1.05 * (self.ideal_end(&[], &items, start) - start);
        Report { slowdown: (end - start) / ideal, is_limited, refused, lost }
    }

    fn item(&self, rng: &mut Rng) -> Item {
        let bell = (0..3).map(|_| 2.0 * rng.f64() - 1.0).sum::<f64>();
        let tokens = (MEAN_TOKENS * (0.1 + 3.6 * rng.f64() * rng.f64())).round();
        let latency = (self.latency * (bell / 2.0).exp()).ceil();
        Item { latency, tokens, bytes: tokens * (2.5 + 2.0 * rng.f64()) }
    }

    /// Returns the end, the refusals and the items lost.
    fn send(&self, items: &[Item], start: Millis, rng: &mut Rng) -> (Millis, u32, u32) {
        let mut provider = Provider::new(&self.limits, self.tells);
        let bound = |process| items.len() * process / self.processes;
        let mut clients: Vec<_> =
            (0..self.processes).map(|n| Client::new(self, bound(n)..bound(n + 1), start)).collect();
        let (mut network, mut delays) = (Network::default(), Rng::with_seed(rng.get_seed()));
        let (mut now, mut refused) = (start, 0);
        while !clients.iter().all(Client::is_done) {
            let wake_at = clients.iter().map(|client| client.wake_at).fold(f64::INFINITY, f64::min);
            now = wake_at.min(network.next_arrival());
            assert!(now.is_finite(), "hung: {self:?}");
            match network.take_due(now) {
                Some((process, id, Packet::Request)) => {
                    let item = &items[id.0 as usize / 2];
                    let (status, reply) = if rng.f64() < self.strays {
                        (self.refuses_with, Reply { shut_for: 0.0, hint: None, budgets: vec![] })
                    } else {
                        let reply = provider.receive(now, item.tokens, item.latency);
                        refused += u32::from(reply.shut_for > 0.0);
                        (if reply.shut_for > 0.0 { self.refuses_with } else { 200 }, reply)
                    };
                    let work = if status == 200 { item.latency } else { self.refusal_latency };
                    let delay = work + self.round_trip / 2.0 + self.jitter * delays.f64().powi(2);
                    network.send(now + delay, process, id, Packet::Response(status, reply));
                }
                Some((process, id, Packet::Response(status, reply))) => {
                    clients[process].answer(now, id, &self.answer(status, &reply, rng.f64()));
                    clients[process].wake_at = now;
                }
                None => {}
            }
            for (process, client) in clients.iter_mut().enumerate() {
                if client.wake_at <= now {
                    for id in client.step(now, self, items) {
                        let delay = self.round_trip / 2.0 + self.jitter * delays.f64().powi(2);
                        network.send(now + delay, process, id, Packet::Request);
                    }
                }
            }
        }
        (now, refused, clients.iter().map(|client| client.lost.len() as u32).sum())
    }

    fn answer<'a>(&self, status: u16, reply: &'a Reply, jitter: f64) -> Answer<'a> {
        if status == 200 && !self.through_fetch {
            return Answer::new(Verdict::SUCCESS, jitter);
        }
        let verdict = classify(&Evidence { status: Some(status), ..Evidence::default() }, 0.0);
        let verdict = Verdict { wait: reply.hint, scope_wait: reply.hint, ..verdict };
        Answer { status: Some(status), published: &reply.budgets, ..Answer::new(verdict, jitter) }
    }

    /// Sends each item at the first moment that the provider would accept it.
    fn ideal_end(&self, limits: &[Limit], items: &[Item], start: Millis) -> Millis {
        let mut provider = Provider::new(limits, Tells::Nothing);
        let mut free_at = vec![start; self.cap as usize * self.processes];
        let mut now = start;
        for item in items {
            let slot = free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).expect("a positive cap");
            now = now.max(*slot);
            while let wait @ 1e-9.. = provider.shut_for(now, item.tokens) {
                now += wait.clamp(1e-3, 1000.0);
            }
            // No client learns that a call has ended before its answer arrives.
            provider.receive(now, item.tokens, item.latency + self.round_trip);
            *slot = now + item.latency + self.round_trip;
        }
        free_at.into_iter().fold(start, f64::max)
    }
}

/// Packets by their time of arrival, whose bits sort as positive numbers do.
#[derive(Default)]
struct Network {
    packets: BTreeMap<(u64, u64), (usize, CallId, Packet)>,
    sent: u64,
}

impl Network {
    fn send(&mut self, arrival: Millis, process: usize, id: CallId, packet: Packet) {
        self.sent += 1;
        self.packets.insert((arrival.to_bits(), self.sent), (process, id, packet));
    }

    fn next_arrival(&self) -> Millis {
        self.packets.keys().next().map_or(f64::INFINITY, |key| f64::from_bits(key.0))
    }

    fn take_due(&mut self, now: Millis) -> Option<(usize, CallId, Packet)> {
        (self.next_arrival() <= now).then(|| self.packets.pop_first())?.map(|(_, packet)| packet)
    }
}
