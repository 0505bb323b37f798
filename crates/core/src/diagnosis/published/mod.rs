//! The budgets that a provider publishes in its headers, and the history of calls to replay on them.

mod budget;
mod calibration;
mod forecast;
mod history;

pub use history::Call;

use crate::attempt::{Cost, Ticket};
use crate::classify::{Signal, Unit};
use crate::gate::{Candidate, Observation, Used, View};
use crate::pace::{NOTABLE, Pace, Source};
use crate::time::{Instant, MINUTE, Millis, SECOND};
use budget::Published;
use forecast::Forecast;
use history::History;

/// Some providers name a budget for every route.
const MOST_PUBLISHED: usize = 8;
/// Budgets are paced by until this many accepted answers in a row have published none.
const BARE_ANSWERS: u8 = 3;
/// Headers that charge more than this many times the estimate tell of other users of the key.
const MOST_HEADER_SCALE: f64 = 4.0;
/// Headers that keep leading to refusals no longer explain them. Each success forgives a little.
const MOST_MISSES: f64 = 5.0;
const MISSES_KEPT: f64 = 0.97;
/// The answered calls that are kept, and the most that are kept beyond those to replay a window.
pub const RECENT: usize = 128;
const REPLAYED: f64 = 8192.0;

#[derive(Debug, Default)]
pub struct Budgets {
    history: History,
    unanswered: u32,
    /// Recent refusals that the headers did not prevent, and when the last came.
    misses: f64,
    missed_at: Instant,
    /// When the provider has said that a refused call may be sent again, until any call is sent.
    promised_at: Option<Instant>,
    published: Vec<Published>,
    /// Counts down as accepted answers publish no budget. `None` before the first.
    publishing: Option<u8>,
    usage: Forecast,
}

