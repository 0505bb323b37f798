//! The names and rules of each provider's requests and answers. To support another, add rows.
//!
//! Text is matched in any letter case. `|` separates choices, and `*` at an end is a wildcard.

use super::Metering;

/// At the top of a request's body.
pub const MODEL_KEYS: &str = "model|modelId|model_id";
/// Path segments that a model's name follows: Gemini, Azure and Bedrock.
pub const MODEL_SEGMENTS: &str = "models|deployments|model";
pub const CREDENTIAL_PARAMETERS: &str = "key|apikey|api_key|api-key|access_token";

/// The usual size of a token in English text.
pub const BYTES_PER_TOKEN: f64 = 4.0;

/// The objects, besides the body itself, that may have a request's settings.
pub const SETTINGS_KEYS: &str = "*config|parameters|options";
pub const OUTPUT_LIMIT_KEYS: &str = "max_tokens|max_completion_tokens|max_output_tokens|\
    maxOutputTokens|maxTokens|max_new_tokens|num_predict";
/// Their answers have no output, or for a batch none beyond the limits that it lists.
pub const NO_OUTPUT_PATHS: &str =
    "*embeddings|*embed|*embedContent|*embedContents|*moderations|*rerank|*batches";
/// Each answer may be as long as the output limit.
pub const ANSWER_COUNT_KEYS: &str = "n|candidateCount";

/// What a model is asked is under one of these. Other APIs have a `model` too, such as a car's.
pub const PROMPT_KEYS: &str = "message*|input*|prompt|content*|instances|requests|query|text*";
/// They take a prompt, but only count it, for free.
pub const COUNTING_PATHS: &str = "*/count_tokens|*countTokens|*/input_tokens|*/tokenize";
/// At the top of a request, they let the model reason, which is billed and may not be shown.
pub const REASONING_KEYS: &str = "reasoning*|think*|max_completion_tokens";
/// At the top of a request, they name prompts that are run and billed after it has been answered.
pub const DEFERRED_KEYS: &str = "input_file_id";
/// Keys that bring in nothing but the text that they hold. The commonest are first.
pub const PLAIN_KEYS: &str = "role|content|type|text|messages|model|modelId|input|prompt|system|\
    instructions|contents|parts|systemInstruction|system_instruction|texts|inputs|requests|params|\
    custom_id|name|description|id|status|tools|function|strict|tool_calls|tool_call_id|call_id|\
    arguments|output|tool_use_id|is_error|refusal|functionDeclarations|functionCall|toolConfig|\
    toolSpec|toolUse|toolResult|toolUseId|generationConfig|inferenceConfig|options|output_config|\
    max_tokens|max_completion_tokens|max_output_tokens|maxOutputTokens|maxTokens|num_predict|n|\
    candidateCount";
/// The same, for keys whose values need no looking into.
pub const INERT_KEYS: &str = "stream|stream_options|temperature|top_p|top_k|topP|topK|seed|stop|\
    stop_sequences|stopSequences|*_penalty|*Penalty|logit_bias|logprobs|top_logprobs|user|\
    metadata|store|service_tier|safety_identifier|safetySettings|prompt_cache_*|cache_control|\
    cachePoint|thinking|thinkingConfig|think|reasoning|reasoning_effort|effort|verbosity|format|\
    response_format|responseMimeType|*schema|tool_choice|toolChoice|parallel_tool_calls|args|json|\
    functionCallingConfig|functionResponse|truncation|truncate|dimensions|encoding_format|\
    input_type|embedding_types|taskType|outputDimensionality|anthropic_version|keep_alive|num_ctx|\
    include|provider|usage|min_p";
/// The same, for the `type` of a part of a message or of a tool.
pub const PLAIN_TYPES: &str = "text|input_text|output_text|message|function|custom|tool_use|\
    tool_result|function_call|function_call_output";
/// A provider tells its model how to call tools, in up to this many tokens of its own.
pub const TOOL_INSTRUCTIONS: f64 = 1000.0;

/// By the end of the path. Any other request is taken to be metered as OpenAI's are.
pub const METERINGS: &[(&str, Metering)] = &[
    ("*/messages|*/messages/batches|*rawPredict", Metering::Produced),
    ("*generateContent", Metering::InputOnly),
];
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

/// The keys of a stream's events that hold its output, and the outermost keys that those are under.
pub const OUTPUT_KEYS: &str = "content|text|delta|arguments|partial_json|reasoning|reasoning_content|thinking|refusal|response";
pub const OUTPUT_ROOTS: &str = "choices|delta|candidates|message|response";

#[derive(Clone, Copy)]
pub enum Found {
    Usage,
    Count,
    /// Parts of a usage that is given elsewhere.
    Breakdown,
}

/// What an answer's usage is found under. No patterns, as every word is held against them.
pub const USAGE_KEYS: [(&str, Found); 7] = [
    ("usage", Found::Usage),
    ("usageMetadata", Found::Usage),
    ("amazon-bedrock-invocationMetrics", Found::Usage),
    ("billed_units", Found::Usage),
    ("prompt_eval_count", Found::Count),
    ("eval_count", Found::Count),
    ("usage_breakdown", Found::Breakdown),
];
/// The objects inside a usage whose figures count. Any other is only a breakdown.
pub const DETAIL_KEYS: &str = "*_details|billed_units";

#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    Input,
    Output,
    /// The parts of the input that came from a cache, and that were written to one.
    Cached,
    Written,
    /// The same, as Anthropic and Bedrock count them: apart from the input.
    Read,
    Created,
    /// Google counts these apart from the input and the output.
    ToolInput,
    Thought,
    Total,
}

impl Count {
    pub const ALL: usize = Self::Total as usize + 1;
}

/// Keys in a body, and names of headers.
pub const COUNTS: &[(&str, Count)] = &[
    ("prompt_tokens|input_tokens|inputTokens|promptTokenCount|inputTokenCount", Count::Input),
    ("completion_tokens|output_tokens|outputTokens|candidatesTokenCount", Count::Output),
    ("total_tokens|totalTokens|totalTokenCount", Count::Total),
    ("total_input_tokens|prompt_eval_count|x-amzn-bedrock-input-token-count", Count::Input),
    ("total_output_tokens|eval_count|outputTokenCount", Count::Output),
    ("x-amzn-bedrock-output-token-count", Count::Output),
    ("cached_tokens|cachedContentTokenCount|prompt_cache_hit_tokens", Count::Cached),
    ("total_cached_tokens", Count::Cached),
    ("cache_write_tokens", Count::Written),
    ("cache_read_input_tokens|cacheReadInputTokens|cacheReadInputTokenCount", Count::Read),
    ("cache_creation_input_tokens|cacheWriteInputToken*", Count::Created),
    ("toolUsePromptTokenCount|total_tool_use_tokens", Count::ToolInput),
    ("thoughtsTokenCount|total_thought_tokens", Count::Thought),
];
