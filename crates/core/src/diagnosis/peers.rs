//! What the other replicas are known to have sent, and may have sent since. News takes time, so
//! all go by one order of precedence, and each leaves room for those that are ahead of it.

use super::inquiry::Sent;
use crate::attempt::precedes;
use crate::gate::Wait;
use crate::time::{Instant, MINUTE, Millis, SECOND};
use std::collections::VecDeque;

/// Stands for this replica, where the others have their ids.
pub const OWN: u32 = 0;
/// How long the others take to hear of something and to answer it.
const GATHERING: Millis = 250.0;
/// A replica repeats its status this often, and less often for each peer, to keep the load level.
const STATUS_EVERY: Millis = SECOND;
const STATUS_PER_PEER: Millis = 50.0;
/// Handing over a place among the calls in flight takes time. So for a turn, a replica may put its
/// next call in the place of one that has only just been answered.
const TURN: Millis = SECOND;
const JUST_NOW: Millis = 10.0;
/// A replica that waits for a place asks for news less often by this for each that is ahead of it.
const NEWS_PER_RANK: Millis = 25.0;
/// How far out the time of another replica's call may be.
pub const SKEW: Millis = 3.0;
/// A call that is out for longer may be that of a replica that has died.
const LONGEST_FLIGHT: Millis = 2.0 * MINUTE;

#[derive(Debug)]
struct Peer {
    id: u32,
    /// Its latest call.
    sent_at: Instant,
    serial: Option<u32>,
    waits_until: Instant,
    heard_at: Instant,
}

#[derive(Debug, Default)]
pub struct Peers {
    id: u32,
    others: Vec<Peer>,
    /// Every replica's calls that may still matter, each with the time of its answer.
    flights: VecDeque<(Sent, Instant)>,
    /// When the others will have told of their recent calls. Every call before `heard_until` is known.
    pub gathered_at: Instant,
    pub heard_until: Instant,
    /// This replica's calls since then, and the last before.
    unheard: VecDeque<Instant>,
    sent_at: Instant,
    /// The places that its answers have left, when they left the last, and the end of its turn.
    places: u32,
    left_at: Instant,
    turn_until: Instant,
}

impl Peers {
    pub fn new(now: Instant, id: u32, sent_at: Instant) -> Self {
        let heard_until = Instant::LONG_AGO;
        Self { id, sent_at, gathered_at: now + GATHERING, heard_until, ..Self::default() }
    }

    pub fn is_alone(&self) -> bool {
        self.others.is_empty()
    }

    pub fn status_every(&self) -> Millis {
        STATUS_EVERY + STATUS_PER_PEER * self.others.len() as f64
    }

    /// A place in flight can come free at any time, which matters most to those first in line.
    pub fn needs_news_every(&self, now: Instant, wait: Wait) -> Millis {
        match wait.is_for_call {
            _ if self.is_alone() => GATHERING.max((wait.until - now) / 2.0),
            true => NEWS_PER_RANK * f64::from(self.unseen(now) + 1),
            false => (wait.until - now) / 2.0,
        }
    }

    /// Whether any call that was sent by `time` may still be heard of.
    pub fn lacks_news(&self, now: Instant, time: Instant) -> bool {
        now < self.gathered_at || (time > self.heard_until && !self.is_alone())
    }

    /// The calls before `settled` have been weighed.
    pub fn on_news(&mut self, heard_until: Instant, settled: Instant) {
        self.heard_until = heard_until;
        while let Some(at) = self.unheard.pop_front_if(|at| *at <= heard_until) {
            self.sent_at = at;
        }
        let past = settled.min(heard_until - JUST_NOW);
        self.flights.retain(|&(sent, end)| past < end.min(sent.at + LONGEST_FLIGHT));
        let silent = heard_until - 4.0 * self.status_every();
        let is_out = |id| self.flights.iter().any(|it| it.0.from == id);
        self.others.retain(|peer| peer.heard_at > silent || is_out(peer.id));
    }

    pub fn on_status(&mut self, at: Instant, from: u32, is_waiting: bool) {
        let life = if is_waiting { 1.5 * self.status_every() } else { 0.0 };
        self.peer(at, from).waits_until = at + life;
    }

