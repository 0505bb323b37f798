//! Keeps a server's queue on our side, by limiting the calls in flight to what it can work on.
//!
//! A standing queue adds its wait to every call, and so raises the lowest latencies however much
//! calls vary. Longer items do that too, so each cut is an experiment: with half as many calls in
//! flight, a queue's wait falls, while long items stay long and throughput is lost.

mod ceiling;
mod sample;

use crate::attempt::{Ticket, precedes};
use crate::classify::{Signal, Unit};
use crate::gate::{Admission, Candidate, Gate, Observation, Reaction, View};
use crate::pace::{Pace, Source};
use crate::protocol::{Lane, Obstacle};
use crate::time::{Instant, MINUTE, Millis};
use ceiling::Ceiling;
use sample::{ANSWERS, Sample};

/// The share of a call's time that is spent queueing, above which the calls in flight are halved,
/// and below which there may be more.
const LONG_QUEUE: f64 = 0.5;
const SHORT_QUEUE: f64 = 0.2;
/// A wait under this harms nobody, and may be this process's own.
const NEGLIGIBLE: Millis = 100.0;
/// Calls in flight for each that the server can work on. The rest keep it from ever standing idle.
const HEADROOM: f64 = 1.45;
/// A cut was wrong if latency fell by less than this share of what a queue would have given.
const LEAST_EFFECT: f64 = 0.4;
/// After a wrong cut there is none for this many waves of calls, doubling each time.
const FIRST_REST: u32 = 8;
/// Timeouts that no later call has overtaken, after which the server is taken to be swamped.
const SWAMPED: u32 = 3;
/// After that, each answer adds a call, until calls would take this share of the time to spare.
const CLIMB: f64 = 0.25;
/// Calls that take this many times as long as usual may be waiting for those that are held.
const STUCK: f64 = 8.0;
/// What was learned is forgotten after this long with no call.
const MEMORY: Millis = 5.0 * MINUTE;

#[derive(Debug, Default)]
pub struct Latency {
    limit: Option<u32>,
    mode: Mode,
    ceiling: Ceiling,
    /// The low latency with no queue.
    base: Option<Millis>,
    /// Of the calls sent since the limit was last set, which begin at the serial `set_at`.
    sample: Sample,
    set_at: Option<u32>,
    next_serial: u32,
    /// The recent time from sending to the end of the body. A stream keeps a worker for that long.
    whole_call: Millis,
    /// How long a call usually takes, and when one last started or was answered.
    usual: Millis,
    active_at: Instant,
    /// Cuts in a row that were wrong, and the samples until the next may be tried.
    wrong_cuts: u32,
    rest: u32,
    /// Calls served since none was in flight, and the latest to be sent of those served.
    served: u32,
    last_served: Option<u32>,
    timeouts: u32,
}

#[derive(Debug, Default)]
enum Mode {
    #[default]
    Watching,
    /// `before` is of the last calls sent ahead of the cut. `undo` is the limit to go back to if
    /// this is the first cut, and proves wrong.
    Cutting { before: Box<Sample>, undo: Option<Option<u32>> },
    /// Up from one call, after some have failed at `deadline`.
    Climbing { deadline: Millis, best: Millis },
}

impl Latency {
    #[inline]
    fn on_served(&mut self, view: &View, sent: &Ticket, latency: Millis) {
        self.served = self.served.saturating_add(1);
        self.ceiling.on_served();
        self.usual += (latency - self.usual) / f64::from(self.served.min(ANSWERS));
        if self.last_served.is_none_or(|last| precedes(last, sent.serial)) {
            (self.last_served, self.timeouts) = (Some(sent.serial), 0);
        }
        if self.set_at.is_some_and(|at| precedes(sent.serial, at)) {
            return self.on_earlier_call(sent, latency);
        }
        if let Mode::Climbing { deadline, best } = &mut self.mode {
            *best = best.min(latency);
            // More calls may have gone since this one, and at worst each takes longer in proportion.
            let good_time = (*best + CLIMB * (*deadline - *best)).max(HEADROOM * *best);
            let has_room =
                |limit| f64::from(limit) * latency < f64::from(sent.beside + 1) * good_time;
            if let Some(limit) = self.limit.filter(|&it| view.in_flight >= it && has_room(it)) {
                self.limit = Some(self.ceiling.lower(limit + 1));
            }
        }
        self.sample.add(latency, sent.beside + 1);
        if self.sample.is_full() {
            self.review(view);
        }
    }

