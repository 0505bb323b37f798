//! The verdict for each thing that a provider, a client or a runtime says. To support another, add rows.
//!
//! Text is matched in any letter case. `|` separates choices, and `*` at an end is a wildcard.

use super::Caveat::{BlockPage, Stale, TooLong};
use super::Kind::{Ok, Permanent, Quota, Throttled, Transient};
use super::Signal::{Overloaded, TimedOut, Unauthorized, Unreachable};
use super::rule::Sign::{
    Code, Exhausted, Flag, Header, LargerThanLimit, Message, Not, QuotaId, Says, ShortWait, Status,
    StatusFrom, Unanswered,
};
use super::rule::{Rule, Sign};
use super::text::MINUTE;

pub static SUCCESS: Rule = Rule::new(Ok, "success", &[]);
pub static UNKNOWN: Rule = Rule::new(Permanent, "unrecognised error", &[]).silent();

/// The first rule that applies decides. Wording counts only beside a status or code that it
/// refines, because a message may quote the request.
#[rustfmt::skip]
pub static RULES: &[Rule] = &[
    // Alibaba gives its limit on tokens a minute the code and the words of OpenAI's spent credit.
    Rule::new(Throttled, "rate limit", &[Message("*error-code#token-limit*"), Status(&[429]), Not(&Says(&["* free *"]))]),

    // Money or a day's allowance has run out, whatever the status or the wait says.
    Rule::new(Quota, "credit or spending limit reached", &[Code(BILLING_CODES)]),
    Rule::new(Quota, "account quota reached", &[Code("ServiceQuotaExceededException")]),
    Rule::new(Quota, "account quota reached", &[Status(&[456]), Says(&["*quota*"])]),
    Rule::new(Quota, "daily limit reached", &[QuotaId("*PerDay*|*Daily*")]),
    Rule::new(Quota, "daily limit reached", &[Code("dailyLimitExceeded|UsageCapExceeded")]),
    Rule::new(Quota, "daily limit reached", &[Status(&[400, 403, 429]), Message(DAILY_CAPS)]),
    Rule::new(Quota, "credit or spending limit reached", &[Code("1008|1113|insufficient_balance_error"), Message("*balance*|*余额*")]),
    Rule::new(Quota, "subrequest limit reached", &[Unanswered, Message("Too many subrequests*|*by single Worker invocation*")]).silent(),

    // OpenRouter's 402 is about money unless it comes with a wait. Stripe's is a declined card.
    Rule::new(Throttled, "too many calls in flight", &[Code(IN_FLIGHT_BUDGET), Header("retry-after", "*")]),
    Rule::new(Quota, "credit or spending limit reached", &[Code(IN_FLIGHT_BUDGET)]),
    Rule::new(Quota, "credit or spending limit reached", &[Status(&[402]), Code("402")]),

    // The same in any provider's words. At 400 a balance or a budget may be the subject of the request.
    Rule::new(Quota, "credit or spending limit reached", &[Status(DENIALS), Says(&[MONEY, SPENT]), NO_PACE, NO_CARD, Not(&Says(&[MONEY, RATE]))]),
    Rule::new(Quota, "credit or spending limit reached", &[Status(DENIALS), Says(&[CREDIT, SPENT]), NO_PACE, NO_CARD, Not(&Says(&[CREDIT, RATE])), Not(&ShortWait)]),
    Rule::new(Quota, "credit or spending limit reached", &[Status(&[400]), Says(&[OWN_CREDIT, SPENT]), NO_PACE]),
    Rule::new(Quota, "credit or spending limit reached", &[Status(&[402]), Says(&[BILLING]), NO_PACE, NO_CARD]),
    Rule::new(Quota, "credit or spending limit reached", &[Status(DENIALS), Says(&["* account *", "* out of *|*suspended*|*overdue*"]), Says(&[UNPAID]), NO_PACE, NO_CARD]),
    Rule::new(Quota, "allowance used up", &[Status(DENIALS), Says(&[LONG_PERIOD, ALLOWANCE, SPENT]), NO_PACE, Not(&Says(&[LONG_PERIOD, RATE])), Not(&ShortWait)]),
    Rule::new(Quota, "allowance used up", &[Status(&[401, 403]), Code("quota_exceeded|quotaExceeded"), NO_PACE, Not(&ShortWait)]),

    // OpenAI and Groq send these with the code of a throttle, but waiting never helps.
    Rule::new(Permanent, "request larger than the limit", &[Status(&[413, 429]), Message("*request too large for*|*message larger than max*")]),
    Rule::new(Permanent, "request larger than the limit", &[Status(&[413, 429]), LargerThanLimit]),

    // llama.cpp says this with a 500.
    Rule::new(Permanent, "prompt is too long", &[Code("context_length_exceeded|exceed_context_size_error")]).unless(TooLong),
    Rule::new(Permanent, "prompt is too long", &[Status(&[400, 413, 422, 500]), Message(LONG_PROMPTS)]).unless(TooLong),

    Rule::new(Permanent, "provider says not to retry", &[Header("x-should-retry", "false")]).advice(),
    Rule::new(Permanent, "provider says not to retry", &[Header("stripe-should-retry", "false")]).advice(),

    // A 429 about one object or model, which is no reason to slow the other calls.
    Rule::new(Transient, "object is locked", &[Code("lock_timeout")]).silent(),
    Rule::new(Transient, "model is not ready", &[Code("ModelNotReadyException")]).silent(),

    // LiteLLM names a minute, though a place is free as soon as any call ends.
    Rule::new(Throttled, "too many calls in flight", &[Header("rate_limit_type", "max_parallel_requests|concurrent_requests")]).ignoring_wait(),
    Rule::new(Throttled, "too many calls in flight", &[Status(&[429]), Message("*Limit type: max_parallel_requests*")]).ignoring_wait(),

    // GitHub asks for at least a minute, and Google's own client waits as long.
    Rule::new(Throttled, "secondary rate limit", &[Status(&[403, 429]), Message("*secondary rate*")]).or_wait(MINUTE),
    Rule::new(Throttled, "rate limit", &[QuotaId("*PerMinute*")]).or_wait(MINUTE),
    Rule::new(Throttled, "rate limit", &[Status(&[429])]),
    Rule::new(Throttled, "rate limit", &[Status(&[403]), Exhausted]),
    Rule::new(Throttled, "rate limit", &[Status(&[400, 402, 403]), Says(&[TOO_FAST])]),
    Rule::new(Throttled, "rate limit", &[Status(&[400, 402, 403]), Code(THROTTLES)]),
    Rule::new(Throttled, "rate limit", &[Code(AWS_THROTTLES)]),
    Rule::new(Throttled, "rate limit", &[Code(OTHER_THROTTLES)]),
    Rule::new(Throttled, "rate limit", &[Header("stripe-rate-limited-reason", "*")]),

    // Our own errors, as an outer limiter or an SDK's `cause` shows them.
    Rule::new(Quota, "stopped by a quota", &[Code("PacelineError"), Code("QUOTA")]),
    Rule::new(Quota, "budget is spent", &[Code("PacelineError"), Code("BUDGET")]).silent(),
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
    // undici calls it an abort when a proxy will not open a tunnel. A 4xx is the proxy's own rule.
    Rule::new(Transient, "could not connect", &[Unanswered, Code("UND_ERR_ABORTED"), Message("Proxy response (5*|Proxy response (429*|Proxy response (408*")]).signals(Unreachable),
    // HTTP/2 promises that a refused stream was not processed.
    Rule::new(Transient, "could not connect", &[Unanswered, Code("ERR_HTTP2_STREAM_ERROR"), Message("*NGHTTP2_REFUSED_STREAM*")]).signals(Unreachable),
    Rule::new(Transient, "timed out", &[Unanswered, Code(TIMEOUTS)]).signals(TimedOut),
    Rule::new(Permanent, "cancelled", &[Unanswered, Code(CANCELLATIONS)]).silent(),
    Rule::new(Transient, "network failure", &[Unanswered, Code(NETWORK_CODES)]),
    Rule::new(Transient, "network failure", &[Unanswered, Code("TypeError"), Message(FETCH_FAILURES)]),
    Rule::new(Transient, "network failure", &[Unanswered, Message("Network connection lost.")]),
    // The openai and anthropic SDKs' class names do not survive a minifier.
    Rule::new(Transient, "network failure", &[Unanswered, Message("Connection error.")]),
    Rule::new(Transient, "timed out", &[Unanswered, Message("Request timed out.")]).signals(TimedOut),

    // AWS's clients mend the cause as they throw, so the next signature is good.
    Rule::new(Transient, "signature was out of date", &[Flag("clockSkewCorrected|credentialsInvalidated")]).silent(),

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
    Rule::new(Permanent, "signature has expired", &[Status(&[400, 403]), Code(STALE_CODES)]).unless(Stale),
    Rule::new(Permanent, "signature has expired", &[Status(&[400, 403]), Message(STALE_MESSAGES)]).unless(Stale),
    Rule::new(Permanent, "signature has expired", &[Status(&[400, 403]), Says(&[PROOF, OUT_OF_DATE])]).unless(Stale),
    Rule::new(Permanent, "not authorised", &[Status(&[403]), Header("content-type", "text/html*")]).unless(BlockPage),
    Rule::new(Permanent, "not authorised", &[Status(&[403])]),
    Rule::new(Permanent, "request rejected", &[StatusFrom(400)]),
    Rule::new(Permanent, "redirected", &[StatusFrom(300)]),
    Rule::new(Transient, "marked as retryable", &[Flag("retryable|retriable|isRetryable")]),
];

