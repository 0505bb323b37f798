//! One batch on one real limiter, driven as the TypeScript driver would.

use super::{Item, Scenario};
use paceline_core::limiter::{CallId, Command, Event, Limiter, Limits, Order, RequestFacts};
use paceline_core::pace::Cost;
use paceline_core::time::{Instant, MINUTE, Millis};
use std::ops::Range;

/// Each item has two ids: an even one for its task, and the next for the request that it makes.
pub struct Client {
    limiter: Limiter,
    pub wake_at: Millis,
    unsent: Range<usize>,
    unfinished: u32,
    lookahead: u32,
    pub lost: u32,
}

impl Client {
    pub fn new(scenario: &Scenario, items: Range<usize>, now: Millis) -> Self {
        let mut limiter = Limiter::new(Limits {
            concurrency: scenario.cap,
            requests_per_second: None,
            requests_per_minute: None,
            tokens_per_minute: None,
            max_wait: 5.0 * MINUTE,
            max_queue: u32::MAX,
        });
        limiter.begin(Instant(now));
        limiter.handle(Event::OpenBatch { batch: 0, endless: false, varied: false });
        Self { limiter, wake_at: now, unsent: items, unfinished: 0, lookahead: 0, lost: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.unfinished == 0
    }

    pub fn tell(&mut self, now: Millis, event: Event) {
        self.limiter.begin(Instant(now));
        self.limiter.handle(event);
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
                    Command::Start(id) if scenario.through_fetch && id % 2 == 0 => {
                        self.limiter.handle(Event::Order(request(id, &items[id as usize / 2])));
                        self.limiter.handle(Event::Submit(id + 1));
                    }
                    Command::Start(id) => sends.push(id),
                    Command::Done(id) => self.on_finish(id),
                    Command::Finish(id, _) => {
                        self.lost += 1;
                        self.on_finish(id);
                    }
                    Command::Lookahead { items, .. } => self.lookahead = items,
                    _ => {}
                }
            }
        }
    }

    fn pull(&mut self, scenario: &Scenario) {
        while self.unfinished < scenario.cap + self.lookahead {
            let Some(item) = self.unsent.next() else { break };
            self.unfinished += 1;
            self.limiter.handle(Event::Order(TASK));
            self.limiter.handle(Event::Submit(2 * item as CallId));
            if self.unsent.is_empty() {
                self.limiter.handle(Event::Drained(0));
            }
        }
    }

    fn on_finish(&mut self, id: CallId) {
        if id % 2 == 1 {
            self.limiter.handle(Event::Succeeded(id - 1));
        } else {
            self.unfinished -= 1;
        }
    }
}

const TASK: Order = Order {
    request: None,
    scope: "",
    tenant: "",
    priority: 0.0,
    cost: Cost::Tokens(0.0),
    batch: Some(0),
    parent: None,
    timeout: f64::INFINITY,
    total_timeout: f64::INFINITY,
    idle_timeout: f64::INFINITY,
    max_attempts: 3,
    idempotent: Some(true),
    lingers: false,
};

fn request(task: CallId, item: &Item) -> Order<'static> {
    let facts =
        RequestFacts { method: "POST", has_idempotency_key: true, has_one_shot_body: false };
    Order {
        request: Some(facts),
        scope: "provider",
        cost: Cost::Request { bytes: item.bytes, max_output: 0.0 },
        batch: None,
        parent: Some(task),
        idempotent: None,
        ..TASK
    }
}
