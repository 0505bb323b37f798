//! All that is particular to a provider, a client or a runtime. To support another, add rows.
//!
//! Text is matched in any letter case. `|` separates choices, and `*` at an end is a wildcard.

use super::Kind::{Ok, Permanent, Quota, Throttled, Transient};
use super::Signal::{Overloaded, TimedOut, Unauthorized, Unreachable};
use super::facts::Field;
use super::rule::Rule;
use super::rule::Sign::{
    Code, Exhausted, Flag, Header, LargerThanLimit, Message, QuotaId, Status, StatusFrom,
    Unanswered,
};
use super::text::MINUTE;

pub static SUCCESS: Rule = Rule::new(Ok, "success", &[]);
pub static UNKNOWN: Rule = Rule::new(Permanent, "unrecognised error", &[]).silent();

/// The first rule that applies decides. Wording counts only beside a status or code that it
/// refines, because a message may quote the request.
#[rustfmt::skip]
pub static RULES: &[Rule] = &[
    // Money or a day's allowance has run out, whatever the status or the wait says.
    Rule::new(Quota, "credit or spending limit reached", &[Code(OPENAI_BILLING)]),
    Rule::new(Quota, "credit or spending limit reached", &[Code(ANTHROPIC_BILLING)]),
    Rule::new(Quota, "credit or spending limit reached", &[Code(OPENROUTER_BUDGETS)]),
    Rule::new(Quota, "account quota reached", &[Code("ServiceQuotaExceededException")]),
    Rule::new(Quota, "daily limit reached", &[QuotaId("*PerDay*|*Daily*")]),
    Rule::new(Quota, "daily limit reached", &[Code("dailyLimitExceeded")]),
    Rule::new(Quota, "daily limit reached", &[Status(&[429]), Message("*free-models-per-day*")]),
    Rule::new(Quota, "daily limit reached", &[Status(&[400, 429]), Message("*too many tokens per day*")]),
    Rule::new(Quota, "credit or spending limit reached", &[Status(&[400]), Message(ANTHROPIC_SPENT)]),
    Rule::new(Quota, "subrequest limit reached", &[Unanswered, Message("Too many subrequests*")]).silent(),

    // OpenRouter's 402 is about money unless it comes with a wait. Stripe's is a declined card.
    Rule::new(Throttled, "too many calls in flight", &[Code(IN_FLIGHT_BUDGET), Header("retry-after", "*")]),
    Rule::new(Quota, "credit or spending limit reached", &[Code(IN_FLIGHT_BUDGET)]),
    Rule::new(Quota, "credit or spending limit reached", &[Status(&[402]), Code("402")]),

    // OpenAI and Groq send these with the code of a throttle, but waiting never helps.
    Rule::new(Permanent, "request larger than the limit", &[Status(&[413, 429]), Message("*request too large for*")]),
    Rule::new(Permanent, "request larger than the limit", &[Status(&[413, 429]), LargerThanLimit]),

    Rule::new(Permanent, "provider says not to retry", &[Header("x-should-retry", "false")]).advice(),
    Rule::new(Permanent, "provider says not to retry", &[Header("stripe-should-retry", "false")]).advice(),

    // A 429 about one object or model, which is no reason to slow the other calls.
    Rule::new(Transient, "object is locked", &[Code("lock_timeout")]).silent(),
    Rule::new(Transient, "model is not ready", &[Code("ModelNotReadyException")]).silent(),

    // GitHub asks for at least a minute, and Google's own client waits as long.
    Rule::new(Throttled, "secondary rate limit", &[Status(&[403, 429]), Message("*secondary rate*")]).or_wait(MINUTE),
    Rule::new(Throttled, "rate limit", &[QuotaId("*PerMinute*")]).or_wait(MINUTE),
    Rule::new(Throttled, "rate limit", &[Status(&[429])]),
    Rule::new(Throttled, "rate limit", &[Status(&[403]), Exhausted]),
    Rule::new(Throttled, "rate limit", &[Status(&[403]), Message("*API rate limit exceeded*")]),
    Rule::new(Throttled, "rate limit", &[Code(AWS_THROTTLES)]),
    Rule::new(Throttled, "rate limit", &[Code(OTHER_THROTTLES)]),
    Rule::new(Throttled, "rate limit", &[Header("stripe-rate-limited-reason", "*")]),

    // Our own errors, as an outer limiter or an SDK's `cause` shows them.
    Rule::new(Quota, "stopped by a quota", &[Code("PacelineError"), Code("QUOTA")]),
    Rule::new(Throttled, "wait is too long", &[Code("PacelineError"), Code("WAIT_TOO_LONG")]),
    Rule::new(Transient, "provider is down", &[Code("PacelineError"), Code("UNAVAILABLE")]),
    Rule::new(Permanent, "not authorised", &[Code("PacelineError"), Code("UNAUTHORIZED")]).signals(Unauthorized),
    Rule::new(Transient, "timed out", &[Code("PacelineError"), Code("TIMEOUT")]).signals(TimedOut),

    // No answer. What retrying cannot mend comes first, as it arrives inside "fetch failed".
    Rule::new(Permanent, "certificate or TLS failure", &[Unanswered, Code(TLS_FAILURES)]).silent(),
    Rule::new(Permanent, "request cannot be sent", &[Unanswered, Code(UNSENDABLE_CODES)]).silent(),
    Rule::new(Permanent, "request cannot be sent", &[Unanswered, Message(UNSENDABLE_MESSAGES)]).silent(),
    Rule::new(Permanent, "Durable Object is overloaded", &[Unanswered, Flag("overloaded")]).silent(),
    Rule::new(Transient, "could not connect", &[Unanswered, Code(CONNECT_FAILURES)]).signals(Unreachable),
    Rule::new(Transient, "could not connect", &[Unanswered, Code("TypeError"), Message(DENO_CONNECT)]).signals(Unreachable),
    Rule::new(Transient, "timed out", &[Unanswered, Code(TIMEOUTS)]).signals(TimedOut),
    Rule::new(Permanent, "cancelled", &[Unanswered, Code(CANCELLATIONS)]).silent(),
    Rule::new(Transient, "network failure", &[Unanswered, Code(NETWORK_CODES)]),
    Rule::new(Transient, "network failure", &[Unanswered, Code("TypeError"), Message(FETCH_FAILURES)]),
    Rule::new(Transient, "network failure", &[Unanswered, Message("Network connection lost.")]),
    // The openai and anthropic SDKs' class names do not survive a minifier.
    Rule::new(Transient, "network failure", &[Unanswered, Message("Connection error.")]),
    Rule::new(Transient, "timed out", &[Unanswered, Message("Request timed out.")]).signals(TimedOut),

    Rule::new(Transient, "provider is overloaded", &[Status(&[498, 503, 529])]).signals(Overloaded),
    Rule::new(Transient, "provider says to retry", &[Header("x-should-retry", "true")]),
    Rule::new(Transient, "provider says to retry", &[Header("stripe-should-retry", "true")]),
    Rule::new(Transient, "provider says to retry", &[Status(&[413]), Header("retry-after", "*")]).silent(),
    Rule::new(Transient, "timed out", &[Status(&[408])]).signals(TimedOut),
    Rule::new(Transient, "timed out", &[Code("RequestTimeout|RequestTimeoutException")]).signals(TimedOut),
    Rule::new(Transient, "sent too early", &[Status(&[425])]).silent(),
    Rule::new(Permanent, "not implemented", &[Status(&[501])]),
    Rule::new(Transient, "gateway timed out", &[Status(&[504, 524])]).signals(TimedOut),
    Rule::new(Transient, "server error", &[StatusFrom(500)]),
    Rule::new(Permanent, "not authorised", &[Status(&[401])]).signals(Unauthorized),
    Rule::new(Permanent, "not authorised", &[Status(&[403])]),
    Rule::new(Permanent, "request rejected", &[StatusFrom(400)]),
    Rule::new(Permanent, "redirected", &[StatusFrom(300)]),
    Rule::new(Transient, "marked as retryable", &[Flag("retryable|isRetryable")]),
];

