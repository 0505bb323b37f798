//! The configured rates, which hold over every sliding window.

use super::{Limits, Obstacle};
use crate::fleet::Usage;
use crate::time::{Instant, MINUTE, Millis, SECOND};
use std::collections::VecDeque;

/// Finds a start's token charge again, to settle it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Receipt {
    number: u32,
    tokens: f32,
}

#[derive(Debug, Default)]
pub struct Ceilings {
    per_second: Window,
    per_minute: Window,
    tokens: Window,
    any: bool,
}

impl Ceilings {
    pub fn configure(&mut self, limits: &Limits) {
        self.per_second.count(limits.requests_per_second, SECOND);
        self.per_minute.count(limits.requests_per_minute, MINUTE);
        (self.tokens.limit, self.tokens.span) = (limits.tokens_per_minute, MINUTE);
        self.any = self.per_second.limit.or(self.per_minute.limit).or(self.tokens.limit).is_some();
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.any
    }

    /// The ceiling that holds a start back longest, and until when.
    pub fn obstacle(&mut self, now: Instant, tokens: f64) -> Option<(Obstacle, Instant)> {
        [
            (Obstacle::RequestsPerSecond, self.per_second.fits_at(now, 1.0)),
            (Obstacle::RequestsPerMinute, self.per_minute.fits_at(now, 1.0)),
            (Obstacle::TokensPerMinute, self.tokens.fits_at(now, tokens.ceil())),
        ]
        .into_iter()
        .filter(|(_, at)| *at > now)
        .reduce(|latest, next| if next.1 > latest.1 { next } else { latest })
    }

    pub fn usage(&mut self, now: Instant) -> [Usage; 3] {
        [&mut self.per_second, &mut self.per_minute, &mut self.tokens].map(|w| w.usage(now))
    }

    /// Charges every ceiling at once, so that none is spent while waiting for another.
    pub fn charge(&mut self, now: Instant, tokens: f64) -> Receipt {
        self.per_second.charge(now, 1.0);
        self.per_minute.charge(now, 1.0);
        let number = self.tokens.expired.wrapping_add(self.tokens.charges.len() as u32);
        self.tokens.charge(now, tokens.ceil());
        Receipt { number, tokens: tokens as f32 }
    }

    /// Moves the latest charges to `now`, by when their calls have really started.
    pub fn confirm(&mut self, now: Instant) {
        for window in [&mut self.per_second, &mut self.per_minute, &mut self.tokens] {
            let fresh = std::mem::take(&mut window.unconfirmed);
            window.charges.iter_mut().rev().take(fresh).for_each(|charge| charge.0 = now);
        }
    }

    /// Replaces a reservation with what was used.
    pub fn settle(&mut self, now: Instant, receipt: Receipt, tokens: f64) {
        let window = &mut self.tokens;
        let excess = (tokens - f64::from(receipt.tokens)).ceil();
        match window.charges.get_mut(receipt.number.wrapping_sub(window.expired) as usize) {
            Some((_, amount)) => {
                window.used += tokens.ceil() - *amount;
                *amount = tokens.ceil();
            }
            // The call outlasted the window, but what it used beyond its reservation still counts.
            None if excess > 0.0 => window.charge(now, excess),
            None => {}
        }
    }
}

#[derive(Debug, Default)]
struct Window {
    limit: Option<f64>,
    span: Millis,
    /// Whole amounts, so that `used` stays exact.
    charges: VecDeque<(Instant, f64)>,
    used: f64,
    expired: u32,
    unconfirmed: usize,
}

impl Window {
    /// Calls come whole, so 0.5 a second is one in two seconds, and 2.5 is two in 800 ms.
    fn count(&mut self, rate: Option<f64>, per: Millis) {
        self.limit = rate.map(|rate| rate.floor().max(1.0));
        self.span = self.limit.zip(rate).map_or(per, |(limit, rate)| per * limit / rate);
    }

    fn usage(&mut self, now: Instant) -> Usage {
        let Some(limit) = self.limit else { return Usage::default() };
        self.expire(now);
        let end =
            |charge: Option<&(Instant, f64)>| charge.map_or(Instant::NEVER, |c| c.0 + self.span);
        let (eases_at, clears_at) = (end(self.charges.front()), end(self.charges.back()));
        Usage {
            limit: limit.floor().max(1.0),
            used: self.used,
            span: self.span,
            eases_at,
            clears_at,
        }
    }

    fn expire(&mut self, now: Instant) {
        while let Some((_, old)) = self.charges.pop_front_if(|(at, _)| *at + self.span <= now) {
            self.used -= old;
            self.expired = self.expired.wrapping_add(1);
        }
    }

    fn fits_at(&mut self, now: Instant, amount: f64) -> Instant {
        let Some(limit) = self.limit else { return now };
        self.expire(now);
        // An estimate above the whole limit gets a window to itself.
        // A call of unknown cost needs some room, or it would never be held back.
        let mut excess = self.used + amount.max(1.0).min(limit) - limit;
        let mut fits_at = now;
        for &(at, old) in &self.charges {
            if excess <= 0.0 {
                break;
            }
            excess -= old;
            fits_at = at + self.span;
        }
        fits_at
    }

    fn charge(&mut self, now: Instant, amount: f64) {
        if self.limit.is_some() {
            self.charges.push_back((now, amount));
            self.used += amount;
            self.unconfirmed += 1;
        }
    }
}
