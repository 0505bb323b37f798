//! How fast one scope may send. `gate/pace.rs` enforces what this module works out.
//!
//! Limits are published in headers or learned from refusals, and a call starts when all of them
//! agree. Until there is one, calls are only recorded.

mod calibration;
mod forecast;
mod history;
mod learned;
mod published;
mod report;
mod stream;

pub use learned::Lesson;
pub use report::{Pace, Source};

use crate::attempt::{Candidate, Used, View};
use crate::attempt::{Cost, Ticket};
use crate::classify::{PublishedLimit, Unit};
use crate::time::{Instant, Millis, SECOND};
use forecast::Forecast;
use history::History;
use learned::Learned;
use published::Published;

/// Some providers name a budget for every route.
const MOST_PUBLISHED: usize = 8;
/// Budgets are paced by until this many accepted answers in a row have published none.
const BARE_ANSWERS: u8 = 3;
/// Headers that charge more than this many times the estimate tell of other users of the key.
const MOST_HEADER_SCALE: f64 = 4.0;

/// A 503 that takes longer than this, and than a success, has timed out in a queue. That is for the
/// latency gate to deal with.
const SLOWEST_REFUSAL: Millis = 1200.0;

/// What an attempt revealed about the provider's limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feedback {
    /// It got past the limit, whatever happened next.
    Accepted,
    Refused {
        wait: Option<Millis>,
    },
    Overloaded,
    /// Nothing: it was cancelled, timed out, or counted by an inner layer.
    Ignored,
}

#[derive(Debug, Default)]
pub struct Pacer {
    history: History,
    unanswered: u32,
    /// The least time that an accepted call has taken.
    quickest: Option<Millis>,
    paused_until: Instant,
    published: Vec<Published>,
    /// Counts down as accepted answers publish no budget. `None` before the first.
    publishing: Option<u8>,
    /// The latest budgets were too low for their call.
    was_spent: bool,
    learned: Option<Box<Learned>>,
    usage: Forecast,
}

impl Pacer {
    /// Whether nothing has been learned or published, so that only a pause can hold a call.
    #[inline]
    pub fn is_free(&self) -> bool {
        self.learned.is_none() && self.published.is_empty()
    }

    /// The scope counts the calls in flight, and says how many before it asks or tells anything.
    #[inline]
    pub fn in_view(&mut self, view: &View) -> &mut Self {
        let history = &mut self.history;
        (history.in_flight, history.cap, history.ceiling_gap) =
            (view.in_flight, view.cap, view.ceiling_gap);
        self
    }

    /// When a call may start: [`Instant::NEVER`] until one in flight is answered or ends.
    /// A wait over `max_wait` is one that the provider has stated. A guess is never that long.
    #[inline]
    pub fn admits_at(&self, now: Instant, next: &Candidate, max_wait: Millis) -> Instant {
        if self.is_free() || now < self.paused_until {
            self.paused_until
        } else {
            self.opens_at(now, next, max_wait)
        }
    }

    /// Draws the lesson from a wave of refusals, once for all of them, when its pause is over.
    #[inline]
    pub fn review(&mut self, now: Instant) {
        if let Some(learned) = self.learned.as_mut().filter(|_| now >= self.paused_until) {
            learned.review(&self.history, now);
        }
    }

    #[inline]
    pub fn count_start(&mut self, ticket: &Ticket) {
        if !self.is_free() {
            self.charge(ticket);
        }
        self.unanswered += 1;
        self.history.push(ticket);
    }

    /// Called once per attempt: at a request's headers, or when a task settles.
    #[inline]
    pub fn count_answer(
        &mut self,
        now: Instant,
        ticket: Ticket,
        feedback: Feedback,
        budgets: &[PublishedLimit],
    ) {
        self.unanswered -= 1;
        self.history.on_answer(now);
        let feedback = self.sift(feedback, now - ticket.sent_at);
        if feedback == Feedback::Accepted {
            self.on_accepted(&ticket, !budgets.is_empty());
        }
        if !budgets.is_empty() || !matches!(feedback, Feedback::Accepted | Feedback::Ignored) {
            self.learn(now, ticket, feedback, budgets);
        }
    }

