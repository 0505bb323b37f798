//! Where providers and clients put their codes, waits and limits. To support another, add rows.
//!
//! Text is matched in any letter case. `|` separates choices, and `*` at an end is a wildcard.

use super::Unit::{InFlight, InputTokens, OutputTokens, Tokens};
use super::facts::Field::{self, Code, Message};
use super::name::Word;
use super::rules::THROTTLES;

/// The status that an error stands for when it has none, as in a stream after a 200. A specific code
/// comes with a general type, so the general ones are last. gRPC's clients put theirs in the message.
#[rustfmt::skip]
pub const IMPLIED_STATUSES: &[(Field, &str, u16)] = &[
    (Code, THROTTLES, 429),
    (Code, "slow_down|RESOURCE_EXHAUSTED|ThrottlingException", 429),
    (Code, "overloaded_error|server_is_overloaded|service_unavailable_error|capacity_exceeded", 503),
    (Code, "ServiceUnavailableException|SERVICE_UNAVAILABLE", 503),
    (Code, "timeout_error|ModelTimeoutException", 408),
    (Code, "api_error|server_error|InternalServerException|INTERNAL_SERVER_ERROR", 500),
    (Code, "authentication_error|invalid_api_key|UNAUTHENTICATED", 401),
    (Code, "permission_error", 403),
    (Code, "invalid_request_error|not_found_error|request_too_large|ValidationException", 400),
    (Code, "invalid_*|context_length_exceeded|*content_filter*|*_policy*|image_*|*_image*", 400),
    (Message, "8 RESOURCE_EXHAUSTED:*", 429),
    (Message, "14 UNAVAILABLE:*", 503),
    (Message, "4 DEADLINE_EXCEEDED:*", 504),
    (Message, "16 UNAUTHENTICATED:*", 401),
    // Shopify, and GitHub for a query that ran out of time.
    (Message, "Throttled", 429),
    (Message, "Something went wrong while executing your query*", 502),
    (Code, FAILED_QUERY, 400),
    (Code, BROKEN_ANSWER, 500),
];

/// Our own codes for a 200 that has failed, for when its error says nothing that we know. A model's
/// provider has accepted the request by then, but GraphQL answers a bad query with 200 too.
pub const BROKEN_ANSWER: &str = "BROKEN_ANSWER";
pub const FAILED_QUERY: &str = "FAILED_QUERY";

/// Keys that hold an error, even in a successful answer.
pub const ERROR_KEYS: &str = "error|errors|base_resp";
/// The other objects that are looked into.
pub const ENVELOPES: &str =
    "detail|details|violations|metadata|extensions|cost|throttleStatus|response|choices";
/// Telegram puts its wait here, where others echo the request, so only figures count.
pub const WAIT_KEYS: &str = "parameters";
pub const HEADER_KEYS: &str = "headers";

/// The keys of a body, and the fields of a thrown error.
#[rustfmt::skip]
pub const BODY_FIELDS: &[(&str, Field)] = &[
    ("code|type|__type|status|reason|reasons|error|error_code|errorCode|status_code|limit_source|title", Field::Code),
    ("message|detail|error|errors|raw|msg|status_msg|error_message|errorMessage", Field::Message),
    ("severity", Field::Severity),
    ("quotaId|quota_limit", Field::QuotaId),
    ("retryDelay|retry_after|retryAfter|retry_after_seconds|retryAfterSeconds|retry_in_seconds|\
      resets_in_seconds|reset_seconds|estimated_time", Field::Delay),
    ("retry_after_ms|retryAfterMs|retryAfterInMs|retryAfterInMilliseconds|msBeforeNext", Field::DelayMillis),
    ("reset_at|resets_at|resetAt|resetsAt", Field::Reset),
    ("requestedQueryCost", Field::Cost),
    ("currentlyAvailable", Field::Available),
    ("restoreRate", Field::Refill),
];

