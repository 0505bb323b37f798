//! What only the leader does: giving out turns, and saying when they are no longer needed.

use super::news::Refusal;
use super::rota::{Rota, Want};
use super::{PaceNews, SharedPace, Standing, TERM};
use crate::attempt::Candidate;
use crate::fleet::lane::POLL;
use crate::pace::Pacer;
use crate::time::{Instant, Millis, SECOND};

/// How often the leader gives out turns, and hears of wants and refusals.
pub const BEAT: Millis = 50.0;
/// A turn costs its call a round trip. So they end after this long in which the pace held no call
/// back, or no other replica had any.
const NEEDLESS: Millis = 10.0 * SECOND;
/// With nothing but 503s for this long, the replicas go by themselves again. At one test for them all,
/// none would fail often enough to see that it is an outage.
const LONGEST_OVERLOAD: Millis = SECOND;

#[derive(Debug, Default)]
pub struct Leading {
    rota: Rota,
    beats_at: Instant,
    /// When the pace last held a call back, and another replica last had one.
    pressed_at: Instant,
    company_at: Instant,
    latest_refusal: Option<Refusal>,
    /// The turn whose result is awaited, and for how long.
    test: Option<(u32, Instant)>,
}

impl Leading {
    pub fn new(now: Instant) -> Self {
        Self { pressed_at: now, company_at: now, ..Self::default() }
    }
}

impl SharedPace {
    /// When the leader next has turns to give.
    pub fn beats_at(&self) -> Instant {
        self.leading.as_ref().filter(|_| self.takes_turns).map_or(Instant::NEVER, |it| it.beats_at)
    }

    /// What news means to the leader, beyond what it does to every replica.
    pub(super) fn heed(&mut self, pacer: &mut Pacer, now: Instant, from: u32, news: PaceNews) {
        let Some(leading) = &mut self.leading else { return };
        let mut has_calls = false;
        match news {
            PaceNews::Accepted { .. } => has_calls = true,
            PaceNews::Stopped { refusal } => {
                (has_calls, leading.latest_refusal) = (true, Some(refusal))
            }
            PaceNews::Want { turns, from: unheard, .. } => {
                leading.rota.on_want(Want { replica: from, turns }, unheard);
                has_calls = turns > 0;
            }
            PaceNews::Refused { number, refusal } => {
                leading.latest_refusal = Some(refusal);
                leading.test.take_if(|test| test.0 == number);
            }
            PaceNews::Passed { number, .. } | PaceNews::Unused { number } => {
                leading.test.take_if(|test| test.0 == number);
            }
            _ => {}
        }
        if has_calls && from != self.id {
            leading.company_at = now;
            if !self.takes_turns {
                // Every replica has time to give its count.
                leading.beats_at = now + self.reach;
                self.start_taking_turns(pacer, now);
            }
        }
    }

    pub(super) fn lead(&mut self, pacer: &mut Pacer, standing: &Standing) {
        let now = standing.now;
        let Some(leading) = &mut self.leading else { return };
        // Calls that sit out a pause want no turns yet.
        let pressed_at = leading.pressed_at.max(self.calls.held_until).max(pacer.paused_until());
        let company_at = leading.company_at.max(pacer.paused_until());
        let is_down = leading.latest_refusal.is_some_and(|it| it.is_overload)
            && pacer.is_shut()
            && pacer.paused_until() > pacer.last_sent() + LONGEST_OVERLOAD;
        let is_unlimited = self.census.is_none() && !pacer.is_learning();
        if standing.is_idle {
            // It may be gone for good, or only between the calls of a loop.
            if self.led_until > now + POLL {
                self.renew(pacer, now + POLL);
            }
            return;
        } else if now > pressed_at + NEEDLESS || is_unlimited || (is_down && self.takes_turns) {
            return self.say(pacer, now, now, PaceNews::Free);
        } else if now > company_at + NEEDLESS {
            self.stop_taking_turns(pacer);
        } else if self.takes_turns && now >= leading.beats_at {
            leading.beats_at = now + BEAT;
            self.give_turns(pacer, standing);
        }
        if self.led_until < now + TERM * 2.0 / 3.0 {
            self.renew(pacer, now + TERM);
        }
    }

    fn renew(&mut self, pacer: &Pacer, until: Instant) {
        self.outbox.push((until, PaceNews::Lead { is_bid: false, lesson: pacer.lesson() }));
        self.led_until = until;
    }

    fn give_turns(&mut self, pacer: &mut Pacer, standing: &Standing) {
        if let Some(census) =
            self.census.take().filter(|it| !(pacer.has_rate() && it.is_mostly_own()))
        {
            census.replay(pacer);
        }
        let &Standing { now, max_wait, paused_until, .. } = standing;
        // Each beat's span overlaps the next, so that a late timer leaves no gap.
        let until = now + self.reach + 1.5 * BEAT;
        let mut at = (now + self.reach).max(paused_until).max(pacer.last_sent());
        let patience = 2.0 * self.cycle();
        while let Some(leading) = &mut self.leading {
            // The pacer takes silence for success, but a turn may be used late or not at all.
            if leading.test.is_some_and(|(_, until)| now < until) {
                return;
            }
            pacer.review(at.min(until));
            let Some(want) = leading.rota.next() else { return };
            let opens_at = pacer.admits_at(at, &Candidate::default(), max_wait).max(at);
            if opens_at > until {
                leading.pressed_at = now;
                return;
            } else if std::mem::replace(&mut at, opens_at) == opens_at {
                let number = self.next_turn;
                leading.rota.give(number);
                let is_test = pacer.is_shut();
                leading.test = is_test.then_some((number, at + patience));
                let has_hint = leading.latest_refusal.is_some_and(|it| it.wait.is_some());
                self.say(
                    pacer,
                    now,
                    at,
                    PaceNews::Turn { number, to: want.replica, is_safe: false, is_test },
                );
                if is_test && has_hint {
                    // Taken at its word, as a round trip more would leave the limit standing full.
                    self.say(pacer, now, at, PaceNews::Passed { number, is_last_attempt: false });
                }
            }
        }
    }
}
