//! A spell of failures with no call served, and how soon it is likely to end.

use super::models::Quirk;
use crate::time::{Instant, Millis, SECOND, before_rounding};

/// Spells are counted from this long before they began, or the first gaps would be nothing.
const HEAD_START: Millis = 500.0;
/// The share of spells that go on past the time that they were expected to end.
const OVERRUN: f64 = 0.2;
/// About one in sixteen of a flapping provider's spells lasts longer than this.
const FLAP: Millis = 6.0 * SECOND;

#[derive(Debug, Default)]
pub struct Spell {
    /// When the first call that failed was sent.
    since: Option<Instant>,
    /// When the latest call to be weighed was sent.
    latest: Instant,
    is_refusal: bool,
    /// The soonest and the latest that the last hint can mean.
    hinted_shut: Instant,
    hinted_end: Instant,
    last_length: Millis,
}

impl Spell {
    pub fn on_served(&mut self, at: Instant) {
        if let Some(since) = self.since.take() {
            self.last_length = self.latest.max(self.hinted_end) - since;
        }
        self.latest = self.latest.max(at);
    }

    pub fn on_failed(&mut self, at: Instant, is_refusal: bool) {
        self.is_refusal = is_refusal;
        self.since.get_or_insert(at);
        self.latest = self.latest.max(at);
    }

    /// Says whether the hint is news, as its call was sent after the last hint ran out.
    pub fn on_hint(&mut self, sent_at: Instant, hint: Millis) -> bool {
        let is_news = sent_at >= self.hinted_end;
        if is_news {
            (self.hinted_shut, self.hinted_end) = (sent_at + before_rounding(hint), sent_at + hint);
        }
        is_news
    }

    /// If calls are being refused, the last time that the provider is known to have been shut.
    pub fn refused_until(&self) -> Option<Instant> {
        (self.is_on() && self.is_refusal).then_some(self.latest.max(self.hinted_shut))
    }

    /// Whether refusals have ever named a wait.
    pub fn has_hints(&self) -> bool {
        self.hinted_end > Instant::default()
    }

    pub fn is_on(&self) -> bool {
        self.since.is_some()
    }

    pub fn began_after(&self, time: Instant) -> bool {
        self.since.is_some_and(|since| since > time)
    }

    /// How long the last spell to have ended is known to have lasted.
    pub fn last_length(&self) -> Millis {
        self.last_length
    }

    /// The chance that a spell which still lasted at `from`, and at the latest call, is over by `to`.
    pub fn chance_of_end(&self, from: Instant, to: Instant, quirk: Quirk) -> f32 {
        let from = from.max(self.latest);
        (1.0 - self.lasts_until(to.max(from), quirk) / self.lasts_until(from, quirk)) as f32
    }

    /// The longer an outage has lasted, the longer it is likely to. A lockout is like the last.
    fn lasts_until(&self, at: Instant, quirk: Quirk) -> f64 {
        let since = self.since.unwrap_or(self.latest);
        // Such a provider may have been up and down again between two tests, so it gets frequent ones.
        if quirk == Quirk::Flaps {
            let odds = FLAP / (at - since + FLAP);
            return odds * odds * odds * odds;
        }
        let odds = HEAD_START / (at - since + HEAD_START);
        let is_locked = quirk == Quirk::LocksOut && at < since + self.last_length;
        let lasts = if is_locked { 1.0 - OVERRUN + OVERRUN * odds } else { odds };
        lasts * if since < self.hinted_end && self.hinted_end <= at { OVERRUN } else { 1.0 }
    }
}