/// OpenAI, Anthropic, OpenRouter, Moonshot and Alibaba.
const BILLING_CODES: &str = "insufficient_quota|credit_balance_exhausted|billing_not_active|\
    billing_hard_limit_reached|session_budget_exceeded|usage_limit_exceeded|usage_limit_reached|\
    organization_usage_limit_exceeded|*_spend_limit_exceeded|billing_error|*_spend_limit_reached|\
    openrouter_credits|openrouter_guardrail_budget|openrouter_workspace_budget|\
    openrouter_key_limit|exceeded_current_quota_error|Arrearage|AllocationQuota.FreeTierOnly";
/// OpenRouter, Bedrock, Google and Salesforce.
const DAILY_CAPS: &str = "*free-models-per-day*|*too many tokens per day*|*per day' of service*|\
    TotalRequests Limit exceeded*";
const IN_FLIGHT_BUDGET: &str = "openrouter_in_flight_budget";

/// The statuses with which providers turn an account away. 412 is Fireworks', 432 and 433 Tavily's.
const DENIALS: &[u16] = &[401, 402, 403, 412, 429, 432, 433];
const MONEY: &str = "* balance *|* funds *|* spend *|* spending *|* billing limit*|* prepaid *";
/// These also measure some rate limits, so a short wait beside them counts against a quota.
const CREDIT: &str = "*credit *|*credits*|* budget *";
const OWN_CREDIT: &str = "* credits *|* credit balance *|* spend limit*|* spending limit*|\
    * usage limit*|* budget has been *| budget exceeded ";
