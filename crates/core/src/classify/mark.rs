//! The header that `limiter.fetch` adds to an answer that it has given up on.
//!
//! It also adds `x-should-retry: false`, for SDKs. This one keeps the true kind with every copy of
//! the headers, so that no table has to remember it.

use super::headers::Headers;
use super::{Evidence, Kind, text};

/// Its value is a kind, then `; spent` if no outer layer should try again.
const HEADER: &str = "x-paceline-verdict";

const KINDS: &[(&str, Kind)] = &[
    ("throttled", Kind::Throttled),
    ("quota", Kind::Quota),
    ("transient", Kind::Transient),
    ("permanent", Kind::Permanent),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub kind: Kind,
    pub is_spent: bool,
}

impl Mark {
    pub fn on(evidence: &Evidence) -> Option<Self> {
        let value = Headers(evidence.headers).get(HEADER)?;
        let (kind, rest) = text::take_while(value, |&byte| byte != b';');
        Some(Self { kind: text::look_up(KINDS, kind)?, is_spent: rest == "; spent" })
    }
}
