//! Scopes that can stand in for each other, such as the deployments of one model.
//!
//! The calls that may go to any of them wait in a scope of the pool's own, whose gates are never
//! asked. `limiter/pooling.rs` takes them from there.

use super::Scopes;
use crate::collections::scatter;
use crate::ids::{MemberId, ScopeId};
use crate::protocol::Lane;
use crate::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub id: MemberId,
    pub scope: ScopeId,
    pub is_standby: bool,
    /// Without one it takes only tasks.
    pub has_url: bool,
}

#[derive(Debug, Default)]
pub struct Pool {
    /// Where its calls wait. Made with the first member.
    pub scope: Option<ScopeId>,
    pub members: Vec<Member>,
}

impl Pool {
    #[inline]
    pub fn member(&self, scope: ScopeId) -> Option<&Member> {
        self.members.iter().find(|member| member.scope == scope)
    }

    /// Those that can take calls of `lane`.
    pub fn able(&self, lane: Lane) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(move |member| lane == Lane::Task || member.has_url)
    }

    /// The same, with the standbys only while no other is up. The rest
    /// are still asked, so that they are tested and can rejoin.
    pub fn on_duty(&self, now: Instant, lane: Lane, scopes: &Scopes) -> Vec<Member> {
        let able = self.able(lane);
        let needs_standby = !able.clone().any(|it| !it.is_standby && scopes[it.scope].is_up(now));
        able.filter(|member| !member.is_standby || needs_standby).copied().collect()
    }
}

/// The member that is up and suits `affinity` best. When one leaves, only its own keys move.
pub fn favourite(
    now: Instant,
    members: &[Member],
    affinity: u64,
    scopes: &Scopes,
) -> Option<ScopeId> {
    let up = members.iter().map(|member| member.scope).filter(|&scope| scopes[scope].is_up(now));
    up.max_by_key(|&scope| scatter(scatter(affinity ^ scopes[scope].key.bits())))
}
