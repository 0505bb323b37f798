//! Which scope speaks for the limiter. They are ranked as they change, so that finding it takes the
//! same time however many there are.

use super::{Reporter, Scene};
use crate::collections::Rank;
use crate::ids::ScopeId;
use crate::protocol::Lane;

/// Always looked at and never ranked, so that a limiter with one scope pays nothing.
const FIRST: ScopeId = ScopeId(0);
/// An origin may have a part for each of any number of keys.
const LATEST_GUESTS: usize = 32;

impl Reporter {
    /// Of all scopes, or `among` one and its guests.
    pub(super) fn busiest(
        &mut self,
        scene: Scene,
        among: Option<ScopeId>,
    ) -> Option<(ScopeId, Lane)> {
        // A stop runs out, and a scope is forgotten, with no change to say so.
        while let Some((rank, id)) = self.ranking.first()
            && scene.standing(id).is_none_or(|(current, _)| current != rank)
        {
            self.rank(scene, id);
        }
        let is_among = |id: &ScopeId| among.is_none() || scene.providers[*id].host() == among;
        let leader = self.ranking.first().map(|(_, id)| id).filter(is_among);
        let guests = among.map_or(&[][..], |id| scene.providers[id].guests());
        let guests = &guests[guests.len().saturating_sub(LATEST_GUESTS)..];
        let mut best: Option<(Rank, ScopeId, Lane)> = None;
        for ids in [&[among.unwrap_or(FIRST)], leader.as_slice(), guests] {
            for &id in ids {
                if let Some((rank, lane)) = scene.standing(id)
                    && best.is_none_or(|(other, ..)| rank < other)
                {
                    best = Some((rank, id, lane));
                }
            }
        }
        best.map(|(_, id, lane)| (id, lane))
    }

    #[inline]
    pub fn on_scope_changed(&mut self, scene: Scene, id: ScopeId) {
        if id != FIRST {
            self.rank(scene, id);
        }
    }

    /// No scope is busier than its rank says, once every change has been looked at.
    pub fn check_invariants(&self, scene: Scene) {
        for id in scene.providers.ids().filter(|&id| id != FIRST && !scene.calls.has_changes()) {
            let (Rank(current, _), _) = scene.standing(id).expect("a scope");
            assert!(self.ranking.rank(id).map_or(0.0, |rank| rank.0) <= current, "{id:?}");
        }
    }

    fn rank(&mut self, scene: Scene, id: ScopeId) {
        match scene.standing(id) {
            Some((rank, _)) => self.ranking.set(id, rank),
            None => self.ranking.remove(id),
        }
    }
}

impl Scene<'_> {
    /// The rank of the scope's busier lane. `None` if the scope has been forgotten.
    fn standing(&self, id: ScopeId) -> Option<(Rank, Lane)> {
        #[cfg(test)]
        tests::LOOKS.set(tests::LOOKS.get() + 1);
        let scope = self.providers.get(id)?;
        let weight = |lane: Lane| {
            let line = self.calls.line(id, lane);
            let is_used = scope.traffic(lane).started > 0 || line.waiting() > 0;
            let is_held_up = line.waiting() > 0 || scope.stop(self.now).is_some();
            // A task that is waiting for its request tells less than the request does.
            let is_telling = is_used && lane == Lane::Request;
            let class = 4 * u64::from(is_held_up) + 2 * u64::from(is_used);
            (class + u64::from(is_telling)) << 32
                | u64::from(line.waiting() + line.slots().in_use())
        };
        let (tasks, requests) = (weight(Lane::Task), weight(Lane::Request));
        let lane = if tasks > requests { Lane::Task } else { Lane::Request };
        // Of equals the one used last, and then the oldest.
        let turn = !(self.providers.used_at(id).0 as u64) << 20 | u64::from(id.0 & 0xf_ffff);
        Some((Rank(-(tasks.max(requests) as f64), turn), lane))
    }
}

#[cfg(test)]
mod tests {
    use crate::ids::CallId;
    use crate::limiter::Limiter;
    use crate::limiter::testing::{LIMITS, task};
    use crate::protocol::Event;
    use crate::time::Instant;
    use std::cell::Cell;

    thread_local! {
        pub static LOOKS: Cell<u32> = const { Cell::new(0) };
    }

    /// Each scope has a call, and the one in the middle has two.
    fn looks_among(scopes: u32) -> u32 {
        let (mut limiter, now) = (
            Limiter::new(crate::protocol::Limits { concurrency: u32::MAX, ..LIMITS }),
            Instant(0.0),
        );
        limiter.begin(now);
        for (call, scope) in (0..scopes).chain([scopes / 2]).enumerate() {
            limiter.handle(Event::Order { order: task(&scope.to_string()).into() });
            limiter.handle(Event::Submit { call: CallId(call as u32) });
        }
        limiter.finish_step();
        LOOKS.set(0);
        assert_eq!(limiter.stats(now, None).attempts.running, 2);
        LOOKS.get()
    }

    #[test]
    fn stats_looks_at_3_scopes_whether_there_are_20_or_20_000() {
        assert_eq!([20, 20_000].map(looks_among), [3, 3]);
    }
}
