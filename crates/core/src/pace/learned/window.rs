//! A quota in a long window. Each call goes one period after the call a quota before it, which is
//! safe whether the window is fixed or sliding. So calls go in cycles, each timed like the last.
//!
//! Now and then an *audit*, which is a window's test, lets calls go past the quota. If they get in, the window is dropped.

use super::episode::{Episode, JITTER};
use crate::pace::history::{History, Place};
use crate::time::{Instant, Millis};

/// The period is narrowed until it is known to within this share.
const PRECISION: f64 = 0.01;
/// A period may turn out to be this many times the first that worked, and still be the same window.
const STRETCH: f64 = 1.2;
/// Each audit that is survived makes the wait for the next this many times longer, up to so many
/// cycles.
const TRUST: Place = 4;
const LONGEST_CRUISE: Place = 16;
/// Counts that differ by no more than one in this many are the same quota.
const SAME_QUOTA: Place = 8;
/// An audit has refuted the quota once it is passed by this many more calls than that.
const OVERRUN: Place = 2;
/// The first calls of a cycle, which show that the provider has opened.
const LEADERS: Place = 4;
/// The share of the quota that has to be left for there to be room to spare.
const LAST_MARGIN: f64 = 0.125;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub quota: Place,
    /// Audits that it has survived. Until the first, it is only a suspicion.
    pub audits: u32,
    /// A period that has been refused, one that has worked, and the longest that it could be.
    too_short: Millis,
    enough: Millis,
    longest: Millis,
    /// Cycles are counted from here.
    origin: Place,
    /// Where the next audit begins, and the calls that it has sent before their time.
    audit_at: Place,
    early: Place,
    /// Refusals have been seen to use up the quota.
    counts_refusals: bool,
    /// When the latest episode's last refused call was sent, and how many it refused.
    refusals: (Instant, Place),
}

impl Window {
    /// The window that the last burst of calls would have filled, given the one believed so far.
    pub fn fit(history: &History, episode: &Episode, old: Option<Self>) -> Option<Self> {
        let place = episode.place(history);
        let reopened = old.map_or(0, |old| old.origin);
        let from = history.burst_start(place, episode.length() / 2.0).max(reopened).min(place);
        let (quota, began) = (place - from, history.time(from));
        let (too_short, enough) = (episode.shut_until - began, episode.paused_until - began);
        let mut new = Self {
            quota,
            audits: 0,
            too_short,
            enough,
            longest: STRETCH * enough,
            origin: place,
            audit_at: 0,
            early: 0,
            counts_refusals: false,
            refusals: (episode.last.sent_at, episode.refusals.into()),
        };
        let is_counted = old.is_some_and(|old| old.was_short_by_refusals(quota, began));
        let is_same = |old: &Self| old.quota.abs_diff(quota) <= quota / SAME_QUOTA || is_counted;
        if let Some(old) = old.filter(is_same) {
            (new.audits, new.counts_refusals) = (old.audits + 1, old.counts_refusals || is_counted);
            if new.counts_refusals {
                new.quota = quota.max(old.quota);
            }
            let proven = old.proven(place);
            if old.audits > 0 && proven > too_short && old.too_short < enough {
                (new.too_short, new.enough) = (too_short.max(old.too_short), enough.min(proven));
            }
        }
        (quota > 0).then(|| new.audited_after(new.cruise()))
    }

    pub fn audited_after(self, cycles: Place) -> Self {
        Self { audit_at: self.origin + cycles * self.quota, ..self }
    }

    /// Whether a provider that had opened stayed shut to a call within the quota, and past the
    /// period that worked. It then gives back bit by bit, as a fading counter does.
    pub fn is_refuted_by(&self, history: &History, episode: &Episode) -> bool {
        let place = episode.place(history);
        let waited = episode.shut_until - history.time(place.wrapping_sub(self.quota));
        self.audits == 0
            && !episode.may_be_stray()
            && (self.origin + LEADERS..self.audit_at).contains(&place)
            && waited > self.enough + JITTER
    }

