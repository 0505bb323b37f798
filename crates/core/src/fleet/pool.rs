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

impl Usage {
    /// As with a local ceiling, a call needs some room, and never more than the whole limit.
    pub fn cost(&self, amount: f64) -> f64 {
        amount.ceil().max(1.0).min(self.limit)
    }
}

#[derive(Debug, Default)]
pub struct Pool {
    /// How much may be in use while the lease is valid.
    pub allowed: f64,
    /// Used by starts since the last request.
    pub spent: f64,
    /// A call is held back for lack of it.
    pub is_short: bool,
    /// The most that there has lately been a use for.
    demand: f64,
    demand_until: Instant,
    turn_until: Instant,
    /// As of the last step, and as last sent.
    claim: Claim,
    sent: Claim,
    grant: Grant,
}

impl Pool {
    /// Works out the claim. `need` is what there is a use for now, and `next` is the cost of the
    /// call that is being held back, if one is.
    pub fn review(&mut self, now: Instant, usage: &Usage, need: f64, next: f64, lingers: bool) {
        let Usage { limit, used, .. } = *usage;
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
            let rest = least.max(self.held() - self.grant.shortfall);
            self.allowed = self.allowed.min(rest);
            most = most.min(rest);
        }

        self.is_short = next > 0.0 && used + next > self.allowed;
        let owed = match self.is_short {
            true if used + next <= share => share.min(self.demand),
            true if used == 0.0 => next,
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
        (self.grant, self.allowed) = (grant, grant.granted);
    }

    pub fn is_active(&self) -> bool {
        self.claim.is_active
    }

    pub fn members(&self) -> f64 {
        self.grant.members
    }

    pub fn is_first(&self) -> bool {
        self.grant.is_first
    }

    /// Whether asking now is likely to bring more, or to win a place in line.
    pub fn has_hope(&self) -> bool {
        let was_refused = self.grant.granted < self.sent.want;
        (self.claim.want > self.allowed && !was_refused)
            || (self.claim.owed > 0.0 && self.sent.owed == 0.0)
    }

    /// Whether there is something to hand back, and if so whether another replica waits for it.
    pub fn surplus(&self) -> Option<bool> {
        let is_wanted = self.grant.shortfall > 0.0;
        (self.held() > self.claim.used.max(self.claim.keep)).then_some(is_wanted)
    }

    /// When capacity that is being kept for the next call will be given up.
    pub fn lingers_until(&self) -> Instant {
        if self.demand > self.claim.used { self.demand_until } else { Instant::NEVER }
    }

    /// What the store has on record.
    fn held(&self) -> f64 {
        self.grant.granted.max(self.sent.used)
    }
}
