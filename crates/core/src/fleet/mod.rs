//! One limiter's share of limits that several processes hold together.
//!
//! The store only keeps the books: it lets no lease grow past what is free. This module decides
//! what to ask for, when to ask, when to hand capacity back, and what may start in the meantime.

mod line;
mod pool;
mod protocol;

pub use pool::Usage;
pub use protocol::*;

use crate::time::{Instant, Millis};
use line::Line;
use pool::{LINGER, Pool};
use std::collections::VecDeque;

/// How often a replica that is starting calls asks for news, so that none has to wait for it.
const POLL: Millis = 100.0;
/// The shortest time between requests that nothing here is waiting for.
const BEAT: Millis = 10.0;
/// Replicas that wait ask less often the more there are, to keep the store's load level.
const POLL_PER_MEMBER: Millis = 5.0;
/// A limiter hands everything back as it falls idle, because its program may be about to close the
/// client. After this many quick returns in a row it is being called in a loop, and lingers.
const QUICK_RETURNS: u32 = 3;
/// No hold is shared for longer, so that one absurd hint cannot outlast every deployment.
const LONGEST_HOLD: Millis = 86_400_000.0;

const SLOTS: usize = 0;
const TOKENS: usize = 3;

/// What a lane is using of each resource.
pub type Load = [Usage; RESOURCES];

#[derive(Debug, Default)]
struct LaneShare {
    pools: [Pool; RESOURCES],
    /// The tokens of the call that was held back in this step.
    held_back: Option<f64>,
    /// Since when the lane has been unable to start a call.
    waiting_since: Option<Instant>,
}

#[derive(Debug, Default)]
pub struct Fleet {
    /// The lowest cap in the fleet, as last heard.
    lowest_cap: u32,
    line: Line,
    lanes: [LaneShare; 2],
    /// For the other replicas. The first `holds_sent` are in the unanswered request.
    holds: Vec<Hold>,
    holds_sent: usize,
    /// The last request asked for something, so the store has to be told when that ends.
    is_member: bool,
    /// A call has started since the last request.
    has_started: bool,
    first_since: Instant,
    was_idle: bool,
    busy_since: Instant,
    quick_returns: u32,
    has_warned: bool,
    messages: VecDeque<Message>,
}

impl Fleet {
    pub fn new(term: Millis) -> Self {
        Self { lowest_cap: u32::MAX, line: Line::new(term), ..Self::default() }
    }

    pub fn cap(&self, own: u32) -> u32 {
        own.min(self.lowest_cap)
    }

    /// Charges the start of a call, or says when to try again if no reply has come by then.
    pub fn admit(&mut self, now: Instant, lane: usize, load: &Load, tokens: f64) -> Instant {
        let lane = &mut self.lanes[lane];
        let mut at = if self.line.is_valid(now) { self.line.opens_at(now) } else { Instant::NEVER };
        for (resource, (pool, usage)) in lane.pools.iter().zip(load).enumerate() {
            if usage.limit > 0.0 && usage.used + cost(resource, usage, tokens) > pool.allowed {
                at = at.max(usage.eases_at);
            }
        }
        if at > now {
            lane.held_back = Some(tokens);
            lane.waiting_since.get_or_insert(now);
            return at;
        }
        for (resource, (pool, usage)) in lane.pools.iter_mut().zip(load).enumerate().skip(1) {
            pool.spent += cost(resource, usage, tokens);
        }
        (lane.waiting_since, self.has_started) = (None, true);
        now
    }

    /// Tells the other replicas of a pause or a stop.
    pub fn share(&mut self, now: Instant, mut hold: Hold) {
        hold.until = hold.until.min(now + LONGEST_HOLD);
        let unsent = &mut self.holds[self.holds_sent..];
        match unsent.last_mut().filter(|h| (h.scope, h.is_quota) == (hold.scope, hold.is_quota)) {
            Some(last) => last.until = last.until.max(hold.until),
            None => self.holds.push(hold),
        }
    }

