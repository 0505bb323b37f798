//! A driver and a provider that act at random, and write down what the limiter does.

use fastrand::Rng;
use paceline_core::attempt::Cost;
use paceline_core::classify::{Evidence, Kind, Verdict, classify_as};
use paceline_core::content::{Labels, Usage};
use paceline_core::ids::{BatchId, CallId, Id, MemberId};
use paceline_core::limiter::{Answer, Limiter};
use paceline_core::protocol::*;
use paceline_core::spending::{BudgetTerms, Charge, Quote};
use paceline_core::time::Instant;

const SCOPES: [&str; 3] = ["", "a", "b"];
/// A pause need not hold all its calls. With an even seed they go to the pool. With an odd one its
/// requests have labels, and it is a guest of the scope before.
const DIVIDED: usize = 2;
const BATCHES: u32 = 2;

/// A command, with how things stood in its call's lane and scope.
#[derive(Debug)]
pub struct Seen {
    pub command: Command,
    pub at: Instant,
    pub lane: usize,
    pub working: u32,
    pub cap: u32,
    pub paused_until: Instant,
}

#[derive(Default)]
pub struct Record {
    pub attempts: u32,
    pub most_attempts: u32,
    pub finishes: u32,
    pub forgets: u32,
    lane: usize,
    scope: usize,
    drains: bool,
    /// With the attempt of it that submitted this call.
    parent: Option<(CallId, u32)>,
    /// When the running attempt will settle.
    settles_at: Option<Instant>,
    interrupted: bool,
}

pub struct World {
    pub seed: u64,
    pub limiter: Limiter,
    pub limits: Limits,
    pub now: Instant,
    pub calls: Vec<Record>,
    pub log: Vec<Seen>,
    /// Wake-ups after which the limiter asked for the same time again, having started nothing.
    pub idle_wakes: u32,
    random: Rng,
    paused_until: [Instant; 3],
    releases: Vec<CallId>,
}

impl World {
    pub fn run(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let limits = Limits {
            concurrency: random.u32(1..6),
            rates: Rates {
                requests_per_second: (random.u8(..3) == 0).then(|| random.u32(1..20).into()),
                requests_per_minute: None,
                tokens_per_minute: (random.u8(..4) == 0).then_some(5000.0),
            },
            is_shared: true,
            max_wait: if random.bool() { 20_000.0 } else { 300_000.0 },
            max_queue: if random.u8(..4) == 0 { 5 } else { u32::MAX },
        };
        let mut world = Self {
            seed,
            limiter: Limiter::new(limits),
            limits,
            now: Instant(0.0),
            calls: Vec::new(),
            log: Vec::new(),
            idle_wakes: 0,
            random,
            paused_until: [Instant::LONG_AGO; 3],
            releases: Vec::new(),
        };
        world.play();
        world
    }

    fn play(&mut self) {
        self.limiter.begin(self.now);
        for batch in (0..BATCHES).map(BatchId) {
            let facts = BatchFacts { is_lazy: batch.0 == 0, ..BatchFacts::default() };
            self.limiter.handle(Event::OpenBatch { batch, facts });
        }
        if self.has_budget() {
            let terms =
                BudgetTerms { number: 0, limit: 60_000.0, is_own: true, ..BudgetTerms::default() };
            self.limiter.handle(Event::Budget { terms });
        }
        self.draw_pool();
        let (mut acts, mut acts_at) = (self.random.u32(1..120), Instant(0.0));
        loop {
            self.limiter.begin(self.now);
            self.settle_attempts();
            while acts_at <= self.now {
                self.act();
                acts -= 1;
                let gap = if self.random.bool() { 0 } else { self.random.u32(..400) };
                acts_at = if acts == 0 { Instant::NEVER } else { self.now + gap.into() };
            }
            let wake_at = self.limiter.finish_step();
            self.limiter.check_invariants();
            if !self.obey() && wake_at <= self.now {
                self.idle_wakes += 1;
                return;
            }
            let settles = self.calls.iter().filter_map(|call| call.settles_at);
            let next = settles.fold(wake_at.min(acts_at), Instant::min);
            match next {
                _ if !self.releases.is_empty() => {}
                Instant::NEVER => return,
                next => self.now = self.now.max(next),
            }
        }
    }