impl Budgets {
    /// Whether nothing has been published.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.published.is_empty()
    }

    /// The scope counts the calls in flight, and says how many before it asks or tells anything.
    #[inline]
    pub fn in_view(&mut self, view: &View) -> &mut Self {
        self.history.in_flight = view.in_flight;
        self
    }

    /// When a call may start: [`Instant::NEVER`] until one in flight is answered or ends.
    pub fn admits_at(&self, now: Instant, next: &Candidate, max_wait: Millis) -> Instant {
        let history = &self.history;
        // What a bucket keeps in reserve does not hold back a call that has been promised room.
        let promised_at = self.promised_at.filter(|_| next.tries > 0).unwrap_or(Instant::NEVER);
        let times = self.trusted_limits().iter().map(|limit| {
            let at = limit.opens_at(history, next);
            if limit.is_bucket() { at.min(promised_at) } else { at }
        });
        let at = times.fold(Instant::LONG_AGO, Instant::max);
        // Answers still to come may show that there is more left than was thought.
        if at > now + max_wait && self.unanswered > 0 { Instant::NEVER } else { at }
    }

    /// Returns a call that is too old to keep.
    #[inline]
    pub fn count_start(&mut self, ticket: &Ticket) -> Option<Call> {
        let (history, now) = (&self.history, ticket.sent_at);
        if !self.published.is_empty() {
            self.published.retain_mut(|limit| {
                limit.charge(history, history.end(), now, (ticket.size, ticket.input));
                !limit.is_stale(now, None)
            });
        }
        (self.unanswered, self.promised_at) = (self.unanswered + 1, None);
        let replayed = self.published.iter().map(Published::calls_to_replay).fold(0.0, f64::max);
        self.history.push(ticket, RECENT + replayed.min(REPLAYED) as usize)
    }

    /// Says whether the answer is a refusal that the headers explain.
    #[inline]
    pub fn count_answer(&mut self, now: Instant, seen: &Observation) -> bool {
        let (ticket, budgets) = (seen.sent, seen.published);
        self.unanswered = self.unanswered.saturating_sub(1);
        let is_refused = matches!(seen.signal, Signal::Refused | Signal::Overloaded);
        if seen.signal == Signal::Served {
            let left = self.publishing.map_or(0, |left| left.saturating_sub(1));
            self.publishing = Some(if budgets.is_empty() { left } else { BARE_ANSWERS });
        } else if is_refused {
            self.history.strike_out(ticket.serial);
            self.promised_at = seen.wait.map(|hint| now + hint);
        }
        let is_spent = !budgets.is_empty() && self.read(now, seen, is_refused);
        // The refusals of one wave are one miss.
        if is_spent && is_refused && ticket.sent_at >= self.missed_at {
            (self.misses, self.missed_at) = (self.misses + 1.0, now);
        } else if !is_refused {
            self.misses *= MISSES_KEPT;
        }
        is_spent && is_refused && self.misses < MOST_MISSES
    }

    pub fn recent(&self) -> impl Iterator<Item = Call> {
        self.history.between(0, self.history.end()).map(|(_, call)| call)
    }

    /// The tokens to reserve for `cost`.
    #[inline]
    pub fn tokens(&self, cost: Cost) -> f64 {
        match cost {
            Cost::Stated { tokens } => tokens,
            Cost::Request { estimate } => self.usage.tokens(&estimate).unwrap_or_else(|| {
                let totals = self.published.iter().filter(|it| it.budget.unit == Unit::Tokens);
                let scale = totals.map(Published::scale).reduce(f64::max).unwrap_or(1.0);
                estimate.size() * scale.min(MOST_HEADER_SCALE)
            }),
        }
    }

    /// Corrects later estimates by what a call has really used.
    pub fn calibrate(&mut self, used: &Used) {
        self.usage.add(used);
        for limit in &mut self.published {
            limit.likely_scale = self.usage.scale(limit.budget.unit).unwrap_or(limit.likely_scale);
        }
    }

    /// Tightens `pace` by what has been published and learned.
    pub fn report(&self, mut pace: Pace) -> Pace {
        for limit in self.trusted_limits() {
            let unit = limit.budget.unit;
            let amount = if unit == Unit::InFlight { limit.budget.limit } else { limit.pace() };
            pace.limit(unit, amount, 1.0, Source::Headers);
        }
        pace
    }

    /// The unit in which `configured` is clearly more than the headers allow, and what they do.
    pub fn overruled(&self, configured: &Pace) -> Option<(Unit, f64)> {
        self.published.iter().find_map(|limit| {
            let unit = limit.budget.unit;
            let per_minute = match unit {
                Unit::Requests => configured.requests_per_second? * MINUTE / SECOND,
                Unit::Tokens | Unit::InputTokens | Unit::OutputTokens => {
                    configured.tokens_per_minute?
                }
                Unit::InFlight => return None,
            };
            let most = limit.most()? * MINUTE;
            (per_minute > most * (1.0 + NOTABLE)).then_some((unit, most))
        })
    }

    /// Headers that come only with refusals, as from a worker that throws, are too few to pace by.
    fn trusted_limits(&self) -> &[Published] {
        if self.publishing == Some(0) { &[] } else { &self.published }
    }

    /// Returns whether any of the budgets is too low for the call.
    fn read(&mut self, now: Instant, seen: &Observation, refused: bool) -> bool {
        let (ticket, budgets) = (seen.sent, seen.published);
        let mut is_spent = false;
        for &budget in budgets {
            let is_new = self.published.iter().all(|limit| limit.budget.id != budget.id);
            if is_new && self.published.len() < MOST_PUBLISHED {
                self.published.push(Published::new(now, budget, ticket));
            }
            let Some(limit) = self.published.iter_mut().find(|it| it.budget.id == budget.id) else {
                continue;
            };
            if let Some(hint) = seen.wait {
                limit.on_hint(&budget, hint);
            }
            limit.read(&self.history, ticket, budget, refused);
            is_spent |= limit.explains_refusal(&budget, (ticket.size, ticket.input));
        }
        let answered = Some(ticket.serial).filter(|_| !budgets.is_empty());
        self.published.retain(|limit| !limit.is_stale(now, answered));
        is_spent && self.publishing > Some(0)
    }
}
