//! What is wrong with a scope's provider, if anything, and so when its next call may go.
//! `docs/diagnosis.md` tells it as a whole.
//!
//! A healthy scope only records its calls. The first failure opens an [`Inquiry`].

mod belief;
mod credit;
mod inquiry;
mod log;
mod models;
mod odds;
mod outage;
mod peers;
mod prediction;
mod published;
mod queue;
mod sharing;
mod spell;

use crate::attempt::{Cost, Ticket};
use crate::classify::{Signal, Unit};
use crate::fleet::FleetBox;
use crate::gate::{Admission, Candidate, Gate, Observation, Reaction, Used, View, within_max_wait};
use crate::pace::{Pace, Source};
use crate::protocol::{FailureCode, Lane, Obstacle};
use crate::time::{Instant, MINUTE, Millis, SECOND};
use belief::Limit;
use inquiry::{Inquiry, Outcome, Sent};
use log::{Log, Meter};
use outage::Outage;
use peers::OWN;
use published::{Budgets, Call, RECENT};
use queue::Latency;
use sharing::Sharing;

/// What a refusal is owed if it names no wait.
const LEAST_PAUSE: Millis = 51.0;
/// Refusals may count against a limit, so whatever is believed, a run of them pauses for this share
/// of its age.
const PAUSE_SHARE: f64 = 0.04;
/// A provider that serves less than this share of calls gets fewer at once, in proportion, so that
/// retries do not add to its load. The second is for one that says it has too much to do.
const ENOUGH_SERVED: [f64; 2] = [0.6, 0.9];
/// The calls in flight may be waiting for the one that is held, so it goes after this long.
const LONGEST_STRAIN: Millis = 5.0 * SECOND;
/// A call that has failed so often waits for more room with each try, so that only a bad one goes on
/// failing.
const MANY_TRIES: u32 = 4;
/// An inquiry is closed after so long, or so many calls, with nothing to explain or to hold back.
const CALM_TIME: Millis = 3.0 * MINUTE;
const CALM_CALLS: u32 = 1000;

#[derive(Debug, Default)]
pub struct Diagnosis {
    budgets: Budgets,
    /// The calls that have dropped out of the budgets' history, until an inquiry needs them.
    older: Log,
    inquiry: Option<Box<Inquiry>>,
    outage: Option<Outage>,
    queue: Latency,
    sharing: Option<FleetBox<Sharing>>,
    /// When the latest call to be served was sent, and the latest of all.
    served_at: Instant,
    sent_at: Instant,
    paused_until: Instant,
    /// When a call last failed or was held back, and the calls since.
    troubled_at: Instant,
    calm_calls: u32,
    source: Source,
    /// The latest failure was a 429 or a 503.
    is_overloaded: bool,
    test_at: Instant,
}

impl Diagnosis {
    pub fn tokens(&self, cost: Cost) -> f64 {
        self.budgets.tokens(cost)
    }

    /// The limits that have been found.
    pub fn pace(&self) -> Pace {
        let mut pace = Pace::default();
        self.tighten(Lane::Task, &mut pace);
        pace
    }

    /// The unit in which `configured` is clearly more than the headers allow, and what they do.
    pub fn overruled(&self, configured: &Pace) -> Option<(Unit, f64)> {
        self.budgets.overruled(configured)
    }

    /// When the provider is next tested, while it is down.
    pub fn next_test(&self, now: Instant) -> Option<Instant> {
        self.outage
            .filter(|it| self.is_down(now) && it.signal != Signal::Refused)
            .map(|_| self.test_at)
    }

    /// Whether a retry that has just been admitted tests a limit.
    #[inline]
    pub fn tests_limit(&self, tries: u32) -> bool {
        (1..MANY_TRIES).contains(&tries)
            && self.inquiry.as_ref().is_some_and(|it| it.is_risky() && it.limit().is_some())
    }

    fn limit(&self) -> Option<Limit> {
        self.inquiry.as_ref()?.limit()
    }

    fn is_down(&self, now: Instant) -> bool {
        self.outage.is_some_and(|outage| outage.is_widespread() && !outage.is_stale(now))
    }

