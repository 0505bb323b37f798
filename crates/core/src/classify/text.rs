//! Numbers, durations and patterns in text.

use crate::time::Millis;

pub use crate::time::{MINUTE, SECOND};
pub const HOUR: Millis = 60.0 * MINUTE;
pub const DAY: Millis = 24.0 * HOUR;

/// An `f64` holds whole numbers of this many digits exactly.
const MAX_DIGITS: usize = 15;

/// Go's units, and the words that messages use.
const UNITS: &[(&str, Millis)] = &[
    ("ns", 1e-6),
    ("us|µs", 1e-3),
    ("ms|millisecond|milliseconds", 1.0),
    ("s|sec|secs|second|seconds", SECOND),
    ("m|min|mins|minute|minutes", MINUTE),
    ("h|hr|hrs|hour|hours", HOUR),
    ("d|day|days", DAY),
];

/// A plain decimal such as `64.57`, with no sign or exponent.
///
/// Digits and scale stay apart so that 64.57 s is exactly 64,570 ms. `str::parse::<f64>` would
/// also accept `inf`, and its tables would be a sixth of the wasm.
#[derive(Clone, Copy)]
pub struct Decimal {
    digits: f64,
    scale: f64,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (decimal, rest) = Self::parse_start(text.trim_ascii())?;
        rest.is_empty().then_some(decimal)
    }

    /// The number that `text` starts with, and what follows it.
    pub fn parse_start(text: &str) -> Option<(Self, &str)> {
        let (whole, rest) = take_while(text, u8::is_ascii_digit);
        if whole.is_empty() || whole.len() > MAX_DIGITS {
            return None;
        }
        let (fraction, rest) = match rest.as_bytes() {
            [b'.', b'0'..=b'9', ..] => take_while(&rest[1..], u8::is_ascii_digit),
            _ => ("", rest),
        };
        let mut decimal = Self { digits: 0.0, scale: 1.0 };
        for (index, digit) in whole.bytes().chain(fraction.bytes()).take(MAX_DIGITS).enumerate() {
            decimal.digits = decimal.digits * 10.0 + f64::from(digit - b'0');
            if index >= whole.len() {
                decimal.scale *= 10.0;
            }
        }
        Some((decimal, rest))
    }

    pub fn times(self, unit: f64) -> f64 {
        self.digits * unit / self.scale
    }

    /// What one in the last written place is worth.
    pub fn step(self, unit: f64) -> f64 {
        unit / self.scale
    }
}

pub fn number(text: &str) -> Option<f64> {
    scaled(text, 1.0)
}

/// A bare number of `unit`s.
pub fn scaled(text: &str, unit: Millis) -> Option<Millis> {
    Decimal::parse(text).map(|decimal| decimal.times(unit))
}

/// A duration with units, such as `1h2m3.5s`, `120ms` or `2 minutes`.
pub fn duration(text: &str) -> Option<Millis> {
    let (span, rest) = duration_at_start(text)?;
    rest.trim_ascii().is_empty().then_some(span)
}

/// The duration that `text` starts with, and what follows it.
pub fn duration_at_start(text: &str) -> Option<(Millis, &str)> {
    let (mut span, mut rest) = term(text)?;
    while let Some((more, after)) = term(rest) {
        span += more;
        rest = after;
    }
    Some((span, rest))
}

fn term(text: &str) -> Option<(Millis, &str)> {
    let (count, rest) = Decimal::parse_start(text.trim_ascii_start())?;
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let (word, rest) = take_while(rest.trim_ascii_start(), is_letter);
    Some((count.times(look_up(UNITS, word)?), rest))
}

/// The value of the first row whose patterns `text` matches.
pub fn look_up<T: Copy>(table: &[(&str, T)], text: &str) -> Option<T> {
    table.iter().find(|(patterns, _)| matches(patterns, text)).map(|&(_, value)| value)
}

/// Whether `text` is, in any letter case, one of the `|`-separated `patterns`. A `*` at either end
/// of a pattern stands for anything.
pub fn matches(patterns: &str, text: &str) -> bool {
    let text = text.as_bytes();
    patterns.as_bytes().split(|&byte| byte == b'|').any(|pattern| {
        let is =
            |part: Option<&[u8]>, wanted| part.is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        match pattern {
            [b'*', inner @ .., b'*'] => position(text, inner).is_some(),
            [b'*', end @ ..] => is(text.get(text.len().saturating_sub(end.len())..), end),
            [start @ .., b'*'] => is(text.get(..start.len()), start),
            whole => is(Some(text), whole),
        }
    })
}

/// The text on either side of the first `mark`, which may be in any letter case.
pub fn cut<'a>(text: &'a str, mark: &str) -> Option<(&'a str, &'a str)> {
    let start = position(text.as_bytes(), mark.as_bytes())?;
    Some((text.get(..start)?, text.get(start + mark.len()..)?))
}

/// The parts of `text` between one ASCII `separator` and the next.
pub fn parts(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let (part, after) = take_while(rest?, |&byte| byte != separator);
        rest = after.get(1..);
        Some(part)
    })
}

/// `keep` must treat all bytes outside ASCII alike, so that no character is split.
pub fn take_while(text: &str, keep: impl Fn(&u8) -> bool) -> (&str, &str) {
    let length = text.bytes().take_while(keep).count();
    text.split_at_checked(length).unwrap_or(("", text))
}

fn position(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len().max(1)).position(|window| window.eq_ignore_ascii_case(part))
}
