//! One learned pace for a whole fleet.
//!
//! A replica that learns of a limit offers to lead. Alone, it goes on as it would with no store. Once
//! another has calls too, every call needs a **turn**: the leader runs its pacer a little ahead of
//! time, and gives each start that it allows to a replica that wants one. Refusals are reported
//! back. So the pacer sees one stream of calls whose refusals are slow to come, and knows nothing of
//! replicas. The others feed theirs the same news, and any of them can take over.

mod calls;
mod census;
mod hand;
mod leading;
mod news;
mod rota;

pub use news::PaceNews;

use super::lane::POLL;
use crate::attempt::precedes;
use crate::pace::Pacer;
use crate::time::{Instant, MINUTE, Millis, SECOND};
use calls::Calls;
use census::Census;
use hand::{Hand, Turn};
use leading::{BEAT, Leading};

/// How long a leader that says nothing stays the leader. It speaks three times as often.
const TERM: Millis = 1.5 * SECOND;

/// How things stand in the limiter.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub now: Instant,
    /// The calls that only wait for their turn.
    pub waiting: u32,
    /// It has no call in any scope, and so is about to stop listening.
    pub is_idle: bool,
    pub paused_until: Instant,
    pub max_wait: Millis,
    pub round_trip: Millis,
}

#[derive(Debug, Default)]
pub struct SharedPace {
    id: u32,
    leader: u32,
    led_until: Instant,
    bids_at: Instant,
    /// While this replica leads.
    leading: Option<Leading>,
    /// Calls need turns.
    takes_turns: bool,
    /// Until the first turn is given.
    census: Option<Census>,
    hand: Hand,
    calls: Calls,
    /// The number of the next turn, by the count of the leader that gave the last.
    next_turn: u32,
    numbered_by: u32,
    /// What to add to a turn's number to get the pacer's serial.
    shift: u32,
    /// How far ahead turns are given, so that every replica hears of them in time.
    reach: Millis,
    outbox: Vec<(Instant, PaceNews)>,
}

impl SharedPace {
    pub fn new(id: u32) -> Self {
        Self { id, led_until: Instant::LONG_AGO, ..Self::default() }
    }

    pub fn takes_turns(&self) -> bool {
        self.takes_turns
    }

    /// Changes when a call that waits may be able to go sooner.
    pub fn outlook(&self) -> (bool, bool) {
        (self.takes_turns, self.hand.has_next())
    }

    pub fn turns_in_hand(&self) -> usize {
        self.hand.count()
    }

    /// What there is to tell the other replicas.
    pub fn take_news(&mut self) -> Vec<(Instant, PaceNews)> {
        std::mem::take(&mut self.outbox)
    }

    /// News from the store. This replica has acted on its own already, but for a bid.
    pub fn on_news(
        &mut self,
        pacer: &mut Pacer,
        now: Instant,
        from: u32,
        at: Instant,
        news: PaceNews,
    ) {
        if from != self.id || matches!(news, PaceNews::Lead { is_bid: true, .. }) {
            self.apply(pacer, now, from, at, news);
        }
    }

    /// Ends a step. Says how often to ask the store for news, if there is anything more to do.
    pub fn review(&mut self, pacer: &mut Pacer, standing: &Standing) -> Option<Millis> {
        let &Standing { now, is_idle, .. } = standing;
        self.reach = POLL + 2.0 * standing.round_trip;
        if now >= self.led_until {
            self.leading = None;
        }
        if self.takes_turns {
            self.ask(pacer, standing);
        }
        if self.leading.is_some() {
            self.lead(pacer, standing);
        } else if now >= self.vacant_at(pacer) && !is_idle {
            if self.takes_turns && self.led_until + 2.0 * TERM < now {
                self.stop_taking_turns(pacer);
            }
            let is_needed = match self.takes_turns {
                true => standing.waiting > 0,
                false => self.calls.have_met_limit(pacer, now),
            };
            if is_needed {
                self.bids_at = now + TERM;
                self.outbox.push((now + TERM, PaceNews::Lead { is_bid: true, lesson: None }));
            }
        }
        match self.takes_turns {
            _ if is_idle => None,
            true if self.leading.is_some() => Some(BEAT),
            true if standing.waiting > 0 || self.hand.is_owed() => Some(POLL),
            _ => (self.takes_turns || self.leading.is_some()).then_some(TERM / 3.0),
        }
    }

    /// When to bid for the lead. Replicas that know the rate go first.
    fn vacant_at(&self, pacer: &Pacer) -> Instant {
        self.bids_at.max(self.led_until + if pacer.has_rate() { 0.0 } else { self.reach })
    }

    fn ask(&mut self, pacer: &mut Pacer, standing: &Standing) {
        let &Standing { now, paused_until, .. } = standing;
        let is_idle = standing.is_idle && !self.hand.is_busy(now);
        // A turn keeps for a while, as its call may have to fetch a slot first.
        let stale = (now - self.cycle()).max(paused_until).max(pacer.paused_until());
        while let Some(turn) = self.hand.discard(if is_idle { Instant::NEVER } else { stale }) {
            self.say(pacer, now, now, PaceNews::Unused { number: turn.number });
        }
        let want = match is_idle {
            true => self.hand.is_owed().then_some(0),
            false => self.hand.want(now, standing.waiting, self.cycle()),
        };
        if is_idle {
            self.hand.forget_want();
        }
        if let Some(turns) = want {
            let news = PaceNews::Want { turns, from: self.next_turn, is_last_attempt: false };
            self.say(pacer, now, now, news);
        }
    }

