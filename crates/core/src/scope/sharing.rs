//! Where a limiter meets its [`Fleet`]. Without a store none of this does anything.

use super::Providers;
use crate::fleet::{Fleet, Hold, Message, News, Note, Report, Usage, fleet_box};
use crate::gate::Wait;
use crate::ids::ScopeId;
use crate::protocol::{Command, Failure, Lane, Obstacle, Rates};
use crate::schedule::Scheduler;
use crate::time::Instant;

impl Providers {
    /// Returns a scope that another replica has stopped, for the caller to stop here too.
    pub fn on_report(
        &mut self,
        calls: &mut Scheduler,
        mut report: Report,
    ) -> Option<(ScopeId, Failure)> {
        if let Report::Hold { hold: Hold { scope, .. } } | Report::Note { note: Note { scope, .. } } =
            &mut report
            && let Some(member) = self.pool.members.iter().find(|it| it.stop_key == *scope)
        {
            *scope = self.scopes[member.scope].key;
        }
        match (report, &mut self.fleet) {
            (Report::Join { term, id }, fleet) => *fleet = fleet_box(|| Fleet::new(term, id)),
            (Report::Grant { pool, grant }, Some(fleet)) => fleet.on_grant(self.now, pool, grant),
            (Report::Hold { hold }, Some(_)) => return self.on_hold(calls, hold),
            (Report::Note { mut note }, Some(fleet)) => {
                note.at = note.at - fleet.round_trip() / 2.0;
                return self.on_note(calls, note);
            }
            (Report::Replied { concurrency, rates }, Some(fleet)) => {
                fleet.on_reply(self.now, concurrency);
                // A ceiling that only another replica has set applies here too.
                let lower = |own: Option<f64>, other| own.into_iter().chain(other).reduce(f64::min);
                let own = self.limits.rates;
                let rates = Rates {
                    requests_per_second: lower(own.requests_per_second, rates.requests_per_second),
                    requests_per_minute: lower(own.requests_per_minute, rates.requests_per_minute),
                    tokens_per_minute: lower(own.tokens_per_minute, rates.tokens_per_minute),
                };
                self.ceilings.0.iter_mut().for_each(|ceilings| ceilings.set(rates));
                self.on_news(calls);
            }
            (Report::Failed { is_final }, Some(fleet)) => fleet.on_failure(is_final),
            (_, None) => {}
        }
        None
    }

    /// Takes a start from this replica's share, or says what is in the way.
    pub(super) fn draw_on_fleet(
        &mut self,
        calls: &Scheduler,
        lane: Lane,
        tokens: f64,
        has_slot: bool,
    ) -> Option<Wait> {
        self.show_fleet(calls, lane, slots_to_lease(calls, lane));
        let until = self.fleet.as_mut()?.admit(self.now, lane as usize, tokens, has_slot);
        (until > self.now).then_some(Wait { reason: Obstacle::Store, until, is_for_call: true })
    }

    pub fn has_store(&self) -> bool {
        self.fleet.is_some()
    }

    pub fn close(&mut self) {
        if let Some(fleet) = &mut self.fleet {
            fleet.is_closed = true;
        }
    }

    /// Whether the store has been silent for too long, so that the waiting calls have to fail.
    /// The scheduler is told how many slots are leased.
    #[inline]
    pub fn has_lost_store(&mut self, calls: &mut Scheduler) -> bool {
        let Some(fleet) = &mut self.fleet else { return false };
        let is_lost = fleet.is_lost(self.now, self.limits.max_wait);
        if is_lost {
            fleet.on_given_up();
        }
        Lane::BOTH
            .into_iter()
            .for_each(|it| calls.set_leased(it, fleet.lanes[it as usize].slots_held()));
        is_lost
    }

    /// Sends the store what is due, and says when the fleet next needs a step.
    #[inline]
    pub fn review_fleet(&mut self, calls: &mut Scheduler) -> Instant {
        if self.fleet.is_none() {
            return Instant::NEVER;
        }
        let status_at = self.share_troubles(calls);
        for lane in Lane::BOTH {
            // Parked tasks keep the leases that they had, so as to have slots to come back to. But
            // a lane that is short of leases has to take its turn with the other replicas.
            let is_short = calls.lane_wait(lane).is_some_and(|it| it.reason == Obstacle::Store);
            let parked = if is_short { 0 } else { calls.slots(lane).parked() };
            let used = slots_to_lease(calls, lane);
            let mut kept = calls.cap_in_force(lane);
            // While it is their scope that they wait for, other replicas may have healthy ones.
            if let Some(fleet) = self.fleet.as_ref().filter(|it| it.is_listening()) {
                kept = kept.min(fleet.lanes[lane as usize].slots_kept());
            }
            self.show_fleet(calls, lane, used.max(kept.min(used + parked)));
        }
        let is_idle = calls.is_idle();
        let Some(fleet) = &mut self.fleet else { return Instant::NEVER };
        let due = fleet.review(self.now);
        if is_idle && due < Instant::NEVER {
            // Work that ignores its signal has its lease renewed, but must not keep a process alive.
            fleet.wake_when_idle(due, calls.is_empty());
        }
        while let Some(mut message) = fleet.poll_message() {
            if let Message::Hold { hold: Hold { scope, is_quota: true, .. } }
            | Message::Note {
                note: Note { scope, news: News::Unavailable { .. }, .. }, ..
            } = &mut message
                && let Some(member) =
                    self.pool.members.iter().find(|it| self.scopes[it.scope].key == *scope)
            {
                *scope = member.stop_key;
            }
            calls.command(Command::Store { message });
        }
        due.min(status_at)
    }

    fn show_fleet(&mut self, calls: &Scheduler, lane: Lane, slots: u32) {
        let Some(fleet) = &mut self.fleet else { return };
        let [per_second, per_minute, tokens] = self.ceilings[lane].usage(self.now);
        let limit = fleet.cap(self.limits.concurrency).into();
        let slots =
            Usage { limit, used: slots.into(), eases_at: Instant::NEVER, ..Usage::default() };
        let waiting = calls.waiting(lane);
        fleet.lanes[lane as usize].observe([slots, per_second, per_minute, tokens], waiting);
    }
}

/// Overdue slots are left out, or work that never ends would hold up the others for ever.
fn slots_to_lease(calls: &Scheduler, lane: Lane) -> u32 {
    calls.slots(lane).in_use() - calls.slots(lane).overdue()
}
