//! Where a limiter meets its [`Fleet`]. Without a store none of this does anything.

use super::Limiter;
use crate::fleet::{Fleet, Report, Usage, fleet_box};
use crate::gate::Wait;
use crate::protocol::{Command, FailureCode, Lane, Obstacle, Rates};
use crate::time::Instant;

impl Limiter {
    pub(super) fn on_report(&mut self, report: Report) {
        match (report, &mut self.fleet) {
            (Report::Join { term, id }, fleet) => *fleet = fleet_box(|| Fleet::new(term, id)),
            (Report::Grant { pool, grant }, Some(fleet)) => fleet.on_grant(self.now, pool, grant),
            (Report::Hold { hold }, Some(_)) => self.on_hold(hold),
            (Report::Note { mut note }, Some(fleet)) => {
                note.at = note.at - fleet.round_trip() / 2.0;
                self.on_note(note);
            }
            (Report::Replied { concurrency, rates }, Some(fleet)) => {
                let own_notes = fleet.on_reply(self.now, concurrency);
                // A ceiling that only another replica has set applies here too.
                let lower = |own: Option<f64>, other| own.into_iter().chain(other).reduce(f64::min);
                let own = self.limits.rates;
                let rates = Rates {
                    requests_per_second: lower(own.requests_per_second, rates.requests_per_second),
                    requests_per_minute: lower(own.requests_per_minute, rates.requests_per_minute),
                    tokens_per_minute: lower(own.tokens_per_minute, rates.tokens_per_minute),
                };
                self.lanes.0.iter_mut().for_each(|lane| lane.ceilings.set(rates));
                own_notes.into_iter().for_each(|(note, _)| self.on_note(note));
            }
            (Report::Failed { is_final }, Some(fleet)) => fleet.on_failure(is_final),
            (_, None) => {}
        }
    }

    /// The slots that this replica may use.
    #[inline]
    pub(super) fn cap_in_force(&self, lane: Lane) -> u32 {
        let leased = self.fleet.as_ref().map(|fleet| fleet.lanes[lane as usize].slots_held());
        self.limits.concurrency.min(leased.unwrap_or(u32::MAX))
    }

    /// Takes a start from this replica's share, or says what is in the way.
    pub(super) fn draw_on_fleet(
        &mut self,
        lane: Lane,
        tokens: f64,
        has_slot: bool,
    ) -> Option<Wait> {
        self.show_fleet(lane, self.slots_to_lease(lane));
        let until = self.fleet.as_mut()?.admit(self.now, lane as usize, tokens, has_slot);
        (until > self.now).then_some(Wait { reason: Obstacle::Store, until, is_for_call: true })
    }

    /// Fails the waiting calls once the store has been silent for too long.
    #[inline]
    pub(super) fn give_up_on_store(&mut self) {
        let Some(fleet) = &mut self.fleet else { return };
        if fleet.is_lost(self.now, self.limits.max_wait) {
            fleet.on_given_up();
            for id in self.find_calls(&|call| call.phase.is_waiting()) {
                self.fail(id, FailureCode::StoreUnavailable.into());
            }
        }
    }

    /// Sends the store what is due, and says when the fleet next needs a step.
    #[inline]
    pub(super) fn review_fleet(&mut self) -> Instant {
        if self.fleet.is_none() {
            return Instant::NEVER;
        }
        let paces_due = self.review_paces();
        for lane in Lane::BOTH {
            // Parked tasks keep the leases that they had, so as to have slots to come back to. But
            // a lane that is short of leases has to take its turn with the other replicas.
            let is_short = self.lanes[lane].wait.is_some_and(|it| it.reason == Obstacle::Store);
            let parked = if is_short { 0 } else { self.lanes[lane].slots.parked() };
            let used = self.slots_to_lease(lane);
            let mut kept = self.cap_in_force(lane);
            // While it is their scope that they wait for, other replicas may have healthy ones.
            if let Some(fleet) = self.fleet.as_ref().filter(|it| it.is_listening(self.now)) {
                kept = kept.min(fleet.lanes[lane as usize].slots_kept());
            }
            self.show_fleet(lane, used.max(kept.min(used + parked)));
        }
        let is_idle = self.is_idle();
        let Some(fleet) = &mut self.fleet else { return Instant::NEVER };
        let due = fleet.review(self.now);
        if is_idle && due < Instant::NEVER {
            // Work that ignores its signal has its lease renewed, but must not keep a process alive.
            fleet.wake_when_idle(due, self.census.abandoned() == 0);
        }
        let messages = std::iter::from_fn(|| fleet.poll_message());
        self.commands.extend(messages.map(|message| Command::Store { message }));
        due.min(paces_due)
    }

    /// Overdue slots are left out, or work that never ends would hold up the others for ever.
    fn slots_to_lease(&self, lane: Lane) -> u32 {
        self.lanes[lane].slots.in_use() - self.lanes[lane].slots.overdue()
    }

    fn show_fleet(&mut self, lane: Lane, slots: u32) {
        let Some(fleet) = &mut self.fleet else { return };
        let [per_second, per_minute, tokens] = self.lanes[lane].ceilings.usage(self.now);
        let limit = fleet.cap(self.limits.concurrency).into();
        let slots =
            Usage { limit, used: slots.into(), eases_at: Instant::NEVER, ..Usage::default() };
        let waiting = self.census.waiting(lane);
        fleet.lanes[lane as usize].observe([slots, per_second, per_minute, tokens], waiting);
    }
}
