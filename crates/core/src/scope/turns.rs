//! Where a limiter meets the paces that it shares with a fleet.

use super::Providers;
use crate::fleet::{News, SharedPace, Standing, fleet_box};
use crate::ids::ScopeId;
use crate::protocol::Lane;
use crate::schedule::Scheduler;
use crate::time::Instant;

impl Providers {
    /// A call has been held back, which a shared pace may have to ask turns for.
    pub(super) fn on_held(&mut self, scope: ScopeId, lane: Lane) {
        if self.scopes[scope].gates.pace[lane].shared.is_some() {
            self.watch_pace(scope, lane);
        }
    }

    /// Has the pace reviewed at the end of each step, for as long as it has anything to do.
    pub(super) fn watch_pace(&mut self, scope: ScopeId, lane: Lane) {
        let Some(fleet) = &mut self.fleet else { return };
        let pacer = &mut self.scopes[scope].gates.pace[lane];
        pacer.shared = pacer.shared.take().or_else(|| fleet_box(|| SharedPace::new(fleet.id)));
        let pace = (self.scopes[scope].key, lane);
        if !fleet.paces.contains(&pace) {
            fleet.paces.push(pace);
        }
    }

    /// Says when they next need a step.
    pub(super) fn review_paces(&mut self, calls: &mut Scheduler) -> Instant {
        let (now, is_idle, mut due) = (self.now, calls.is_idle(), Instant::NEVER);
        let paces = self.fleet.as_mut().map(|fleet| std::mem::take(&mut fleet.paces));
        for (key, lane) in paces.unwrap_or_default() {
            let Some(id) = self.scopes.find(key) else { continue };
            let view = self.view(id, lane);
            // Any of the pool's calls may be the one to use a member's turn.
            let pool = self.pool.scope.filter(|_| self.pool.member(id).is_some());
            let pooled = pool.map_or(0, |pool| calls.line(pool, lane).waiting());
            let (Some(fleet), scope) = (&mut self.fleet, &mut self.scopes[id]) else { break };
            let line = calls.line(id, lane);
            let standing = Standing {
                now,
                waiting: pooled + line.waiting() - line.resting(),
                is_idle,
                paused_until: scope.gates.pause.until(),
                max_wait: view.max_wait,
                round_trip: fleet.round_trip(),
            };
            let Some((shared, pacer)) = scope.gates.pace[lane].split(&view) else { continue };
            let before = shared.outlook();
            let poll = shared.review(pacer, &standing);
            if shared.outlook() != before {
                calls.note_change(id);
                due = now;
            }
            fleet.lanes[lane as usize].expected +=
                standing.waiting.min(shared.turns_in_hand() as u32);
            let news = shared.take_news();
            if let Some(every) = poll {
                fleet.paces.push((key, lane));
                fleet.listen_for_turns(every);
                due = due.min(shared.beats_at());
            }
            for (at, news) in news {
                self.tell(id, lane, at, News::Pace { news });
            }
        }
        due
    }
}
