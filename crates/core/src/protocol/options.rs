//! What the user has asked for.

use crate::attempt::Cost;
use crate::content::Labels;
use crate::ids::{BatchId, CallId};
use crate::lane::Rates;
use crate::time::Millis;
use crate::wire::Wire;

#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Limits {
    pub concurrency: u32,
    pub rates: Rates,
    pub max_wait: Millis,
    pub max_queue: u32,
    /// False for the limiter of a single batch, whose lessons end with it.
    pub is_shared: bool,
}

/// The limits of one scope, beside the limiter's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct ScopeLimits {
    pub concurrency: Option<u32>,
    pub rates: Rates,
}

#[derive(Clone, Debug, Wire)]
pub struct MemberFacts {
    /// That of its scope.
    pub name: String,
    pub is_standby: bool,
    pub has_url: bool,
    /// Empty if it takes whichever a request names.
    pub model: String,
    /// A digest of its URL, headers and body. Empty if it has no URL.
    pub address: String,
    /// It has been given another URL or key, so a stop no longer says anything of it.
    pub is_renewed: bool,
}

/// The options of the calls that are submitted next.
#[derive(Clone, Debug, Wire)]
pub struct Order {
    /// `None` for a task.
    pub request: Option<RequestFacts>,
    pub scope: String,
    /// Another scope whose cap and ceilings hold for them too. Empty if there is none.
    pub host: String,
    /// They may go to any member of the pool, whatever `scope` says.
    pub is_pooled: bool,
    pub affinity: String,
    pub tenant: String,
    pub priority: f64,
    pub cost: Cost,
    pub batch: Option<BatchId>,
    /// The running call of this limiter that submits them.
    pub parent: Option<CallId>,
    pub timeout: Millis,
    /// It was set on the batch or the call, and does not come from the limiter.
    pub is_timeout_own: bool,
    pub total_timeout: Millis,
    pub idle_timeout: Millis,
    /// `None` leaves it to blame.
    pub max_attempts: Option<u32>,
    pub idempotent: Option<bool>,
    pub is_idempotent_own: bool,
    /// Keep the slot after the outcome, until [`Release`](super::Event::Release).
    pub drains: bool,
    /// They are part of work from before any close, though no call or batch here says so.
    pub is_begun: bool,
}

/// What decides whether a request may be sent again, and in which scope.
#[derive(Clone, Debug, Wire)]
pub struct RequestFacts {
    pub method: String,
    pub has_idempotency_key: bool,
    pub has_one_shot_body: bool,
    /// Its server may wait for other requests of the client before it answers, as MCP's do.
    pub may_call_back: bool,
    /// Empty if it names none.
    pub model: String,
    /// `None` if the user has named its scope.
    pub labels: Option<Labels>,
}

#[derive(Clone, Copy, Debug, Default, Wire)]
pub struct BatchFacts {
    /// How many items it has. Zero if that is not known.
    pub size: u32,
    /// Its source may never end.
    pub is_lazy: bool,
    /// Someone takes its outcomes at their own pace, and may stop.
    pub has_reader: bool,
    /// Its items each name a scope.
    pub varies_in_scope: bool,
    /// Its items each name a priority or a tenant.
    pub varies_in_order: bool,
    /// Its limiter has limits for each scope, so the order of its items can leave some idle.
    pub has_scope_limits: bool,
    /// It ends with a report, so its limiter has to keep one even if it is not shared.
    pub wants_report: bool,
}
