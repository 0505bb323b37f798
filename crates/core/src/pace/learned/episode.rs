//! A run of refusals, the pause that it earns, and the paced restart after it.

use super::evidence::{EpisodeSummary, Refusal};
use crate::attempt::{Ticket, precedes};
use crate::pace::history::{History, Place};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// The pause after a first refusal that gives no hint.
const FIRST_PAUSE: Millis = 60.0;
/// Doubling stops here, so that a provider that comes back is noticed.
const LONGEST_PAUSE: Millis = 10.0 * MINUTE;
const USUAL_WINDOWS: [Millis; 3] = [SECOND, 10.0 * SECOND, MINUTE];
/// Calls sent this close together may arrive in any order.
const AT_ONCE: Millis = 0.1;
/// A restart regains its earlier speed with every so many calls, and lets one more go unconfirmed
/// with every so many, up to the last.
const RESTART_STEP: f64 = 16.0;
const CALLS_PER_RISK: f64 = 12.0;
const RESTART_CALLS: f64 = 256.0;
/// Timers cannot space calls more finely than this, so faster calls go in groups.
const TIMER_GRAIN: Millis = 2.0;

/// Refusals with no later call accepted. However many there are, they teach one lesson.
#[derive(Clone, Copy, Debug, Default)]
pub struct RefusalEpisode {
    pub summary: EpisodeSummary,
    pub refusals: u32,
    /// Waves of them: each was sent after the one before had been heard.
    pub rounds: u32,
    pause: Millis,
    /// How long a refusal takes to come back.
    echo: Millis,
    /// The serial of the first call sent after the latest round was heard.
    restart: u32,
    /// Calls accepted per millisecond in the second before it began.
    speed: f64,
}

impl RefusalEpisode {
    pub fn begin(ticket: Ticket, served: u32) -> Self {
        let summary =
            EpisodeSummary { served, paused_until: Instant::LONG_AGO, ..EpisodeSummary::default() };
        Self { summary, restart: ticket.serial, ..Self::default() }
    }

    /// False once a call sent after the pause, and before this one, has got through.
    pub fn includes(&self, history: &History, ticket: Ticket) -> bool {
        history.place_of(ticket.serial) <= history.place_of(self.restart)
    }

    /// A hint that `is_timed` says how long the provider is shut, and not only how long to wait.
    pub fn add(
        &mut self,
        history: &History,
        now: Instant,
        ticket: Ticket,
        hint: Option<Millis>,
        is_timed: bool,
    ) {
        let (summary, Ticket { sent_at: at, serial, .. }) = (&mut self.summary, ticket);
        if !precedes(serial, self.restart) {
            self.rounds += 1;
            self.restart = history.next_serial();
            self.echo = 0.0;
            self.pause = (2.0 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            summary.busy = u32::MAX;
        }
        let shut_until = at + hint.filter(|_| is_timed).map_or(0.0, before_rounding);
        let refusal =
            Refusal { at, serial, shut_until, open_by: at + hint.unwrap_or(f64::INFINITY) };
        if self.refusals == 0 {
            (summary.first, summary.last) = (refusal, refusal);
        } else if precedes(summary.last.serial, serial) {
            summary.last = refusal;
        }
        // Calls sent after this one came too late to count, and cannot have been answered yet.
        let later = history.sent_since(at + AT_ONCE) as u32;
        let still_busy = history.in_flight.saturating_sub(1 + later);
        // Those that ended while the refusal was on its way back may have counted.
        summary.busy = summary.busy.min(still_busy.max(ticket.beside.min(summary.served)));
        summary.place = history.place_of(summary.last.serial);
        summary.shut_from = summary.first.at.max(history.time(summary.place.wrapping_sub(1)));
        self.refusals += 1;
        self.speed = history.sent_since(summary.first.at - SECOND) / SECOND;
        self.echo = self.echo.max(now - at);
        // Where refusals count against the limit, each puts off the time that it names, and
        // waiting just as long as told would never end. So from the third round the wait doubles.
        let distrust = f64::from((1u32 << self.rounds.saturating_sub(2).min(8)) - 1);
        let pause = hint.map_or(self.pause, |hint| hint + (hint * distrust).min(MINUTE));
        summary.paused_until = summary.paused_until.max(now + pause);
    }

    /// Lengthens the pause so that, doubling on, one ends just as a window of a usual length would.
    /// Plain doubling could overshoot it by as much again.
    pub fn aim(&mut self, now: Instant, burst_at: Instant) {
        // A fixed window may have begun in mid-burst, which is worth allowing for if it costs little.
        let began = |window: Millis| self.summary.first.at.min(burst_at + window / 10.0);
        let mut ends = USUAL_WINDOWS.iter().map(|&it| began(it) + it + self.echo - now);
        let Some(mut left) = ends.find(|&left| left >= self.pause) else { return };
        let mut pauses = 1.0;
        while (2.0 * pauses + 1.0) * self.pause < left - 2.0 * self.echo {
            pauses = 2.0 * pauses + 1.0;
            left -= 2.0 * self.echo;
        }
        self.pause = self.pause.max(left / pauses);
        self.summary.paused_until = self.summary.paused_until.max(now + self.pause);
    }

    /// From the first refusal to the end of the pause.
    pub fn length(&self) -> Millis {
        self.summary.paused_until - self.summary.first.at
    }

    /// Calls sent since the pause.
    pub fn restarted(&self, history: &History) -> f64 {
        history.next_serial().wrapping_sub(self.restart).into()
    }

    /// A call that is unanswered for this long was let in.
    pub fn patience(&self) -> Millis {
        1.25 * self.echo + TIMER_GRAIN
    }

    /// When the next call may go, `sent` calls into the unknown. One tests the water. The rest
    /// follow faster and faster, so that few are on their way when the next refusal comes.
    pub fn feel_ahead(&self, history: &History, sent: f64) -> Instant {
        if sent == 0.0 || sent > RESTART_CALLS || history.in_flight == 0 {
            return Instant::LONG_AGO;
        } else if sent == 1.0 {
            return history.last_sent() + self.patience();
        }
        let at_risk = 0.5 + sent / CALLS_PER_RISK;
        let speed =
            self.speed * (1.0 + sent / RESTART_STEP) + at_risk / self.echo.clamp(5.0, 200.0);
        let group = (TIMER_GRAIN * speed).max(1.0).min(sent).floor();
        history.time(history.end().saturating_sub(group as Place)) + group / speed
    }
}

/// The least that a hint can stand for, as it has been rounded up.
fn before_rounding(hint: Millis) -> Millis {
    hint - if (hint / SECOND).floor() * SECOND == hint { SECOND } else { hint.min(1.0) }
}
