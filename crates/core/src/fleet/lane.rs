//! One lane's part in each of the shared limits.

use super::allotment::{Allotment, Usage};
use super::line::Line;
use super::{Grant, Message, RESOURCES};
use crate::time::{Instant, Millis};
use std::collections::VecDeque;

/// How often a replica that is starting calls asks for news, so that none has to wait for it.
pub const POLL: Millis = 100.0;
/// The shortest time between requests that are unlikely to bring anything.
const BEAT: Millis = 10.0;
/// Replicas that wait ask less often the more there are, to keep the store's load level.
const POLL_PER_MEMBER: Millis = 5.0;

const SLOTS: usize = 0;
const TOKENS: usize = 3;

#[derive(Debug, Default)]
pub struct Share {
    pools: [Allotment; RESOURCES],
    /// The lane's calls that wait, for whatever reason.
    waiting: u32,
    /// The next call was held back in this step.
    is_held_back: bool,
    /// Since when the lane has been unable to start a call, and has been first in line.
    waiting_since: Instant,
    first_since: Instant,
    was_held_back: bool,
}

impl Share {
    /// Takes note of what the lane is using. Comes before anything else is asked in a step.
    pub fn observe(&mut self, usage: [Usage; RESOURCES], waiting: u32) {
        for (pool, usage) in self.pools.iter_mut().zip(usage) {
            pool.usage = usage;
        }
        self.waiting = waiting;
    }

    pub fn is_idle(&self) -> bool {
        self.waiting == 0 && self.pools[SLOTS].usage.used == 0.0
    }

    /// The slots that the store has on record for this replica.
    pub fn slots_held(&self) -> u32 {
        self.pools[SLOTS].held() as u32
    }

    /// The most slots that parked tasks may keep to come back to.
    pub fn slots_kept(&self) -> u32 {
        self.pools[SLOTS].most_kept() as u32
    }

    pub fn is_active(&self) -> bool {
        self.pools[SLOTS].is_active()
    }

    /// Charges the start of a call, or says when there may be room. Never before `opens_at`.
    /// A call that `has_slot` takes over one that is on record already.
    pub fn admit(
        &mut self,
        now: Instant,
        opens_at: Instant,
        tokens: f64,
        has_slot: bool,
    ) -> Instant {
        let mut at = opens_at;
        for (resource, pool) in self.pools.iter_mut().enumerate().skip(has_slot.into()) {
            at = at.max(pool.fits_at(if resource == TOKENS { tokens } else { 1.0 }));
        }
        self.is_held_back = at > now;
        if !self.is_held_back {
            self.was_held_back = false;
            self.pools[SLOTS + 1..].iter_mut().for_each(Allotment::spend);
        }
        at
    }

    pub fn on_grant(&mut self, now: Instant, resource: usize, grant: Grant) {
        let pool = &mut self.pools[resource % RESOURCES];
        if grant.is_first && !pool.grant.is_first {
            self.first_since = now;
        }
        pool.on_grant(now, grant);
    }

    /// Ends a step by working out the claims, and says when they may change by themselves.
    pub fn review(&mut self, now: Instant, is_valid: bool, lingers: bool) -> Instant {
        let is_held_back = std::mem::take(&mut self.is_held_back) && self.waiting > 0;
        if !std::mem::replace(&mut self.was_held_back, is_held_back) || !is_held_back {
            self.waiting_since = now;
        }
        let mut calls = f64::from(if is_held_back { self.waiting } else { 0 });
        let mut is_active = true;
        for (resource, pool) in self.pools.iter_mut().enumerate() {
            if !is_valid {
                pool.allowed = 0.0;
            }
            let need = if is_active { pool.need(calls) } else { 0.0 };
            pool.review(now, need, is_held_back, lingers && is_active);
            if resource == SLOTS {
                is_active = pool.is_active();
                // Rates are leased only for calls that will have a slot.
                calls = calls.min((pool.allowed - pool.usage.used).max(1.0));
            }
        }
        if is_held_back { Instant::NEVER } else { self.pools[SLOTS].lingers_until() }
    }

    /// The longest that the lane would leave between the last request and the next.
    pub fn patience(&self, line: &Line) -> Millis {
        let mut patience = f64::INFINITY;
        let mut lacks_only_news = self.was_held_back;
        for pool in &self.pools {
            if pool.has_surplus() {
                patience = patience.min(if pool.is_scarce(line.sent_at) { BEAT } else { POLL });
            }
            if !pool.is_short {
                continue;
            }
            lacks_only_news = false;
            patience = patience.min(if pool.has_hope() {
                0.0
            } else if pool.grant.is_first {
                // What comes free stands idle until this replica fetches it.
                (line.sent_at - self.first_since).min(line.validity()) / 8.0 + BEAT
            } else {
                // A long wait is not made much longer by asking less often.
                let waited = line.sent_at - self.waiting_since;
                (POLL_PER_MEMBER * pool.grant.members).max(waited / 16.0).max(POLL)
            });
        }
        if lacks_only_news { 0.0 } else { patience }
    }

    pub fn send(&mut self, now: Instant, line: &Line, first: u32, out: &mut VecDeque<Message>) {
        for (index, pool) in (first..).zip(&mut self.pools) {
            let Some(mut claim) = pool.send() else { continue };
            claim.waited = now - self.waiting_since;
            claim.ttl = match pool.usage.span {
                0.0 => line.term,
                span if claim.is_active => line.validity() + span,
                _ => pool.usage.clears_at - now,
            };
            out.push_back(Message::Claim { pool: index, claim });
        }
    }
}
