//! What a request shows of which of its origin's budgets it draws on.

use super::formats::{CREDENTIAL_PARAMETERS, MODEL_SEGMENTS};
use crate::classify::text;
use crate::collections::fingerprint;
use crate::wire::Wire;

/// Each is a hash, too short to give its text away, and zero where there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub struct Labels {
    pub model: u32,
    pub credential: u32,
    /// The path up to its first, second and third segment.
    pub first_segment: u32,
    pub second_segment: u32,
    pub third_segment: u32,
}

/// The parts of a URL.
pub struct Target<'a> {
    /// All that comes before the query.
    pub address: &'a str,
    pub path: &'a str,
    query: &'a str,
}

impl<'a> Target<'a> {
    pub fn of(url: &'a str) -> Self {
        let (url, query) = text::cut(url, "?").unwrap_or((url, ""));
        let past_scheme = text::cut(url, "://").map_or(url, |(_, rest)| rest);
        Self { address: url, path: text::cut(past_scheme, "/").map_or("", |(_, path)| path), query }
    }

    /// Google's paths go on with a colon and the method.
    pub fn model(&self) -> Option<&'a str> {
        let mut segments = text::parts(self.path, b'/');
        segments.find(|segment| text::matches(MODEL_SEGMENTS, segment))?;
        let (name, is_last) = (segments.next()?, segments.next().is_none());
        if is_last { text::cut(name, ":").map(|(name, _)| name) } else { Some(name) }
    }

    /// `credential` is that of the headers.
    pub fn labels(&self, model: &str, credential: &str) -> Labels {
        let mut parameters = text::parts(self.query, b'&').filter_map(|it| text::cut(it, "="));
        let in_query = parameters.find(|(name, _)| text::matches(CREDENTIAL_PARAMETERS, name));
        // What follows a comma is a signature, which is different each time.
        let (credential, _) = text::take_while(credential, |&byte| byte != b',');
        let mut segments = text::parts(self.path, b'/');
        let mut next = |salt| label(salt, segments.next().unwrap_or(""));
        let first_segment = next(0);
        let second_segment = next(first_segment);
        Labels {
            model: label(0, model),
            credential: label(label(0, credential), in_query.map_or("", |(_, value)| value)),
            first_segment,
            second_segment,
            third_segment: next(second_segment),
        }
    }
}

/// Bedrock's clients write the `:` and `/` of a model's name as `%3A` and `%2F`.
pub fn unescape(segment: &str) -> String {
    let mut parts = text::parts(segment, b'%');
    let mut name = String::from(parts.next().unwrap_or(""));
    for part in parts {
        match part.get(..2).and_then(|it| u8::from_str_radix(it, 16).ok()).filter(u8::is_ascii) {
            Some(byte) => name.extend([char::from(byte).encode_utf8(&mut [0]), &part[2..]]),
            None => name.extend(["%", part]),
        }
    }
    name
}

fn label(salt: u32, text: &str) -> u32 {
    if text.is_empty() { salt } else { fingerprint(salt.into(), text) as u32 }
}