    /// Leaves out a 503 that has only queued.
    #[inline]
    pub fn sift(&mut self, feedback: Feedback, latency: Millis) -> Feedback {
        if feedback == Feedback::Accepted {
            self.quickest = Some(self.quickest.map_or(latency, |it| it.min(latency)));
        }
        let is_slow = || latency > SLOWEST_REFUSAL.max(self.quickest.unwrap_or(f64::INFINITY));
        if feedback == Feedback::Overloaded && is_slow() { Feedback::Ignored } else { feedback }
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

    /// For when a run of 503s has turned out to be an outage, which another gate deals with.
    pub fn forget_overload(&mut self) {
        if let Some(learned) = self.learned.as_mut().filter(|it| it.source == Source::Overload) {
            learned.forget_episode();
            self.paused_until = Instant::LONG_AGO;
        }
    }

    /// Calls sent for each millisecond, of late.
    pub fn recent_rate(&self, now: Instant) -> f64 {
        self.history.sent_since(now - SECOND) / SECOND
    }

    /// The end of the pause that the last refusals have earned.
    pub fn paused_until(&self) -> Instant {
        self.paused_until
    }

    fn opens_at(&self, now: Instant, next: &Candidate, max_wait: Millis) -> Instant {
        let history = &self.history;
        let published = self.trusted_limits().iter().map(|limit| limit.opens_at(history, next));
        let published = published.fold(self.paused_until, Instant::max);
        if published > now + max_wait && self.unanswered > 0 {
            // Answers still to come may show that there is more left than was thought.
            return Instant::NEVER;
        }
        let longest_guess = history.last_sent().max(self.paused_until) + max_wait;
        let learned = self.learned.as_ref().map(|learned| learned.opens_at(history, next));
        learned.map_or(published, |at| published.max(at.min(longest_guess)))
    }

    /// Headers that come only with refusals, as from a worker that throws, are too few to pace by.
    fn trusted_limits(&self) -> &[Published] {
        if self.publishing == Some(0) { &[] } else { &self.published }
    }

    #[inline]
    fn on_accepted(&mut self, ticket: &Ticket, has_budgets: bool) {
        let left = self.publishing.map_or(0, |left| left.saturating_sub(1));
        let is_first =
            self.publishing.replace(if has_budgets { BARE_ANSWERS } else { left }).is_none();
        let Some(learned) = &mut self.learned else { return };
        learned.on_accepted(ticket);
        if is_first && has_budgets && self.was_spent {
            learned.unlearn(Source::Headers);
        }
    }

    fn charge(&mut self, ticket: &Ticket) {
        let (history, now) = (&self.history, ticket.sent_at);
        self.learned.take_if(|learned| learned.is_stale(history, now));
        if let Some(learned) = &mut self.learned {
            learned.on_start(history, ticket);
        }
        self.published.retain_mut(|limit| {
            limit.charge(history, history.end(), now, (ticket.size, ticket.input));
            !limit.is_stale(now, None)
        });
    }

    fn learn(
        &mut self,
        now: Instant,
        ticket: Ticket,
        feedback: Feedback,
        budgets: &[PublishedLimit],
    ) {
        let (hint, source) = match feedback {
            Feedback::Refused { wait } => (wait.filter(|&wait| wait > 0.0), Some(Source::Refusals)),
            Feedback::Overloaded => (None, Some(Source::Overload)),
            Feedback::Accepted | Feedback::Ignored => (None, None),
        };
        if source.is_some() {
            self.history.strike_out(ticket.serial);
        }
        let is_spent = self.read(now, ticket, budgets, source.is_some());
        let Some(source) = source.map(|it| if is_spent { Source::Headers } else { it }) else {
            return;
        };
        let learned = self.learned.get_or_insert_default();
        let until = learned.on_refusal(&self.history, now, ticket, hint, source);
        self.paused_until = self.paused_until.max(until);
    }

    /// Returns whether any of the budgets is too low for the call.
    fn read(
        &mut self,
        now: Instant,
        ticket: Ticket,
        budgets: &[PublishedLimit],
        refused: bool,
    ) -> bool {
        let mut is_spent = false;
        for &budget in budgets {
            let is_new = self.published.iter().all(|limit| limit.budget.id != budget.id);
            if is_new && self.published.len() < MOST_PUBLISHED {
                self.published.push(Published::new(now, budget, ticket));
            }
            let Some(limit) = self.published.iter_mut().find(|it| it.budget.id == budget.id) else {
                continue;
            };
            limit.read(&self.history, ticket, budget, refused);
            is_spent |= limit.explains_refusal(&budget, (ticket.size, ticket.input));
        }
        let answered = Some(ticket.serial).filter(|_| !budgets.is_empty());
        self.published.retain(|limit| !limit.is_stale(now, answered));
        self.was_spent = is_spent;
        is_spent && self.publishing > Some(0)
    }
}
