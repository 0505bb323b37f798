//! Which waiting calls start now. A call needs, in this order: a slot, its scope's gates, its
//! hosts' caps and ceilings, its budgets, and the limiter's own ceilings and store.

use super::Limiter;
use crate::classify::Kind;
use crate::gate::Admission;
use crate::ids::{CallId, ScopeId};
use crate::protocol::{Command, Failure, FailureCode, Handoff};
use crate::schedule::{Phase, Reason, Turn};
use crate::scope::Choice;
use crate::time::Instant;

impl Limiter {
    /// Starts what may start, and says when something that is in the way will lift. A call that is
    /// refused or parked can make room for another, so this goes round until none does.
    #[inline]
    pub(super) fn start_what_can(&mut self) -> Instant {
        loop {
            while let Some(id) = self.calls.poll_recalled() {
                self.enqueue(id);
            }
            self.calls.open_admission();
            while let Some(turn) = self.next_turn() {
                self.take_turn(turn);
            }
            while let Some((id, failure)) =
                self.overload.poll_refused(&mut self.calls, &mut self.providers)
            {
                self.refuse(id, failure);
            }
            let (mut newcomers, excess) = self.calls.take_surplus();
            for _ in 0..excess {
                let Some(id) = self.calls.choose_surplus(&mut newcomers) else { break };
                self.fail(id, FailureCode::QueueFull.into());
            }
            if let Some(wake_at) = self.calls.close_admission() {
                return wake_at;
            }
        }
    }

    #[inline]
    fn next_turn(&mut self) -> Option<Turn> {
        while let Some(scope) = self.calls.poll_changed() {
            let (reporter, scene) = self.reporting();
            reporter.on_scope_changed(scene, scope);
        }
        self.calls.next_turn()
    }

    /// Starts the line's next call, or moves whatever is in the way of the others.
    #[inline]
    fn take_turn(&mut self, turn: Turn) {
        let outlook = self.providers.outlook(turn.scope, turn.lane);
        let (id, is_test) = (self.calls.choose(turn, &outlook), outlook.test.is_some());
        if self.holds_retry(id, is_test) || self.calls.steps_aside(id) {
            return;
        } else if let Some(failure) =
            self.overload.judge_at_turn(&mut self.calls, &mut self.providers, id)
        {
            return self.refuse(id, failure);
        } else if let Some(wait) = self.calls.wait_for_slot(id) {
            return self.calls.hold(turn, wait);
        }
        match self.providers.choose(&mut self.calls, id) {
            Choice::Asked(scope, Admission::Start) => self.try_start(id, scope, turn),
            Choice::Asked(_, Admission::Wait(wait)) => self.calls.hold(turn, wait),
            Choice::Asked(scope, Admission::Stop(failure)) => {
                let stop = self.stop_scope(scope, failure);
                if failure.retry_at.is_none() {
                    self.providers.share_stop(scope, turn.lane, stop);
                }
            }
            Choice::Fail(failure) => self.fail(id, failure),
            Choice::Moved => {}
        }
    }

    /// Ends a retry whose patience has run out, or has it rest while the retry budget is spent.
    #[inline]
    fn holds_retry(&mut self, id: CallId, is_test: bool) -> bool {
        let call = &self.calls[id];
        if call.attempts.tries() == 0 {
            return false;
        } else if !self.providers.has_attempts_left(call) {
            self.give_up(id);
        } else if let Some(until) = self.providers.retry_put_off_until(call).filter(|_| !is_test) {
            self.calls.place(id, Phase::Resting(Reason::Backoff), until);
        } else {
            return false;
        }
        true
    }

    /// For a call that would miss its deadline. That stops its own batch, and none further out.
    fn refuse(&mut self, id: CallId, failure: Failure) {
        let stop = self.calls[id].terms.batch.and(Some(failure));
        let handoff = Handoff { is_spent: true, stop, ..self.handoff(id, Kind::Transient, None) };
        self.finish(id, Some(failure), handoff, stop.is_some());
    }

    /// Starts a call that `scope` admits, unless what all scopes share is in the way.
    #[inline]
    fn try_start(&mut self, id: CallId, scope: ScopeId, turn: Turn) {
        if self.lacks_budget(id) {
            return;
        }
        match self.providers.ask_shared(&self.calls, id, scope) {
            Admission::Stop(failure) => self.fail(id, failure),
            Admission::Wait(wait) => self.calls.hold_lane(turn, wait),
            Admission::Start => {
                self.start(id, scope);
                self.providers.announce_member(&mut self.calls, id);
                self.calls.command(Command::Start { call: id });
                if self.providers.len() > 1 {
                    self.calls.end_turn(turn);
                }
            }
        }
    }

    #[inline]
    pub(super) fn start(&mut self, id: CallId, scope: ScopeId) {
        self.overload.measure_start(&mut self.calls, id);
        self.providers.assign(&mut self.calls, id, scope);
        self.providers.on_start(&mut self.calls[id]);
        self.reporter.on_start(&self.providers, &self.calls[id]);
        self.starting.push((id, self.calls[id].address()));
        self.spending.open(id, self.now);
        self.tell_balances();
        self.calls.start(id);
    }
}
