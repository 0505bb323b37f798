//! Configured rates, which hold over every sliding window. A scope has those that `perScope` gives
//! it, and each lane of a limiter has the limiter's own.

use super::{Admission, Candidate, Gate, Used, View};
use crate::attempt::{Cost, Ticket, precedes};
use crate::classify::Unit;
use crate::fleet::Usage;
use crate::pace::{Pace, Source};
use crate::protocol::{Lane, Obstacle, Rates, ScopeLimits};
use crate::time::{Instant, MINUTE, Millis, SECOND};
use std::collections::VecDeque;

/// Made when a rate is first set, as most scopes have none.
#[derive(Debug, Default)]
pub struct Ceilings(Option<Box<Windows>>);

#[derive(Debug, Default)]
struct Windows {
    rates: Rates,
    per_second: Window,
    per_minute: Window,
    tokens: Window,
}

impl Ceilings {
    pub fn set(&mut self, rates: Rates) {
        if self.0.is_none() && rates == Rates::default() {
            return;
        }
        let windows = self.0.get_or_insert_default();
        windows.rates = rates;
        windows.per_second.count(rates.requests_per_second, SECOND);
        windows.per_minute.count(rates.requests_per_minute, MINUTE);
        (windows.tokens.limit, windows.tokens.span) = (rates.tokens_per_minute, MINUTE);
    }

    pub fn tighten_to(rates: &Rates, pace: &mut Pace) {
        pace.limit(Unit::Requests, rates.requests_per_second, SECOND, Source::Options);
        pace.limit(Unit::Requests, rates.requests_per_minute, MINUTE, Source::Options);
        pace.limit(Unit::Tokens, rates.tokens_per_minute, MINUTE, Source::Options);
    }

    #[inline]
    pub fn gap(&self) -> Millis {
        self.0.as_ref().map_or(0.0, |windows| windows.rates.gap())
    }

    /// An estimate proves nothing, so only a stated cost is ever too large.
    #[inline]
    pub fn can_never_fit(&self, cost: Cost) -> bool {
        let most = self.0.as_ref().and_then(|windows| windows.rates.tokens_per_minute);
        matches!((cost, most), (Cost::Stated { tokens }, Some(most)) if tokens > most)
    }

    /// When the last of so many `calls` could start, if each takes `tokens` and they go in order.
    pub fn has_room_for(&mut self, now: Instant, calls: f64, tokens: f64) -> Instant {
        let Some(windows) = &mut self.0 else { return now };
        let mut at = now;
        for (window, amount) in windows.each().into_iter().zip([calls, calls, calls * tokens]) {
            let Some(limit) = window.limit.filter(|_| amount > 0.0) else { continue };
            let spans = (amount / limit).ceil() - 1.0;
            at = at.max(window.fits_at(now, amount - spans * limit) + spans * window.span);
        }
        at
    }

    /// Whether forgetting it would let a call start too soon.
    pub fn has_charges(&self, now: Instant) -> bool {
        self.0.as_ref().is_some_and(|it| {
            [&it.per_second, &it.per_minute, &it.tokens]
                .iter()
                .any(|window| window.charges.back().is_some_and(|last| now < last.at + window.span))
        })
    }

    pub fn usage(&mut self, now: Instant) -> [Usage; 3] {
        self.0.as_mut().map(|it| it.each().map(|window| window.usage(now))).unwrap_or_default()
    }

    /// Takes back the charges of an attempt that has sent nothing.
    pub fn give_back(&mut self, sent: &Ticket) {
        for window in self.0.iter_mut().flat_map(|it| it.each()) {
            let index = window.charges.partition_point(|it| precedes(it.number, sent.number));
            if let Some(charge) =
                window.charges.get_mut(index).filter(|it| it.number == sent.number)
            {
                window.used -= std::mem::take(&mut charge.amount);
            }
        }
    }

    /// Moves the latest charges to `now`, by when their calls have really started.
    #[inline]
    pub fn confirm(&mut self, now: Instant) {
        let Some(windows) = &mut self.0 else { return };
        for window in windows.each() {
            let fresh = std::mem::take(&mut window.unconfirmed);
            window.charges.iter_mut().rev().take(fresh).for_each(|charge| charge.at = now);
        }
    }
}

