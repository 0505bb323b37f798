//! One owner for each retry: what an inner layer gave up on, an outer one neither retries nor counts
//! again. It goes by ancestry. An attempt can inherit only the failures of calls that it submitted.

use crate::classify::Kind;
use crate::protocol::Handoff;

/// Failures that differ in kind or status, of which one attempt seldom sees more than two.
const MOST_FAILURES: usize = 8;

/// How the calls that an attempt submitted have ended, on whatever limiter.
#[derive(Debug, Default)]
pub struct Children {
    last: Option<Handoff>,
    failures: Vec<Handoff>,
    was_any_sent: bool,
    was_any_served: bool,
}

/// What an attempt's own failure looks like.
#[derive(Clone, Copy, Debug)]
pub struct Symptoms {
    pub kind: Kind,
    pub status: Option<u16>,
    /// With no body to go by, its kind is only a guess from the status.
    pub has_body: bool,
    /// The child whose very error or response it is.
    pub rethrown: Option<Handoff>,
}

impl Children {
    pub fn on_ended(&mut self, child: Handoff) {
        self.last = Some(child);
        self.was_any_sent |= child.was_sent;
        self.was_any_served |= child.was_served;
        if child.kind != Kind::Ok {
            self.failures.retain(|old| (old.kind, old.status) != (child.kind, child.status));
            self.failures.truncate(MOST_FAILURES - 1);
            self.failures.insert(0, child);
        }
    }

    pub fn last(&self) -> Option<Handoff> {
        self.last
    }

    /// False if the attempt has submitted calls, and every one was turned away before it was sent.
    pub fn may_have_sent(&self) -> bool {
        self.last.is_none() || self.was_any_sent
    }

    pub fn was_any_served(&self) -> bool {
        self.was_any_served
    }

    /// The inner failure that the attempt is only passing on.
    ///
    /// Clients wrap and copy errors, and some keep nothing but the status.
    pub fn cause_of(&self, symptoms: &Symptoms) -> Option<Handoff> {
        let Symptoms { kind, status, has_body, rethrown } = *symptoms;
        let is_alike = |child: &Handoff| {
            kind != Kind::Ok
                && child.status == status
                && (child.kind == kind || (status.is_some() && !has_body))
        };
        // A worker trips over a 200 that is no answer in ways that say nothing of the cause.
        let in_body = self.last.filter(|last| kind != Kind::Ok && last.has_failed_in_body());
        rethrown.or_else(|| self.failures.iter().copied().find(is_alike)).or(in_body)
    }

    /// Set when the provider never served the last request, so that a value may be made of its
    /// failure. A worker that was told of the failure has dealt with it, and is not run again.
    pub fn unserved_request(&self) -> Option<Handoff> {
        let last = self.last.filter(|last| last.request.is_some() && last.kind != Kind::Ok)?;
        if last.has_failed_in_body() || last.is_stale {
            return Some(last);
        }
        let is_items_fault = last.kind == Kind::Permanent && last.status != Some(401);
        (!is_items_fault).then_some(Handoff { is_spent: true, ..last })
    }
}

impl Handoff {
    fn has_failed_in_body(&self) -> bool {
        self.request.is_some() && self.kind != Kind::Ok && matches!(self.status, Some(200..=299))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::ScopeKey;

    fn request(kind: Kind, status: Option<u16>) -> Handoff {
        let request = Some(ScopeKey::of("a"));
        Handoff { kind, status, request, was_sent: true, is_spent: true, ..Handoff::default() }
    }

    fn after(ended: &[Handoff]) -> Children {
        let mut children = Children::default();
        ended.iter().for_each(|&child| children.on_ended(child));
        children
    }

    fn cause(children: &Children, kind: Kind, status: Option<u16>) -> Option<Handoff> {
        children.cause_of(&Symptoms { kind, status, has_body: false, rethrown: None })
    }

    #[test]
    fn a_failure_is_inherited_by_its_status_though_a_sibling_has_succeeded_since() {
        let quota = request(Kind::Quota, Some(429));
        let children = after(&[quota, request(Kind::Ok, Some(200))]);
        assert_eq!(cause(&children, Kind::Throttled, Some(429)), Some(quota));
        assert_eq!(cause(&children, Kind::Transient, Some(503)), None);
    }

    #[test]
    fn a_bug_in_the_worker_is_not_put_down_to_a_network_failure() {
        let reset = request(Kind::Transient, None);
        assert_eq!(cause(&after(&[reset]), Kind::Transient, None), Some(reset));
        assert_eq!(cause(&after(&[reset]), Kind::Permanent, None), None);
    }

    #[test]
    fn a_fallback_that_is_served_makes_the_value_good() {
        let (refused, served) = (request(Kind::Quota, Some(429)), request(Kind::Ok, Some(200)));
        assert!(after(&[served, refused]).unserved_request().is_some());
        assert!(after(&[refused, served]).unserved_request().is_none());
    }
}
