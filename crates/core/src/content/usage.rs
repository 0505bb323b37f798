//! The tokens that an answer says that it has used.

use super::formats::{COUNTS, Count, USAGE_KEYS};
use super::{Metering, json};
use crate::classify::text;
use crate::wire::Wire;

/// No usage is longer, and a bound keeps the work linear however often a text says the word.
const LONGEST_USAGE: usize = 1024;
/// Bedrock wraps each event of a model's own stream in base64 under this key.
const WRAPPED: &str = "\"bytes\":\"";

#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Usage {
    /// With the part that came from a cache.
    pub input_tokens: f64,
    pub cached_tokens: f64,
    pub output_tokens: f64,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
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

/// By [`Count`]. A stream gives running totals, so the last of each stands.
#[derive(Default)]
struct Counts([Option<f64>; 6]);

/// `body` is JSON or a stream of events, and may have its middle left out. `headers` has one
/// `name: value` on each line.
pub fn read_usage(headers: &str, body: &str) -> Option<Usage> {
    let mut counts = Counts::default();
    for (name, value) in text::parts(headers, b'\n').filter_map(|line| text::cut(line, ":")) {
        counts.set(name, value);
    }
    counts.read(body);
    if counts.0.iter().all(Option::is_none) {
        counts.read(&last_wrapped_event(body).unwrap_or_default());
    }
    let [input, output, total, cached, cache_read, cache_write] = counts.0;
    input.or(output).or(total)?;
    let apart = cache_read.unwrap_or(0.0) + cache_write.unwrap_or(0.0);
    let (output, total) = (output.unwrap_or(0.0), total.unwrap_or(0.0));
    // A gateway that gives both kinds of figure has counted the cache in with the input.
    let input = input.map_or(total - output, |it| it + cached.map_or(apart, |_| 0.0)).max(0.0);
    Some(Usage {
        input_tokens: input,
        cached_tokens: cached.or(cache_read).unwrap_or(0.0).min(input),
        // Some leave reasoning out of the output, and count it only in the total.
        output_tokens: output.max(total - input),
    })
}

impl Counts {
    /// Goes by quotation marks, as the text need not begin where a value does. Inside a string a
    /// key ends with a backslash, so a model that writes of usage is not taken at its word.
    fn read(&mut self, body: &str) {
        let mut end = 0;
        for word in body.as_bytes().split(|&byte| byte == b'"') {
            end += word.len() + 1;
            if USAGE_KEYS.iter().any(|key| key.as_bytes().eq_ignore_ascii_case(word))
                && let Some(value) =
                    body.get(end..).and_then(|it| it.trim_ascii().strip_prefix(':'))
            {
                let value = &value[..value.floor_char_boundary(LONGEST_USAGE)];
                // Figures further in are only a breakdown, apart from the cached input.
                json::scalars(value, &mut |place, count| {
                    if place.depth == 1 || text::matches("*_details|tokens", place.within) {
                        self.set(place.key, count);
                    }
                });
            }
        }
    }

    fn set(&mut self, name: &str, value: &str) {
        if let Some((count, tokens)) = text::look_up::<Count>(COUNTS, name).zip(text::number(value))
        {
            self.0[count as usize] = Some(tokens);
        }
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
