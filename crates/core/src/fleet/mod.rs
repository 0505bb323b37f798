//! One limiter's share of limits that several processes hold together.
//!
//! The store only keeps the books: it lets no lease grow past what is free. This module decides
//! what to ask for, when to ask, when to hand capacity back, and what may start in the meantime.

mod allotment;
mod feature;
mod lane;
mod line;
mod outbox;
mod protocol;

pub use allotment::Usage;
pub use feature::{FleetBox, fleet_box};
pub use protocol::*;

use crate::ids::ScopeKey;
use crate::lane::Lane;
use crate::time::{Instant, Millis};
use allotment::LINGER;
use lane::{POLL, Share};
use line::Line;
use outbox::Outbox;
use std::collections::VecDeque;

/// A limiter hands everything back as it falls idle, because its program may be about to close the
/// client. After this many quick returns in a row it is being called in a loop, and lingers.
const QUICK_RETURNS: u32 = 3;
/// No hold is shared for longer, so that one absurd hint cannot outlast every deployment.
const LONGEST_HOLD: Millis = 86_400_000.0;
/// A replica whose calls wait for the provider asks for news at least this often.
const LISTEN: Millis = 1000.0;
/// How long the note of a call may wait for others to go with it.
const PROMPTLY: Millis = 20.0;

#[derive(Debug, Default)]
pub struct Fleet {
    pub id: u32,
    /// The lowest cap in the fleet, as last heard.
    lowest_cap: u32,
    line: Line,
    pub lanes: [Share; 2],
    holds: Outbox<Hold>,
    /// Each with the time at which it stops being of use.
    notes: Outbox<(Note, Instant)>,
    /// The scopes whose calls are being shared, or may have to be after this step.
    pub troubled: Vec<(ScopeKey, Lane)>,
    /// In this step, how often the calls that wait for them need news.
    listens_every: Option<Millis>,
    /// One of the unsent notes should not wait until a request is due anyway.
    is_urgent: bool,
    /// The last request asked for something, so the store has to be told when that ends.
    is_member: bool,
    /// A call has started since the last request.
    has_started: bool,
    was_idle: bool,
    busy_since: Instant,
    quick_returns: u32,
    /// Its limiter is closed, so no loop will come back for the leases.
    pub is_closed: bool,
    has_warned: bool,
    /// In this step, the store has refused in a way that waiting will not mend.
    is_refused: bool,
    messages: VecDeque<Message>,
}

impl Fleet {
    pub fn new(term: Millis, id: u32) -> Self {
        Self { id, lowest_cap: u32::MAX, line: Line::new(term), ..Self::default() }
    }

    pub fn cap(&self, own: u32) -> u32 {
        own.min(self.lowest_cap)
    }

    /// Charges the start of a call, or says when to try again if no reply has come by then.
    pub fn admit(&mut self, now: Instant, lane: usize, tokens: f64, has_slot: bool) -> Instant {
        let at = self.lanes[lane].admit(now, self.line.opens_at(now), tokens, has_slot);
        self.has_started |= at <= now;
        at
    }

    /// Tells the other replicas of a pause or a stop.
    pub fn share(&mut self, now: Instant, mut hold: Hold) {
        hold.until = hold.until.min(now + LONGEST_HOLD);
        // A wave of refusals is one hold.
        self.holds.push(hold, |last| (last.scope, last.is_quota) == (hold.scope, hold.is_quota));
    }

    pub fn tell(&mut self, now: Instant, note: Note, is_urgent: bool) {
        self.notes.push((note, note.at.max(now) + NOTE_LIFE), |_| false);
        self.is_urgent |= is_urgent;
    }

    pub fn round_trip(&self) -> Millis {
        self.line.latency
    }

    /// As a reply comes: what the others did before this, they have told, and the reply has brought.
    pub fn heard_until(&self) -> Instant {
        self.line.sent_at - (PROMPTLY + self.line.latency)
    }

    /// For this step, in which calls wait that news may let go.
    pub fn listen(&mut self, every: Millis) {
        let every = every.max(POLL / 2.0);
        self.listens_every = Some(every.min(self.listens_every.unwrap_or(LISTEN)));
    }

    pub fn is_listening(&self) -> bool {
        self.listens_every.is_some()
    }

    /// Nothing more starts until the store has heard the new limits.
    pub fn on_configure(&mut self) {
        self.lowest_cap = u32::MAX;
        self.line.distrust();
    }

    pub fn on_grant(&mut self, now: Instant, pool: u32, grant: Grant) {
        self.lanes[pool as usize / RESOURCES % 2].on_grant(now, pool as usize, grant);
    }

