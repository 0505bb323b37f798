//! A run of refusals, the pause that it earns, and the paced restart after it.

use super::history::{History, Place, precedes};
use super::{Estimator, Next, Ticket};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// The pause after a first refusal that gives no hint.
const FIRST_PAUSE: Millis = 60.0;
/// Doubling stops here, so that a provider that comes back is noticed.
const LONGEST_PAUSE: Millis = 10.0 * MINUTE;
/// A restart gains its opening speed again with every this many calls, up to the last.
const RESTART_STEP: f64 = 8.0;
const RESTART_CALLS: f64 = 256.0;
/// Timers cannot space calls more finely than this, so faster calls go in groups.
const TIMER_GRAIN: Millis = 2.0;

/// A refusal: when the call was sent, and the place that it would have had.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub at: Instant,
    pub place: Place,
}

/// Refusals with no later call accepted. However many there are, they teach one lesson.
#[derive(Clone, Copy, Debug, Default)]
pub struct Closure {
    pub refusals: u32,
    /// Waves of them: each was sent after the one before had been heard.
    pub rounds: u32,
    /// When the first and the last refused calls were sent.
    pub began: Instant,
    pub last: Instant,
    /// The place that the last refused call would have had.
    pub place: Place,
    /// The provider would certainly have refused a call until then.
    pub shut_until: Instant,
    pub hinted: bool,
    /// The fewest other calls in flight when a refusal was heard, and when its call was sent.
    pub beside: u32,
    pub sent_beside: u32,
    pub paused_until: Instant,
    pause: Millis,
    /// How long a refusal takes to come back.
    echo: Millis,
    /// The serial of the first call sent after the latest round was heard.
    restart: u32,
    /// Calls accepted per millisecond in the second before it began.
    speed: f64,
}

impl Closure {
    pub fn begin(ticket: Ticket) -> Self {
        Self {
            began: ticket.sent_at,
            last: ticket.sent_at,
            shut_until: ticket.sent_at,
            beside: u32::MAX,
            sent_beside: u32::MAX,
            paused_until: Instant::LONG_AGO,
            restart: ticket.serial,
            ..Self::default()
        }
    }

    /// False once a call sent after the pause, and before this one, has got through.
    pub fn includes(&self, history: &History, ticket: Ticket) -> bool {
        history.place_of(ticket.serial) <= history.place_of(self.restart)
    }

    pub fn add(&mut self, history: &History, now: Instant, ticket: Ticket, hint: Option<Millis>) {
        self.refusals += 1;
        self.hinted = hint.is_some();
        self.beside = self.beside.min(history.in_flight.saturating_sub(1));
        self.sent_beside = self.sent_beside.min(ticket.beside);
        self.last = self.last.max(ticket.sent_at);
        self.place = history.place_of(ticket.serial);
        self.speed = history.sent_since(self.began - SECOND) / SECOND;
        self.shut_until = self.shut_until.max(ticket.sent_at + hint.map_or(0.0, before_rounding));
        if !precedes(ticket.serial, self.restart) {
            self.rounds += 1;
            self.restart = history.next_serial();
            self.echo = 0.0;
            self.pause = (2.0 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
        self.echo = self.echo.max(now - ticket.sent_at);
        // Where refusals count against the limit, each puts off the time that it names, and
        // waiting just as long as told would never end.
        let distrust = f64::from((1u32 << self.rounds.saturating_sub(2).min(8)) - 1);
        let pause = hint.map_or(self.pause, |hint| hint + (hint * distrust).min(MINUTE));
        self.paused_until = self.paused_until.max(now + pause);
    }

    /// Lengthens the pause so that, doubling on, one ends a minute after `burst_at`. Most windows
    /// are a minute long, and plain doubling could overshoot one by as much again.
    pub fn aim_at_minute(&mut self, now: Instant, burst_at: Instant) {
        let (mut left, mut pauses) = (burst_at + MINUTE - now, 1.0);
        while (2.0 * pauses + 1.0) * self.pause < left {
            pauses = 2.0 * pauses + 1.0;
            left -= self.echo / 2.0;
        }
        self.pause = self.pause.max(left / pauses);
        self.paused_until = self.paused_until.max(now + self.pause);
    }

    pub fn mark(&self) -> Mark {
        Mark { at: self.last, place: self.place }
    }

    /// From the first refusal to the end of the pause.
    pub fn length(&self) -> Millis {
        self.paused_until - self.began
    }

    /// How long the provider was shut for after the last refusal, as far as is known.
    pub fn last_wait(&self) -> Millis {
        (if self.hinted { self.shut_until } else { self.paused_until }) - self.last
    }

    /// Calls sent since the pause.
    pub fn restarted(&self, history: &History) -> f64 {
        history.next_serial().wrapping_sub(self.restart).into()
    }

    /// A call that is unanswered for this long was let in.
    pub fn patience(&self) -> Millis {
        1.25 * self.echo + TIMER_GRAIN
    }
}

impl Estimator for Closure {
    /// One call tests the water. The rest follow faster and faster, so that few are on their way
    /// when the next refusal comes.
    fn opens_at(&self, history: &History, _: Next) -> Instant {
        let sent = self.restarted(history);
        if sent == 0.0 || sent > RESTART_CALLS || history.in_flight == 0 {
            return self.paused_until;
        } else if sent == 1.0 {
            return history.last_sent() + self.patience();
        }
        let opening_speed = self.speed.max(1.0 / self.echo.clamp(5.0, 200.0));
        let speed = opening_speed * (1.0 + sent / RESTART_STEP);
        let group = (TIMER_GRAIN * speed).clamp(1.0, sent).floor();
        history.time(history.end().saturating_sub(group as Place)) + group / speed
    }
}

/// The least that a hint can stand for: one in whole seconds has been rounded up.
fn before_rounding(hint: Millis) -> Millis {
    if (hint / SECOND).floor() * SECOND == hint { hint - SECOND } else { hint }
}
