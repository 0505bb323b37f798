//! Whether a call may run again at all.

use crate::classify::Kind;
use crate::protocol::{Order, RequestFacts};
use crate::time::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// The caller forbade it.
    Forbidden,
    /// Nothing says that it is safe.
    Unsafe,
    /// Only when the provider turned it away without acting on it.
    IfRefused,
    /// A task that only its limiter calls idempotent, which speaks for requests and not for what
    /// a worker does with their answers.
    UntilServed,
    Safe,
}

/// An attempt that has failed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setback {
    pub kind: Kind,
    pub status: Option<u16>,
    pub redirected: bool,
    /// A request that never connected.
    pub is_unsent: bool,
    /// Its kind is final, but another member of its pool, or a fresh credential, may do better.
    pub may_move: bool,
    /// A task that has had a request served.
    pub was_served: bool,
    /// It may well be about the request and not the provider, as a plain 500 may.
    pub may_be_own: bool,
    /// The wait that the provider has asked for.
    pub hint: Option<Millis>,
}

impl Setback {
    /// Whether the same attempt could succeed later, or elsewhere.
    pub fn is_trouble(&self) -> bool {
        matches!(self.kind, Kind::Throttled | Kind::Transient) || self.may_move
    }

    pub fn is_refusal(&self) -> bool {
        self.kind == Kind::Throttled || matches!(self.status, Some(503 | 529))
    }
}

impl Repeat {
    pub fn of(order: &Order) -> Self {
        match (order.idempotent, &order.request) {
            (Some(false), _) => Self::Forbidden,
            (_, Some(RequestFacts { has_one_shot_body: true, .. })) => Self::Unsafe,
            (Some(true), None) if !order.is_idempotent_own => Self::UntilServed,
            (Some(true), _) => Self::Safe,
            (None, None) => Self::Unsafe,
            (None, Some(request)) if request.is_idempotent() => Self::Safe,
            (None, Some(_)) => Self::IfRefused,
        }
    }

    pub fn allows(self, setback: &Setback) -> bool {
        let is_untouched = setback.kind == Kind::Throttled || setback.is_unsent || setback.may_move;
        setback.is_trouble()
            && match self {
                Self::Forbidden | Self::Unsafe => false,
                // The first hop of a redirected request may have acted on it.
                Self::IfRefused => is_untouched && !setback.redirected,
                Self::UntilServed => !setback.was_served,
                Self::Safe => true,
            }
    }
}

impl RequestFacts {
    fn is_idempotent(&self) -> bool {
        self.has_idempotency_key
            || ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"]
                .iter()
                .any(|method| method.eq_ignore_ascii_case(&self.method))
    }
}