    /// Whether enough calls are in flight for a provider that fails so many, whatever the pace.
    fn is_strained(&self, view: &View) -> bool {
        let served = 1.0 - self.inquiry.as_ref().map_or(0.0, |it| f64::from(it.noise()));
        let enough = ENOUGH_SERVED[usize::from(self.is_overloaded)];
        served < enough && f64::from(view.in_flight) >= f64::from(view.cap) * served / enough
    }

    fn is_calm(&self, now: Instant) -> bool {
        let quiet_since = self.troubled_at.max(self.paused_until);
        self.calm_calls >= CALM_CALLS || now > quiet_since + CALM_TIME
    }

    #[inline]
    fn close_if_calm(&mut self, now: Instant) {
        if self.inquiry.is_some() && self.is_calm(now) {
            self.inquiry = None;
        }
    }

    fn open_inquiry(&mut self, in_flight: u32, wall_clock: Millis) {
        let sent =
            |Call { at, serial, size, beside, .. }| Sent { at, serial, size, beside, from: OWN };
        let all: Vec<Sent> = self.budgets.recent().map(sent).collect();
        // Weighing a call takes time, and old ones would change little.
        let (old, recent) = all.split_at(all.len().saturating_sub(RECENT + in_flight as usize));
        let mut log = std::mem::take(&mut self.older);
        old.iter().for_each(|call| log.push_settled(call.at, f64::from(call.size).max(1.0)));
        self.inquiry = Some(Inquiry::new(log, recent, self.served_at, wall_clock).into());
    }

    /// When the inquiry lets a call go, if it has to wait until `from` anyway.
    fn opens_at(&mut self, view: &View, from: Instant, size: f32, tries: u32) -> Instant {
        let spare = if self.outage.is_none() { (tries + 1).saturating_sub(MANY_TRIES) } else { 0 };
        let Some(inquiry) = &mut self.inquiry else { return from };
        let mut at = inquiry.opens_at(view.now, from, size, view.in_flight, spare);
        if let Some(deadline) = self.outage.map(|outage| outage.deadline(view.max_wait)) {
            at = if self.sent_at < deadline { at.min(deadline).max(from) } else { at };
        }
        self.test_at = at;
        if at > view.now {
            (self.troubled_at, self.calm_calls) = (at, 0);
        }
        at
    }

    #[inline]
    fn on_served(&mut self, sent_at: Instant) {
        self.served_at = self.served_at.max(sent_at);
        self.outage.take_if(|outage| outage.is_ended_by(sent_at));
    }

    fn on_failed(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        let (now, sent, signal) = (view.now, &seen.sent, seen.signal);
        (self.troubled_at, self.calm_calls) = (now, 0);
        self.source = if signal == Signal::Refused { Source::Refusals } else { Source::Overload };
        self.is_overloaded = matches!(signal, Signal::Refused | Signal::Overloaded);
        let age = self.outage.filter(|it| !it.is_stale(now)).map_or(0.0, |it| it.age(now));
        let pause = now + seen.wait.unwrap_or(0.0).max(LEAST_PAUSE).max(PAUSE_SHARE * age);
        if signal == Signal::Refused {
            self.paused_until = self.paused_until.max(pause);
        }
        let was_down = self.is_down(now);
        if sent.sent_at >= self.served_at {
            let failing_from = if signal == Signal::TimedOut { sent.sent_at } else { now };
            self.outage.take_if(|outage| outage.is_stale(failing_from));
            let outage = self.outage.get_or_insert(Outage::new(now, sent, signal));
            match outage.on_failed(now, seen, view.max_wait) {
                Some(FailureCode::WaitTooLong) => {
                    self.outage = None;
                    return Some(Reaction::Stop(FailureCode::WaitTooLong.into()));
                }
                // A later call may have a fresh token.
                Some(FailureCode::Unauthorized) if sent.sent_at < self.sent_at => {}
                Some(code) => return Some(Reaction::Stop(code.into())),
                None => {}
            }
        }
        if signal == Signal::Refused {
            return Some(Reaction::PauseUntil(pause));
        }
        let is_news = self.is_down(now) && (!was_down || sent.sent_at >= self.sent_at);
        is_news.then(|| {
            let test_at = self.opens_at(view, now, sent.size, 0);
            Reaction::Down { test_at }
        })
    }
}