pub const CODE_HEADERS: &[&str] = &["x-amzn-errortype"];
/// discord.js, whose `retryAfter` is in milliseconds.
pub const MILLISECOND_ERRORS: &str = "RateLimitError[*";
pub const MILLISECOND_HEADERS: &str = "*retry-after-ms|*retry-in-ms|x-amz-retry-after";
/// Such as `x-ratelimit-retry-after`, NestJS's `retry-after-<name>` and Traefik's `x-retry-in`.
pub const WAIT_HEADERS: &str = "*-retry-after|*retry-after-*|*retry-in";
/// A wait in a message is one of these phrases, then one of the links, then a duration or a time.
pub const WAIT_PHRASES: &str = "try again|retry|wait |resets|will reset|be reset|reset in|reset at|\
    available in|regain access|blocked until";
pub const WAIT_LINKS: &str = "|*in|*after|*at|*on|for|*until|*about|*least|*~|*:|*,";

/// How a family of headers describes its limits.
#[derive(Clone, Copy)]
pub enum Family {
    /// A header for each figure, named in [`HEADER_WORDS`].
    Words,
    /// The same, from a provider that documents token buckets.
    Buckets,
    /// The same as the first, for a limit beyond which calls are still served.
    Overflowing,
    /// The same as the first, from LiteLLM, which counts by the minute and does not say so.
    PerMinute,
    /// The IETF's structured fields.
    Policy,
    State,
    /// `32/40`.
    UsedOfSize,
}

/// By the start of the header's name. The first match counts.
pub const HEADER_FAMILIES: &[(&str, Family)] = &[
    ("x-ratelimit-api_key-", Family::PerMinute),
    ("x-ratelimit-model_per_", Family::PerMinute),
    ("x-ratelimit-team", Family::PerMinute),
    ("x-ratelimit-", Family::Words),
    ("x-rate-limit-", Family::Words),
    ("rate-limit-", Family::Words),
    ("ratelimit-policy", Family::Policy),
    ("ratelimit-", Family::Words),
    ("ratelimit", Family::State),
    ("anthropic-ratelimit-", Family::Buckets),
    ("anthropic-fast-", Family::Buckets),
    ("anthropic-priority-", Family::Overflowing),
    ("x-shopify-shop-api-call-limit", Family::UsedOfSize),
];

/// What the words of a header's name mean. Any other word only tells one limit from another.
pub const HEADER_WORDS: &[(&str, Word)] = &[
    ("limit", Word::Limit),
    ("remaining", Word::Remaining),
    ("reset", Word::Reset),
    ("tokens", Word::Counts(Tokens)),
    ("left", Word::Remaining),
    ("window", Word::Window),
    ("after", Word::Delay),
    ("in", Word::Delay),
    ("ms", Word::Scale(1)),
    ("millis", Word::Scale(1)),
    ("milliseconds", Word::Scale(1)),
    ("seconds", Word::Scale(1000)),
    ("second", Word::Per(1)),
    ("minute", Word::Per(60)),
    ("hour", Word::Per(3600)),
    ("day", Word::Per(86_400)),
    ("max_parallel_requests", Word::Counts(InFlight)),
    ("concurrent", Word::Counts(InFlight)),
    ("concurrency", Word::Counts(InFlight)),
    ("input", Word::Side(InputTokens)),
    ("prompt", Word::Side(InputTokens)),
    ("output", Word::Side(OutputTokens)),
    ("completion", Word::Side(OutputTokens)),
    ("generated", Word::Side(OutputTokens)),
];

/// BigCommerce's and HubSpot's names, whose words would not show that they are about one limit.
pub const HEADER_ENDINGS: &[(&str, &str)] = &[
    ("requests-left", "remaining"),
    ("requests-quota", "limit"),
    ("time-reset-ms", "reset-ms"),
    ("time-window-ms", "window-ms"),
    ("max", "limit"),
    ("interval-milliseconds", "window-ms"),
];

/// GitHub and Discord report many limits under the same names, and say here which one is meant.
pub const BUCKET_HEADERS: &[&str] = &["x-ratelimit-resource", "x-ratelimit-bucket"];
