//! A pacer that learns from the calls of a whole fleet, which it is told of before they are sent.

use super::{Feedback, Lesson, Pacer};
use crate::attempt::Ticket;
use crate::time::{Instant, Millis};

impl Pacer {
    /// Whether there is a limit that only refusals tell of.
    pub fn is_learning(&self) -> bool {
        self.trusted_limits().is_empty()
            && self.learned.as_ref().is_some_and(|it| it.expects_refusals(&self.history))
    }

    /// Whether the next call finds out if a run of refusals is over.
    pub fn is_shut(&self) -> bool {
        self.learned.as_ref().is_some_and(|learned| learned.is_review_due())
    }

    pub fn has_rate(&self) -> bool {
        self.learned.as_ref().is_some_and(|learned| learned.beliefs.gap().is_some())
    }

    pub fn lesson(&self) -> Option<Lesson> {
        self.learned.as_ref()?.lesson()
    }

    /// The even pace in use, to be tested at once by whoever adopts it.
    pub fn hunch(&self) -> Option<Lesson> {
        Some(Lesson { cruise: 1.0, ..self.learned.as_ref()?.beliefs.steady?.lesson() })
    }

    /// With no call on record there is nothing to time the next by, so the lesson has to wait.
    pub fn adopt(&mut self, lesson: Lesson) {
        if self.history.end() > 0 {
            self.learned.get_or_insert_default().adopt(&self.history, lesson);
        }
    }

    pub fn next_serial(&self) -> u32 {
        self.history.next_serial()
    }

    /// Of the calls that were not refused.
    pub fn last_sent(&self) -> Instant {
        self.history.last_sent()
    }

    /// How many calls were accepted from `serial` and from `since` on, and when the first went.
    pub fn accepted_since(&self, serial: Option<u32>, since: Instant) -> (f64, Instant) {
        let calls = self.history.end() - serial.map_or(0, |it| self.history.place_of(it));
        let calls = self.history.sent_since(since).min(calls as f64);
        (calls, self.history.time(self.history.end() - calls as u64))
    }

    /// Forgets every call and lesson.
    pub fn start_over(&mut self) {
        let usage = std::mem::take(&mut self.usage);
        *self =
            Self { unanswered: self.unanswered, quickest: self.quickest, usage, ..Self::default() };
    }

    /// Counts a call that is taken to be accepted unless something else is said of it.
    pub fn count_turn(&mut self, at: Instant) -> Ticket {
        let (sent_at, serial) = (at.max(self.last_sent()), self.next_serial());
        let ticket = Ticket { sent_at, serial, ..Ticket::default() };
        self.review(sent_at);
        self.count_start(&ticket);
        self.unanswered -= 1;
        if let Some(learned) = &mut self.learned {
            learned.drop_if_outrun(&self.history);
        }
        ticket
    }

    /// `lag` is how much later than its answer a refusal can first hold a call back.
    pub fn refuse_turn(&mut self, at: Instant, ticket: Ticket, feedback: Feedback, lag: Millis) {
        self.learn(at, ticket, feedback, &[]);
        if let Some(learned) = &mut self.learned {
            learned.on_late_news(at - ticket.sent_at + lag);
        }
    }

    pub fn accept_turn(&mut self, serial: u32) {
        self.on_accepted(&Ticket { serial, ..Ticket::default() }, false);
    }

    pub fn cancel_turn(&mut self, serial: u32) {
        if let Some(learned) = &mut self.learned {
            learned.on_cancelled(serial);
        }
        self.history.strike_out(serial);
    }
}