    fn act(&mut self) {
        let anyone = CallId(self.random.u32(..=self.calls.len() as u32));
        match self.random.u8(..20) {
            0 => self.limiter.handle(Event::Withdraw { call: anyone }),
            1 => {
                if let Some(call) = self.calls.get_mut(anyone.index()) {
                    call.interrupted = true;
                }
                self.limiter.handle(Event::Abort { call: anyone });
            }
            2 => {
                self.limits.concurrency = self.random.u32(1..6);
                self.limiter.handle(Event::Configure { limits: self.limits });
            }
            4 => {
                let limits = ScopeLimits {
                    concurrency: Some(self.random.u32(1..4)),
                    ..ScopeLimits::default()
                };
                self.limiter.handle(Event::ConfigureScope { name: SCOPES[1].into(), limits });
            }
            3 => {
                let usage = Usage { output_tokens: 900.0, ..Usage::default() };
                let report =
                    UsageReport { usage, added: usage, source: UsageSource::Caller }.into();
                self.limiter.handle(Event::Usage { call: Some(anyone), report });
                let charge = Charge { price: 900.0, is_known: true, ..Charge::default() }.into();
                self.limiter.handle(Event::Charge { call: Some(anyone), charge });
            }
            5 => self.draw_pool(),
            6 => self.limiter.handle(Event::Stopped { batch: BatchId(self.random.u32(..BATCHES)) }),
            _ => self.submit(anyone),
        }
    }

    fn has_budget(&self) -> bool {
        self.seed % 8 < 2
    }

    fn draw_pool(&mut self) {
        self.limiter.handle(Event::ClearPool);
        for (id, name) in (0..).zip(["x", "y", "z"]) {
            let (is_standby, has_url) = (self.random.u8(..4) == 0, self.random.u8(..4) > 0);
            if self.random.u8(..5) > 0 {
                let facts = MemberFacts {
                    name: name.into(),
                    is_standby,
                    has_url,
                    model: String::new(),
                    address: String::new(),
                    is_renewed: false,
                }
                .into();
                self.limiter.handle(Event::AddMember { member: MemberId(id), facts });
            }
        }
    }

    fn submit(&mut self, maybe_parent: CallId) {
        let is_running_task = |c: &&Record| c.lane == 0 && c.settles_at.is_some() && !c.interrupted;
        let parent = self.calls.get(maybe_parent.index()).filter(is_running_task);
        let random = &mut self.random;
        let is_request = random.u8(..3) == 0;
        let scope = random.usize(..SCOPES.len());
        let facts = RequestFacts {
            method: "GET".into(),
            has_idempotency_key: false,
            has_one_shot_body: false,
            may_call_back: false,
            model: String::new(),
            labels: (scope == DIVIDED && !self.seed.is_multiple_of(2)).then(|| Labels {
                model: random.u32(..3),
                credential: random.u32(..2),
                ..Labels::default()
            }),
        };
        let tokens = random.u32(..5200).into();
        let order = Order {
            is_begun: false,
            request: is_request.then_some(facts),
            scope: SCOPES[scope].into(),
            is_pooled: scope == DIVIDED && self.seed.is_multiple_of(2),
            affinity: SCOPES[random.usize(..SCOPES.len())].into(),
            tenant: SCOPES[random.usize(..SCOPES.len())].into(),
            priority: random.i8(-1..2).into(),
            host: if scope == DIVIDED && !self.seed.is_multiple_of(2) { SCOPES[1] } else { "" }
                .into(),
            cost: Cost::Stated { tokens },
            batch: (!is_request && random.bool()).then(|| BatchId(random.u32(..BATCHES))),
            parent: parent.map(|_| maybe_parent),
            timeout: if random.bool() { 300.0 } else { f64::INFINITY },
            is_timeout_own: random.bool(),
            total_timeout: if random.u8(..5) == 0 { 2000.0 } else { f64::INFINITY },
            idle_timeout: 1000.0,
            max_attempts: Some(random.u32(0..5)).filter(|&most| most > 0),
            idempotent: [None, Some(true), Some(true), Some(false)][random.usize(..4)],
            is_idempotent_own: random.bool(),
            drains: is_request || random.u8(..5) == 0,
        };
        let may_repeat = order.idempotent.unwrap_or(is_request);
        self.limiter.handle(Event::Order { order: order.clone().into() });
        let call = CallId::at(self.calls.len());
        self.limiter.handle(Event::Submit { call });
        if self.has_budget() {
            let (serial, parent) = (call.0, order.parent.map(|it| it.0));
            let quote =
                Quote { serial, parent, is_priced: true, output: tokens, ..Quote::default() };
            self.limiter.handle(Event::Quote { call, quote: quote.into() });
        }
        self.calls.push(Record {
            most_attempts: if may_repeat { order.max_attempts.unwrap_or(30) } else { 1 },
            lane: is_request.into(),
            scope,
            drains: order.drains,
            parent: parent.map(|parent| (maybe_parent, parent.attempts)),
            ..Record::default()
        });
    }

