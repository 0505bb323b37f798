use crate::NOW;
use paceline_core::classify::Unit::{self, InFlight, InputTokens, OutputTokens, Requests, Tokens};
use paceline_core::classify::{Evidence, PublishedLimit, published_limits};

/// Unit, limit, remaining, reset and window.
type Figures = (Unit, Option<f64>, f64, Option<f64>, Option<f64>);

fn read(headers: &[&str]) -> Vec<PublishedLimit> {
    let headers = &headers.join("\n");
    published_limits(&Evidence { status: Some(200), headers, ..Evidence::default() }, NOW)
}

fn figures(headers: &[&str]) -> Vec<Figures> {
    read(headers).iter().map(|it| (it.unit, it.limit, it.remaining, it.reset, it.window)).collect()
}

#[test]
fn openai_publishes_requests_and_tokens_with_exact_resets() {
    let headers = [
        "x-ratelimit-limit-requests: 60",
        "x-ratelimit-limit-tokens: 150000",
        "x-ratelimit-remaining-project-tokens: 7",
        "x-ratelimit-remaining-requests: 59",
        "x-ratelimit-remaining-tokens: 149984",
        "x-ratelimit-reset-requests: 1s",
        "x-ratelimit-reset-tokens: 6m0s",
    ];
    let expected = [
        (Requests, Some(60.0), 59.0, Some(1000.0), None),
        (Tokens, Some(150_000.0), 149_984.0, Some(360_000.0), None),
        (Tokens, None, 7.0, None, None),
    ];
    assert_eq!(figures(&headers), expected);
    assert_eq!(read(&headers)[0].reset_error, 1.0);
}

#[test]
fn anthropic_resets_are_measured_from_the_date_and_carry_both_roundings() {
    let headers = [
        "anthropic-priority-input-tokens-remaining: 0",
        "anthropic-ratelimit-input-tokens-limit: 80000",
        "anthropic-ratelimit-input-tokens-remaining: 79000",
        "anthropic-ratelimit-input-tokens-reset: 2026-10-06T13:00:05Z",
        "date: Tue, 06 Oct 2026 13:00:00 GMT",
    ];
    assert_eq!(figures(&headers), [(InputTokens, Some(80_000.0), 79_000.0, Some(5000.0), None)]);
    assert_eq!(read(&headers)[0].reset_error, 2000.0);
}