const BILLING: &str = "*credit*|*balance*|*billing*|*quota*|* usage *|* top up *|*recharge*|\
    * payment required to *";
const UNPAID: &str = "*billing*|*payment*|*invoice*|* run out *";
const LONG_PERIOD: &str = "*daily*|*weekly*|*monthly*|* day *|* month *|*today*|* usage limit*|\
    * plan limit*|* free quota *|* billing *";
const ALLOWANCE: &str = "*limit*|*quota*|* cap *|*allo*|* usage *|* for the month *";
const SPENT: &str = "*insufficient*|*exhaust*|*deplet*|*exceed*|*reach*|* hit *|* low *|\
    * enough *|* out of *|* run out *|* used *|* no credit*|* no remaining *|* any credit*|\
    * negative *|* zero *|* limited to *";
const RATE: &str = "* rate *";
const TOO_FAST: &str = "*rate limit exceeded*|*rate limit reached*|* too many requests *|\
    * request limit reached*|*exceeded a rate limit*|*exceeded the rate limit*";
/// A message that names a short window is about the pace, whatever else it says.
const NO_PACE: Sign =
    Not(&Says(&["*minute *|* second *|* min *|* sec *|* rpm *|* tpm *|*concurren*|*in flight*"]));
/// A payment that is declined is about one customer.
const NO_CARD: Sign = Not(&Code("*card*|*declined*"));
/// A clause with one of these is about a payment, a right or a parameter, and is passed over.
pub const OTHER_SUBJECTS: &str = "* card *|*permissions*|* scope*|*privilege*|* invalid *|\
    * unknown *|* unsupported *|* thinking *|* transfer*|* customer*|* retry budget*";

/// Anthropic, OpenAI and its followers, Bedrock, Gemini, xAI and llama.cpp.
const LONG_PROMPTS: &str = "*prompt is too long*|*maximum context length*|*exceeds the context window*|\
    *exceed context limit*|*input is too long*|*exceeds the maximum number of tokens*|\
    *maximum prompt length*|*exceeds the available context size*|*is too large to process*";
const STALE_CODES: &str =
    "RequestExpired|RequestTimeTooSkewed|ExpiredToken*|*token_expired|expired_token";
const STALE_MESSAGES: &str = "*request has expired*|*in the specified time frame*|*expired token*|\
    *expired signature*|*invalid timestamp*";
const PROOF: &str = "*signature*|* token *|*timestamp*|* jwt *|*credential*|* nonce *";
const OUT_OF_DATE: &str = "*expired*|* too old *|*skew*|* outside *|* stale *|* out of *";

const AWS_THROTTLES: &str = "BandwidthLimitExceeded|EC2ThrottledException|LimitExceededException|\
    PriorRequestNotComplete|ProvisionedThroughputExceededException|RequestLimitExceeded|\
    RequestThrottled|RequestThrottledException|SlowDown|ThrottledException|Throttling|\
    ThrottlingException|TooManyRequestsException|TransactionInProgressException";
/// How errors are named for a throttle. Groq's 413 has such a code too, so a status may overrule it.
pub const THROTTLES: &str = "*rate_limited*|*RateLimited*|*rate_limit_error|*RateLimitError*|\
    *rate_limit_exceeded|*RateLimitExceeded*|*too_many_requests*|*TooManyRequests*|RateLimiterRes|\
    ThrottlerException|REQUEST_LIMIT_EXCEEDED";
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