    fn on_earlier_call(&mut self, sent: &Ticket, latency: Millis) {
        if let (Mode::Cutting { before, .. }, Some(cut)) = (&mut self.mode, self.set_at)
            && cut.wrapping_sub(sent.serial) <= ANSWERS
        {
            before.add(latency, sent.beside + 1);
        }
    }

    /// The server goes on with calls that we have given up on, so how much it has to do is unknown.
    /// One call goes at a time until one is answered in good time.
    fn on_timeout(&mut self, sent: &Ticket, latency: Millis) {
        let is_old = |since: Option<u32>| since.is_some_and(|it| precedes(sent.serial, it));
        let is_answered_for = matches!(self.mode, Mode::Climbing { .. }) && is_old(self.set_at);
        if is_old(self.last_served) || is_answered_for || sent.beside == 0 {
            return;
        }
        self.timeouts += 1;
        // Where a queue is known to form, one is enough.
        if self.timeouts >= if self.limit.is_some() { 1 } else { SWAMPED } {
            if let Some(limit) = self.limit.filter(|&it| it > 1 && self.set_at.is_some()) {
                self.ceiling.on_timeouts(limit);
            }
            self.set(Some(1));
            self.mode = Mode::Climbing { deadline: latency, best: f64::INFINITY };
            (self.usual, self.rest, self.timeouts) = (latency, 0, 0);
        }
    }

    fn review(&mut self, view: &View) {
        let sample = std::mem::take(&mut self.sample);
        // Only the very first calls are sure to have met no queue.
        self.base = Some(self.base.map_or(sample.least(), |base| base.min(sample.low())));
        self.rest = self.rest.saturating_sub(1);
        let is_long = self.queued(&sample) > LONG_QUEUE && self.wait(&sample) > NEGLIGIBLE;
        match std::mem::take(&mut self.mode) {
            Mode::Cutting { before, undo } if !before.is_empty() => {
                self.judge_cut(&before, &sample, undo);
            }
            _ if is_long && self.rest == 0 && !self.is_spread(view) => {
                self.cut(sample, Some(self.limit))
            }
            mode @ Mode::Climbing { .. } if self.queued(&sample) < SHORT_QUEUE => self.mode = mode,
            _ => {}
        }
        let has_room = self.queued(&sample) < SHORT_QUEUE || self.wait(&sample) < NEGLIGIBLE / 2.0;
        let wanted = Some(self.ceiling.lower(self.enough_for(&sample))).filter(|_| has_room);
        if !matches!(self.mode, Mode::Cutting { .. }) && self.limit.is_some() && wanted > self.limit
        {
            self.set(wanted);
        }
        if self.limit.is_some_and(|limit| limit >= view.cap) {
            (self.limit, self.mode, self.set_at) = (None, Mode::Watching, None);
            self.ceiling = Ceiling::default();
        }
    }

    /// Calls that were sent at once are answered with rising latencies, queue or no queue. But only
    /// a queue answers them in the order of sending.
    fn is_spread(&self, view: &View) -> bool {
        let untouched = self.next_serial.wrapping_sub(self.last_served.unwrap_or(0));
        self.served < view.in_flight && untouched < view.in_flight * 3 / 4
    }

    fn cut(&mut self, sample: Sample, undo: Option<Option<u32>>) {
        let calls = sample.in_flight();
        if calls > 2.5 {
            // A large wave may still have been filling the queue, which its last calls will show.
            let before = if calls > f64::from(ANSWERS / 2) { Sample::default() } else { sample };
            self.mode = Mode::Cutting { before: before.into(), undo };
            self.set(Some((calls / 2.0).ceil() as u32));
        }
    }