impl Gate for Ceilings {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        let Some(windows) = &mut self.0 else { return Admission::Start };
        let fit = |window: &mut Window, amount, reason| {
            Admission::at(window.fits_at(view.now, amount), view, reason)
        };
        fit(&mut windows.per_second, 1.0, Obstacle::RequestsPerSecond)
            .and(fit(&mut windows.per_minute, 1.0, Obstacle::RequestsPerMinute))
            .and(fit(&mut windows.tokens, next.tokens.ceil(), Obstacle::TokensPerMinute))
    }

    #[inline]
    fn is_transparent(&self, _: Instant) -> bool {
        self.0.as_ref().is_none_or(|windows| windows.rates == Rates::default())
    }

    #[inline]
    fn on_start(&mut self, view: &View, sent: &Ticket) {
        let Some(windows) = &mut self.0 else { return };
        for (window, amount) in windows.each().into_iter().zip([1.0, 1.0, sent.tokens.ceil()]) {
            window.charge(Charge { at: view.now, number: sent.number, amount });
        }
    }

    /// Replaces a reservation with what was used.
    fn on_usage(&mut self, view: &View, sent: &Ticket, used: &Used) {
        let tokens = used.input + used.output;
        let Some(Windows { tokens: window, .. }) = self.0.as_deref_mut() else { return };
        let index = window.charges.partition_point(|it| precedes(it.number, sent.number));
        match window.charges.get_mut(index).filter(|it| it.number == sent.number) {
            Some(charge) => {
                window.used += tokens.ceil() - charge.amount;
                charge.amount = tokens.ceil();
            }
            // The call is older than the window, but what it used beyond its reservation counts.
            None if tokens > sent.tokens => {
                let number = window.charges.back().map_or(sent.number, |last| last.number);
                let amount = (tokens - sent.tokens).ceil();
                window.charge(Charge { at: view.now, number, amount });
            }
            None => {}
        }
    }

    fn configure(&mut self, limits: &ScopeLimits) {
        self.set(limits.rates);
    }

    fn tighten(&self, _: Lane, pace: &mut Pace) {
        if let Some(windows) = &self.0 {
            Self::tighten_to(&windows.rates, pace);
        }
    }
}

impl Windows {
    fn each(&mut self) -> [&mut Window; 3] {
        [&mut self.per_second, &mut self.per_minute, &mut self.tokens]
    }
}

#[derive(Debug, Default)]
struct Window {
    limit: Option<f64>,
    span: Millis,
    charges: VecDeque<Charge>,
    used: f64,
    unconfirmed: usize,
}

#[derive(Debug)]
struct Charge {
    at: Instant,
    /// Of its ticket, by which it is found again to be settled.
    number: u32,
    /// Whole, so that `used` stays exact.
    amount: f64,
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
        let end = |charge: Option<&Charge>| charge.map_or(Instant::NEVER, |it| it.at + self.span);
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
        while let Some(old) = self.charges.pop_front_if(|it| it.at + self.span <= now) {
            self.used -= old.amount;
        }
    }

    fn fits_at(&mut self, now: Instant, amount: f64) -> Instant {
        let Some(limit) = self.limit else { return now };
        self.expire(now);
        // An estimate above the whole limit gets a window to itself.
        // A call of unknown cost needs some room, or it would never be held back.
        let mut excess = self.used + amount.max(1.0).min(limit) - limit;
        let mut fits_at = now;
        for old in &self.charges {
            if excess <= 0.0 {
                break;
            }
            excess -= old.amount;
            fits_at = old.at + self.span;
        }
        fits_at
    }

    fn charge(&mut self, charge: Charge) {
        if self.limit.is_some() {
            self.used += charge.amount;
            self.charges.push_back(charge);
            self.unconfirmed += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::testing::*;

    fn used(input: f64) -> Used {
        Used { cost: Cost::Stated { tokens: 0.0 }, input, output: 0.0, is_reported: true }
    }

    fn thousand_tokens() -> Ceilings {
        let mut ceilings = Ceilings::default();
        ceilings.set(Rates { tokens_per_minute: Some(1000.0), ..Rates::default() });
        ceilings
    }

    fn ticket(number: u32, tokens: f64) -> Ticket {
        Ticket { number, tokens, ..Ticket::default() }
    }

    #[test]
    fn usage_replaces_its_own_reservation_and_no_other() {
        let (mut ceilings, view) = (thousand_tokens(), at(0.0, 0));
        ceilings.on_start(&view, &ticket(5, 600.0));
        ceilings.on_start(&view, &ticket(9, 400.0));
        for never_charged in [2, 7, 12] {
            ceilings.on_usage(&view, &ticket(never_charged, 50.0), &used(1.0));
        }
        assert_eq!(ceilings.usage(view.now)[2].used, 1000.0);
        ceilings.on_usage(&view, &ticket(9, 400.0), &used(100.0));
        assert_eq!(ceilings.usage(view.now)[2].used, 700.0);
    }

    #[test]
    fn a_call_that_outlasts_the_window_is_charged_its_excess() {
        let (mut ceilings, later) = (thousand_tokens(), at(70_000.0, 0));
        ceilings.on_start(&at(0.0, 0), &ticket(1, 100.0));
        assert_eq!(opens_at(&mut ceilings, later), 70_000.0);
        ceilings.on_usage(&later, &ticket(1, 100.0), &used(1100.0));
        assert_eq!(opens_at(&mut ceilings, later), 130_000.0);
    }
}
