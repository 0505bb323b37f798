//! The IETF `RateLimit` and `RateLimit-Policy` fields, which are RFC 9651 structured fields.
//!
//! Only the forms that the drafts use are read. A whole parser would add 4 KB to a browser's download.

use super::limits::{MAX_LIMITS, hash};
use super::{Unit, text};

const UNITS: &[(&str, Unit)] = &[
    ("request|requests", Unit::Requests),
    ("concurrent-requests", Unit::InFlight),
    ("*tokens", Unit::Tokens),
];

/// One policy, or the state of one. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Member {
    /// The hash of its name. Zero in the drafts whose policies have none.
    pub name: u32,
    /// `None` for a unit that no call is measured in, such as bytes.
    pub unit: Option<Unit>,
    pub limit: Option<f64>,
    pub remaining: Option<f64>,
    pub reset: Option<f64>,
    pub window: Option<f64>,
}

/// The members of a field in any draft's syntax. A malformed field has none.
pub fn parse(field: &str) -> Vec<Member> {
    members_of(field).unwrap_or_default()
}

fn members_of(mut rest: &str) -> Option<Vec<Member>> {
    let (mut members, mut separator) = (Vec::new(), b',');
    loop {
        let is_in_key = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.*".contains(byte);
        rest = rest.trim_ascii_start();
        let (key, after_key) = text::take_while(rest, is_in_key);
        let (key, (value, after)) = match after_key.strip_prefix('=') {
            Some(value) => (key, value_at_start(value)?),
            // A parameter with no value is a flag, and no flag is of use.
            None if separator == b';' && !key.is_empty() => (key, ("", after_key)),
            None => ("", value_at_start(rest)?),
        };
        // Draft 07 has one limit, and gives each of its figures a key.
        if members.is_empty() || separator == b',' && key.is_empty() {
            members.truncate(MAX_LIMITS);
            members.push(Member::EMPTY);
        }
        members.last_mut()?.set(key, value);
        rest = after.trim_ascii_start();
        let Some(next) = rest.bytes().next() else { return Some(members) };
        separator = Some(next).filter(|next| b",;".contains(next))?;
        rest = rest.get(1..)?;
    }
}

/// The value that `text` starts with, which keeps its opening quote if it has one, and what follows.
fn value_at_start(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    if bytes.first() != Some(&b'"') {
        let (value, rest) = text::take_while(text, |byte| !b",; \"".contains(byte));
        return (!value.is_empty()).then_some((value, rest));
    }
    let mut end = 1;
    while *bytes.get(end)? != b'"' {
        end += if bytes[end] == b'\\' { 2 } else { 1 };
    }
    Some((text.get(..end)?, text.get(end + 1..)?))
}

impl Member {
    const EMPTY: Self = Self {
        name: 0,
        unit: Some(Unit::Requests),
        limit: None,
        remaining: None,
        reset: None,
        window: None,
    };

    /// The empty key stands for the item itself: a policy's name or, in early drafts, its limit.
    fn set(&mut self, key: &str, value: &str) {
        let (number, word) = (text::number(value), value.strip_prefix('"').unwrap_or(value));
        match key {
            "" if number.is_none() => self.name = hash(0, word),
            "qu" => self.unit = text::look_up(UNITS, word),
            "" | "q" | "limit" => self.limit = number,
            "r" | "remaining" => self.remaining = number,
            "t" | "reset" => self.reset = number,
            "w" => self.window = number,
            _ => {}
        }
    }
}
