//! A run of refusals with no later call accepted, and the pause that it earns.

use crate::attempt::{Ticket, precedes};
use crate::pace::history::{History, Place};
use crate::time::{Instant, MINUTE, Millis, SECOND, before_rounding};

/// The pause after a first refusal that gives no hint.
pub const FIRST_PAUSE: Millis = 60.0;
/// Pauses with no hint double until the episode is this old. From there each is a share of its age,
/// so that a provider that opens is soon noticed. That share falls once pauses are long.
const DOUBLING: Millis = 8.0 * SECOND;
const SHARE_OF_AGE: f64 = 0.3;
const LEAST_SHARE_OF_AGE: f64 = 0.15;
const LONG_PAUSE: Millis = 15.0 * SECOND;
/// Refusals may count against the limit. If it is under this many calls, asking often would keep
/// the provider shut, so the pauses go on doubling.
pub const SMALL_LIMIT: f64 = 12.0;
/// An episode of this many rounds began with too short a pause.
const MANY_ROUNDS: u32 = 5;
/// A pause is timed to end with one of these if it can be.
const USUAL_WINDOWS: [Millis; 3] = [SECOND, 10.0 * SECOND, MINUTE];
/// How much later than the next a call may reach the provider.
pub const JITTER: Millis = 60.0;

/// However many refusals it has, it teaches one lesson.
#[derive(Clone, Copy, Debug, Default)]
pub struct Episode {
    /// The first and the last to be sent of the refused calls.
    pub first: Ticket,
    pub last: Ticket,
    pub refusals: u32,
    /// Waves of them: each was sent after the one before had been heard.
    pub rounds: u32,
    /// Of the last refusal, and the longest of any.
    pub hint: Option<Millis>,
    pub longest_hint: Millis,
    /// The provider was certainly shut until then.
    pub shut_until: Instant,
    pub paused_until: Instant,
    /// The serial of the first call after the latest round.
    pub restart: u32,
    pause: Millis,
}

impl Episode {
    /// The episode that begins with the refusal of `ticket`, at a pace of one call in `gap`. A deep
    /// limit saves up what a pause leaves unused, and may count refusals. So its first pause is two
    /// turns, as far as that cannot make it look shut.
    pub fn next(&self, ticket: Ticket, gap: Millis, is_deep: bool) -> Self {
        let is_slow = self.rounds >= MANY_ROUNDS && gap > self.pause / 4.0;
        let least = if is_deep { gap.min(2.0 * FIRST_PAUSE) } else { 0.0 };
        Self {
            first: ticket,
            last: ticket,
            restart: ticket.serial,
            shut_until: ticket.sent_at,
            paused_until: ticket.sent_at,
            pause: if is_slow { least.max(self.pause.min(gap) / 4.0) } else { least },
            ..Self::default()
        }
    }

    /// False once a call sent after the pause, and before this one, has got through.
    pub fn includes(&self, history: &History, ticket: &Ticket) -> bool {
        history.place_of(ticket.serial) <= history.place_of(self.restart)
    }

    pub fn add(&mut self, history: &History, now: Instant, ticket: Ticket, hint: Option<Millis>) {
        if !precedes(ticket.serial, self.restart) {
            (self.rounds, self.restart) = (self.rounds + 1, history.next_serial());
            self.pause = self.next_pause(history, now);
        }
        if precedes(ticket.serial, self.first.serial) {
            self.first = ticket;
        } else if !precedes(ticket.serial, self.last.serial) {
            (self.last, self.hint) = (ticket, hint);
        }
        self.refusals += 1;
        self.longest_hint = self.longest_hint.max(hint.unwrap_or(0.0));
        self.shut_until = self.shut_until.max(ticket.sent_at + hint.map_or(0.0, before_rounding));
        // Where refusals count against the limit, each puts off the time that it names, and
        // waiting just as long as told would never end. So from the third round the wait doubles.
        let distrust = f64::from((1u32 << self.rounds.saturating_sub(2).min(8)) - 1);
        let pause = hint.map_or(self.pause, |hint| hint + (hint * distrust).min(LONG_PAUSE));
        self.paused_until = self.paused_until.max(now + pause);
    }

    /// The place that the last refused call would have had.
    pub fn place(&self, history: &History) -> Place {
        history.end() - history.sent_since(self.last.sent_at + 0.1) as Place
    }

    /// How long the provider is known to have been shut, with no call accepted.
    pub fn shut_for(&self, history: &History) -> Millis {
        let accepted_at = history.time(self.place(history).wrapping_sub(1));
        self.shut_until - self.first.sent_at.max(accepted_at)
    }

    /// Whether it is all that a stray refusal would be.
    pub fn may_be_stray(&self) -> bool {
        self.refusals == 1 && self.hint.is_none()
    }

    /// From the first refused call to the end of the pause.
    pub fn length(&self) -> Millis {
        self.paused_until - self.first.sent_at
    }

    /// Calls sent since the pause.
    pub fn restarted(&self, history: &History) -> u32 {
        history.next_serial().wrapping_sub(self.restart)
    }

    fn next_pause(&self, history: &History, now: Instant) -> Millis {
        let (age, doubled) = (now - self.first.sent_at, (2.0 * self.pause).max(FIRST_PAUSE));
        if self.rounds <= 2 {
            return doubled;
        }
        let accepted = history.sent_since(self.first.sent_at - MINUTE);
        let is_small = (1.0..SMALL_LIMIT).contains(&accepted);
        let pause = match age {
            _ if age < DOUBLING || is_small => doubled.min(MINUTE + JITTER),
            _ => (age * SHARE_OF_AGE).min(LONG_PAUSE.max(age * LEAST_SHARE_OF_AGE)),
        };
        // A window of a usual length ends a window after its first call, so that is worth a try.
        let end = |window: Millis| {
            let calls = history.sent_since(self.first.sent_at - window) as Place;
            history.time(history.end() - calls).min(self.first.sent_at) + window + JITTER - now
        };
        let mut ends = USUAL_WINDOWS.into_iter().map(end);
        ends.find(|left| (FIRST_PAUSE..1.5 * pause).contains(left)).unwrap_or(pause)
    }
}