    /// Whether the episode came of an audit, or of a period a little too short, which it lengthens.
    pub fn explain(&mut self, history: &History, episode: &Episode, is_long: bool) -> bool {
        let place = history.place_of(episode.first.serial);
        let is_audit = place >= self.audit_at;
        if is_long && (is_audit || self.audits == 0 || self.position(place) >= LEADERS) {
            return false;
        } else if is_audit {
            (self.audits, self.early) = (self.audits + 1, 0);
            self.refusals = (episode.last.sent_at, episode.refusals.into());
            self.audit_at = place + self.cruise() * self.quota;
            return true;
        }
        let first_due = history.time(place.wrapping_sub(self.quota));
        let began = history.time(episode.place(history).wrapping_sub(self.quota)).max(first_due);
        let waited = episode.first.sent_at - first_due;
        if !(self.too_short / 2.0..self.longest).contains(&waited)
            || episode.shut_until - began > self.longest
        {
            return false;
        }
        self.refusals = (episode.last.sent_at, episode.refusals.into());
        self.enough = self.proven(place);
        self.too_short = self.too_short.max(episode.shut_until - began);
        if self.enough < self.too_short + JITTER {
            self.enough = (episode.paused_until - began).max(self.too_short + JITTER);
        }
        self.origin = place - self.position(place);
        true
    }

    /// False once an audit has refuted it. The last `in_doubt` calls may yet be refused.
    pub fn on_start(&mut self, history: &History, now: Instant, in_doubt: Place) -> bool {
        let holds = self.early.saturating_sub(in_doubt) <= OVERRUN + self.quota / SAME_QUOTA;
        let waited = now - history.time(history.end().wrapping_sub(self.quota));
        self.early += Place::from(history.end() >= self.audit_at && waited < 0.9 * self.too_short);
        holds
    }

    /// `echo` is how long refusals take to come back. An audit has few calls in doubt at a time.
    pub fn opens_at(&self, history: &History, echo: Millis) -> Instant {
        if history.end() < self.audit_at {
            return self.due(history);
        }
        let gap = (echo / (1 + self.early / 2) as f64).min(self.longest_gap());
        self.due(history).min(history.last_sent() + gap)
    }

    /// However slow refusals are, a quota has to go well within one window. If it ran into the next,
    /// the two would be taken for one.
    pub fn longest_gap(&self) -> Millis {
        self.too_short / self.quota as f64 / 2.0
    }

    /// Whether the provider has opened for this cycle, and has room to spare.
    pub fn is_clear(&self, history: &History) -> bool {
        let room = self.quota as f64 * if self.audits > 0 { 1.0 - LAST_MARGIN } else { 0.5 };
        history.end() < self.audit_at
            && (LEADERS..room as Place).contains(&self.position(history.end()))
    }

    pub fn span(&self) -> Millis {
        self.enough
    }

    /// Whether the latest refusals make up what a burst of only `quota` calls has fallen short by.
    fn was_short_by_refusals(&self, quota: Place, began: Instant) -> bool {
        let (refused_at, refusals) = self.refusals;
        let is_recent = refused_at + JITTER >= began - self.enough / 8.0;
        self.audits > 0 && is_recent && (quota + 1..=quota + refusals).contains(&self.quota)
    }

    /// The cycles until the next audit.
    fn cruise(&self) -> Place {
        TRUST.saturating_pow(self.audits).min(LONGEST_CRUISE)
    }

    fn due(&self, history: &History) -> Instant {
        let (place, (refused_at, refusals)) = (history.end(), self.refusals);
        let spare = if self.counts_refusals { refusals.min(self.quota - 1) } else { 0 };
        let [whole, less] =
            [0, spare].map(|it| history.time((place + it).wrapping_sub(self.quota)));
        whole.max(less.min(refused_at)) + self.period(self.cycle(place))
    }

    fn cycle(&self, place: Place) -> Place {
        place.saturating_sub(self.origin) / self.quota
    }

    fn position(&self, place: Place) -> Place {
        place.saturating_sub(self.origin) % self.quota
    }

    /// Each cycle tries a period halfway to the one that was too short.
    fn period(&self, cycle: Place) -> Millis {
        let width = self.enough - self.too_short;
        let narrowest = (PRECISION * self.too_short).max(JITTER).min(width);
        self.too_short + (width / (1u64 << cycle.min(32)) as f64).max(narrowest)
    }

    fn proven(&self, place: Place) -> Millis {
        self.period(self.cycle(place).saturating_sub(1))
    }
}
