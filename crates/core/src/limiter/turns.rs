//! Where a limiter meets the paces that it shares with a fleet.

use super::Limiter;
use crate::fleet::{News, SharedPace, Standing, fleet_box};
use crate::ids::ScopeId;
use crate::protocol::Lane;
use crate::time::Instant;

impl Limiter {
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
    pub(super) fn review_paces(&mut self) -> Instant {
        let (now, is_idle, mut due) = (self.now, self.is_idle(), Instant::NEVER);
        let paces = self.fleet.as_mut().map(|fleet| std::mem::take(&mut fleet.paces));
        for (key, lane) in paces.unwrap_or_default() {
            let Some(id) = self.scopes.find(key) else { continue };
            let view = self.view(id, lane);
            // Any of the pool's calls may be the one to use a member's turn.
            let pool = self.pool.scope.filter(|_| self.pool.member(id).is_some());
            let pooled = pool.map_or(0, |pool| self.scopes[pool].lines[lane].waiting());
            let (Some(fleet), scope) = (&mut self.fleet, &mut self.scopes[id]) else { break };
            let line = &scope.lines[lane];
            let standing = Standing {
                now,
                waiting: pooled + line.waiting() - line.backing_off.len(),
                is_idle,
                paused_until: scope.gates.pause.until(),
                max_wait: view.max_wait,
                round_trip: fleet.round_trip(),
            };
            let Some((shared, pacer)) = scope.gates.pace[lane].split(&view) else { continue };
            let before = shared.outlook();
            let poll = shared.review(pacer, &standing);
            if shared.outlook() != before {
                self.ready.note_change(id);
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
