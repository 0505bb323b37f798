//! Where a call may go. Its scope is chosen afresh for each attempt.

use crate::content::Labels;
use crate::ids::ScopeId;

#[derive(Clone, Copy, Debug)]
pub struct Route {
    /// The scope that it is named for, which is kept while the route is in use.
    pub home: ScopeId,
    /// Of a request, which may turn out to belong to one [part](super::Division) of that scope.
    pub labels: Option<Labels>,
}
