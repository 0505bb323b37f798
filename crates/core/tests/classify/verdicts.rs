use crate::{NOW, answer, thrown};
use paceline_core::classify::Kind::{Ok, Permanent, Quota, Throttled, Transient};
use paceline_core::classify::Signal;
use paceline_core::classify::{Evidence, classify};

fn coded(code: &str) -> String {
    format!(r#"{{"error":{{"message":"No.","code":"{code}"}}}}"#)
}

fn worded(message: &str) -> String {
    format!(r#"{{"error":{{"message":"{message}"}}}}"#)
}

#[test]
fn every_status_has_a_kind_without_any_other_evidence() {
    for status in 0..1000 {
        let expected = match status {
            200..=299 | 304 => Ok,
            429 => Throttled,
            408 | 425 | 498 | 500 | 502..=599 => Transient,
            _ => Permanent,
        };
        let verdict = answer(status, "", "");
        assert_eq!(verdict.kind, expected, "{status}");
        assert_eq!(
            verdict.signal == Signal::Overloaded,
            [498, 503, 529].contains(&status),
            "{status}"
        );
    }
}

#[test]
fn a_billing_code_is_a_quota_whatever_the_status_and_the_wait() {
    for code in [
        "insufficient_quota",
        "organization_usage_limit_exceeded",
        "usage_limit_exceeded",
        "billing_not_active",
        "session_budget_exceeded",
        "billing_error",
        "openrouter_guardrail_budget",
        "openrouter_workspace_budget",
        "openrouter_key_limit",
    ] {
        for status in [200, 400, 402, 403, 429, 500] {
            let verdict = answer(status, "retry-after: 1\nx-should-retry: false", &coded(code));
            assert_eq!((verdict.kind, verdict.wait), (Quota, None), "{status} {code}");
        }
    }
}

#[test]
fn a_402_is_a_throttle_only_for_an_in_flight_budget_with_a_wait() {
    let body =
        r#"{"error":{"code":402,"metadata":{"limit_source":"openrouter_in_flight_budget"}}}"#;
    assert_eq!(answer(402, "retry-after: 3", body).kind, Throttled);
    assert_eq!(answer(402, "", body).kind, Quota);
    assert_eq!(answer(402, "", r#"{"error":{"code":402,"message":"No."}}"#).kind, Quota);
    assert_eq!(answer(402, "retry-after: 3", "").kind, Permanent);
}

#[test]
fn a_daily_cap_is_a_quota_unless_it_refills() {
    assert_eq!(answer(429, "", &worded("Rate limit exceeded: free-models-per-day.")).kind, Quota);
    let refilling = worded("Rate limit reached on tokens per day (TPD). Please try again in 9m.");
    assert_eq!(answer(429, "", &refilling).kind, Throttled);
}

#[test]
fn a_request_larger_than_the_limit_is_permanent_even_with_a_wait() {
    let kind = |status, message| answer(status, "retry-after: 5", &worded(message)).kind;
    assert_eq!(kind(413, "Request too large for model `m`"), Permanent);
    assert_eq!(kind(429, "(TPM): Limit 30000, Used 0, Requested 36278."), Permanent);
    assert_eq!(kind(429, "(TPM): Limit 30000, Used 9000, Requested 30000."), Throttled);
    assert_eq!(kind(429, "(TPM): Limit 30,000, Used 29,900, Requested 500."), Throttled);
    assert_eq!(kind(413, "Come back later."), Transient);
}

#[test]
fn aws_throttles_are_known_by_name_in_every_protocol() {
    let header = "x-amzn-errortype: RequestLimitExceeded:http://internal.amazon.com/coral/";
    let json = r#"{"__type":"com.amazonaws.dynamodb.v20120810#ThrottlingException"}"#;
    let xml = r#"<?xml version="1.0"?><Error><Code>SlowDown</Code></Error>"#;
    assert_eq!(answer(400, header, "").kind, Throttled);
    assert_eq!(answer(400, "", json).kind, Throttled);
    assert_eq!(answer(503, "", xml).kind, Throttled);
    assert_eq!(answer(424, "x-amzn-errortype: ModelErrorException", "").kind, Permanent);
}

#[test]
fn stripe_overrides_the_status() {
    assert_eq!(answer(400, "", &coded("rate_limit")).kind, Throttled);
    assert_eq!(answer(500, "stripe-should-retry: false", "").kind, Permanent);
    assert_eq!(answer(409, "stripe-should-retry: true", "").kind, Transient);
}

#[test]
fn a_403_with_budget_left_is_permanent() {
    let headers = "x-ratelimit-remaining: 12\nx-ratelimit-reset: 1791289800";
    assert_eq!(answer(403, headers, &worded("Resource not accessible")).kind, Permanent);
}

#[test]
fn a_code_that_the_body_only_quotes_decides_nothing() {
    let echo =
        r#"{"detail":[{"input":{"code":"insufficient_quota"}}],"input":{"type":"throttled"}}"#;
    assert_eq!(answer(422, "", echo).kind, Permanent);
    assert_eq!(answer(400, "", &worded("Unknown model insufficient_quota")).kind, Permanent);
    assert_eq!(answer(400, "", &worded("Bad: Your credit balance is too low")).kind, Permanent);
    assert_eq!(answer(500, "", &worded("secondary rate limit")).kind, Transient);
    assert_eq!(answer(429, "", &worded("You exceeded your current quota")).kind, Throttled);
}

#[test]
fn a_success_stays_one_unless_its_error_is_recognised() {
    for body in [
        r#"{"code":429,"type":"rate_limit_error","error":null}"#,
        r#"{"data":[{"error":{"code":"insufficient_quota"}}]}"#,
        r#"{"errors":[{"type":"NOT_FOUND"}],"data":{}}"#,
        "data: {\"type\":\"overloaded_error\"}\n\n",
        "Too many tokens per day",
    ] {
        assert_eq!(answer(200, "x-should-retry: false", "").kind, Ok);
        assert_eq!(answer(200, "retry-after: 5", body).kind, Ok, "{body}");
    }
    assert_eq!(answer(200, "", r#"{"ok":false,"error":"ratelimited"}"#).kind, Throttled);
}

#[test]
fn an_error_event_is_found_after_other_events_with_either_line_end() {
    let stream = "data: {}\n\nevent: error\ndata: {\"code\":\"insufficient_quota\"}\n\n";
    assert_eq!(answer(200, "", stream).kind, Quota);
    assert_eq!(answer(200, "", &stream.replace('\n', "\r\n")).kind, Quota);
    let unnamed = format!(": ping\n\ndata: {}\n\n", coded("rate_limit_exceeded"));
    assert_eq!(answer(200, "", &unnamed).kind, Throttled);
}

#[test]
fn a_body_that_was_cut_short_still_counts() {
    assert_eq!(
        answer(429, "", r#"{"error":{"code":"insufficient_quota","message":"a"#).kind,
        Quota
    );
}

#[test]
fn a_body_nested_100000_deep_is_no_hint() {
    assert_eq!(answer(429, "", &"[".repeat(100_000)).kind, Throttled);
    assert_eq!(answer(429, "", &r#"{"error":"#.repeat(100_000)).kind, Throttled);
}

#[test]
fn a_failure_to_get_an_answer_is_transient() {
    for error in [
        "name: TypeError\nmessage: fetch failed\ncode: ECONNREFUSED",
        "name: TypeError\nmessage: terminated",
        "name: TypeError\nmessage: Failed to fetch (api.example.com)",
        "name: TypeError\nmessage: NetworkError when attempting to fetch resource.",
        "name: TypeError\nmessage: Load failed",
        "name: TypeError\nmessage: error sending request for url (https://example.com/)",
        "name: Error\nmessage: Network connection lost.",
        "name: TimeoutError",
        "name: AbortError\nname: TimeoutError",
        "retryable: true\nname: Error",
    ] {
        assert_eq!(thrown(None, error).kind, Transient, "{error}");
        assert_eq!(thrown(Some(200), error).kind, Transient, "{error}");
    }
}

#[test]
fn what_a_retry_cannot_mend_is_permanent() {
    for error in [
        "name: TypeError\nmessage: fetch failed\ncode: DEPTH_ZERO_SELF_SIGNED_CERT",
        "name: TypeError\nmessage: fetch failed\ncode: ERR_TLS_CERT_ALTNAME_INVALID",
        "name: TypeError\nmessage: fetch failed\nmessage: redirect count exceeded",
        "name: AbortError",
        "retryable: true\noverloaded: true",
    ] {
        assert_eq!(thrown(None, error).kind, Permanent, "{error}");
        assert_eq!(thrown(Some(500), error).kind, Permanent, "as Octokit throws it: {error}");
    }
    for error in ["name: TypeError\nmessage: Failed to fetch user 3", "code: 503", "code: TIMEOUT"]
    {
        assert_eq!(thrown(None, error).kind, Permanent, "{error}");
    }
    assert_eq!(thrown(Some(200), "name: SyntaxError").kind, Permanent);
}

#[test]
fn an_error_in_a_stream_takes_the_status_that_its_code_stands_for() {
    assert_eq!(thrown(None, "type: overloaded_error").signal, Signal::Overloaded);
    let both = "type: invalid_request_error\ncode: rate_limit_exceeded";
    assert_eq!(thrown(None, both).kind, Throttled);
    let quoted = r#"message: got status: UNAVAILABLE. {"error":{"code":503}}"#;
    assert_eq!(classify(&Evidence { error: quoted, ..Evidence::default() }, NOW).kind, Transient);
}

#[test]
fn the_subrequest_limit_is_a_local_quota() {
    let verdict = thrown(None, "message: Too many subrequests by single Worker invocation.");
    assert_eq!((verdict.kind, verdict.signal), (Quota, Signal::None));
    assert_eq!(answer(429, "", &coded("insufficient_quota")).signal, Signal::Exhausted);
}

#[test]
fn advice_against_a_retry_ends_the_call_but_the_scope_still_hears_the_refusal() {
    let verdict = answer(429, "retry-after: 30\nx-should-retry: false", "");
    assert_eq!((verdict.kind, verdict.wait), (Permanent, None));
    assert_eq!((verdict.signal, verdict.scope_wait), (Signal::Refused, Some(30_000.0)));
}

#[test]
fn our_own_mark_outranks_the_advice_that_we_added_with_it() {
    let verdict = answer(503, "x-paceline-verdict: transient; spent\nx-should-retry: false", "");
    assert_eq!((verdict.kind, verdict.signal), (Transient, Signal::Overloaded));
}

#[test]
fn a_bug_in_a_worker_says_nothing_of_the_provider() {
    assert_eq!(thrown(None, "name: TypeError\nmessage: x is not a function").signal, Signal::None);
}

#[test]
fn words_in_a_url_or_far_into_a_message_are_not_the_providers_own() {
    assert_eq!(answer(403, "", &worded("GET https://a/?q=out+of+credits failed")).kind, Permanent);
    let long = format!("{}. Out of credits", "word ".repeat(100));
    assert_eq!(answer(429, "", &worded(&long)).kind, Throttled);
}

#[test]
fn credits_that_are_back_within_the_hour_are_a_rate_limit() {
    assert_eq!(answer(429, "retry-after: 5", &worded("Out of credits")).kind, Throttled);
    let verdict = answer(429, "retry-after: 7200", &worded("Out of credits"));
    assert_eq!((verdict.kind, verdict.wait), (Quota, Some(7_200_000.0)));
}
