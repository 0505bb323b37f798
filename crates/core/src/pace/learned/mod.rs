//! What refusals have taught.
//!
//! A run of refusals is an [`Episode`]. When it is over it is put down to one of the [`Beliefs`], or
//! to [`Noise`]. Two rules bound what a wrong lesson can cost:
//! - every belief is tested within a bounded time, and dropped if no refusal confirms it;
//! - a pace that has been cut without making refusals rarer is given back.
//!
//! A *turn* is the time per call at the pace in use.

mod beliefs;
mod caution;
mod episode;
mod estimate;
mod lesson;
mod noise;
mod slots;
mod steady;
mod window;

use super::history::{History, Place};
use super::{Source, Ticket};
use crate::attempt::Candidate;
use crate::attempt::precedes;
use crate::time::{Instant, MINUTE, Millis, SECOND};
pub use beliefs::Beliefs;
use episode::{Episode, FIRST_PAUSE};
pub use lesson::Lesson;
use noise::{Noise, Trial};

/// Nothing learned outlives a silence this long, or two windows.
const MEMORY: Millis = 2.0 * MINUTE;
/// With no limit in force, a refusal is forgotten after this many calls.
const MEMORY_CALLS: u32 = 4096;
/// Headers are not the whole story after this many episodes, each within so many calls of the last.
const MOST_REPEATS: u32 = 3;
const REPEAT_CALLS: Place = 16;
/// A lone refusal is let pass if its hint is no more than this share of the time since the last.
const NEGLIGIBLE: f64 = 0.02;
/// Noise seldom refuses this many calls that are sent one after another.
const SHUT_ROUNDS: u32 = 4;
/// A call that is unanswered for this many times as long as refusals take was let in.
const PATIENCE: f64 = 1.25;
const TIMER_GRAIN: Millis = 2.0;
/// What is left of the longest time that a refusal took, after each quicker one.
const ECHO_FADING: f64 = 0.9;

#[derive(Debug, Default)]
pub struct Learned {
    pub source: Source,
    pub beliefs: Beliefs,
    noise: Noise,
    trial: Trial,
    episode: Episode,
    onset: Onset,
    review: Review,
    /// How long refusals take to come back.
    echo: Millis,
    /// The place of the latest call to be refused.
    refused_at: Place,
    /// The latest call to be sent of those that have been answered with success.
    confirmed: Option<u32>,
    /// Calls sent since a limit last refused, or a window was dropped.
    ventured: Option<u32>,
    /// Refusals come with hints, but for lone ones.
    has_hints: bool,
}

/// How things stood as the latest episode began. An episode shows its cause only as it grows, so
/// each round is judged afresh from here.
#[derive(Clone, Copy, Debug, Default)]
struct Onset {
    beliefs: Beliefs,
    trial: Trial,
    /// When the episode before began, and the calls that had been accepted by its end.
    previous: (Instant, Place),
    /// The serial of the first call after that episode.
    restart: u32,
    /// Episodes in a row that came soon after the one before.
    repeats: u32,
    /// A belief was being tested.
    was_provoked: bool,
    /// Calls were going as fast as they were let, and not trickling in.
    was_pressing: bool,
    /// A retry was refused again, with no call accepted in between.
    is_repeat: bool,
}

/// What has been made of the latest episode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Review {
    #[default]
    NoEpisode,
    /// It may still be going on.
    Due,
    /// It was put down to a limit.
    Learned,
    /// It was put down to noise.
    LetPass,
}