const OPENAI_BILLING: &str = "insufficient_quota|credit_balance_exhausted|billing_not_active|\
    billing_hard_limit_reached|session_budget_exceeded|usage_limit_exceeded|\
    organization_usage_limit_exceeded|*_spend_limit_exceeded";
const ANTHROPIC_BILLING: &str = "billing_error|*_spend_limit_reached";
const ANTHROPIC_SPENT: &str = "You have reached your specified API usage limits*|\
    You have reached your specified workspace API usage limits*|Your credit balance is too low*|\
    Credit balance is too low*";
const OPENROUTER_BUDGETS: &str = "openrouter_credits|openrouter_guardrail_budget|\
    openrouter_workspace_budget|openrouter_key_limit";
const IN_FLIGHT_BUDGET: &str = "openrouter_in_flight_budget";

const AWS_THROTTLES: &str = "BandwidthLimitExceeded|EC2ThrottledException|LimitExceededException|\
    PriorRequestNotComplete|ProvisionedThroughputExceededException|RequestLimitExceeded|\
    RequestThrottled|RequestThrottledException|SlowDown|ThrottledException|Throttling|\
    ThrottlingException|TooManyRequestsException|TransactionInProgressException";
/// Stripe, GitHub's and Shopify's GraphQL, Slack, and Google's older APIs.
const OTHER_THROTTLES: &str =
    "rate_limit|RATE_LIMITED|THROTTLED|ratelimited|rateLimitExceeded|userRateLimitExceeded";

const TLS_FAILURES: &str = "CERT_*|*_CERT|*_CERT_*|UNABLE_TO_VERIFY_LEAF_SIGNATURE|\
    HOSTNAME_MISMATCH|ERR_SSL_WRONG_VERSION_NUMBER";
