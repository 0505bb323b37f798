//! The tokens that an answer has used: what it states, and an estimate of what it leaves out.

use super::formats::*;
use super::{Estimate, Metering, json};
use crate::classify::text;
use crate::wire::Wire;

/// Bedrock wraps each event of a model's own stream in base64 under this key.
const WRAPPED: &str = "\"bytes\":\"";

#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Usage {
    /// With the parts that came from a cache, or were written to one.
    pub input_tokens: f64,
    pub cached_tokens: f64,
    pub cache_write_tokens: f64,
    pub output_tokens: f64,
}

/// A body that has ended.
#[derive(Clone, Debug, Wire)]
pub struct Receipt {
    /// One `name: value` on each line.
    pub headers: String,
    /// JSON or a stream of events, which may have its middle left out.
    pub ends: String,
    pub ending: BodyEnding,
    /// Of its request, if that asked something of a model.
    pub estimate: Option<Estimate>,
    /// The sum of [`count_output`] over a stream, and the length of any other answer of a model.
    pub streamed_tokens: f64,
    pub document_bytes: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Wire)]
pub enum BodyEnding {
    Whole,
    /// It was cancelled or broke, and the model may have gone on.
    Cut,
    /// It was an error in place of any output.
    Declined,
}

#[derive(Clone, Copy, Debug, PartialEq, Wire)]
pub struct UsageReading {
    pub stated: Option<Usage>,
    /// That, with what is missing estimated.
    pub guess: Usage,
    /// Nothing is missing.
    pub is_complete: bool,
    /// The output is accounted for, if only by what went by.
    pub is_known: bool,
    /// It is whole, and yet neither it nor its request sets any bound on the output.
    pub is_uncountable: bool,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
    }

    /// The input and the output that count against a limit on tokens.
    pub fn metered(&self, metering: Metering) -> (f64, f64) {
        match metering {
            Metering::OutputLimit => (self.input_tokens, self.output_tokens),
            Metering::Produced => (self.input_tokens - self.cached_tokens, self.output_tokens),
            Metering::InputOnly => (self.input_tokens, 0.0),
        }
    }
}

pub fn read_usage(receipt: &Receipt) -> UsageReading {
    let Receipt { ending, estimate, streamed_tokens, .. } = *receipt;
    let counts = Counts::of(&receipt.headers, &receipt.ends);
    let stated = counts.usage();
    let mut guess = stated.unwrap_or_default();
    let limit = estimate.and_then(|it| it.max_output);
    // An answer to a request with no limit, which states only input, may be an embedding.
    let lacks_output = counts.get(Count::Output).or(counts.get(Count::Total)).is_none()
        && (counts.is_damaged || limit.is_some_and(|it| it > 0.0));
    // A stream opens with a count of 0 or 1, which its end should have replaced.
    let is_stale = guess.output_tokens <= 1.0 && streamed_tokens > 1.0;
    let is_blank = guess == Usage::default();
    let has_output = ending == BodyEnding::Whole && !(is_blank || lacks_output || is_stale);
    let is_complete = has_output && guess.input_tokens > 0.0;
    let is_whole_stream = ending == BodyEnding::Whole && streamed_tokens > 0.0;
    let may_reason = estimate.is_some_and(|it| it.may_reason);
    let is_counted = is_whole_stream && !may_reason;
    if let Some(estimate) = estimate.filter(|_| ending != BodyEnding::Declined) {
        if guess.input_tokens == 0.0 {
            guess.input_tokens = estimate.presumed_input;
        }
        let seen = streamed_tokens.max(receipt.document_bytes / BYTES_PER_TOKEN).ceil();
        let output = match limit {
            _ if has_output => 0.0,
            Some(limit) if is_counted => seen.min(limit),
            limit => limit.unwrap_or(seen),
        };
        guess.output_tokens = guess.output_tokens.max(output);
    }
    let is_known = has_output || is_counted || ending == BodyEnding::Declined;
    let is_uncountable = is_whole_stream && !is_known && limit.is_none();
    UsageReading { stated, guess, is_complete, is_known, is_uncountable }
}

/// The tokens of output in whole lines of a stream. Most events hold one, whatever its length.
pub fn count_output(lines: &str) -> f64 {
    let (mut pieces, mut bytes) = (0.0_f64, 0.0);
    for line in text::parts(lines, b'\n') {
        json::scalars(line.strip_prefix("data:").unwrap_or(line), &mut |place, value| {
            if !value.is_empty()
                && text::matches(OUTPUT_KEYS, place.key)
                && text::matches(OUTPUT_ROOTS, place.root)
            {
                (pieces, bytes) = (pieces + 1.0, bytes + value.len() as f64);
            }
        });
    }
    pieces.max(bytes / BYTES_PER_TOKEN)
}

#[derive(Clone, Copy, Default)]
struct Counts {
    /// By [`Count`].
    tokens: [Option<f64>; Count::ALL],
    /// One of them was no count at all.
    is_damaged: bool,
}

