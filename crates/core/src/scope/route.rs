//! Where a call may go. Its scope is chosen afresh for each attempt.

use crate::ids::ScopeId;

#[derive(Clone, Copy, Debug)]
pub struct Route(ScopeId);

impl Route {
    pub fn to(scope: ScopeId) -> Self {
        Self(scope)
    }

    /// The scope that it is named for, which is kept while the route is in use.
    #[inline]
    pub fn home(self) -> ScopeId {
        self.0
    }

    /// The scope for the next attempt.
    #[inline]
    pub fn choose(self) -> ScopeId {
        self.0
    }
}