impl Learned {
    /// Returns the end of the pause.
    pub fn on_refusal(
        &mut self,
        history: &History,
        now: Instant,
        ticket: Ticket,
        hint: Option<Millis>,
        source: Source,
    ) -> Instant {
        self.echo = (now - ticket.sent_at).max(ECHO_FADING * self.echo);
        self.noise.on_refusal();
        let place = history.place_of(ticket.serial);
        let is_repeat =
            std::mem::replace(&mut self.refused_at, place) == place && ticket.is_retry && place > 0;
        let is_new = match self.review {
            Review::NoEpisode => true,
            // Slow refusals have shown that it was not over, so its lesson is still to be drawn.
            Review::Due => false,
            _ => !self.episode.includes(history, &ticket),
        };
        if self.noise.blames_item(&ticket, is_new)
            || (is_new && !is_repeat && self.is_noise(history, hint, source))
        {
            self.noise.on_let_pass();
            return now
                + hint.unwrap_or(if source == Source::Overload { 0.0 } else { FIRST_PAUSE });
        }
        if is_new {
            self.begin_episode(history, ticket, is_repeat);
        }
        self.review = Review::Due;
        let is_misled = self.episode.rounds > 1 || self.onset.repeats >= MOST_REPEATS;
        self.source =
            if source == Source::Headers && is_misled { Source::Refusals } else { source };
        self.episode.add(history, now, ticket, hint);
        self.episode.paused_until
    }

    /// Draws the lesson from the episode once its pause is over, unless a budget explains it.
    pub fn review(&mut self, history: &History, now: Instant) {
        if self.review != Review::Due || now < self.review_at(history) {
            return;
        }
        (self.beliefs, self.trial) = (self.onset.beliefs, self.onset.trial);
        self.beliefs.note_served(history, history.place_of(self.onset.restart), &self.episode);
        self.review = if self.source == Source::Headers {
            self.beliefs.shelved.take_if(|pace| pace.is_outrun());
            Review::Learned
        } else if self.undo_if_in_vain(history) {
            Review::LetPass
        } else if self.is_stray() {
            self.noise.on_let_pass();
            Review::LetPass
        } else {
            self.beliefs.learn(history, &self.episode);
            Review::Learned
        };
        if self.review == Review::Learned {
            self.ventured = Some(self.episode.restarted(history));
        }
        self.has_hints =
            self.episode.hint.is_some() || (self.has_hints && self.episode.may_be_stray());
    }

    /// For when the refusals so far turn out to have had another cause.
    pub fn unlearn(&mut self, source: Source) {
        (self.beliefs, self.onset.beliefs) = Default::default();
        self.source = source;
    }

    /// For when the latest episode has turned out to be an outage.
    pub fn forget_episode(&mut self) {
        if self.review != Review::NoEpisode {
            (self.beliefs, self.review) = (self.onset.beliefs, Review::NoEpisode);
        }
    }

    /// Called before the call joins the history.
    pub fn on_start(&mut self, history: &History, ticket: &Ticket) {
        self.noise.on_start();
        if self.review != Review::Due {
            let had_window = self.beliefs.window.is_some();
            self.beliefs.on_start(history, ticket, self.patience());
            let is_dropped = had_window && self.beliefs.are_none();
            self.ventured =
                self.ventured.map(|it| if is_dropped { 0 } else { it.saturating_add(1) });
        }
    }

    pub fn on_accepted(&mut self, ticket: &Ticket) {
        if self.confirmed.is_none_or(|it| precedes(it, ticket.serial)) {
            self.confirmed = Some(ticket.serial);
        }
    }

    /// Whether it is better forgotten, which also puts calls back on the fast path.
    pub fn is_stale(&self, history: &History, now: Instant) -> bool {
        let memory = MEMORY.max(2.0 * self.beliefs.window.map_or(0.0, |window| window.span()));
        let is_spent = self.beliefs.are_none() && !self.noise.is_known();
        now > history.last_sent().max(self.episode.paused_until) + memory
            || (is_spent && self.episode.restarted(history) > MEMORY_CALLS)
    }

    /// Whether a limit may be at work, so that a refused call had better take care.
    pub fn expects_refusals(&self, history: &History) -> bool {
        !self.beliefs.are_none() || self.is_shut(history) || self.noise.is_new()
    }

    pub fn opens_at(&self, history: &History, next: &Candidate) -> Instant {
        if self.review != Review::Due {
            self.beliefs.opens_at(history, next, self.echo).max(self.feel_ahead(history))
        } else if self.episode.restarted(history) == 0 {
            // The first call after the pause finds out whether the episode is over.
            self.episode.paused_until
        } else {
            self.review_at(history)
        }
    }