    /// Nothing more starts until the store has heard the new limits.
    pub fn on_configure(&mut self) {
        self.lowest_cap = u32::MAX;
        self.line.distrust();
    }

    pub fn on_grant(&mut self, now: Instant, pool: u32, grant: Grant) {
        let pool = &mut self.lanes[pool as usize / RESOURCES % 2].pools[pool as usize % RESOURCES];
        if grant.is_first && !pool.is_first() {
            self.first_since = now;
        }
        pool.on_grant(now, grant);
    }

    pub fn on_reply(&mut self, now: Instant, lowest: Settings) {
        self.line.on_reply(now, self.has_started);
        self.holds.drain(..std::mem::take(&mut self.holds_sent));
        (self.lowest_cap, self.has_warned) = (lowest[SLOTS] as u32, false);
    }

    pub fn on_failure(&mut self) {
        self.line.on_failure();
    }

    /// Whether nothing can start, and the store has been silent for longer than `max_wait`.
    pub fn is_lost(&self, now: Instant, max_wait: Millis) -> bool {
        !self.line.is_valid(now) && self.line.outage(now) > max_wait
    }

    /// Starts the wait afresh for the calls that come later.
    pub fn on_given_up(&mut self) {
        self.line.hang_up();
        self.lanes.iter_mut().for_each(|lane| lane.held_back = None);
    }

    /// Ends a step: sends a request if one is due, and says when the next step is.
    pub fn review(&mut self, now: Instant, loads: &[Load; 2], waiting: [u32; 2]) -> Instant {
        let is_running = loads.iter().any(|load| load[SLOTS].used > 0.0);
        let lingers = self.lingers(now, !is_running && waiting == [0, 0]);
        let is_valid = self.line.is_valid(now);
        for ((lane, load), waiting) in self.lanes.iter_mut().zip(loads).zip(waiting) {
            lane.review(now, load, waiting.into(), is_valid, lingers);
        }
        if self.line.is_waiting && self.line.retry_at() <= Some(now) {
            self.line.on_failure();
        }
        if !self.has_warned && self.line.outage(now) >= self.line.validity() {
            self.has_warned = true;
            self.messages.push_back(Message::Unreachable);
        }

        let is_active = self.lanes.iter().any(|lane| lane.pools[SLOTS].is_active());
        let mut due = self.next_request(is_active);
        if due <= now {
            self.send(now, loads, is_active);
            due = self.next_request(is_active);
        }
        for lane in &mut self.lanes {
            if lane.held_back.take().is_none() {
                due = due.min(lane.pools[SLOTS].lingers_until());
            }
        }
        due
    }

    /// Has the driver come back at `at`, though the limiter has no call to wait for.
    pub fn wake_when_idle(&mut self, at: Instant, keeps_alive: bool) {
        self.messages.push_back(Message::Wake { at, keeps_alive });
    }

    pub fn poll_message(&mut self) -> Option<Message> {
        self.messages.pop_front()
    }

    fn lingers(&mut self, now: Instant, is_idle: bool) -> bool {
        if std::mem::replace(&mut self.was_idle, is_idle) && !is_idle {
            let is_quick = now < self.busy_since + LINGER;
            self.quick_returns = if is_quick { self.quick_returns.saturating_add(1) } else { 0 };
            self.busy_since = now;
        }
        !is_idle || (self.quick_returns >= QUICK_RETURNS && now < self.busy_since + LINGER)
    }

