//! One member of a pool, and how well it has lately been answering.

use crate::classify::Signal;
use crate::ids::{MemberId, ScopeId, ScopeKey};
use crate::time::{Instant, Millis, SECOND};

/// A member that has served nothing for this long, or has asked for such a wait, is failing.
const FAILING_AFTER: Millis = 3.0 * SECOND;
/// It is passed over for half as long as it has been failing, and no longer than this.
const LONGEST_SHUNNING: Millis = 8.0 * SECOND;
/// One that takes this many times as long as the quickest to answer, and so much more, is slow.
const SLOW: f64 = 2.0;
const NOTICEABLE: Millis = 100.0;
/// The share of its time to answer that the latest answer makes up.
const WEIGHT: f64 = 0.25;
/// Without an answer for this long its speed is unknown, so that a slow member is tried again.
const MEMORY: Millis = 30.0 * SECOND;

#[derive(Clone, Copy, Debug, Default)]
pub struct Member {
    pub id: MemberId,
    pub scope: ScopeId,
    pub is_standby: bool,
    /// Without one it takes only tasks.
    pub has_url: bool,
    /// A hash of its name, unless it takes whichever a request names.
    pub model: Option<u64>,
    /// What a store keeps its stops under, so that those of a key do not outlive it.
    pub stop_key: ScopeKey,
    pub health: Health,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Health {
    /// The usual time to its first word, and when it last served a call.
    speed: Option<(Millis, Instant)>,
    /// With nothing served since: when the first failure was sent, and until when it is known to fail.
    trouble: Option<(Instant, Instant)>,
    /// When the first call since its latest answer was sent.
    awaited_since: Option<Instant>,
}

impl Health {
    pub fn on_start(&mut self, now: Instant) {
        self.awaited_since.get_or_insert(now);
    }

    pub fn on_answer(
        &mut self,
        now: Instant,
        sent_at: Instant,
        latency: Millis,
        signal: Signal,
        wait: Option<Millis>,
    ) {
        self.awaited_since = None;
        if signal == Signal::Served {
            let usual =
                self.latency(now).map_or(latency, |usual| usual + WEIGHT * (latency - usual));
            (self.speed, self.trouble) = (Some((usual, now)), None);
        } else if signal != Signal::None {
            let (since, until) = self.trouble.unwrap_or((sent_at, now));
            self.trouble = Some((since, until.max(now + wait.unwrap_or(0.0))));
        }
    }

    /// Until it serves a call again.
    pub fn is_failing(&self) -> bool {
        self.trouble.is_some_and(|(since, until)| until - since >= FAILING_AFTER)
    }

    /// Whether it is failing, and has been tried too lately to be worth another call.
    pub fn is_shunned(&self, now: Instant) -> bool {
        let rest =
            |since: Instant, until: Instant| until + ((until - since) / 2.0).min(LONGEST_SHUNNING);
        self.is_failing() && self.trouble.is_some_and(|(since, until)| now < rest(since, until))
    }

    pub fn latency(&self, now: Instant) -> Option<Millis> {
        self.speed.filter(|&(_, at)| now < at + MEMORY).map(|(latency, _)| latency)
    }

    /// A call that is still unanswered shows that too, so one call is enough to try it again.
    pub fn is_slower_than(&self, now: Instant, quickest: Millis) -> bool {
        let waited = self.awaited_since.map_or(0.0, |since| now - since);
        self.latency(now).unwrap_or(0.0).max(waited) > SLOW * quickest + NOTICEABLE
    }
}
