//! One batch on one real limiter, driven as the TypeScript driver would.

use super::{Item, Scenario};
use paceline_core::attempt::Cost;
use paceline_core::classify::Kind;
use paceline_core::ids::{BatchId, CallId};
use paceline_core::limiter::{Answer, Limiter};
use paceline_core::protocol::*;
use paceline_core::time::{Instant, MINUTE, Millis};
use std::collections::BTreeSet;
use std::ops::Range;

const BATCH: BatchId = BatchId(0);

/// Each item has two ids: an even one for its task, and the next for the request that it makes.
pub struct Client {
    limiter: Limiter,
    pub wake_at: Millis,
    unsent: Range<usize>,
    unfinished: u32,
    lookahead: u32,
    pub lost: BTreeSet<u32>,
}

impl Client {
    pub fn new(scenario: &Scenario, items: Range<usize>, now: Millis) -> Self {
        let mut limiter = Limiter::new(Limits {
            concurrency: scenario.cap,
            rates: Rates::default(),
            is_shared: true,
            max_wait: 5.0 * MINUTE,
            max_queue: u32::MAX,
        });
        limiter.begin(Instant(now));
        limiter.handle(Event::OpenBatch { batch: BATCH, facts: BatchFacts::default() });
        Self {
            limiter,
            wake_at: now,
            unsent: items,
            unfinished: 0,
            lookahead: 0,
            lost: BTreeSet::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.unfinished == 0
    }

    pub fn answer(&mut self, now: Millis, id: CallId, answer: &Answer) {
        self.limiter.begin(Instant(now));
        self.limiter.on_answer(id, answer);
    }

    /// Runs until the limiter has nothing more to do now, and returns the calls to send.
    pub fn step(&mut self, now: Millis, scenario: &Scenario, items: &[Item]) -> Vec<CallId> {
        let mut sends = Vec::new();
        loop {
            self.limiter.begin(Instant(now));
            self.pull(scenario);
            let wake_at = self.limiter.finish_step().0;
            let commands: Vec<_> = std::iter::from_fn(|| self.limiter.poll_command()).collect();
            if commands.is_empty() {
                // Timers count whole milliseconds.
                self.wake_at = now + (wake_at - now).ceil().max(1.0);
                return sends;
            }
            for command in commands {
                match command {
                    Command::Start { call } if scenario.through_fetch && call.0 % 2 == 0 => {
                        self.submit(CallId(call.0 + 1), request(call, &items[call.0 as usize / 2]));
                    }
                    Command::Start { call } => sends.push(call),
                    Command::Done { call } => self.on_finish(call, Kind::Ok),
                    Command::Finish { call, ending } => self.on_finish(call, ending.handoff.kind),
                    Command::Lookahead { items, .. } => self.lookahead = items.unwrap_or(0),
                    _ => {}
                }
            }
        }
    }

    fn pull(&mut self, scenario: &Scenario) {
        while self.unfinished < scenario.cap + self.lookahead {
            let Some(item) = self.unsent.next() else { break };
            self.unfinished += 1;
            self.submit(CallId(2 * item as u32), task());
            if self.unsent.is_empty() {
                self.limiter.handle(Event::Drained { batch: BATCH });
            }
        }
    }

    fn submit(&mut self, call: CallId, order: Order) {
        self.limiter.handle(Event::Order { order: order.into() });
        self.limiter.handle(Event::Submit { call });
    }

    /// A worker returns whatever its request has ended with.
    fn on_finish(&mut self, id: CallId, kind: Kind) {
        self.lost.extend((kind != Kind::Ok).then_some(id.0 / 2));
        if id.0 % 2 == 1 {
            self.limiter.handle(Event::Succeeded { call: CallId(id.0 - 1) });
        } else {
            self.unfinished -= 1;
        }
    }
}

fn task() -> Order {
    Order {
        request: None,
        scope: String::new(),
        tenant: String::new(),
        priority: 0.0,
        cost: Cost::Stated { tokens: 0.0 },
        batch: Some(BATCH),
        parent: None,
        timeout: f64::INFINITY,
        total_timeout: f64::INFINITY,
        idle_timeout: f64::INFINITY,
        max_attempts: 3,
        idempotent: Some(true),
        drains: false,
    }
}

fn request(parent: CallId, item: &Item) -> Order {
    let facts =
        RequestFacts { method: "POST".into(), has_idempotency_key: true, has_one_shot_body: false };
    Order {
        request: Some(facts),
        scope: "provider".into(),
        cost: Cost::Request { bytes: item.bytes, max_output: 0.0 },
        batch: None,
        parent: Some(parent),
        idempotent: None,
        ..task()
    }
}
