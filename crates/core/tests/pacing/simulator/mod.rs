//! Sends calls through the real limiter to a simulated provider, jumping from event to event.

mod client;
mod provider;
mod random;
mod server;

pub use provider::{Limit, Shape, Tells};
pub use random::{
    Summary, everyday_scenario, ordinary_scenario, random_scenario, troubled_scenario,
};
pub use server::{Fate, Outage, Proxy, Workers};

use client::{Client, Send};
use fastrand::Rng;
use paceline_core::classify::{Evidence, Verdict, classify};
use paceline_core::limiter::Answer;
use paceline_core::protocol::Rates;
use paceline_core::time::{MINUTE, Millis};
use provider::Reply;
use server::Server;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter::StepBy;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub limits: Vec<Limit>,
    pub tells: Tells,
    /// How long the provider refuses everything after one call over a limit.
    pub lockout: Millis,
    /// When the limits are taken away, counted from the start.
    pub lifted_after: Millis,
    pub ceilings: Rates,
    /// The status that a limit answers with.
    pub refuses_with: u16,
    /// The share of calls that get that status for no reason.
    pub strays: f64,
    pub outages: Vec<Outage>,
    /// Items that get this answer every time.
    pub bad_items: Option<(StepBy<Range<usize>>, Fate)>,
    pub workers: Option<Workers>,
    pub items: usize,
    pub timeout: Millis,
    pub cap: u32,
    /// The median time that the provider works on a call.
    pub latency: Millis,
    /// The standard deviation of its logarithm.
    pub spread: f64,
    /// The time that it takes over a refusal, having decided on it.
    pub refusal_latency: Millis,
    /// A limit's refusal takes as long as the call would have, up to a second.
    pub has_slow_refusals: bool,
    pub round_trip: Millis,
    /// The most that a request or an answer may be delayed, so that some overtake others.
    pub jitter: Millis,
    /// Otherwise workers are opaque, and only their errors carry headers.
    pub through_fetch: bool,
    /// Each has its own limiter and an equal part of the items.
    pub processes: usize,
    pub workload: Workload,
    pub max_attempts: Option<u32>,
    pub total_timeout: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workload {
    Batch,
    /// So many calls at once, and as many again when they have ended. One is a plain loop.
    Rounds(usize),
    /// A call this often, whether or not the last has ended.
    Arrivals(Millis),
}

#[derive(Clone, Copy, Debug)]
pub struct Report {
    /// The time taken, over that of a client that knows the limits.
    pub slowdown: f64,
    /// The time that it takes, and by how much this batch was later.
    pub ideal: Millis,
    pub delay: Millis,
    /// The limits cost even that client time.
    pub is_limited: bool,
    /// Refusals by a limit, so not strays.
    pub refused: u32,
    /// Items that could have succeeded, and did not.
    pub lost: u32,
    /// The most that any item was sent, and the longest from submitting one to its end.
    pub most_sends: u32,
    pub longest_call: Millis,
    /// The median wait for a worker over the last two thirds of the batch, in latencies.
    pub queued: f64,
}

pub struct Item {
    latency: Millis,
    tokens: f64,
    bytes: f64,
    fate: Option<Fate>,
    sends: Cell<u32>,
}

/// The average of an item's tokens.
pub const MEAN_TOKENS: f64 = 1000.0;

enum Packet {
    Request,
    Response(Fate, Reply),
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            limits: Vec::new(),
            tells: Tells::Nothing,
            lockout: 0.0,
            lifted_after: f64::INFINITY,
            ceilings: Rates::default(),
            refuses_with: 429,
            strays: 0.0,
            outages: Vec::new(),
            bad_items: None,
            workers: None,
            items: 3000,
            timeout: f64::INFINITY,
            cap: 64,
            latency: 1000.0,
            spread: 0.5,
            refusal_latency: 0.0,
            has_slow_refusals: false,
            round_trip: 40.0,
            jitter: 0.0,
            through_fetch: true,
            processes: 1,
            workload: Workload::Batch,
            max_attempts: None,
            total_timeout: f64::INFINITY,
        }
    }
}

