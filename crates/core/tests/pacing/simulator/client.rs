//! One workload on one real limiter, driven as the TypeScript driver would.

use super::{Item, Scenario, Workload};
use paceline_core::attempt::Cost;
use paceline_core::classify::Kind;
use paceline_core::content::Estimate;
use paceline_core::ids::{BatchId, CallId};
use paceline_core::limiter::{Answer, Limiter};
use paceline_core::protocol::*;
use paceline_core::time::{Instant, MINUTE, Millis};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

const BATCH: BatchId = BatchId(0);

/// Each item has two ids: an even one for its task, and the next for the request that it makes.
pub struct Client {
    limiter: Limiter,
    pub wake_at: Millis,
    unsent: VecDeque<usize>,
    unfinished: u32,
    lookahead: Option<u32>,
    /// How many of each call's attempts have timed out. Their answers are not waited for.
    expired: HashMap<u32, u32>,
    submitted_at: HashMap<u32, Millis>,
    next_arrival: Millis,
    now: Millis,
    pub served: u32,
    pub longest_call: Millis,
}

#[derive(Clone, Copy)]
pub struct Send {
    call: CallId,
    expired: u32,
}

impl Send {
    pub fn item(self) -> usize {
        self.call.0 as usize / 2
    }
}

impl Client {
    pub fn new(scenario: &Scenario, items: Range<usize>, now: Millis) -> Self {
        let mut limiter = Limiter::new(Limits {
            concurrency: scenario.cap,
            rates: scenario.ceilings,
            is_shared: true,
            max_wait: 5.0 * MINUTE,
            max_queue: u32::MAX,
        });
        limiter.begin(Instant(now));
        limiter.handle(Event::OpenBatch { batch: BATCH, facts: BatchFacts::default() });
        Self {
            limiter,
            wake_at: now,
            unsent: items.collect(),
            unfinished: 0,
            lookahead: Some(0),
            expired: HashMap::new(),
            submitted_at: HashMap::new(),
            next_arrival: now,
            now,
            served: 0,
            longest_call: 0.0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.unfinished == 0
    }

    pub fn answer(&mut self, now: Millis, send: Send, answer: &Answer) {
        if self.send(send.call).expired == send.expired {
            self.limiter.begin(Instant(now));
            self.limiter.on_answer(send.call, answer);
            self.wake_at = now;
        }
    }

    /// Runs until the limiter has nothing more to do now, and returns the calls to send.
    pub fn step(&mut self, now: Millis, scenario: &Scenario, items: &[Item]) -> Vec<Send> {
        let mut sends = Vec::new();
        loop {
            self.limiter.begin(Instant(now));
            self.now = now;
            let submit_at = self.submit_due(scenario);
            let wake_at = self.limiter.finish_step().0.min(submit_at);
            let commands: Vec<_> = std::iter::from_fn(|| self.limiter.poll_command()).collect();
            if commands.is_empty() {
                // Timers count whole milliseconds.
                self.wake_at = now + (wake_at - now).ceil().max(1.0);
                return sends;
            }
            for command in commands {
                match command {
                    Command::Start { call } if scenario.through_fetch && call.0 % 2 == 0 => {
                        let item = &items[call.0 as usize / 2];
                        self.submit(CallId(call.0 + 1), request(scenario, call, item));
                    }
                    Command::Start { call } => sends.push(self.send(call)),
                    other => self.obey(other, scenario),
                }
            }
        }
    }

    /// Says when more is due, whatever the limiter does.
    fn submit_due(&mut self, scenario: &Scenario) -> Millis {
        match scenario.workload {
            Workload::Batch => {
                while self.unfinished < self.lookahead.map_or(1, |more| scenario.cap + more)
                    && self.pull(0, scenario).is_some()
                {}
            }
            Workload::Rounds(size) if self.unfinished == 0 => {
                (0..size).for_each(|_| _ = self.pull(0, scenario));
            }
            Workload::Arrivals(gap) if !self.unsent.is_empty() => {
                while self.next_arrival <= self.now && self.pull(0, scenario).is_some() {
                    self.next_arrival += gap;
                }
                return self.next_arrival;
            }
            _ => {}
        }
        f64::INFINITY
    }

    fn obey(&mut self, command: Command, scenario: &Scenario) {
        match command {
            Command::Done { call } => self.on_finish(call, Kind::Ok, InBatch::GoesOn),
            Command::Finish { call, ending } => {
                self.on_finish(call, ending.handoff.kind, ending.in_batch);
            }
            Command::Notify { call, notice: Notice::Expired { .. } } => {
                *self.expired.entry(call.0).or_default() += 1;
                self.limiter.handle(Event::Release { call, jitter: 0.5 });
            }
            Command::Lookahead { items, .. } => self.lookahead = items,
            Command::Scout { distance, .. } => {
                let call =
                    self.pull((distance as usize).min(self.unsent.len()).max(1) - 1, scenario);
                self.limiter.handle(Event::Scouted { batch: BATCH, call });
            }
            _ => {}
        }
    }

    fn send(&self, call: CallId) -> Send {
        Send { call, expired: self.expired.get(&call.0).copied().unwrap_or(0) }
    }

    fn pull(&mut self, place: usize, scenario: &Scenario) -> Option<CallId> {
        let call = CallId(2 * self.unsent.remove(place)? as u32);
        self.unfinished += 1;
        self.submit(call, task(scenario));
        self.submitted_at.insert(call.0, self.now);
        Some(call)
    }

    fn submit(&mut self, call: CallId, order: Order) {
        self.limiter.handle(Event::Order { order: order.into() });
        self.limiter.handle(Event::Submit { call });
    }

    /// A worker returns whatever its request has ended with.
    fn on_finish(&mut self, id: CallId, kind: Kind, in_batch: InBatch) {
        if in_batch == InBatch::Stops {
            self.unsent.clear();
        }
        if id.0 % 2 == 1 {
            self.limiter.handle(Event::Succeeded { call: CallId(id.0 - 1) });
        } else {
            self.unfinished -= 1;
            self.longest_call = self.longest_call.max(self.now - self.submitted_at[&id.0]);
            self.served += u32::from(kind == Kind::Ok);
        }
    }
}

fn task(scenario: &Scenario) -> Order {
    Order {
        is_begun: false,
        request: None,
        scope: String::new(),
        host: String::new(),
        is_pooled: false,
        affinity: String::new(),
        tenant: String::new(),
        priority: 0.0,
        cost: Cost::Stated { tokens: 0.0 },
        batch: Some(BATCH).filter(|_| scenario.workload == Workload::Batch),
        parent: None,
        timeout: scenario.timeout,
        is_timeout_own: false,
        total_timeout: scenario.total_timeout,
        idle_timeout: f64::INFINITY,
        max_attempts: scenario.max_attempts,
        idempotent: Some(true),
        is_idempotent_own: false,
        drains: false,
    }
}

fn request(scenario: &Scenario, parent: CallId, item: &Item) -> Order {
    let facts = RequestFacts {
        method: "POST".into(),
        has_idempotency_key: true,
        has_one_shot_body: false,
        may_call_back: false,
        model: String::new(),
        labels: None,
    };
    let estimate = Estimate { input: item.bytes / 4.0, ..Estimate::default() };
    Order {
        request: Some(facts),
        scope: "provider".into(),
        cost: Cost::Request { estimate },
        batch: None,
        parent: Some(parent),
        idempotent: None,
        total_timeout: f64::INFINITY,
        ..task(scenario)
    }
}
