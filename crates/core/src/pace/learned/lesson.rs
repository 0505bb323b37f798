//! What a pacer needs in order to be one of a fleet's: to pass on its rate, and to take another's.

use super::estimate::Opening;
use super::steady::Steady;
use super::{Beliefs, Learned, Review};
use crate::pace::history::History;
use crate::time::{Millis, SECOND};
use crate::wire::Wire;

/// Pacers that are told the same things a little apart come to differ by about this share.
const ALIKE: f64 = 0.03;

/// An even pace that has been measured.
#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct Lesson {
    /// The time per call, and the calls that the limit lets through at once.
    pub gap: Millis,
    pub depth: f64,
    pub penalty: Millis,
    /// The calls to send before trying for more.
    pub cruise: f64,
}

impl Learned {
    /// A window is not passed on, as it is told from the calls themselves.
    pub fn lesson(&self) -> Option<Lesson> {
        self.beliefs
            .steady
            .filter(|it| !it.is_guess && self.beliefs.window.is_none())
            .map(Steady::lesson)
    }

    pub fn adopt(&mut self, history: &History, lesson: Lesson) {
        let is_alike = |own: f64, other: f64| (own - other).abs() <= ALIKE * other;
        if self
            .lesson()
            .is_some_and(|it| is_alike(it.gap, lesson.gap) && is_alike(it.depth, lesson.depth))
        {
            return;
        }
        let opening = Opening::at_once(lesson.depth);
        self.beliefs = Beliefs::only(Steady::taught(history, lesson, opening), opening);
        self.onset.beliefs = self.beliefs;
    }

    /// A pacer that only follows can be told of calls faster than its pace. They show it to be too
    /// slow, and it would make up for them with a long silence once it was obeyed.
    pub fn drop_if_outrun(&mut self, history: &History) {
        let from = history.last_sent().max(self.episode.paused_until);
        self.beliefs.steady.take_if(|it| it.opens_at(0.0, false) > from + 2.0 * it.gap + SECOND);
    }

    /// Whether the next call finds out if the latest episode is over.
    pub fn is_review_due(&self) -> bool {
        self.review == Review::Due
    }

    /// For a refusal that could hold no call back until `echo` after its own was sent.
    pub fn on_late_news(&mut self, echo: Millis) {
        self.echo = self.echo.max(echo);
    }

    /// For a call that was counted and never sent, and so has found nothing out.
    pub fn on_cancelled(&mut self, serial: u32) {
        let restart = &mut self.episode.restart;
        *restart = restart.wrapping_add((serial == *restart).into());
    }
}