impl Counts {
    fn of(headers: &str, body: &str) -> Self {
        let mut counts = Self::default();
        for (name, value) in text::parts(headers, b'\n').filter_map(|line| text::cut(line, ":")) {
            counts.join(name, value, f64::max);
        }
        counts.read(body);
        if counts.tokens.iter().all(Option::is_none) {
            counts.read(&last_wrapped_event(body).unwrap_or_default());
        }
        counts
    }

    /// Goes by quotation marks, as the text need not begin where a value does. Inside a string a
    /// key ends with a backslash, so a model that writes of usage is not taken at its word.
    fn read(&mut self, body: &str) {
        // A stream gives running totals, which never fall. In a document, what comes before the
        // last may be the arguments of a tool.
        let is_stream = !body.trim_ascii_start().starts_with('{');
        let mut rest = body;
        while !rest.is_empty() {
            let (key, after) = text::take_while(rest, |&byte| byte != b'"');
            rest = after.get(1..).unwrap_or("");
            let Some(&(_, found)) = USAGE_KEYS.iter().find(|it| it.0.eq_ignore_ascii_case(key))
            else {
                continue;
            };
            let Some(value) = rest.trim_ascii_start().strip_prefix(':') else { continue };
            let (own, length) = Self::of_value(key, value, found);
            rest = value.get(length..).unwrap_or(value);
            self.is_damaged |= own.is_damaged;
            for (old, new) in self.tokens.iter_mut().zip(own.tokens) {
                *old = new.map(|it| it.max(old.filter(|_| is_stream).unwrap_or(0.0))).or(*old);
            }
        }
    }

    /// Also gives the length of the value.
    fn of_value(key: &str, json: &str, found: Found) -> (Self, usize) {
        let (mut counts, mut iterations) = (Self::default(), Self::default());
        let length = json::scalars(json, &mut |place, value| match (found, place.depth) {
            (Found::Count, 0) => counts.join(key, value, f64::max),
            (Found::Usage, 1) => counts.join(place.key, value, f64::max),
            // Anthropic lists each pass of a model here, and leaves some out of the top level.
            (Found::Usage, 3) if place.within == "iterations" => {
                iterations.join(place.key, value, |sum, more| sum + more);
            }
            (Found::Usage, _) if text::matches(DETAIL_KEYS, place.within) => {
                counts.join(place.key, value, f64::max);
            }
            _ => {}
        });
        for (top, all) in counts.tokens.iter_mut().zip(iterations.tokens) {
            *top = all.map(|it| it.max(top.unwrap_or(0.0))).or(*top);
        }
        (counts, length)
    }

    fn join(&mut self, name: &str, value: &str, join: fn(f64, f64) -> f64) {
        let Some(count) = text::look_up::<Count>(COUNTS, name) else { return };
        match text::number(value) {
            Some(tokens) => self.tokens[count as usize] = Some(join(self.or_zero(count), tokens)),
            None => self.is_damaged = true,
        }
    }

    fn get(&self, count: Count) -> Option<f64> {
        self.tokens[count as usize]
    }

    fn or_zero(&self, count: Count) -> f64 {
        self.get(count).unwrap_or(0.0)
    }

    fn usage(&self) -> Option<Usage> {
        use Count::*;
        self.get(Input).or(self.get(Output)).or(self.get(Total))?;
        let (output, total) = (self.or_zero(Output) + self.or_zero(Thought), self.or_zero(Total));
        // A gateway that gives both kinds of figure has counted the cache in with the input.
        let apart = self.get(Cached).map_or(self.or_zero(Read) + self.or_zero(Created), |_| 0.0);
        let apart = apart + self.or_zero(ToolInput);
        let input = self.get(Input).map_or(total - output, |it| it + apart).max(0.0);
        let cached = self.or_zero(Cached).max(self.or_zero(Read)).min(input);
        Some(Usage {
            input_tokens: input,
            cached_tokens: cached,
            cache_write_tokens: self
                .or_zero(Written)
                .max(self.or_zero(Created))
                .min(input - cached),
            // Some leave reasoning out of the output, and count it only in the total.
            output_tokens: output.max(total - input),
        })
    }
}

pub(super) fn last_wrapped_event(body: &str) -> Option<String> {
    let mut rest = text::cut(body, WRAPPED)?.1;
    while let Some((_, later)) = text::cut(rest, WRAPPED) {
        rest = later;
    }
    let digits = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut bits, mut count, mut event) = (0, 0, String::new());
    for digit in rest.bytes().map_while(|byte| digits.iter().position(|&it| it == byte)) {
        (bits, count) = (bits << 6 | digit, count + 6);
        if count >= 8 {
            count -= 8;
            // Only its keys and figures matter, and those are ASCII.
            event.push(char::from((bits >> count) as u8 & 0x7f));
        }
    }
    Some(event)
}
