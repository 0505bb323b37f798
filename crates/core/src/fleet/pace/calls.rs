//! This replica's own calls: each goes by a turn, or straight to the pacer.

use super::hand::Turn;
use super::news::Refusal;
use super::{PaceNews, SharedPace};
use crate::attempt::{Ticket, precedes};
use crate::classify::PublishedLimit;
use crate::pace::{Feedback, Pacer};
use crate::time::{Instant, Millis, SECOND};

/// For this long after the pace has held a call back, it is worth sharing.
const LATELY: Millis = SECOND;

#[derive(Debug, Default)]
pub struct Calls {
    /// The pacer's serial from which it has counted only these.
    pub alone_from: u32,
    /// Until when its own pacer last held one back.
    pub held_until: Instant,
    /// The serial and the turn of each that has used one, and is unanswered.
    on_turns: Vec<(u32, Turn)>,
    /// What to add to the serials from `counted_from` on to get the pacer's, which counts turns too.
    shift: u32,
    counted_from: Option<u32>,
    /// The latest refusals of calls that had no turn, enough to show that they were no stray, and
    /// how many there have been in a row.
    latest: [Option<(Instant, Refusal)>; 2],
    refusals: u32,
    /// Since when calls have been waiting on turns, with none of them served.
    unserved_since: Instant,
}

impl Calls {
    /// A lone refusal may be a stray, and is not worth the whole fleet's attention.
    pub fn have_met_limit(&self, pacer: &Pacer, now: Instant) -> bool {
        let is_limit = match self.latest[1] {
            // Until another call is served, it may as well be an outage.
            Some((_, last)) if last.is_overload && self.refusals > 0 => false,
            _ => pacer.has_rate() || self.refusals > 1,
        };
        is_limit && now < self.held_until + LATELY && pacer.is_learning()
    }

    /// Returns the refusals that the fleet should know of.
    pub fn on_taking_turns(&mut self, now: Instant) -> Vec<(Instant, Refusal)> {
        let latest = std::mem::take(&mut self.latest).into_iter().flatten();
        let refusals =
            latest.filter(|it| now < it.0 + it.1.latency + LATELY || self.refusals > 0).collect();
        (self.unserved_since, self.refusals, self.held_until) = (now, 0, Instant::LONG_AGO);
        refusals
    }
}

impl SharedPace {
    /// When the next call may start, if it needs a turn.
    pub fn turn_at(&self) -> Option<Instant> {
        self.takes_turns.then(|| self.hand.opens_at())
    }

    pub fn on_held(&mut self, until: Instant) {
        self.calls.held_until = until;
    }

    /// Whether the provider has refused the fleet's every call for longer than `max_wait`.
    pub fn has_waited_out(&mut self, pacer: &Pacer, now: Instant, max_wait: Millis) -> bool {
        let since = pacer.last_sent().max(self.calls.unserved_since);
        let has = since + max_wait <= now && now < pacer.paused_until();
        if has {
            self.calls.unserved_since = pacer.paused_until();
        }
        has
    }

    pub fn on_start(&mut self, pacer: &mut Pacer, sent: &Ticket) {
        let calls = &mut self.calls;
        if self.takes_turns {
            let turn = self.hand.take(sent.sent_at).unwrap_or_default();
            return calls.on_turns.push((sent.serial, turn));
        }
        let serial = pacer.next_serial();
        let shift = serial.wrapping_sub(sent.serial);
        if std::mem::replace(&mut calls.shift, shift) != shift {
            calls.counted_from = Some(sent.serial);
        }
        pacer.count_start(&Ticket { serial, ..*sent });
    }

    /// Returns whether the pacer has learned from the answer as from one of a limiter alone.
    pub fn on_answer(
        &mut self,
        pacer: &mut Pacer,
        now: Instant,
        sent: Ticket,
        feedback: Feedback,
        budgets: &[PublishedLimit],
    ) -> bool {
        let feedback = pacer.sift(feedback, now - sent.sent_at);
        let (calls, refusal) = (&mut self.calls, Refusal::of(&sent, now - sent.sent_at, feedback));
        if let Some(index) = calls.on_turns.iter().position(|it| it.0 == sent.serial) {
            let (_, Turn { number, is_test, .. }) = calls.on_turns.swap_remove(index);
            if let Some(refusal) = refusal {
                self.say(pacer, now, sent.sent_at, PaceNews::Refused { number, refusal });
            } else if is_test && feedback == Feedback::Accepted {
                self.say(pacer, now, now, PaceNews::Passed { number, is_last_attempt: false });
            }
            return false;
        }
        if self.takes_turns || calls.counted_from.is_some_and(|it| precedes(sent.serial, it)) {
            pacer.count_answer(now, sent, Feedback::Ignored, &[]);
            if let Some(refusal) = refusal.filter(|_| self.census.is_some()) {
                // It has been counted as accepted.
                let news = PaceNews::Accepted { calls: -1.0, span: 0.0, is_recent: true };
                self.say(pacer, now, sent.sent_at, news);
                self.say(pacer, now, sent.sent_at, PaceNews::Stopped { refusal });
            }
            return false;
        }
        let serial = sent.serial.wrapping_add(calls.shift);
        pacer.count_answer(now, Ticket { serial, ..sent }, feedback, budgets);
        calls.refusals = if refusal.is_some() { calls.refusals + 1 } else { 0 };
        if let Some(refusal) = refusal {
            calls.latest = [calls.latest[1], Some((sent.sent_at, refusal))];
            calls.held_until = calls.held_until.max(pacer.paused_until());
        }
        true
    }
}
