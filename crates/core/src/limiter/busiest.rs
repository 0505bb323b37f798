//! Which scope speaks for the limiter. They are ranked as they change, so that finding it takes the
//! same time however many there are.

use super::Limiter;
use crate::collections::Rank;
use crate::ids::ScopeId;
use crate::protocol::Lane;
use crate::time::Instant;

/// Always looked at and never ranked, so that a limiter with one scope pays nothing.
const FIRST: ScopeId = ScopeId(0);
/// An origin may have a part for each of any number of keys.
const LATEST_GUESTS: usize = 32;

impl Limiter {
    /// Of all scopes, or `among` one and its guests.
    pub(super) fn busiest(
        &mut self,
        now: Instant,
        among: Option<ScopeId>,
    ) -> Option<(ScopeId, Lane)> {
        // A stop runs out, and a scope is forgotten, with no change to say so.
        while let Some((rank, id)) = self.ranking.first()
            && self.standing(now, id).is_none_or(|(current, _)| current != rank)
        {
            self.rank_at(now, id);
        }
        let is_among = |id: &ScopeId| among.is_none() || self.scopes[*id].host == among;
        let leader = self.ranking.first().map(|(_, id)| id).filter(is_among);
        let guests = among.map_or(&[][..], |id| &self.scopes[id].guests);
        let guests = &guests[guests.len().saturating_sub(LATEST_GUESTS)..];
        let mut best: Option<(Rank, ScopeId, Lane)> = None;
        for ids in [&[among.unwrap_or(FIRST)], leader.as_slice(), guests] {
            for &id in ids {
                if let Some((rank, lane)) = self.standing(now, id)
                    && best.is_none_or(|(other, ..)| rank < other)
                {
                    best = Some((rank, id, lane));
                }
            }
        }
        best.map(|(_, id, lane)| (id, lane))
    }

    /// For a scope that has changed.
    #[inline]
    pub(super) fn rank(&mut self, id: ScopeId) {
        if id != FIRST {
            self.rank_at(self.now, id);
        }
    }

    /// No scope is busier than its rank says, once every change has been looked at.
    pub(super) fn check_ranking(&self) {
        for (id, _) in self.scopes.iter().filter(|it| it.0 != FIRST && !self.ready.has_changes()) {
            let (Rank(current, _), _) = self.standing(self.now, id).expect("a scope");
            assert!(self.ranking.rank(id).map_or(0.0, |rank| rank.0) <= current, "{id:?}");
        }
    }

    fn rank_at(&mut self, now: Instant, id: ScopeId) {
        match self.standing(now, id) {
            Some((rank, _)) => self.ranking.set(id, rank),
            None => self.ranking.remove(id),
        }
    }

    /// The rank of the scope's busier lane. `None` if the scope has been forgotten.
    fn standing(&self, now: Instant, id: ScopeId) -> Option<(Rank, Lane)> {
        #[cfg(test)]
        tests::LOOKS.set(tests::LOOKS.get() + 1);
        let scope = self.scopes.get(id)?;
        let weight = |lane: Lane| {
            let line = &scope.lines[lane];
            let is_held_up = line.waiting() > 0 || scope.stop(now).is_some();
            // A task that is waiting for its request tells less than the request does.
            let is_telling = line.is_used() && lane == Lane::Request;
            let class = 4 * u64::from(is_held_up) + 2 * u64::from(line.is_used());
            (class + u64::from(is_telling)) << 32 | u64::from(line.waiting() + line.slots.in_use())
        };
        let (tasks, requests) = (weight(Lane::Task), weight(Lane::Request));
        let lane = if tasks > requests { Lane::Task } else { Lane::Request };
        // Of equals the one used last, and then the oldest.
        let turn = !(self.scopes.used_at(id).0 as u64) << 20 | u64::from(id.0 & 0xf_ffff);
        Some((Rank(-(tasks.max(requests) as f64), turn), lane))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::CallId;
    use crate::limiter::testing::{LIMITS, task};
    use crate::protocol::Event;
    use std::cell::Cell;

    thread_local! {
        pub static LOOKS: Cell<u32> = const { Cell::new(0) };
    }

    /// Each scope has a call, and the one in the middle has two.
    fn looks_among(scopes: u32) -> u32 {
        let (mut limiter, now) = (Limiter::new(LIMITS), Instant(0.0));
        limiter.begin(now);
        for (call, scope) in (0..scopes).chain([scopes / 2]).enumerate() {
            limiter.handle(Event::Order { order: task(&scope.to_string()).into() });
            limiter.handle(Event::Submit { call: CallId(call as u32) });
        }
        limiter.finish_step();
        LOOKS.set(0);
        limiter.stats(now, None);
        let looks = LOOKS.get();
        assert_eq!(limiter.busiest(now, None), Some((ScopeId(scopes / 2), Lane::Task)));
        looks
    }

    #[test]
    fn stats_looks_at_3_scopes_whether_there_are_20_or_20_000() {
        assert_eq!([20, 20_000].map(looks_among), [3, 3]);
    }
}
