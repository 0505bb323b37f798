use crate::{answer, wait_of};

#[test]
fn every_spelling_of_a_date_gives_the_same_wait() {
    for date in [
        "Tue, 06 Oct 2026 12:01:00 GMT",
        "Tuesday, 06-Oct-26 12:01:00 GMT",
        "Tue Oct  6 12:01:00 2026",
        "Tue, 06 Oct 2026 12:00:60 GMT",
        "tue, 6 OCT 2026 12:01:00 utc",
        "Tue, 06 Oct 2026 07:01:00 -0500",
        "2026-10-06T12:01:00Z",
        "2026-10-06t17:31:00.000+05:30",
        "Tue Oct 06 2026 13:01:00 GMT+0100 (British Summer Time)",
    ] {
        assert_eq!(wait_of(&format!("retry-after: {date}")), Some(60_000.0), "{date}");
        let reset = format!("x-ratelimit-remaining: 0\nx-ratelimit-reset: {date}");
        assert_eq!(wait_of(&reset), Some(60_000.0), "{date}");
    }
}

#[test]
fn a_two_digit_year_over_50_years_ahead_is_in_the_past() {
    assert_eq!(wait_of("retry-after: Sunday, 06-Nov-94 08:49:37 GMT"), Some(0.0));
    assert_eq!(wait_of("retry-after: Friday, 06-Nov-76 08:49:37 GMT"), None);
}

#[test]
fn a_malformed_or_absurd_wait_gives_way_to_the_next_source() {
    for value in [
        "abc",
        "-3",
        "+3",
        "1e3",
        "0x10",
        "Infinity",
        "NaN",
        "5, x",
        "1791288042",
        "99999999999999999999",
        "Tue, 31 Feb 2026 12:01:00 GMT",
        "Tue, 06 Oct 2026 25:01:00 GMT",
        "Tue, 06 Oct 2026 12:01:00 PST",
        "Fri, 31 Dec 9999 23:59:59 GMT",
    ] {
        let headers = format!("retry-after: {value}");
        assert_eq!(wait_of(&headers), None, "{value}");
        assert_eq!(answer(429, &headers, r#"{"retry_after":2}"#).wait, Some(2000.0), "{value}");
    }
}

#[test]
fn a_fraction_of_a_millisecond_rounds_up() {
    assert_eq!(wait_of("retry-after-ms: 20.1"), Some(21.0));
    assert_eq!(wait_of("retry-after: 1.5"), Some(1500.0));
    assert_eq!(wait_of("x-ratelimit-retry-after: 0.0001"), Some(1.0));
}

#[test]
fn a_message_gives_its_wait_in_any_of_the_known_forms() {
    for (message, wait) in [
        ("Please retry after 86400 seconds. Or ask for more.", Some(86_400_000.0)),
        ("Please retry in 900ms.", Some(900.0)),
        ("Try again in 1 minute 30 seconds", Some(90_000.0)),
        ("Please try again in 5 minor steps", None),
        ("Please try again in a while", None),
    ] {
        assert_eq!(answer(429, "", message).wait, wait, "{message}");
        assert_eq!(answer(503, "", &format!(r#"{{"message":"{message}"}}"#)).wait, wait);
    }
}

#[test]
fn a_field_outranks_the_message() {
    let body = r#"[{"error":{"message":"Please retry in 9s","details":[{"retryDelay":"31s"}]}}]"#;
    assert_eq!(answer(429, "", body).wait, Some(31_000.0));
}

#[test]
fn a_per_minute_quota_without_a_delay_waits_a_minute() {
    let body = r#"{"error":{"details":[{"violations":[{"quotaId":"TokensPerMinutePerModel"}]}]}}"#;
    assert_eq!(answer(429, "", body).wait, Some(60_000.0));
}

#[test]
fn the_latest_reset_among_exhausted_limits_is_the_wait() {
    assert_eq!(wait_of(r#"ratelimit: "a";r=0;t=5, "b";r=0;t=9, "c";r=1;t=99"#), Some(9000.0));
    assert_eq!(wait_of("ratelimit-reset: 5"), Some(5000.0));
    assert_eq!(wait_of("x-ratelimit-remaining-tokens: -1\nx-ratelimit-reset-tokens: 0"), None);
    assert_eq!(wait_of(r#"ratelimit: "a";r=0;t=5, "#), None);
}

#[test]
fn a_query_cost_with_no_refill_is_no_hint() {
    let body = r#"{"extensions":{"cost":{"requestedQueryCost":52,
        "throttleStatus":{"currentlyAvailable":12,"restoreRate":0}}}}"#;
    assert_eq!(answer(429, "", body).wait, None);
}

#[test]
fn whole_seconds_give_way_to_a_finer_figure_within_a_second() {
    let spent = "retry-after: 2\nx-ratelimit-remaining: 0\nx-ratelimit-reset";
    assert_eq!(wait_of(&format!("{spent}-after: 1.2")), Some(1200.0));
    assert_eq!(wait_of(&format!("{spent}-ms: 2400")), Some(2400.0));
    assert_eq!(wait_of(&format!("{spent}-after: 0.9")), Some(2000.0));
    assert_eq!(wait_of(&format!("{spent}: 1.2s")), Some(2000.0), "it may mean full again");
}

#[test]
fn a_time_in_a_message_counts_only_with_its_zone() {
    for (message, wait) in [
        ("Retry after 2026-10-06T12:01:00Z.", Some(60_000.0)),
        ("Limit resets at: 2026-10-06 12:01:00 UTC. Sorry", Some(60_000.0)),
        ("It will reset at 2026-10-06 20:01:00 +0800 CST", Some(60_000.0)),
        ("Try again after Tue, 06 Oct 2026 12:01:00 GMT", Some(60_000.0)),
        ("It will reset at 2026-10-06 20:01:00", None),
        ("The limit resets every 60 seconds", None),
    ] {
        assert_eq!(answer(429, "", message).wait, wait, "{message}");
    }
}
