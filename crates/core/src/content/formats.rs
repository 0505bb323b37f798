//! The names and rules of each provider's requests and answers. To support another, add rows.
//!
//! Text is matched in any letter case. `|` separates choices, and `*` at an end is a wildcard.

use super::Metering;

/// At the top of a request's body.
pub const MODEL_KEYS: &str = "model|modelId|model_id";
/// Path segments that a model's name follows: Gemini, Azure and Bedrock.
pub const MODEL_SEGMENTS: &str = "models|deployments|model";
pub const CREDENTIAL_PARAMETERS: &str = "key|apikey|api_key|api-key|access_token";

pub const OUTPUT_LIMIT_KEYS: &str =
    "max_tokens|max_completion_tokens|max_output_tokens|maxOutputTokens|maxTokens|max_new_tokens";
/// Each answer may be as long as the output limit.
pub const ANSWER_COUNT_KEYS: &str = "n|candidateCount";

/// What a model is asked is under one of these. Other APIs have a `model` too, such as a car's.
pub const PROMPT_KEYS: &str = "message*|input*|prompt|content*|instances|requests|query|text*";
/// They take a prompt, but only count it, for free.
pub const COUNTING_PATHS: &str = "*/count_tokens|*countTokens|*/input_tokens|*/tokenize";
/// Keys, and types of tools, that bring in input which the provider holds or fetches.
pub const UNSEEN_INPUT_KEYS: &str =
    "previous_response_id|conversation|cachedContent|file_id|file_url";
pub const UNSEEN_INPUT_TYPES: &str = "web_search*|web_fetch*|file_search|item_reference|mcp";

/// By the end of the path. Any other request is taken to be metered as OpenAI's are.
pub const METERINGS: &[(&str, Metering)] =
    &[("*/messages|*rawPredict", Metering::Produced), ("*generateContent", Metering::InputOnly)];
/// Only Google's requests have these, wherever they are sent.
pub const INPUT_ONLY_KEYS: &str = "maxOutputTokens|contents";

/// What a piece of media is charged, going by the providers' guides.
#[derive(Clone, Copy)]
pub struct Media {
    pub least_tokens: f64,
    pub bytes_per_token: f64,
}

/// It is scaled down first, so its bytes say nothing: about 85 to 1,600 tokens.
pub const IMAGE: Media = Media { least_tokens: 1000.0, bytes_per_token: f64::INFINITY };
/// Sound is 10 to 32 tokens a second, and video about 300.
const RECORDING: Media = Media { least_tokens: 0.0, bytes_per_token: 1000.0 };
/// A page is 260 to 3,000 tokens.
const DOCUMENT: Media = Media { least_tokens: 1000.0, bytes_per_token: 50.0 };
const PLAIN: Media = Media { least_tokens: 0.0, bytes_per_token: 4.0 };

/// By media type or format, or by how the file begins in base64.
pub const MEDIA: &[(&str, Media)] = &[
    ("image/*|png|jpeg|iVBOR*|/9j/*|R0lG*", IMAGE),
    ("audio/*|video/*|wav|mp3|mp4|SUQz*|T2dn*", RECORDING),
    ("application/pdf*|pdf|JVBER*", DOCUMENT),
    ("text/*", PLAIN),
];
pub const MEDIA_TYPE_KEYS: &str = "media_type|mime_type|mimeType|format";
/// Keys whose value may be a file in base64.
pub const INLINE_KEYS: &str = "data|bytes|file_data|image|images";
/// Keys that name a picture, which the provider fetches.
pub const IMAGE_LINK_KEYS: &str = "image_url|fileUri|file_uri";

/// What an answer's usage is found under. A list and no pattern, as every word is held against it.
pub const USAGE_KEYS: [&str; 3] = ["usage", "usageMetadata", "amazon-bedrock-invocationMetrics"];

#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    Input,
    Output,
    Total,
    /// The part of the input that came from a cache.
    Cached,
    /// Input that Anthropic and Bedrock count apart from the rest.
    CacheRead,
    CacheWrite,
}

/// Keys in a body, and names of headers.
pub const COUNTS: &[(&str, Count)] = &[
    ("prompt_tokens|input_tokens|inputTokens|promptTokenCount|inputTokenCount", Count::Input),
    ("completion_tokens|output_tokens|outputTokens|candidatesTokenCount", Count::Output),
    ("outputTokenCount|x-amzn-bedrock-output-token-count", Count::Output),
    ("x-amzn-bedrock-input-token-count", Count::Input),
    ("total_tokens|totalTokens|totalTokenCount", Count::Total),
    ("cached_tokens|cachedContentTokenCount|prompt_cache_hit_tokens", Count::Cached),
    ("cache_read_input_tokens|cacheReadInputTokens|cacheReadInputTokenCount", Count::CacheRead),
    ("cache_creation_input_tokens|cacheWriteInputToken*", Count::CacheWrite),
];
