//! Shows the belief each call in the order of sending.
//!
//! A call need not be answered to count: once it has been out for longer than failures take to
//! come, it has been let in.

mod planning;

use super::belief::{Belief, Call, Limit};
use super::credit::{Credit, PRICE};
use super::log::{Log, Meter};
use super::models::{MODELS, UNEVEN};
use super::peers::{OWN, Peers, SKEW};
use crate::classify::Signal;
use crate::fleet::{FleetBox, Lesson};
use crate::gate::Observation;
use crate::time::{Instant, Millis, SECOND};
use std::collections::VecDeque;

/// A call that has been out this many times as long as failures take is taken to be served.
const OUTLIVES: f64 = 2.0;
/// The slowest of recent failures counts for this much less with each new one.
const FADING: f64 = 0.95;
/// A limit turns a call away before it works on it. Only a 429 can be slower than this, as when an
/// SDK has retried it, and be a limit's.
const SLOWEST_ERROR: Millis = 1.2 * SECOND;
const SLOWEST_REFUSAL: Millis = 30.0 * SECOND;
/// A refusal with less chance than this of being a limit's says nothing of what a bucket has left.
const LEAST_AVOIDABLE: f64 = 0.1;
/// How soon to look again, when only news from other replicas is lacking.
const NEWS: Millis = 100.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    /// The replica that sent it.
    pub from: u32,
    pub at: Instant,
    pub serial: u32,
    /// Its estimated tokens.
    pub size: f32,
    /// The other calls that its replica had in flight.
    pub beside: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Served,
    Failed(Failed),
    /// It was not accepted, for a reason that is already known.
    Explained,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failed {
    pub signal: Signal,
    pub hint: Option<Millis>,
    /// The call itself may well be at fault.
    pub is_suspect: bool,
}