    /// Halves again until the queue has gone, which shows what the server can work on.
    fn judge_cut(&mut self, before: &Sample, after: &Sample, undo: Option<Option<u32>>) {
        let effect = (before.low() - after.low()) / self.time(before);
        if effect < LEAST_EFFECT * (1.0 - after.in_flight() / before.in_flight()) {
            self.base = Some(after.low());
            if let Some(limit) = undo {
                let waves = FIRST_REST << self.wrong_cuts.min(16);
                self.rest = waves * (before.in_flight() as u32).div_ceil(ANSWERS).min(1024);
                self.wrong_cuts += 1;
                return self.set(limit);
            }
        } else if self.queued(after) >= SHORT_QUEUE && self.wait(after) > NEGLIGIBLE / 2.0 {
            self.wrong_cuts = 0;
            return self.cut(*after, None);
        }
        self.set(self.limit.max(Some(self.enough_for(before))));
    }

    fn set(&mut self, limit: Option<u32>) {
        (self.limit, self.set_at) = (limit, Some(self.next_serial));
        self.sample = Sample::default();
    }

    fn least(&self) -> Millis {
        self.base.unwrap_or(self.sample.least())
    }

    fn time(&self, sample: &Sample) -> Millis {
        sample.mean().max(self.whole_call).max(f64::MIN_POSITIVE)
    }

    fn wait(&self, sample: &Sample) -> Millis {
        (sample.low() - self.base.unwrap_or(0.0)).max(0.0)
    }

    fn queued(&self, sample: &Sample) -> f64 {
        self.wait(sample) / self.time(sample)
    }

    /// The calls in flight that would keep the server busy, going by those that were not queueing.
    fn enough_for(&self, sample: &Sample) -> u32 {
        let queued = if self.wait(sample) < NEGLIGIBLE / 2.0 { 0.0 } else { self.queued(sample) };
        (HEADROOM * sample.in_flight() * (1.0 - queued)).ceil() as u32
    }
}

impl Gate for Latency {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        // A call that has failed twice may be a long one, with no time to spare for the queue.
        let limit = self.limit.map(|limit| if next.tries >= 2 { limit.div_ceil(2) } else { limit });
        let stuck_at = self.active_at + STUCK * self.usual.max(self.whole_call).max(NEGLIGIBLE);
        if limit.is_some_and(|limit| view.in_flight >= limit) && view.now < stuck_at {
            return Admission::after_a_call(Obstacle::Latency, stuck_at);
        }
        Admission::Start
    }

    #[inline]
    fn is_transparent(&self, _: Instant) -> bool {
        self.limit.is_none()
    }

    #[inline]
    fn on_start(&mut self, view: &View, sent: &Ticket) {
        if view.in_flight == 0 {
            self.served = 0;
            if view.now > self.active_at + MEMORY {
                *self = Self::default();
            }
        }
        (self.next_serial, self.active_at) = (sent.serial.wrapping_add(1), view.now);
    }

    #[inline]
    fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        let &Observation { ref sent, latency, signal, is_direct, .. } = seen;
        self.active_at = view.now;
        // A proxy whose queue has timed out is slow to say so, as a 503 or a 504. A quick one is down.
        let is_slower_than = |least: Millis| latency > least + NEGLIGIBLE;
        let known_least = || Some(self.least()).filter(|it| it.is_finite());
        let was_pressing = self.limit.is_some() || 2 * sent.beside >= view.cap;
        match signal {
            _ if !is_direct => {}
            Signal::Served => self.on_served(view, sent, latency),
            Signal::TimedOut if is_slower_than(known_least().unwrap_or(0.0)) => {
                self.on_timeout(sent, latency);
            }
            Signal::Overloaded if was_pressing && known_least().is_some_and(is_slower_than) => {
                self.limit.get_or_insert(view.in_flight);
                self.on_timeout(sent, latency);
            }
            _ => {}
        }
        None
    }

    fn on_body_ended(&mut self, view: &View, sent: &Ticket) {
        self.whole_call += (view.now - sent.sent_at - self.whole_call) / f64::from(ANSWERS / 2);
    }

    fn tighten(&self, _: Lane, pace: &mut Pace) {
        pace.limit(Unit::InFlight, self.limit.map(f64::from), 1.0, Source::Latency);
    }
}

#[cfg(test)]
mod tests;