    fn begin_episode(&mut self, history: &History, ticket: Ticket, is_repeat: bool) {
        let previous = match self.review {
            Review::NoEpisode => (history.time(history.start()), history.start()),
            _ => (self.episode.first.sent_at, self.episode.place(history)),
        };
        let is_soon = history.place_of(ticket.serial) < previous.1 + REPEAT_CALLS;
        self.onset = Onset {
            beliefs: self.beliefs,
            trial: self.trial,
            previous,
            restart: self.episode.restart,
            repeats: if is_soon { self.onset.repeats + 1 } else { 0 },
            was_provoked: self.beliefs.are_testing(history),
            was_pressing: history.is_pressing(),
            is_repeat,
        };
        let (gap, is_deep) = self.beliefs.steady.map_or((0.0, false), |it| (it.gap, it.is_deep()));
        self.episode = self.episode.next(ticket, gap, is_deep);
    }

    /// When every call of the episode has had time to be refused, and so has the first after it.
    fn review_at(&self, history: &History) -> Instant {
        let episode = &self.episode;
        let is_over = self.confirmed.is_some_and(|it| !precedes(it, episode.restart));
        // The hint of a limit that is known already is taken at its word.
        let is_promised = episode.hint.is_some() && !self.onset.beliefs.are_none();
        let restart = history.place_of(episode.restart);
        let last_in_doubt = match episode.restarted(history) {
            _ if self.is_stray() => return episode.paused_until,
            _ if is_over || is_promised => restart.wrapping_sub(1),
            0 => return Instant::NEVER,
            _ => restart,
        };
        episode.paused_until.max(history.time(last_in_doubt) + self.patience())
    }

    /// A 503 is more often a plain failure than a refusal, unless others come with it or it comes
    /// just where a limit was being looked for.
    fn is_noise(&self, history: &History, hint: Option<Millis>, source: Source) -> bool {
        let is_failure = source == Source::Overload
            && !self.noise.is_crowded()
            && !self.beliefs.are_testing(history);
        is_failure || self.noise.explains(hint.is_some())
    }

    /// A limit refuses only when it is pressed, and then again soon. Stray refusals come far apart.
    fn is_stray(&self) -> bool {
        let (episode, onset) = (&self.episode, &self.onset);
        let is_idle = !onset.was_pressing && onset.beliefs.are_none() && episode.rounds == 1;
        // A limit that gives hints would have given one to the call that tested it.
        let was_sought = onset.was_provoked && (episode.hint.is_some() || !self.has_hints);
        let is_lone = episode.refusals == 1 && !onset.is_repeat && !was_sought;
        let since_last = episode.first.sent_at - onset.previous.0;
        let is_cheap = episode.hint.is_none_or(|hint| hint < NEGLIGIBLE * since_last);
        !self.noise.is_crowded() && (is_idle || (is_lone && is_cheap))
    }

    /// Gives the pace back if cutting it has not made refusals rarer, and says if it did.
    fn undo_if_in_vain(&mut self, history: &History) -> bool {
        let (episode, onset) = (&self.episode, &self.onset);
        let Some(steady) = &mut self.beliefs.steady else { return false };
        let run = episode.place(history).saturating_sub(onset.previous.1);
        if episode.shut_for(history) >= SECOND || episode.rounds >= SHUT_ROUNDS {
            self.trial = Trial::default();
            self.noise.on_limit();
            return false;
        }
        self.trial.add(run, steady.gap, onset.was_provoked || steady.is_bold());
        let Some(share) = self.trial.verdict(steady.gap, &self.noise) else { return false };
        if onset.was_provoked {
            return false;
        }
        self.noise.on_shown(share, episode.hint.is_some());
        self.trial = Trial::default();
        steady.doubt(history, episode);
        true
    }

    fn is_shut(&self, history: &History) -> bool {
        self.review == Review::Due
            || (self.review == Review::Learned && self.episode.restarted(history) == 0)
    }

    /// How long a call may yet be refused.
    fn patience(&self) -> Millis {
        PATIENCE * self.echo + TIMER_GRAIN
    }
}

#[cfg(test)]
mod tests;
