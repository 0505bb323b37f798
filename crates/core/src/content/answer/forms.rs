//! The forms that answers take at each provider. To support another, add rows.
//!
//! Patterns are matched in any letter case. `|` separates choices, and `*` at an end is a wildcard.

use super::Meaning::{self, Error, Failure, Finish, Output, Quiet};
use super::events::Framing;

/// What is sent here is for a model, even if it names none or its body cannot be read.
pub const CHAT_PATHS: &str = "*chat/completions|*v1/completions";
/// Other APIs have these too, so the request must name a model.
pub const MODEL_PATHS: &str = "*completions|*messages|*responses|*embeddings|*interactions|*generateContent|\
    *embedContent|*rawPredict|*/converse|*/converse-stream|*/invoke|*/invoke-with-response-stream|\
    *chat|*generate|*embed";
pub const GRAPHQL_PATHS: &str = "*graphql|*graphql/|*graphql.json|*/gql";
/// How the `query` of a GraphQL request begins, wherever it is sent.
pub const GRAPHQL_QUERIES: &str = "{ *|query *|query(*|query{*|mutation *|mutation(*|mutation{*";

/// By the answer's `Content-Type`. Servers often leave JSON unlabelled.
pub const FRAMINGS: &[(&str, Framing)] = &[
    ("text/event-stream*|*ndjson*|*jsonl*", Framing::Lines),
    ("application/vnd.amazon.eventstream*", Framing::Frames),
    ("*json*|text/plain*|", Framing::Document),
];

pub const CLOSING_MARKER: &str = "[DONE]";

/// The exact key at the top of an event, then patterns for a key at or under it and for its value.
/// The first row that fits a value gives its meaning, and the event has the greatest of them.
pub type Row = (&'static str, &'static str, &'static str, Meaning);

#[rustfmt::skip]
pub const EVENTS: &[Row] = &[
    // Every provider, and vLLM's older form.
    ("error", "error", "false|0", Quiet),
    ("error", "*", "*", Error),
    ("object", "object", "error", Failure),

    // OpenAI's chat, and OpenRouter, Azure, DeepSeek and the many that follow it.
    ("choices", "finish_reason", "error|insufficient_system_resource", Failure),
    ("choices", "finish_reason", "*", Finish),
    ("choices", "index|role|filtered|detected|severity", "*", Quiet),
    ("choices", "*", "*", Output),
    ("object", "object", "chat.completion.chunk", Quiet),
    ("prompt_filter_results", "*", "*", Quiet),

    // OpenAI's responses. One that runs in the background is fetched later by its id.
    ("type", "type", "error|response.failed|response.error", Failure),
    ("type", "type", "response.completed|response.incomplete|response.cancelled|response.done", Finish),
    ("type", "type", "response.created|response.queued|response.in_progress|\
        response.output_item.added|response.content_part.added|keepalive", Quiet),
    ("type", "type", "response.*", Output),
    ("item", "name", "*", Output),
    ("response", "background", "true", Output),

    // Anthropic.
    ("type", "type", "message_stop", Finish),
    ("type", "type", "message_start|message_delta|content_block_start|content_block_stop|ping", Quiet),
    ("type", "type", "content_block_delta", Output),
    ("content_block", "text|thinking|name|data", "*", Output),
    ("delta", "stop_reason", "*", Finish),

    // Gemini.
    ("candidates", "finishReason", "*", Finish),
    ("candidates", "index|role", "*", Quiet),
    ("candidates", "*", "*", Output),
    ("promptFeedback", "blockReason", "*", Finish),
    ("usageMetadata", "*", "*", Quiet),

    // Bedrock. Its `InvokeModel` wraps the events of the model's own maker.
    ("messageStart", "*", "*", Quiet),
    ("contentBlockStart", "*", "*", Output),
    ("contentBlockDelta", "*", "*", Output),
    ("contentBlockStop", "*", "*", Quiet),
    ("messageStop", "*", "*", Finish),
    ("amazon-bedrock-invocationMetrics", "*", "*", Finish),

    // Ollama.
    ("done", "done", "true", Finish),
    ("done", "done", "false", Output),
];

/// For a model's answer that is not streamed, after the rows above.
pub const DOCUMENTS: &[Row] = &[
    ("status", "status", "failed", Failure),
    ("content", "*", "*", Output),
    ("output", "*", "*", Output),
    ("data", "*", "*", Output),
    ("message", "content", "*", Output),
    ("response", "response", "*", Output),
    ("embedding", "*", "*", Output),
    ("embeddings", "*", "*", Output),
];
