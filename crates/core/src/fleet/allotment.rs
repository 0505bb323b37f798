//! One replica's part in one shared limit.
//!
//! A rate is leased just as slots are: a start uses one unit, and keeps it until it has left the
//! window. So while the leases add up to no more than the limit, it holds over every window.

use super::{Claim, Grant};
use crate::time::{Instant, Millis};

/// How long capacity is kept after the need for it, so that the next call finds it there.
pub const LINGER: Millis = 200.0;
/// How long a replica keeps what it waited for, when there is too little for all to have some.
const TURN: Millis = 500.0;
/// After a shortage, how long what comes free is left for those in line to fetch.
const WELCOME: Millis = 120.0;

/// What the limiter is using of a pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Zero where none is set.
    pub limit: f64,
    pub used: f64,
    /// How long a start goes on counting. Zero for slots, which count until the call ends.
    pub span: Millis,
    /// When the first and the last of `used` leave the window.
    pub eases_at: Instant,
    pub clears_at: Instant,
}

#[derive(Debug, Default)]
pub struct Allotment {
    /// How much may be in use while the lease is valid.
    pub allowed: f64,
    pub usage: Usage,
    pub grant: Grant,
    /// A call is held back for lack of it.
    pub is_short: bool,
    /// Of the call that was last to ask.
    cost: f64,
    /// Used by starts since the last request.
    spent: f64,
    /// The most that there has lately been a use for.
    demand: f64,
    demand_until: Instant,
    turn_until: Instant,
    /// The replicas that the last reply counted for the first time.
    newcomers: f64,
    welcome_until: Instant,
    /// As of the last step, and as last sent.
    claim: Claim,
    sent: Claim,
}

impl Allotment {
    /// When a call that uses `amount` may fit in what is allowed.
    pub fn fits_at(&mut self, amount: f64) -> Instant {
        // As with a local ceiling, a call needs some room, and never more than the whole limit.
        self.cost = amount.ceil().max(1.0).min(self.usage.limit);
        if self.fits() { Instant::LONG_AGO } else { self.usage.eases_at }
    }

    pub fn spend(&mut self) {
        self.spent += self.cost;
    }

    /// What there is a use for, with `calls` more to start.
    pub fn need(&self, calls: f64) -> f64 {
        // Twice what was spent, so that a fast lane soon has enough to last between requests.
        self.usage.used + (calls * self.cost).max(2.0 * self.spent)
    }

    /// Works out the claim.
    pub fn review(&mut self, now: Instant, need: f64, is_held_back: bool, lingers: bool) {
        let Usage { limit, used, .. } = self.usage;
        let need = need.min(limit);
        let is_contested = self.grant.shortfall > 0.0;
        if need >= self.demand || now >= self.demand_until || is_contested || !lingers {
            (self.demand, self.demand_until) = (need, now + LINGER);
        }

        // Until the store has said how many share the pool, nothing is owed beyond one call.
        let is_counted = self.grant.members > 0.0;
        let share = if is_counted { (limit / self.grant.members).floor() } else { 0.0 };
        let mut most = self.demand;
        if is_contested {
            let gives_all = self.grant.is_outsized && now >= self.turn_until;
            let least = if gives_all { 0.0 } else { share.max(1.0) };
            // The store names only the first in line, but each newcomer will want its share too.
            let rest = least.max(self.held() - self.grant.shortfall.max(self.newcomers * share));
            self.allowed = self.allowed.min(rest);
            most = most.min(rest);
        }
        if self.is_scarce(now) {
            most = most.min(self.allowed.max(share));
        }

        self.is_short = is_held_back && !self.fits();
        let owed = match self.is_short {
            true if used + self.cost <= share => share.min(self.demand),
            true if used == 0.0 => self.cost,
            _ => 0.0,
        };
        let want = most.max(owed);
        self.claim = Claim {
            used,
            keep: self.allowed.min(want),
            want,
            owed,
            is_active: self.demand > 0.0,
            is_outsized: is_counted && owed > share,
            ..Claim::default()
        };
    }

    /// The claim to send, if there is any to make. What it does not keep may no longer be used.
    pub fn send(&mut self) -> Option<Claim> {
        (self.sent, self.allowed, self.spent) = (self.claim, self.claim.keep, 0.0);
        if !self.claim.is_active {
            self.grant = Grant::default();
        }
        (self.claim.is_active || self.claim.used > 0.0).then_some(self.claim)
    }

    pub fn on_grant(&mut self, now: Instant, grant: Grant) {
        if self.sent.owed > 0.0 && grant.granted >= self.sent.owed {
            self.turn_until = now + TURN;
        }
        self.newcomers = grant.members - self.grant.members;
        if grant.is_first || grant.shortfall > 0.0 {
            self.welcome_until = now + WELCOME;
        }
        (self.grant, self.allowed) = (grant, grant.granted);
    }

    /// The most to keep for later, while another replica waits for it.
    pub fn most_kept(&self) -> f64 {
        match self.grant.shortfall > 0.0 {
            true => (self.usage.limit / self.grant.members).max(1.0).min(self.held()),
            false => self.held(),
        }
    }

    pub fn is_active(&self) -> bool {
        self.claim.is_active
    }

    /// Whether other replicas were lately waiting for it.
    pub fn is_scarce(&self, at: Instant) -> bool {
        at < self.welcome_until
    }

    /// Whether asking now is likely to bring more, or to win a place in line.
    pub fn has_hope(&self) -> bool {
        let was_refused = self.grant.granted < self.sent.want;
        (self.claim.want > self.allowed && !was_refused)
            || (self.claim.owed > 0.0 && self.sent.owed == 0.0)
    }

    pub fn has_surplus(&self) -> bool {
        self.held() > self.claim.used.max(self.claim.keep)
    }

    /// When capacity that is being kept for the next call will be given up.
    pub fn lingers_until(&self) -> Instant {
        if self.demand > self.claim.used { self.demand_until } else { Instant::NEVER }
    }

    fn fits(&self) -> bool {
        self.usage.used + self.cost <= self.allowed
    }

    /// What the store has on record.
    pub fn held(&self) -> f64 {
        self.grant.granted.max(self.sent.used)
    }
}