    fn next_request(&self, is_active: bool) -> Instant {
        let has_news = self.holds.len() > self.holds_sent;
        if is_active != self.is_member || (has_news && !is_active) {
            return Instant::LONG_AGO;
        } else if !is_active {
            return Instant::NEVER;
        } else if let Some(at) = self.line.retry_at() {
            return at;
        }
        let mut delay = self.line.validity() / 2.0;
        if has_news || self.has_started {
            delay = if has_news { 0.0 } else { delay.min(POLL) };
        }
        for lane in &self.lanes {
            for pool in &lane.pools {
                if let Some(is_wanted) = pool.surplus() {
                    delay = delay.min(if is_wanted { BEAT } else { POLL });
                }
            }
            if lane.held_back.is_some() {
                delay = delay.min(self.patience(lane));
            }
        }
        self.line.sent_at + delay
    }

    /// How long a lane that is held back leaves between requests.
    fn patience(&self, lane: &LaneShare) -> Millis {
        let mut short = lane.pools.iter().filter(|pool| pool.is_short).peekable();
        if short.peek().is_none() {
            // It lacks only news.
            return 0.0;
        }
        // A long wait is not made much longer by asking less often.
        let waited = lane.waiting_since.map_or(0.0, |since| self.line.sent_at - since);
        short.fold(f64::INFINITY, |delay, pool| {
            delay.min(if pool.has_hope() {
                0.0
            } else if pool.is_first() {
                // What comes free stands idle until this replica fetches it.
                let delay = (self.line.sent_at - self.first_since) / 8.0;
                delay.max(BEAT).min(self.line.validity() / 8.0)
            } else {
                (POLL_PER_MEMBER * pool.members()).max(waited / 16.0).max(POLL)
            })
        })
    }

    fn send(&mut self, now: Instant, loads: &[Load; 2], is_active: bool) {
        let (term, validity, outage) =
            (self.line.term, self.line.validity(), self.line.outage(now));
        let mut index = 0;
        for (lane, load) in self.lanes.iter_mut().zip(loads) {
            for (pool, usage) in lane.pools.iter_mut().zip(load) {
                if let Some(mut claim) = pool.send() {
                    claim.waited = lane.waiting_since.map_or(0.0, |since| now - since);
                    claim.ttl = match usage.span {
                        0.0 => term,
                        span if claim.is_active => validity + span,
                        _ => usage.clears_at - now,
                    };
                    self.messages.push_back(Message::Claim(index, claim));
                }
                index += 1;
            }
        }
        self.holds.retain(|hold| hold.until > now);
        self.holds_sent = self.holds.len();
        self.messages.extend(self.holds.iter().map(|&hold| Message::Hold(hold)));
        self.messages.push_back(Message::Send {
            // Clients back off for about as long as they have been cut off.
            grace: term.min(validity + outage),
            is_known: self.is_member && (self.line.is_on_record(now) || outage >= validity),
        });
        if !self.is_member {
            self.line.join();
        }
        self.line.on_send(now);
        (self.is_member, self.has_started) = (is_active, false);
    }
}

impl LaneShare {
    fn review(&mut self, now: Instant, load: &Load, waiting: f64, is_valid: bool, lingers: bool) {
        let mut calls = if self.held_back.is_some() { waiting } else { 0.0 };
        if self.held_back.is_none() {
            self.waiting_since = None;
        }
        let mut is_active = true;
        for (resource, (pool, usage)) in self.pools.iter_mut().zip(load).enumerate() {
            if !is_valid {
                pool.allowed = 0.0;
            }
            let next = self.held_back.map_or(0.0, |tokens| cost(resource, usage, tokens));
            // Twice what was spent, so that a fast lane soon has enough to last between requests.
            let need = usage.used + (calls * next).max(2.0 * pool.spent);
            pool.review(now, usage, if is_active { need } else { 0.0 }, next, lingers && is_active);
            if resource == SLOTS {
                is_active = pool.is_active();
                // Rates are leased only for calls that will have a slot.
                calls = calls.min((pool.allowed - usage.used).max(1.0));
            }
        }
    }
}

fn cost(resource: usize, usage: &Usage, tokens: f64) -> f64 {
    usage.cost(if resource == TOKENS { tokens } else { 1.0 })
}