impl Outcome {
    /// `None` if the answer says nothing of the provider.
    pub fn of(seen: &Observation, is_explained: bool) -> Option<Self> {
        let failed = Failed {
            signal: seen.signal,
            hint: seen.wait.filter(|&it| it > 0.0),
            is_suspect: seen.sent.is_suspect,
        };
        match seen.signal {
            Signal::Served => Some(Self::Served),
            _ if is_explained => Some(Self::Explained),
            it => (it.is_trouble() || it == Signal::Refused).then_some(Self::Failed(failed)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Unsettled {
    sent: Sent,
    /// Calls beside it that were answered so soon after that the provider may have been rid of them.
    freed: u32,
    stake: Millis,
    outcome: Option<Outcome>,
}

/// A call that waits: its tokens, the calls that it would be beside, and the unseen ones among those.
type Next = (f32, u32, u32);

#[derive(Debug)]
pub struct Inquiry {
    log: Log,
    unsettled: VecDeque<Unsettled>,
    belief: Belief,
    credit: Credit,
    /// When a call of this size may go beside so many, until anything more is known.
    plan: Option<(Next, Instant)>,
    usual_size: f64,
    /// The least and the most that recent failures have taken to come.
    quickest: Millis,
    slowest: Millis,
    /// What the latest failure took, however slow, until a later call is served.
    latest_failure: Millis,
    /// How much of the pause that a refusal draws is lost, as the provider opens sooner.
    lost_pause: Millis,
    /// The latest refusal's hint, and when that ran out.
    last_hint: (Option<Millis>, Instant),
    /// When the latest call to be answered with a success was sent.
    served_at: Instant,
    pub wall_clock: Millis,
    /// When failures that had yet to be weighed stopped holding every call.
    held_until: Instant,
    /// While a fleet shares its calls.
    pub peers: Option<FleetBox<Peers>>,
}

impl Inquiry {
    /// `log` has the calls before the `recent` ones.
    pub fn new(log: Log, recent: &[Sent], served_at: Instant, wall_clock: Millis) -> Self {
        let sizes: f64 = recent.iter().map(|sent| f64::from(sent.size)).sum();
        let mut inquiry = Self {
            log,
            unsettled: VecDeque::new(),
            belief: Belief::new(recent.first().map_or(served_at, |sent| sent.at), wall_clock),
            credit: Credit::default(),
            plan: None,
            usual_size: (sizes / recent.len().max(1) as f64).max(1.0),
            quickest: SLOWEST_ERROR,
            slowest: 0.0,
            latest_failure: 0.0,
            lost_pause: 0.0,
            last_hint: (None, Instant::LONG_AGO),
            served_at,
            wall_clock,
            held_until: Instant::LONG_AGO,
            peers: None,
        };
        inquiry.log.divide_tokens(inquiry.usual_size);
        recent.iter().for_each(|&sent| inquiry.on_sent(sent));
        inquiry
    }

    pub fn on_sent(&mut self, sent: Sent) {
        if self.peers.as_mut().is_none_or(|peers| peers.on_sent(sent)) {
            self.insert(sent);
        }
    }

    /// A peer's call may be heard of after later ones have been weighed. It is then only counted.
    pub fn insert(&mut self, sent: Sent) {
        self.plan = None;
        if sent.at < self.log.settled_until() {
            return self.log.insert_late(sent.at, self.size(sent.size));
        }
        let index = self.unsettled.partition_point(|it| it.sent.at <= sent.at);
        self.log.insert(index, sent.at, self.size(sent.size));
        self.credit.rest(sent.at);
        let stake = self.credit.stake();
        self.unsettled.insert(index, Unsettled { sent, freed: 0, stake, outcome: None });
    }

    pub fn on_answer(&mut self, now: Instant, sent: Sent, outcome: Outcome) {
        match outcome {
            Outcome::Served => self.on_served(now, sent),
            Outcome::Failed(failed) => self.time_failure(sent, now - sent.at, failed.signal),
            Outcome::Explained => {}
        }
        let is_awaited = |it: &Unsettled| {
            (it.sent.from, it.sent.serial) == (sent.from, sent.serial) && it.outcome.is_none()
        };
        match (self.unsettled.iter().position(is_awaited), outcome) {
            (Some(index), _) => self.resolve(index, outcome),
            (None, Outcome::Failed(failed)) => self.on_late_failure(now, sent, failed),
            (None, _) => {}
        }
        self.settle(now);
    }

    /// The limit that is believed in.
    pub fn limit(&self) -> Option<Limit> {
        let limit = self.belief.limit()?;
        let unit = if limit.meter == Meter::Tokens { self.usual_size } else { 1.0 };
        Some(Limit { amount: limit.amount * unit, ..limit })
    }

    /// A peer is waiting, which is all that a newcomer knows of the calls before.
    pub fn on_peer_waiting(&mut self) {
        self.log.begin_empty();
    }

    pub fn on_news(&mut self, heard_until: Instant) {
        if let Some(peers) = &mut self.peers {
            peers.on_news(heard_until, self.unsettled.front().map_or(heard_until, |it| it.sent.at));
        }
    }

    /// The limit, if its period is likelier than all the others together.
    pub fn lesson(&self) -> Option<Lesson> {
        let limit = self.belief.limit().filter(|it| self.belief.chance_of(it.period) > 0.5)?;
        let (model, Limit { amount, period, .. }) = (self.belief.best()?, limit);
        let (period, usual_size) = (period.unwrap_or(0.0), self.usual_size);
        Some(Lesson { model: model as u32, period, amount, usual_size })
    }

    /// Starts from another's limit, unless it has evidence of its own. Returns that limit.
    pub fn on_lesson(
        &mut self,
        now: Instant,
        Lesson { model, period, amount, usual_size }: Lesson,
    ) -> Option<Limit> {
        let found =
            MODELS.get(model as usize).filter(|it| it.shape.period().unwrap_or(0.0) == period)?;
        let unit = if found.meter == Meter::Tokens { usual_size } else { 1.0 };
        if self.log.settled_until() == Instant::LONG_AGO {
            self.log.divide_tokens(usual_size / self.usual_size);
            (self.usual_size, self.plan) = (usual_size, None);
            self.belief = Belief::new(now, self.wall_clock).presuming(model as usize, amount);
            self.credit.charge(PRICE, 0.0);
        }
        Some(Limit { amount: amount * unit, meter: found.meter, period: found.shape.period() })
    }

    pub fn set_clock(&mut self, wall_clock: Millis) {
        self.wall_clock = wall_clock;
        self.belief.set_clock(wall_clock);
    }

    pub fn is_risky(&self) -> bool {
        self.credit.is_risky()
    }

    pub fn on_ceiling(&mut self, gap: Millis) {
        self.belief.on_ceiling(SECOND / gap);
    }

    pub fn noise(&self) -> f32 {
        self.belief.noise()
    }

    fn size(&self, tokens: f32) -> f64 {
        f64::from(tokens).max(1.0) / self.usual_size
    }

    fn on_served(&mut self, now: Instant, sent: Sent) {
        self.served_at = self.served_at.max(sent.at);
        if !self.belief.began_failing_after(sent.at) {
            self.latest_failure = 0.0;
        }
        let round_trip = self.quickest;
        for later in self.unsettled.iter_mut().rev().take_while(|it| now < it.sent.at + round_trip)
        {
            later.freed += u32::from(later.sent.from == sent.from);
        }
    }

    fn time_failure(&mut self, sent: Sent, latency: Millis, signal: Signal) {
        if latency < if signal == Signal::Refused { SLOWEST_REFUSAL } else { SLOWEST_ERROR } {
            self.slowest = latency.max(FADING * self.slowest);
            self.quickest = latency.min(self.quickest / FADING);
        }
        if sent.at >= self.served_at {
            self.latest_failure = latency.min(SLOWEST_REFUSAL);
        }
    }

    fn resolve(&mut self, index: usize, outcome: Outcome) {
        self.unsettled[index].outcome = Some(outcome);
        if outcome != Outcome::Served {
            self.plan = None;
            let Sent { from, size, .. } = self.unsettled[index].sent;
            self.log.strike_out(index, self.size(size));
            for later in self.unsettled.range_mut(index + 1..).filter(|it| it.sent.from == from) {
                later.sent.beside = later.sent.beside.saturating_sub(1);
            }
        }
    }

    /// The call was taken to be served. It is too late to say what load it met.
    fn on_late_failure(&mut self, now: Instant, sent: Sent, failed: Failed) {
        self.plan = None;
        if failed.signal == Signal::Refused {
            self.log.strike_out_late(sent.at, self.size(sent.size));
        }
        if sent.at >= self.served_at {
            let call = Call { at: now, ..Call::default() };
            self.belief.on_failed(&self.log, &call, Signal::TimedOut, failed.is_suspect);
        }
    }

    /// When a call can be weighed, as it has been answered or has been out for long enough.
    fn known_at(&self, Unsettled { sent, outcome, .. }: &Unsettled) -> Instant {
        match outcome {
            Some(_) => sent.at,
            None if sent.at <= self.served_at => sent.at + OUTLIVES * self.slowest + UNEVEN,
            None => sent.at + OUTLIVES * self.slowest.max(self.latest_failure) + UNEVEN,
        }
    }

    /// Weighs every call whose turn has come, and says when the next one's will.
    fn settle(&mut self, now: Instant) -> Instant {
        let mut refused_at = None;
        let due = loop {
            let Some(&first) = self.unsettled.front() else { break Instant::NEVER };
            // A call may have been turned away for the sake of later ones that overtook it.
            let reach = if first.is_failed() { first.sent.at + UNEVEN } else { Instant::LONG_AGO };
            let rivals = self.unsettled.iter().skip(1).take_while(|it| it.sent.at < reach);
            let (count, due) = rivals.fold((0, self.known_at(&first)), |(count, due), rival| {
                (count + 1, due.max(self.known_at(rival)))
            });
            if due > now {
                break due;
            } else if self
                .peers
                .as_ref()
                .is_some_and(|it| it.lacks_news(now, first.sent.at.max(reach)))
            {
                break now + NEWS;
            }
            if refused_at.take_if(|at| first.sent.at >= *at + UNEVEN).is_some() {
                self.log.mark_empty();
            }
            if self.weigh(first, count) {
                refused_at = Some(first.sent.at);
            }
            self.unsettled.pop_front();
            self.log.settle();
        };
        if refused_at.is_some() {
            self.log.mark_empty();
        }
        due
    }

    /// Says whether the provider had no room for the call.
    fn weigh(
        &mut self,
        Unsettled { sent, freed, stake, outcome }: Unsettled,
        rivals: usize,
    ) -> bool {
        self.plan = None;
        self.credit.refund(stake);
        let others = self.peers.as_ref().map_or((0, 0), |peers| peers.beside(&sent));
        let beside = (sent.beside.saturating_sub(freed) + others.0, sent.beside + others.1);
        let call = Call { at: sent.at, size: self.size(sent.size), beside, ..Call::default() };
        let Failed { signal, hint, is_suspect } = match outcome.unwrap_or(Outcome::Served) {
            Outcome::Failed(failed) => failed,
            Outcome::Explained => return false,
            Outcome::Served => {
                self.belief.on_served(&self.log, &call);
                return false;
            }
        };
        let call = Call { after: (0, rivals + 1), ..call };
        let avoidable = self.belief.on_failed(&self.log, &call, signal, is_suspect);
        if let Some(hint) = hint {
            // Peers go on sending until they hear of a refusal, and its hint knew nothing of those calls.
            let known = if self.peers.is_some() {
                self.log.unsettled_by(sent.at + SKEW)
            } else {
                rivals + 1
            };
            self.belief.on_hint(&self.log, &Call { after: (0, known), ..call }, hint);
        }
        self.pay_for(sent, signal, hint, avoidable);
        // Heavy noise may be a bucket that was misjudged, which has to be given a fresh start.
        let is_stray = avoidable.max(self.belief.noise().into()) < LEAST_AVOIDABLE;
        matches!(signal, Signal::Refused | Signal::Overloaded) && !is_stray
    }
}

impl Unsettled {
    fn is_failed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Failed(_)))
    }
}
