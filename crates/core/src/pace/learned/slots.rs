//! A limit on the calls in flight, whatever their rate.

use super::episode::Episode;
use super::steady::CRUISE_PER_LOSS;
use crate::pace::history::{History, Place};
use crate::time::{Instant, Millis, SECOND};

/// Each confirmation makes the wait for the next test this many times longer, up to this many
/// rounds. A round is one call for each slot.
const TRUST: f64 = 3.0;
const MOST_ROUNDS: f64 = 27.0;
/// While testing, one slot is added for this many calls.
const CALLS_PER_SLOT: f64 = 3.0;
/// With this many times more slots, and no refusal, the limit is gone.
const GONE: u32 = 4;
/// The calls in flight may be streams that never end, so after this long one more is tried.
const LONGEST_FULL: Millis = 5.0 * SECOND;
/// Hard on the heels of another call, an extra one could be refused for its rate. So it leaves this
/// share of the usual gap.
const SPACING: f64 = 0.825;
/// Counts of calls in flight that differ by no more than one in this many are the same.
const SAME_COUNT: u32 = 16;
/// Under so small a cap, a limit just below it cannot be told from one that is only at it.
const SMALL_CAP: u32 = 8;

/// Holds the count that was in flight at the last refusal, then adds slots until the next.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub limit: u32,
    /// Rounds of the slots to send before adding more, and calls sent.
    rounds: f64,
    sent: f64,
    test_from: Instant,
}

/// The evidence for such a limit: it refuses at the same count each time, and never serves more.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// The most calls that were served at once ahead of each of the latest episodes.
    served: [u32; 6],
    /// The calls in flight at the last episode, if that was as many as had been served.
    pub full_at: Option<u32>,
    /// Episodes in a row at that count. It takes one more for each time that it has been wrong.
    repeats: u32,
    mistakes: u32,
    hint: Option<Millis>,
}

impl Counts {
    /// Takes note of the calls from `from` up to the episode.
    pub fn note_served(&mut self, history: &History, from: Place, episode: &Episode) {
        let calls = history.between(from, history.place_of(episode.first.serial));
        self.served.rotate_right(1);
        self.served[0] = calls.map(|(_, call)| u32::from(call.beside) + 1).max().unwrap_or(0);
    }

    /// Whether the episode came at the count that is `believed`, or at that of the last. Drops a
    /// belief that it contradicts.
    pub fn add(
        &mut self,
        history: &History,
        episode: &Episode,
        believed: &mut Option<Slots>,
        is_possible: bool,
    ) -> bool {
        let busy = episode.first.beside;
        // Refused calls count as in flight until they are heard of.
        let unheard = if episode.refusals < busy { episode.refusals.min(busy / 6) } else { 0 };
        let slack = (busy / SAME_COUNT).max(unheard).max(1);
        // Calls that fill the cap are refused at the same count whatever the reason.
        let is_telling = busy + busy / SAME_COUNT + 2 < history.cap || history.cap <= SMALL_CAP;
        let is_full = busy > 0 && is_telling && self.served.iter().all(|&it| it <= busy + slack);
        let known = believed.map(|slots| slots.limit).or(self.full_at);
        // A limit in flight cannot know when a call will end, so its hint is a second or always the same.
        let is_blind = std::mem::replace(&mut self.hint, episode.hint) == episode.hint
            || [0.0, SECOND].contains(&episode.longest_hint);
        let is_same = is_full
            && is_blind
            && is_possible
            && known.is_some_and(|it| it.abs_diff(busy) <= slack.min(busy / 3));
        self.repeats = if is_same { self.repeats + 1 } else { 0 };
        self.full_at = Some(busy).filter(|_| is_full);
        let is_wrong = |slots: &mut Slots| !slots.is_confirmed() || busy > slots.limit || busy == 0;
        self.mistakes += u32::from(!is_same && believed.take_if(is_wrong).is_some());
        is_same && (believed.is_some() || self.repeats > self.mistakes)
    }
}

impl Slots {
    pub fn new(episode: &Episode, old: Option<Self>) -> Self {
        let trust = |old: Self| if old.is_testing() { TRUST } else { 1.0 } * old.rounds;
        let rounds = old.map_or(1.0, trust).min(MOST_ROUNDS);
        // A new belief is tested sooner, whatever a test costs.
        let loss = episode.length() / if old.is_some() { 1.0 } else { TRUST * TRUST };
        let test_from = episode.paused_until + CRUISE_PER_LOSS * loss;
        Self { limit: episode.first.beside, rounds, sent: 0.0, test_from }
    }

    /// False once the limit is gone.
    pub fn on_start(&mut self, history: &History, now: Instant) -> bool {
        if history.in_flight >= self.limit + self.extra() {
            (self.sent, self.test_from) = (self.sent.max(self.cruise()) + CALLS_PER_SLOT, now);
        } else if self.sent < self.cruise() || now >= self.test_from {
            self.sent += 1.0;
        }
        self.extra() < GONE * (self.limit + GONE)
    }

    pub fn is_confirmed(&self) -> bool {
        self.rounds > 1.0
    }

    pub fn is_testing(&self) -> bool {
        self.extra() > 0
    }

    pub fn opens_at(&self, history: &History) -> Instant {
        let last = history.last_sent();
        if history.in_flight < self.limit {
            Instant::LONG_AGO
        } else if history.in_flight >= self.limit + self.extra() {
            (last + LONGEST_FULL * self.rounds).max(self.test_from)
        } else {
            let calls = Place::from(self.limit) + 1;
            let first = history.time(history.end().saturating_sub(calls + 1).max(history.start()));
            last + (SPACING * (last - first) / calls as f64).min(LONGEST_FULL)
        }
    }

    fn cruise(&self) -> f64 {
        self.rounds * (f64::from(self.limit) + CALLS_PER_SLOT)
    }

    fn extra(&self) -> u32 {
        ((self.sent - self.cruise()) / CALLS_PER_SLOT).ceil() as u32
    }
}