const UNSENDABLE_CODES: &str = "ERR_INVALID_URL|UND_ERR_INVALID_ARG|UND_ERR_NOT_SUPPORTED|\
    UND_ERR_REQ_CONTENT_LENGTH_MISMATCH|ERR_FR_TOO_MANY_REDIRECTS";
const UNSENDABLE_MESSAGES: &str =
    "bad port|unknown scheme|redirect count exceeded|unexpected redirect";
const TIMEOUTS: &str = "TimeoutError|APIConnectionTimeoutError|ETIMEDOUT|ESOCKETTIMEDOUT|\
    ECONNABORTED|UND_ERR_HEADERS_TIMEOUT|UND_ERR_BODY_TIMEOUT";
const CANCELLATIONS: &str = "AbortError|APIUserAbortError|ERR_CANCELED|ERR_ABORTED";
/// Only what cannot happen once a request has left. `connect` is the failed system call.
const CONNECT_FAILURES: &str = "ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|connect|\
    ConnectionRefused|FailedToOpenSocket";
const DENO_CONNECT: &str = "*: client error (Connect):*";
/// Node, undici, axios, ky, the model SDKs, Stripe and Bun.
const NETWORK_CODES: &str = "ECONNRESET|EPIPE|ENETUNREACH|ENETDOWN|EHOSTUNREACH|EHOSTDOWN|\
    EADDRNOTAVAIL|ERR_STREAM_PREMATURE_CLOSE|UND_ERR_SOCKET|ERR_NETWORK|NetworkError|\
    APIConnectionError|StripeConnectionError|ConnectionClosed";
/// Node, Chrome, Firefox, Safari and Deno.
const FETCH_FAILURES: &str = "fetch failed|terminated|Failed to fetch|Failed to fetch (*|\
    network error|NetworkError when attempting to fetch resource.|Load failed|Load failed (*|\
    The Internet connection appears to be offline.|The network connection was lost.|\
    Network request failed|error sending request*|error reading a body from connection*";

/// The status that an error stands for when it arrives in a stream, after a 200. A specific code
/// comes with a general type, so the general ones are last.
pub const IMPLIED_STATUSES: &[(&str, u16)] = &[
    ("rate_limit_error|rate_limit_exceeded|slow_down|RESOURCE_EXHAUSTED|ThrottlingException", 429),
    ("overloaded_error|server_is_overloaded|service_unavailable_error|capacity_exceeded", 503),
    ("ServiceUnavailableException", 503),
    ("timeout_error|ModelTimeoutException", 408),
    ("api_error|server_error|InternalServerException", 500),
    ("authentication_error", 401),
    ("permission_error", 403),
    ("invalid_request_error|not_found_error|request_too_large|ValidationException", 400),
];

/// Keys that hold an error, even in a successful answer.
pub const ERROR_KEYS: &str = "error|errors";
/// The other objects that are looked into.
pub const ENVELOPES: &str = "details|violations|metadata|extensions|cost|throttleStatus|response";
pub const HEADER_KEYS: &str = "headers";

pub const BODY_FIELDS: &[(&str, Field)] = &[
    ("code|type|__type|status|reason|error|error_code|limit_source", Field::Code),
    ("message|detail|error|errors|raw", Field::Message),
    ("quotaId", Field::QuotaId),
    ("retryDelay|retry_after", Field::Delay),
    ("retry_after_ms", Field::DelayMillis),
    ("requestedQueryCost", Field::Cost),
    ("currentlyAvailable", Field::Available),
    ("restoreRate", Field::Refill),
];

pub const CODE_HEADERS: &[&str] = &["x-amzn-errortype"];
pub const MILLISECOND_HEADERS: &[&str] = &["retry-after-ms", "x-amz-retry-after"];
pub const RETRY_AFTER_HEADERS: &[&str] = &["retry-after", "x-ratelimit-retry-after"];
pub const WAIT_PHRASES: &[&str] =
    &["try again in ", "try again after ", "retry in ", "retry after "];

/// How a family of headers describes its limits.
#[derive(Clone, Copy)]
pub enum Family {
    /// A header for each figure, with `limit`, `remaining` or `reset` among the words of its name.
    Words,
    /// The same, for a limit beyond which calls are still served.
    Overflowing,
    /// The IETF's structured fields.
    Policy,
    State,
    /// `32/40`.
    UsedOfSize,
}

/// By the start of the header's name. The first match counts.
pub const HEADER_FAMILIES: &[(&str, Family)] = &[
    ("x-ratelimit-", Family::Words),
    ("x-rate-limit-", Family::Words),
    ("ratelimit-policy", Family::Policy),
    ("ratelimit-", Family::Words),
    ("ratelimit", Family::State),
    ("anthropic-ratelimit-", Family::Words),
    ("anthropic-fast-", Family::Words),
    ("anthropic-priority-", Family::Overflowing),
    ("x-shopify-shop-api-call-limit", Family::UsedOfSize),
];

/// GitHub and Discord report many limits under the same names, and say here which one is meant.
pub const BUCKET_HEADERS: &[&str] = &["x-ratelimit-resource", "x-ratelimit-bucket"];