impl Scenario {
    pub fn run(&self, seed: u64) -> Report {
        let mut rng = Rng::with_seed(seed);
        let mut items: Vec<_> = (0..self.items).map(|_| self.item(&mut rng)).collect();
        if let Some((indexes, fate)) = self.bad_items.clone() {
            indexes.for_each(|index| items[index].fate = Some(fate));
        }
        let start = (rng.f64() * MINUTE).floor();
        let mut server = Server::new(self, start);
        let (end, clients) = self.send(&mut server, &items, start, &mut rng);
        let served: u32 = clients.iter().map(|client| client.served).sum();
        let ideal = |scenario| Server::new(scenario, start).ideal_end(&items) - start;
        let unlimited = Self { limits: Vec::new(), ..self.clone() };
        let mut waits = server.waits.split_off(server.waits.len() / 3);
        waits.sort_by(f64::total_cmp);
        Report {
            slowdown: (end - start) / ideal(self),
            ideal: ideal(self),
            delay: end - start - ideal(self),
            is_limited: ideal(self) > 1.05 * ideal(&unlimited),
            refused: server.refused,
            lost: items.iter().filter(|item| item.fate.is_none()).count() as u32 - served,
            most_sends: items.iter().map(|item| item.sends.get()).max().unwrap_or(0),
            longest_call: clients.iter().map(|it| it.longest_call).fold(0.0, f64::max),
            queued: waits.get(waits.len() / 2).map_or(0.0, |wait| wait / self.latency),
        }
    }

    fn item(&self, rng: &mut Rng) -> Item {
        let bell = (0..3).map(|_| 2.0 * rng.f64() - 1.0).sum::<f64>();
        let tokens = (MEAN_TOKENS * (0.1 + 3.6 * rng.f64() * rng.f64())).round();
        let latency = (self.latency * (bell * self.spread).exp()).ceil();
        let bytes = tokens * (2.5 + 2.0 * rng.f64());
        Item { latency, tokens, bytes, fate: None, sends: Cell::new(0) }
    }

    /// Returns the end, and the clients as they then are.
    fn send(
        &self,
        server: &mut Server,
        items: &[Item],
        start: Millis,
        rng: &mut Rng,
    ) -> (Millis, Vec<Client>) {
        let bound = |process| items.len() * process / self.processes;
        let mut clients: Vec<_> =
            (0..self.processes).map(|n| Client::new(self, bound(n)..bound(n + 1), start)).collect();
        let (mut network, mut delays) = (Network::default(), Rng::with_seed(rng.get_seed()));
        let mut one_way = || self.round_trip / 2.0 + self.jitter * delays.f64().powi(2);
        let mut now = start;
        while !clients.iter().all(Client::is_done) {
            let wake_at = clients.iter().map(|client| client.wake_at).fold(f64::INFINITY, f64::min);
            now = wake_at.min(network.next_arrival());
            assert!(now.is_finite(), "hung: {self:?}");
            match network.take_due(now) {
                Some((process, send, Packet::Request)) => {
                    let (fate, reply, time) = server.receive(now, &items[send.item()], rng);
                    if fate != Fate::Hang {
                        network.send(
                            now + time + one_way(),
                            process,
                            send,
                            Packet::Response(fate, reply),
                        );
                    }
                }
                Some((process, send, Packet::Response(fate, reply))) => {
                    clients[process].answer(now, send, &self.answer(fate, &reply, rng.f64()));
                }
                None => {}
            }
            for (process, client) in clients.iter_mut().enumerate() {
                if client.wake_at <= now {
                    for send in client.step(now, self, items) {
                        network.send(now + one_way(), process, send, Packet::Request);
                    }
                }
            }
        }
        (now, clients)
    }

    fn answer<'a>(&self, fate: Fate, reply: &'a Reply, jitter: f64) -> Answer<'a> {
        let (status, error) = match fate {
            Fate::Status(200) if !self.through_fetch => {
                return Answer::new(Verdict::SUCCESS, jitter);
            }
            Fate::Status(status) => (Some(status), ""),
            Fate::NoConnection => (None, "code: ECONNREFUSED"),
            Fate::Reset | Fate::Hang => (None, "code: ECONNRESET"),
        };
        let verdict = classify(&Evidence { status, error, ..Evidence::default() }, 0.0);
        let verdict = Verdict { wait: reply.hint, scope_wait: reply.hint, ..verdict };
        Answer { status, published: &reply.budgets, ..Answer::new(verdict, jitter) }
    }
}

/// Packets by their time of arrival, whose bits sort as positive numbers do.
#[derive(Default)]
struct Network {
    packets: BTreeMap<(u64, u64), (usize, Send, Packet)>,
    sent: u64,
}

impl Network {
    fn send(&mut self, arrival: Millis, process: usize, id: Send, packet: Packet) {
        self.sent += 1;
        self.packets.insert((arrival.to_bits(), self.sent), (process, id, packet));
    }

    fn next_arrival(&self) -> Millis {
        self.packets.keys().next().map_or(f64::INFINITY, |key| f64::from_bits(key.0))
    }

    fn take_due(&mut self, now: Millis) -> Option<(usize, Send, Packet)> {
        (self.next_arrival() <= now).then(|| self.packets.pop_first())?.map(|(_, packet)| packet)
    }
}