    /// About how long it takes from wanting a turn to using it.
    fn cycle(&self) -> Millis {
        self.reach + POLL + BEAT
    }

    fn say(&mut self, pacer: &mut Pacer, now: Instant, at: Instant, news: PaceNews) {
        if self.leading.is_none() || !matches!(news, PaceNews::Want { .. }) {
            self.outbox.push((at, news));
        }
        self.apply(pacer, now, self.id, at, news);
    }

    fn apply(&mut self, pacer: &mut Pacer, now: Instant, from: u32, at: Instant, news: PaceNews) {
        let (is_own, is_leaders) = (from == self.id, from == self.leader);
        if !is_own || self.takes_turns {
            self.heed(pacer, now, from, news);
        }
        let is_under_way = self.takes_turns && self.census.is_none();
        match (news, &mut self.census) {
            (PaceNews::Lead { is_bid, lesson }, _) => {
                self.on_lead(pacer, now, from, at, is_bid);
                if let Some(lesson) = lesson.filter(|_| is_leaders && is_under_way) {
                    pacer.adopt(lesson);
                }
            }
            (PaceNews::Free, _) if is_leaders => {
                (self.leading, self.led_until) = (None, now);
                if pacer.is_shut() {
                    pacer.forget_overload();
                }
                self.stop_taking_turns(pacer);
            }
            (PaceNews::Accepted { calls, span, is_recent }, Some(census)) => {
                census.add_calls(calls, (at - span, at), is_recent, is_own);
            }
            (PaceNews::Stopped { refusal }, Some(census)) => census.add_refusal(at, refusal),
            // A request that was sent again may have arrived twice.
            (PaceNews::Turn { number, .. }, None)
                if from == self.numbered_by && precedes(number, self.next_turn) => {}
            (PaceNews::Turn { number, to, is_test, .. }, _) if is_leaders && self.takes_turns => {
                if let Some(census) = self.census.take() {
                    census.replay(pacer);
                }
                self.shift = pacer.count_turn(at).serial.wrapping_sub(number);
                (self.next_turn, self.numbered_by) = (number.wrapping_add(1), from);
                if to == self.id {
                    self.hand.add(Turn { number, at, is_test });
                }
            }
            (PaceNews::Refused { number, refusal }, _) if is_under_way => {
                let booked_until = now + self.reach + BEAT;
                refusal.teach(pacer, number.wrapping_add(self.shift), at, booked_until);
            }
            (PaceNews::Passed { number, .. }, _) if is_under_way => {
                pacer.accept_turn(number.wrapping_add(self.shift));
            }
            (PaceNews::Unused { number }, _) if is_under_way => {
                pacer.cancel_turn(number.wrapping_add(self.shift));
            }
            _ => {}
        }
    }

    fn on_lead(
        &mut self,
        pacer: &mut Pacer,
        now: Instant,
        from: u32,
        until: Instant,
        is_bid: bool,
    ) {
        // Replicas can disagree on whether a term had ended, and then the lower id leads.
        let prevails = from == self.leader || (!is_bid && from < self.leader);
        if now < self.led_until && !prevails {
            return;
        }
        if from != self.leader || now >= self.led_until {
            self.hand.forget_want();
            self.leading = (from == self.id).then(|| Leading::new(now));
        }
        (self.leader, self.led_until, self.bids_at) = (from, until, now);
        if from != self.id && now < until {
            self.start_taking_turns(pacer, now);
        }
    }

    fn start_taking_turns(&mut self, pacer: &mut Pacer, now: Instant) {
        if std::mem::replace(&mut self.takes_turns, true) {
            return;
        }
        self.census = Some(Census::default());
        let (mut later_calls, mut last) = (0.0, pacer.last_sent());
        // Every pacer has the turns of earlier on record, so only the leader counts them.
        let from = self.leading.is_none().then_some(self.calls.alone_from);
        // Few windows are longer than a minute.
        for (since, is_recent) in [(now - SECOND, true), (now - MINUTE, false)] {
            let (all, first) = pacer.accepted_since(from, since);
            let calls = all - std::mem::replace(&mut later_calls, all);
            if calls > 0.0 {
                let news = PaceNews::Accepted { calls, span: last - first, is_recent };
                self.say(pacer, now, last, news);
                last = first.min(since);
            }
        }
        for (sent_at, refusal) in self.calls.on_taking_turns(now) {
            self.say(pacer, now, sent_at, PaceNews::Stopped { refusal });
        }
    }

    fn stop_taking_turns(&mut self, pacer: &Pacer) {
        if std::mem::take(&mut self.takes_turns) {
            (self.census, self.hand) = (None, Hand::default());
            self.calls.alone_from = pacer.next_serial();
        }
    }
}