#[test]
fn every_ietf_draft_gives_the_same_budget() {
    let (remaining, reset) = ("ratelimit-remaining: 50", "ratelimit-reset: 5");
    let drafts: [&[&str]; 4] = [
        &["ratelimit-limit: 100, 1000;w=3600, 100;w=10", remaining, reset],
        &["ratelimit-limit: 100", "ratelimit-policy: 100;w=10", remaining, reset],
        &["ratelimit: limit=100, remaining=50, reset=5", "ratelimit-policy: 9;w=1, 100;w=10"],
        &[r#"ratelimit-policy: "a"; q=100; w=10; pk=:MTJj:"#, r#"ratelimit: "a"; r=50; t=5"#],
    ];
    for headers in drafts {
        let expected = (Requests, Some(100.0), 50.0, Some(5000.0), Some(10_000.0));
        assert_eq!(figures(headers), [expected], "{headers:?}");
    }
}

#[test]
fn a_policy_names_its_unit_and_one_in_bytes_is_left_out() {
    let headers = [
        r#"ratelimit: "open";r=3, "size";r=9"#,
        r#"ratelimit-policy: "open";q=4;qu="concurrent-requests", "size";q=10;qu="content-bytes""#,
    ];
    assert_eq!(figures(&headers), [(InFlight, Some(4.0), 3.0, None, None)]);
}

#[test]
fn shopify_publishes_what_is_used() {
    let headers = ["x-shopify-shop-api-call-limit: 32/40"];
    assert_eq!(figures(&headers), [(Requests, Some(40.0), 8.0, None, None)]);
}

#[test]
fn a_window_may_be_part_of_the_name() {
    let headers = ["x-ratelimit-remaining-minute: 4"];
    assert_eq!(figures(&headers), [(Requests, None, 4.0, None, Some(60_000.0))]);
}

#[test]
fn an_id_follows_the_limit_and_not_its_figures() {
    let id = |remaining, resource| read(&[remaining, resource])[0].id;
    let core = id("x-ratelimit-remaining: 1", "x-ratelimit-resource: core");
    assert_eq!(core, id("x-ratelimit-remaining: 2", "x-ratelimit-resource: core"));
    assert_ne!(core, id("x-ratelimit-remaining: 1", "x-ratelimit-resource: search"));
}

#[test]
fn unusable_and_cached_figures_are_no_budget() {
    assert_eq!(read(&["content-type: text/plain"]), []);
    assert_eq!(read(&["x-ratelimit-limit-tokens: -1", "x-ratelimit-remaining-tokens: -1"]), []);
    assert_eq!(read(&["age: 30", "x-ratelimit-remaining: 0"]), []);
}

#[test]
fn input_and_output_tokens_are_told_apart_in_any_wording() {
    for (name, unit) in [
        ("anthropic-ratelimit-output-tokens-remaining", OutputTokens),
        ("x-ratelimit-remaining-tokens-generated", OutputTokens),
        ("x-ratelimit-remaining-completion-tokens", OutputTokens),
        ("x-ratelimit-remaining-tokens-prompt", InputTokens),
        ("x-ratelimit-remaining-completion-requests", Requests),
    ] {
        assert_eq!(read(&[&format!("{name}: 5")])[0].unit, unit, "{name}");
    }
}

#[test]
fn litellm_publishes_calls_in_flight_beside_requests() {
    let headers = [
        "x-ratelimit-api_key-limit-max_parallel_requests: 8",
        "x-ratelimit-api_key-remaining-max_parallel_requests: 3",
        "x-ratelimit-model_per_key-limit-requests: 60",
        "x-ratelimit-model_per_key-remaining-requests: 9",
    ];
    let expected =
        [(InFlight, Some(8.0), 3.0, None, None), (Requests, Some(60.0), 9.0, None, Some(60_000.0))];
    assert_eq!(figures(&headers), expected);
}

#[test]
fn a_name_may_hold_its_provider_its_unit_and_the_length_of_its_window() {
    let bigcommerce = [
        "x-rate-limit-requests-left: 6",
        "x-rate-limit-requests-quota: 25",
        "x-rate-limit-time-reset-ms: 3000",
        "x-rate-limit-time-window-ms: 5000",
    ];
    assert_eq!(figures(&bigcommerce), [(Requests, Some(25.0), 6.0, Some(3000.0), Some(5000.0))]);
    let hubspot = [
        "x-hubspot-ratelimit-interval-milliseconds: 10000",
        "x-hubspot-ratelimit-max: 100",
        "x-hubspot-ratelimit-remaining: 98",
    ];
    assert_eq!(figures(&hubspot), [(Requests, Some(100.0), 98.0, None, Some(10_000.0))]);
    let mistral = ["x-ratelimit-remaining-req-10-second: 4"];
    assert_eq!(figures(&mistral), [(Requests, None, 4.0, None, Some(10_000.0))]);
}

#[test]
fn a_structured_field_may_have_escapes_and_flags_but_no_fault() {
    let field = r#"ratelimit: "a\";r=1, \\";flag;pk=:MTJj==:;r=5, token;r=2.5"#;
    assert_eq!(read(&[field]).iter().map(|it| it.remaining).collect::<Vec<_>>(), [5.0, 2.5]);
    for field in [r#""a;r=5"#, r#""a";r="#, r#""a";r=5 x"#, r#""a";;r=5"#, r#""a";r=-5"#, r#""a\"#]
    {
        assert_eq!(read(&[&format!("ratelimit: {field}")]), [], "{field}");
    }
}