    /// False if it is known already, as notes are sent again when a reply is lost.
    pub fn on_sent(&mut self, sent: Sent) -> bool {
        if sent.from == OWN {
            self.unheard.push_back(sent.at);
            match self.has_place(sent.at) {
                true => self.places -= 1,
                false => self.turn_until = sent.at + TURN,
            }
        } else {
            let peer = self.peer(sent.at, sent.from);
            if peer.serial.is_some_and(|latest| !precedes(latest, sent.serial)) {
                return false;
            }
            (peer.sent_at, peer.serial) = (sent.at, Some(sent.serial));
        }
        self.flights.push_back((sent, Instant::NEVER));
        true
    }

    /// Returns the call, unless it was answered before. One that `failed` held no place.
    pub fn on_answer(&mut self, at: Instant, from: u32, serial: u32, failed: bool) -> Option<Sent> {
        if from == OWN && !failed {
            self.places = if at < self.left_at + JUST_NOW { self.places + 1 } else { 1 };
            self.left_at = at;
        }
        let mut open = self.flights.iter_mut().filter(|it| it.1 == Instant::NEVER);
        let (sent, end) = open.find(|(it, _)| (it.from, it.serial) == (from, serial))?;
        *end = if failed { sent.at } else { at };
        Some(*sent)
    }

    /// The fewest and the most calls of other replicas that `sent` may have found in flight.
    pub fn beside(&self, sent: &Sent) -> (u32, u32) {
        let out = |at| self.out_at(at, |from| from != sent.from);
        (out(sent.at).min(out(sent.at + SKEW)), out(sent.at))
    }

    /// The others' calls that the next may find in flight, beside its `own`. Free places go to
    /// those who have the fewest, and among those who have none, to the one that has waited longest.
    pub fn in_flight(&self, now: Instant, own: u32) -> u32 {
        let latest = self.unheard.back().map_or(self.sent_at, |&at| at);
        let count = |peer: &Peer| {
            let out = |at| self.out_at(at, |from| from == peer.id);
            if self.has_place(now) {
                return out(self.heard_until);
            }
            let is_first = if own == 0 { self.is_behind(peer, latest) } else { peer.id < self.id };
            let owed = if now < peer.waits_until { own + u32::from(is_first) } else { 0 };
            [self.heard_until - JUST_NOW, self.heard_until, now]
                .map(out)
                .into_iter()
                .fold(owed, u32::max)
        };
        self.others.iter().map(count).sum()
    }

    /// The calls that go before this replica's next. Each busy peer is taken to have matched ours
    /// call for call, so turns go round, and the one that has waited longest is first.
    pub fn unseen(&self, now: Instant) -> u32 {
        let matched = |peer: &Peer| {
            let is_ahead = now < peer.waits_until && self.is_behind(peer, self.sent_at);
            let passed = self.unheard.partition_point(|&at| at <= peer.sent_at);
            (self.unheard.len() - passed) as u32 + u32::from(is_ahead)
        };
        let is_busy = |peer: &&Peer| now < peer.waits_until.max(peer.heard_at + GATHERING);
        self.others.iter().filter(is_busy).map(matched).sum()
    }

    fn is_behind(&self, peer: &Peer, sent_at: Instant) -> bool {
        (peer.sent_at, peer.id) < (sent_at, self.id)
    }

    fn out_at(&self, at: Instant, is_of: impl Fn(u32) -> bool) -> u32 {
        let is_out =
            |(sent, end): &&(Sent, Instant)| is_of(sent.from) && (sent.at..*end).contains(&at);
        self.flights.iter().filter(is_out).count() as u32
    }

    fn has_place(&self, now: Instant) -> bool {
        self.places > 0 && now < self.turn_until.min(self.left_at + JUST_NOW)
    }

    fn peer(&mut self, at: Instant, id: u32) -> &mut Peer {
        let index = self.others.iter().position(|peer| peer.id == id).unwrap_or_else(|| {
            let past = Instant::LONG_AGO;
            self.others.push(Peer {
                id,
                sent_at: past,
                serial: None,
                waits_until: past,
                heard_at: at,
            });
            self.others.len() - 1
        });
        let peer = &mut self.others[index];
        peer.heard_at = peer.heard_at.max(at);
        peer
    }
}