    fn settle_attempts(&mut self) {
        for call in std::mem::take(&mut self.releases) {
            self.limiter.handle(Event::Release { call, jitter: 0.0 });
        }
        for id in (0..self.calls.len()).map(CallId::at) {
            let call = &mut self.calls[id.index()];
            if call.settles_at.take_if(|at| *at <= self.now).is_none() {
                continue;
            }
            let (kind, wait) = match self.random.u8(..40) {
                0..4 => (Kind::Throttled, Some(self.random.u32(..3000).into())),
                4..7 => (Kind::Throttled, None),
                7 => (Kind::Throttled, Some(30_000.0)),
                8 => (Kind::Quota, None),
                9..14 => (Kind::Transient, None),
                14 => (Kind::Permanent, None),
                _ => (Kind::Ok, None),
            };
            let jitter = self.random.f64();
            if call.interrupted {
                self.limiter.handle(Event::Release { call: id, jitter });
                continue;
            }
            let until = &mut self.paused_until[call.scope];
            if call.scope != DIVIDED {
                *until = until.max(self.now + wait.unwrap_or(0.0));
            }
            let verdict =
                Verdict { wait, scope_wait: wait, ..classify_as(kind, &Evidence::default(), 0.0) };
            self.limiter.on_answer(id, &Answer::new(verdict, jitter));
        }
    }

    /// Says whether anything started.
    fn obey(&mut self) -> bool {
        let mut started = false;
        while let Some(command) = self.limiter.poll_command() {
            if let Command::Scout { batch, distance: 1.. } = command {
                self.limiter.handle(Event::Scouted { batch, call: None });
            }
            let (Command::Start { call: id }
            | Command::Notify { call: id, notice: Notice::Expired { .. } }
            | Command::Finish { call: id, .. }
            | Command::Forget { call: id }
            | Command::Done { call: id }) = command
            else {
                continue;
            };
            let call = &mut self.calls[id.index()];
            match command {
                Command::Start { .. } => {
                    started = true;
                    (call.attempts, call.interrupted) = (call.attempts + 1, false);
                    let most = if self.random.u8(..20) == 0 { 6000 } else { 500 };
                    call.settles_at = Some(self.now + self.random.u32(..most).into());
                }
                Command::Notify { .. } => call.interrupted = true,
                Command::Finish { .. } if call.drains && call.settles_at.is_none() => {
                    self.releases.push(id);
                }
                _ => {}
            }
            call.finishes +=
                u32::from(matches!(command, Command::Finish { .. } | Command::Done { .. }));
            call.forgets +=
                u32::from(matches!(command, Command::Forget { .. } | Command::Done { .. }));
            let (lane, paused_until) = (call.lane, self.paused_until[call.scope]);
            let (working, cap) = (self.working(lane), self.limits.concurrency);
            self.log.push(Seen { command, at: self.now, lane, working, cap, paused_until });
        }
        started
    }

    /// Attempts at work, less those that were written off or may be waiting for a child.
    fn working(&self, lane: usize) -> u32 {
        let has_child = |id: CallId, parent: &Record| {
            self.calls.iter().any(|c| c.finishes == 0 && c.parent == Some((id, parent.attempts)))
        };
        let is_at_work = |call: &Record| call.settles_at.is_some() && call.forgets == 0;
        let calls = (0..).map(CallId).zip(&self.calls).filter(|(_, call)| call.lane == lane);
        calls.filter(|&(id, call)| is_at_work(call) && !has_child(id, call)).count() as u32
    }
}
