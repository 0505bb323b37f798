//! The turns that this replica has been given, and how many more to ask for.

use crate::fleet::lane::POLL;
use crate::time::{Instant, Millis, SECOND};
use std::collections::VecDeque;

/// The rate at which calls start is averaged over about this long.
const MEMORY: Millis = SECOND;
/// A waiting call may yet lack a slot. So a replica asks for no more than this many turns and twice
/// what it has been using, and wastes few.
const FEW: f64 = 4.0;
/// Turns are asked for ahead of their calls too, or each call would wait out a whole round trip with
/// its slot idle. It is a few less than are expected, as one that goes unused is lost to the fleet, and
/// more while calls are left without any.
const FORECAST: f64 = 0.75;
const FORECAST_IF_BEHIND: f64 = 2.0;
/// With this many recent calls, a moment without any is more likely a gap than the end.
const BUSY: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    pub number: u32,
    pub at: Instant,
    pub is_test: bool,
}

#[derive(Debug, Default)]
pub struct Hand {
    turns: VecDeque<Turn>,
    /// The calls started of late, each counting for less as it ages.
    recent: f64,
    recent_at: Instant,
    /// What the leader still owes, as far as is known here, and when it was last told.
    owed: u32,
    asked_at: Instant,
    behind_until: Instant,
}

impl Hand {
    pub fn add(&mut self, turn: Turn) {
        self.owed = self.owed.saturating_sub(1);
        self.turns.push_back(turn);
    }

    /// When the next call may start.
    pub fn opens_at(&self) -> Instant {
        self.turns.front().map_or(Instant::NEVER, |turn| turn.at)
    }

    pub fn count(&self) -> usize {
        self.turns.len()
    }

    pub fn has_next(&self) -> bool {
        !self.turns.is_empty()
    }

    pub fn take(&mut self, now: Instant) -> Option<Turn> {
        (self.recent, self.recent_at) = (self.recent(now) + 1.0, now);
        self.turns.pop_front()
    }

    /// Gives up a turn from before `time`, if there is one.
    pub fn discard(&mut self, time: Instant) -> Option<Turn> {
        self.turns.pop_front_if(|turn| turn.at < time)
    }

    /// For when a new leader knows nothing of what was asked.
    pub fn forget_want(&mut self) {
        self.owed = 0;
    }

    /// The turns to ask for, if that is worth saying now.
    /// `cycle` is the time from asking for a turn to using it.
    pub fn want(&mut self, now: Instant, waiting: u32, cycle: Millis) -> Option<u32> {
        let expected = self.recent(now) * cycle / MEMORY;
        if waiting as usize > self.turns.len() {
            self.behind_until = now + cycle;
        }
        let forecast = if now < self.behind_until { FORECAST_IF_BEHIND } else { FORECAST };
        let need = f64::from(waiting).min(FEW + 2.0 * expected) + forecast * expected;
        let want = match self.turns.front() {
            // Something else is holding its calls back.
            Some(turn) if waiting > 0 && turn.at + POLL < now => 0,
            _ => (need as u32).saturating_sub(self.turns.len() as u32),
        };
        let is_urgent = self.owed == 0 && self.turns.is_empty();
        let is_news = want != self.owed && want + self.owed > 0;
        // Said again now and then, in case the leader has missed it.
        let is_old = want > 0 && now >= self.asked_at + SECOND;
        (is_old || (is_news && (is_urgent || now >= self.asked_at + POLL))).then(|| {
            (self.owed, self.asked_at) = (want, now);
            want
        })
    }

    pub fn is_busy(&self, now: Instant) -> bool {
        self.recent(now) >= BUSY
    }

    /// Whether the leader has to be told, if this replica leaves.
    pub fn is_owed(&self) -> bool {
        self.owed > 0
    }

    fn recent(&self, now: Instant) -> f64 {
        // Close to an exponential decay, without `exp`, which differs between backends.
        let age = (now - self.recent_at) / MEMORY;
        self.recent / (1.0 + age + age * age / 2.0)
    }
}
