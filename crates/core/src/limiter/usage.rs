//! The tokens that a call has really used.

use super::Limiter;
use crate::gate::Gate;
use crate::ids::CallId;
use crate::protocol::Lane;

impl Limiter {
    /// Settles the task's reservation, and that of its last request.
    pub(super) fn on_usage(&mut self, id: CallId, tokens: f64) {
        let Some(call) = self.calls.get(id) else { return };
        let own = (call.terms.lane, Some(call.scope), call.ticket, call.terms.cost);
        let request = call.family.as_ref().and_then(|family| family.last_request);
        let request =
            request.map(|it| (Lane::Request, self.scopes.find(it.scope), it.ticket, it.cost));
        for (lane, scope, ticket, cost) in [own].into_iter().chain(request) {
            let view = self.view(scope.unwrap_or(self.calls[id].scope), lane);
            self.lanes[lane].ceilings.on_usage(&view, &ticket, cost, tokens);
            if let Some(scope) = scope {
                self.scopes[scope].gates.on_usage(&view, &ticket, cost, tokens);
                self.ready.note_change(scope);
            }
        }
    }
}
