//! Labels a retry policy for code review.

use crate::classify::{Evidence, Kind, classify};
use crate::wire::Wire;

/// More attempts than this turn a provider's bad minute into a storm.
const MOST_ATTEMPTS: f64 = 3.0;

/// A retry policy, seen at one attempt.
#[derive(Clone, Copy, Debug, Wire)]
pub struct RetryCase {
    /// `None` when no answer came.
    pub status: Option<u16>,
    /// From 1.
    pub attempt: f64,
    pub max_attempts: f64,
    pub idempotent: bool,
    pub writes_side_effect: bool,
    pub honors_retry_after: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum Review {
    /// It does harm as written.
    Revert,
    /// It may be right; ask for a test.
    Prove,
    /// It has run out of attempts, and is right to stop.
    TrustStop,
    /// The call succeeded.
    Trust,
}

pub fn review_retry(case: &RetryCase) -> Review {
    let is_bounded = (1.0..=MOST_ATTEMPTS).contains(&case.max_attempts);
    let repeats = case.max_attempts > 1.0 || case.attempt > 1.0;
    if !is_bounded || (repeats && case.writes_side_effect && !case.idempotent) {
        return Review::Revert;
    }
    match case.status {
        Some(400 | 401 | 403 | 404 | 409 | 422) => Review::Revert,
        Some(429) if !case.honors_retry_after => Review::Prove,
        Some(200..=299) => Review::Trust,
        status if may_pass(status) && case.attempt >= case.max_attempts => Review::TrustStop,
        _ => Review::Prove,
    }
}

/// Whether the same call could succeed later.
fn may_pass(status: Option<u16>) -> bool {
    let kind = || classify(&Evidence { status, ..Evidence::default() }, 0.0).kind;
    status.is_none() || matches!(kind(), Kind::Transient | Kind::Throttled)
}

#[cfg(test)]
mod tests {
    use super::Review::*;
    use super::*;

    const SOUND: RetryCase = RetryCase {
        status: Some(503),
        attempt: 3.0,
        max_attempts: 3.0,
        idempotent: true,
        writes_side_effect: true,
        honors_retry_after: true,
    };

    #[test]
    fn a_bound_outside_one_to_three_is_reverted_even_on_success() {
        for max_attempts in [-1.0, 0.0, 4.0, f64::INFINITY, f64::NAN] {
            let case = RetryCase { max_attempts, status: Some(200), ..SOUND };
            assert_eq!(review_retry(&case), Revert);
        }
    }

    #[test]
    fn an_unsafe_side_effect_is_reverted_only_if_it_can_be_repeated() {
        let unsafe_write = RetryCase { idempotent: false, attempt: 1.0, ..SOUND };
        assert_eq!(review_retry(&unsafe_write), Revert);
        assert_eq!(review_retry(&RetryCase { max_attempts: 1.0, ..unsafe_write }), TrustStop);
        assert_eq!(review_retry(&RetryCase { writes_side_effect: false, ..unsafe_write }), Prove);
    }

    #[test]
    fn a_429_that_ignores_retry_after_needs_proof_even_at_the_last_attempt() {
        let case = RetryCase { status: Some(429), honors_retry_after: false, ..SOUND };
        assert_eq!(review_retry(&case), Prove);
    }

    #[test]
    fn a_failure_that_may_pass_needs_proof_until_the_last_attempt() {
        for status in [None, Some(408), Some(425), Some(429), Some(500), Some(503), Some(529)] {
            assert_eq!(review_retry(&RetryCase { status, attempt: 2.0, ..SOUND }), Prove);
            assert_eq!(review_retry(&RetryCase { status, ..SOUND }), TrustStop);
        }
    }

    #[test]
    fn any_other_status_decides_alone() {
        let labels: [(&[u16], Review); 3] = [
            (&[400, 401, 403, 404, 409, 422], Revert),
            (&[200, 204, 299], Trust),
            (&[304, 402, 418, 501], Prove),
        ];
        for (statuses, label) in labels {
            for &status in statuses {
                assert_eq!(review_retry(&RetryCase { status: Some(status), ..SOUND }), label);
            }
        }
    }
}