    pub fn on_reply(&mut self, now: Instant, lowest_cap: u32) {
        self.line.on_reply(now, self.has_started);
        self.holds.on_reply();
        (self.lowest_cap, self.has_warned) = (lowest_cap, false);
        self.notes.on_reply();
    }

    pub fn on_failure(&mut self, is_final: bool) {
        self.is_refused = is_final;
        self.line.on_failure();
    }

    /// Whether nothing can start, and the store has refused, or been silent for over `max_wait`.
    pub fn is_lost(&self, now: Instant, max_wait: Millis) -> bool {
        !self.line.is_valid(now) && (self.is_refused || self.line.outage(now) > max_wait)
    }

    /// Starts the wait afresh for the calls that come later.
    pub fn on_given_up(&mut self) {
        self.line.hang_up();
    }

    /// Ends a step: sends a request if one is due, and says when the next step is.
    pub fn review(&mut self, now: Instant) -> Instant {
        // Later calls ask for themselves: on Workers they may be of another invocation.
        self.is_refused = false;
        let lingers = self.lingers(now, self.lanes.iter().all(Share::is_idle));
        let mut changes_at = Instant::NEVER;
        for lane in &mut self.lanes {
            changes_at = changes_at.min(lane.review(now, self.line.is_valid(now), lingers));
        }
        if self.line.is_waiting && self.line.retry_at() <= Some(now) {
            self.line.on_failure();
        }
        if !self.has_warned && self.line.outage(now) >= self.line.validity() {
            self.has_warned = true;
            self.messages.push_back(Message::Unreachable);
        }

        let is_active = self.lanes.iter().any(Share::is_active);
        if self.next_request(is_active) <= now {
            self.send(now, is_active);
        }
        let due = changes_at.min(self.next_request(is_active));
        self.listens_every = None;
        due
    }

    /// Has the driver come back at `at`, though the limiter has no call to wait for.
    pub fn wake_when_idle(&mut self, at: Instant, keeps_alive: bool) {
        self.messages.push_back(Message::Wake { at, keeps_alive });
    }

    pub fn poll_message(&mut self) -> Option<Message> {
        self.messages.pop_front()
    }

    fn lingers(&mut self, now: Instant, is_idle: bool) -> bool {
        if std::mem::replace(&mut self.was_idle, is_idle) && !is_idle {
            let is_quick = now < self.busy_since + LINGER;
            self.quick_returns = if is_quick { self.quick_returns.saturating_add(1) } else { 0 };
            self.busy_since = now;
        }
        let is_in_loop = self.quick_returns >= QUICK_RETURNS && !self.is_closed;
        !is_idle || (is_in_loop && now < self.busy_since + LINGER)
    }

    fn next_request(&self, is_active: bool) -> Instant {
        let has_news = self.holds.has_news() || self.notes.has_news();
        let listens = self.is_listening();
        if is_active != self.is_member || (has_news && !is_active && !listens) {
            return Instant::LONG_AGO;
        } else if !is_active && !listens {
            return Instant::NEVER;
        } else if let Some(at) = self.line.retry_at() {
            return at;
        }
        let mut delay = if self.holds.has_news() { 0.0 } else { self.line.validity() / 2.0 };
        let urgent = self.is_urgent.then_some(PROMPTLY);
        delay = urgent.into_iter().chain(self.listens_every).fold(delay, f64::min);
        if self.has_started {
            delay = delay.min(POLL);
        }
        self.line.sent_at
            + self.lanes.iter().fold(delay, |d, lane| d.min(lane.patience(&self.line)))
    }

    fn send(&mut self, now: Instant, is_active: bool) {
        for (index, lane) in (0..).zip(&mut self.lanes) {
            lane.send(now, &self.line, index * RESOURCES as u32, &mut self.messages);
        }
        for &hold in self.holds.send(|hold| hold.until > now) {
            self.messages.push_back(Message::Hold { hold });
        }
        for &(note, until) in self.notes.send(|it| it.1 > now) {
            // The store counts from when the request arrives.
            let note = Note { at: note.at - self.line.latency / 2.0, ..note };
            self.messages.push_back(Message::Note { note, until });
        }
        let (term, validity, outage) =
            (self.line.term, self.line.validity(), self.line.outage(now));
        self.messages.push_back(Message::Send {
            // Clients back off for about as long as they have been cut off.
            grace: term.min(validity + outage),
            is_known: self.is_member && (self.line.is_on_record(now) || outage >= validity),
        });
        if !self.is_member {
            self.line.join();
        }
        self.line.on_send(now);
        (self.is_member, self.has_started, self.is_urgent) = (is_active, false, false);
    }
}
