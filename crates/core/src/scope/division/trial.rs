//! Whether a limit that has just refused one part holds for the others too.
//!
//! It has nothing left at that moment. So a few calls of other parts are sent at once, as *probes*.
//! If more of them get in than it could have gained meanwhile, their budgets are their own.

use super::{Aspect, Denial};
use crate::content::Labels;
use crate::time::{Instant, Millis, SECOND};

/// A limit may be this many times faster than the calls that it has lately been sent.
const UNDERRATED: f64 = 1.5;
/// Probes beyond those that have to get in. While the limit is known to be shut, one has to, and
/// there are more to spare, as some other parts may be shut too.
const SPARE: u32 = 1;
const SPARE_WHILE_SHUT: u32 = 5;
/// A probe that has not been refused after this many times as long as the refusal took is in.
const PATIENCE: f64 = 4.0;
const LEAST_PATIENCE: Millis = SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Apart,
    Shared,
}

#[derive(Debug)]
pub struct Trial {
    pub aspect: Aspect,
    /// The part that was refused, which goes on as before.
    pub refused: Labels,
    /// The probes that have to get in.
    pub needed: u32,
    /// Those that may yet be sent, and until when they would show anything.
    unsent: u32,
    sends_until: Instant,
    unrefused: u32,
    served: u32,
    patience: Millis,
    decides_at: Instant,
}

impl Trial {
    /// `rate` is that of the calls which led to the denial, for each millisecond.
    pub fn new(now: Instant, aspect: Aspect, denial: &Denial, rate: f64) -> Self {
        let is_shut = now < denial.shut_until;
        let gained = 1.0 + UNDERRATED * rate * (now - denial.sent_at);
        let needed = if is_shut { 1 } else { gained as u32 + 1 };
        Self {
            aspect,
            refused: denial.labels,
            needed,
            unsent: needed + if is_shut { SPARE_WHILE_SHUT } else { SPARE },
            sends_until: denial.shut_until.max(now + 1.0),
            unrefused: 0,
            served: 0,
            patience: (PATIENCE * (denial.heard_at - denial.sent_at)).max(LEAST_PATIENCE),
            decides_at: now,
        }
    }

    pub fn is_about(&self, labels: &Labels) -> bool {
        self.aspect.of(labels) != self.aspect.of(&self.refused)
    }

    pub fn has_room(&self, now: Instant) -> bool {
        self.unsent > 0 && now < self.sends_until
    }

    pub fn on_start(&mut self, now: Instant) {
        (self.unsent, self.unrefused) = (self.unsent.saturating_sub(1), self.unrefused + 1);
        self.decides_at = now + self.patience;
    }

    pub fn on_answer(&mut self, is_served: bool) {
        self.served += u32::from(is_served);
        self.unrefused = self.unrefused.saturating_sub((!is_served).into());
    }

    pub fn outcome(&self, now: Instant) -> Option<Outcome> {
        let are_in = if now < self.decides_at { self.served } else { self.unrefused };
        let possible = self.unrefused + if self.has_room(now) { self.unsent } else { 0 };
        if are_in >= self.needed {
            return Some(Outcome::Apart);
        }
        (possible < self.needed).then_some(Outcome::Shared)
    }

    /// When it has an outcome at the latest, unless more probes are sent.
    pub fn due(&self) -> Instant {
        if self.unrefused >= self.needed { self.decides_at } else { self.sends_until }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::ScopeId;

    /// At 20 calls a second, with a refusal that took 40 ms.
    fn outcome(shut_for: Millis, answers: &[bool]) -> Option<Outcome> {
        let (sent_at, now) = (Instant(0.0), Instant(40.0));
        let (labels, scope, shut_until) = (Labels::default(), ScopeId(0), sent_at + shut_for);
        let denial = Denial { labels, scope, sent_at, heard_at: now, shut_until };
        let mut trial = Trial::new(now, Aspect::Model, &denial, 0.02);
        while trial.has_room(now) {
            trial.on_start(now);
        }
        answers.iter().for_each(|&is_served| trial.on_answer(is_served));
        trial.outcome(now + 40.0)
    }

    #[test]
    fn what_a_bucket_has_gained_since_the_refusal_proves_nothing() {
        assert_eq!(outcome(0.0, &[true, true]), None);
        assert_eq!(outcome(0.0, &[true, true, false, false]), Some(Outcome::Shared));
        assert_eq!(outcome(0.0, &[true, false, true, true]), Some(Outcome::Apart));
    }

    #[test]
    fn one_call_that_gets_in_during_a_stated_wait_is_proof() {
        assert_eq!(outcome(5000.0, &[false, false, true]), Some(Outcome::Apart));
    }
}
