//! A request's model, and the tokens that it is likely to use.

use super::formats::*;
use super::json::{self, Place};
use super::labels::{Target, unescape};
use super::unknowns::Unknowns;
use super::{Estimate, Form, Labels, Metering, Prompt};
use crate::classify::text;
use crate::collections::fingerprint;
use crate::wire::Wire;

/// Real input for each token estimated, if the text is as dense as code.
const DENSE: f64 = 1.25;
/// How many times its usual charge a piece of media may cost.
const DEAREST_MEDIA: f64 = 5.0;
/// A value that begins with this many characters of base64 is no ordinary word.
const SHORTEST_FILE: usize = 64;
const LONGEST_MODEL: usize = 256;
/// The values that do not switch a setting on. An object is judged by what is in it.
const OFF: &str = "|none|false|disabled|{";

#[derive(Clone, Debug, Default, Wire)]
pub struct RequestContent {
    pub url: String,
    /// The values of the headers that carry one.
    pub credential: String,
    /// The body, or as much of it as is text.
    pub text: String,
    /// The size and the media type of the rest.
    pub file_bytes: f64,
    pub file_type: String,
}

#[derive(Clone, Debug, Wire)]
pub struct RequestReading {
    /// Empty if it names none.
    pub model: String,
    pub labels: Labels,
    pub estimate: Estimate,
    pub form: Form,
}

#[derive(Default)]
struct Tally {
    model: String,
    text_bytes: f64,
    media_tokens: f64,
    /// Of the file that comes next, if it has been given.
    media: Option<Media>,
    max_output: Option<f64>,
    answers: f64,
    is_input_only: bool,
    has_prompt: bool,
    has_tools: bool,
    may_reason: bool,
    is_deferred: bool,
    /// Its settings for streaming, which decide whether its answer states usage.
    stream_settings: u8,
    unknowns: Unknowns,
}

pub fn read_request(content: &RequestContent) -> RequestReading {
    let mut tally = Tally { text_bytes: content.text.len() as f64, ..Tally::default() };
    let (extent, _) = json::values(&content.text, &mut |place, value| {
        tally.unknowns.see(place, value);
        if place.depth <= 2 {
            tally.see_setting(place.root, value);
        }
        if place.is_scalar() {
            tally.add(place, value);
        }
    });
    if extent != json::Extent::Whole || content.file_bytes > 0.0 {
        tally.unknowns.add("unread");
    }
    match text::look_up(MEDIA, &content.file_type) {
        Some(media) => tally.add_media(media, content.file_bytes),
        None => tally.text_bytes += content.file_bytes,
    }
    let target = Target::of(&content.url);
    // Azure goes by the deployment, whatever the body says. A path alone may be any resource's.
    let in_path = target.model().filter(|_| !content.text.is_empty()).map(unescape);
    let prompt = match tally {
        _ if text::matches(COUNTING_PATHS, target.path) => Prompt::Absent,
        Tally { is_deferred: true, .. } => Prompt::Deferred,
        Tally { has_prompt: false, max_output: None, media_tokens: 0.0, .. } => Prompt::Absent,
        Tally { unknowns: Unknowns { bits: 0, .. }, .. } => Prompt::Whole,
        _ => Prompt::Partial,
    };
    let model = in_path.unwrap_or(tally.model);
    let max_output = tally.max_output.map(|most| most * tally.answers.max(1.0));
    let has_no_output = !model.is_empty() && text::matches(NO_OUTPUT_PATHS, target.path);
    let max_output = max_output.or(has_no_output.then_some(0.0));
    let unbounded = if prompt == Prompt::Absent { 0 } else { tally.unknowns.bits };
    let settings = [max_output.is_some().into(), tally.may_reason.into(), tally.stream_settings, 0];
    let salt = fingerprint(unbounded, &model) ^ u64::from(u32::from_le_bytes(settings));
    let input = tally.text_bytes / BYTES_PER_TOKEN + tally.media_tokens;
    let tools = if tally.has_tools { TOOL_INSTRUCTIONS } else { 0.0 };
    let usual = if tally.is_input_only { Metering::InputOnly } else { Metering::OutputLimit };
    RequestReading {
        form: Form::of(target.path, &content.text, &model, prompt != Prompt::Absent),
        labels: target.labels(&model, &content.credential),
        model,
        estimate: Estimate {
            input,
            presumed_input: (DENSE * input).ceil(),
            most_input: tally.text_bytes + DEAREST_MEDIA * tally.media_tokens + tools,
            max_output,
            metering: text::look_up(METERINGS, target.path).unwrap_or(usual),
            prompt,
            may_reason: tally.may_reason,
            sort: fingerprint(salt, target.address) as u32,
        },
    }
}

impl Tally {
    fn see_setting(&mut self, root: &str, value: &str) {
        let is_on = |keys| text::matches(keys, root) && !text::matches(OFF, value);
        self.may_reason |= is_on(REASONING_KEYS);
        self.is_deferred |= is_on(DEFERRED_KEYS);
        self.stream_settings = self.stream_settings.wrapping_add(is_on("stream*").into());
    }

    fn add(&mut self, Place { key, within, root, depth, .. }: Place, value: &str) {
        let is = |keys| text::matches(keys, key);
        // Anything deeper is part of a message or of a tool's schema.
        let is_setting = depth == 1 || (depth == 2 && text::matches(SETTINGS_KEYS, within));
        // Each request of one of Anthropic's batches has its own.
        let is_listed = depth == 4 && root == "requests" && within == "params";
        self.is_input_only |= is(INPUT_ONLY_KEYS);
        self.has_prompt = self.has_prompt || is(PROMPT_KEYS) || text::matches(PROMPT_KEYS, within);
        self.has_tools |= root == "tools" || root == "toolConfig";
        if let Some(media) = self.file_in(key, value) {
            self.text_bytes -= value.len() as f64;
            // Base64 spreads three bytes over four characters.
            self.add_media(media, 0.75 * value.len() as f64);
        } else if is(IMAGE_LINK_KEYS) || (key == "url" && text::matches("image_url|source", within))
        {
            self.add_media(IMAGE, 0.0);
        } else if is(MEDIA_TYPE_KEYS) {
            self.media = text::look_up(MEDIA, value);
        } else if (depth == 1 || is_listed) && is(MODEL_KEYS) && value.len() <= LONGEST_MODEL {
            self.model = value.into();
        } else if is_setting && is(OUTPUT_LIMIT_KEYS) {
            self.max_output = text::number(value);
        } else if is_listed && is(OUTPUT_LIMIT_KEYS) {
            *self.max_output.get_or_insert(0.0) += text::number(value).unwrap_or(0.0);
        } else if is_setting && is(ANSWER_COUNT_KEYS) {
            self.answers = text::number(value).unwrap_or(1.0);
        }
    }

    /// The kind of file that a value holds, in base64 or as a data URL.
    fn file_in(&self, key: &str, value: &str) -> Option<Media> {
        let start = value.get(..SHORTEST_FILE)?;
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte);
        let stated = match start.strip_prefix("data:") {
            Some(rest) if text::matches("*;base64,*", rest) => text::look_up(MEDIA, rest),
            None if start.bytes().all(is_base64) && text::matches(INLINE_KEYS, key) => {
                text::look_up(MEDIA, start).or(self.media)
            }
            _ => return None,
        };
        Some(stated.unwrap_or(IMAGE))
    }

    fn add_media(&mut self, media: Media, bytes: f64) {
        self.media_tokens += media.least_tokens.max(bytes / media.bytes_per_token);
        self.media = None;
        self.unknowns.add("media");
    }
}