impl Gate for Diagnosis {
    #[inline]
    fn admit(&mut self, view: &View, next: &Candidate) -> Admission {
        self.close_if_calm(view.now);
        let queue = self.queue.admit(view, next);
        if self.inquiry.is_none() && self.budgets.is_free() {
            return queue;
        }
        let stated = self.budgets.in_view(view).admits_at(view.now, next, view.max_wait);
        let admission = within_max_wait(stated, view, Obstacle::Pace).and(queue);
        if admission != Admission::Start {
            return admission;
        }
        if self.is_strained(view) && view.now < self.sent_at + LONGEST_STRAIN {
            return Admission::after_a_call(Obstacle::Pace, self.sent_at + LONGEST_STRAIN);
        }
        let at = self.opens_at(view, self.paused_until, next.size, next.tries);
        if at <= view.now {
            return Admission::Start;
        }
        let reason = match self.outage.filter(|_| self.is_down(view.now)) {
            Some(outage) if outage.signal == Signal::Refused => Obstacle::Throttled,
            Some(_) => Obstacle::Outage,
            None if self.limit().is_some_and(|limit| limit.period.is_none()) => {
                return Admission::after_a_call(Obstacle::Pace, at);
            }
            None => Obstacle::Pace,
        };
        Admission::at(at, view, reason)
    }

    #[inline]
    fn is_transparent(&self, now: Instant) -> bool {
        (self.inquiry.is_none() || self.is_calm(now))
            && self.budgets.is_free()
            && self.queue.is_transparent(now)
    }

    #[inline]
    fn on_start(&mut self, view: &View, sent: &Ticket) {
        self.sent_at = view.now;
        self.queue.on_start(view, sent);
        self.share_start(sent);
        let dropped = self.budgets.in_view(view).count_start(sent);
        self.close_if_calm(view.now);
        if let Some(inquiry) = &mut self.inquiry {
            self.calm_calls += 1;
            inquiry.on_sent(sent.into());
        } else if let Some(call) = dropped {
            self.older.push_settled(call.at, f64::from(call.size).max(1.0));
        }
    }

    #[inline]
    fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        let (now, signal) = (view.now, seen.signal);
        self.queue.on_answer(view, seen);
        let is_failure = signal.is_trouble() || signal == Signal::Refused;
        if is_failure && self.inquiry.is_none() {
            self.open_inquiry(view.in_flight, seen.wall_clock);
            if let Some(inquiry) = self.inquiry.as_mut().filter(|_| view.ceiling_gap > 0.0) {
                inquiry.on_ceiling(view.ceiling_gap);
            }
        }
        let is_explained = self.budgets.in_view(view).count_answer(now, seen);
        self.share_answer(now, seen, is_explained);
        if let Some(inquiry) = &mut self.inquiry
            && let Some(outcome) = Outcome::of(seen, is_explained)
        {
            // A timeout comes without the time of day.
            if seen.wall_clock != 0.0 {
                inquiry.set_clock(seen.wall_clock);
            }
            inquiry.on_answer(now, (&seen.sent).into(), outcome);
        }
        if signal == Signal::Served {
            self.on_served(seen.sent.sent_at);
        }
        if is_failure { self.on_failed(view, seen) } else { None }
    }

    fn on_body_ended(&mut self, view: &View, sent: &Ticket) {
        self.queue.on_body_ended(view, sent);
    }

    fn on_usage(&mut self, _: &View, _: &Ticket, used: &Used) {
        self.budgets.calibrate(used);
    }

    fn tighten(&self, lane: Lane, pace: &mut Pace) {
        self.queue.tighten(lane, pace);
        *pace = self.budgets.report(*pace);
        let Some(Limit { amount, meter, period }) = self.limit() else { return };
        let unit = match (period, meter) {
            (None, _) => Unit::InFlight,
            (_, Meter::Tokens) => Unit::Tokens,
            _ => Unit::Requests,
        };
        pace.limit(unit, Some(amount), period.unwrap_or(1.0), self.source);
    }
}

impl From<&Ticket> for Sent {
    fn from(&Ticket { sent_at: at, serial, size, beside, .. }: &Ticket) -> Self {
        Self { from: OWN, at, serial, size, beside }
    }
}
