//! The telling fields of an error body: JSON, an event stream, XML or plain text.

use super::facts::{Facts, Field};
use super::providers::{BODY_FIELDS, ENVELOPES, ERROR_KEYS, HEADER_KEYS, WAIT_KEYS};
use super::text;
use hifijson::num::LexWrite as _;
use hifijson::str::LexAlloc as _;
use hifijson::token::Lex as _;
use hifijson::{Error, Expect, SliceLexer};

/// Far deeper than any error envelope, and far too shallow to exhaust the stack.
const MAX_DEPTH: u8 = 32;

/// Where a value lies. Bodies echo requests and carry results, and neither may pass for a refusal.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// In a successful answer outside any error, or wherever else only figures count.
    Result,
    Error,
    /// Among headers that a gateway has copied into the body.
    Headers,
    Elsewhere,
}

pub fn read(facts: &mut Facts, body: &str, is_success: bool) {
    let place = if is_success { Place::Result } else { Place::Error };
    let body = body.strip_prefix('\u{feff}').unwrap_or(body).trim_ascii();
    if text::matches("data:*|event:*|id:*|retry:*|:*", body) {
        read_events(facts, body, place);
    } else if !read_json(facts, body, place, 0) && !is_success {
        read_message(facts, body, 0);
        let in_xml = text::cut(body, "<code>").and_then(|(_, rest)| text::cut(rest, "</code>"));
        if let Some((code, _)) = in_xml {
            facts.add(Field::Code, code);
        }
    }
}

/// Clients and gateways quote a whole error body as the message of their own.
pub fn read_message(facts: &mut Facts, message: &str, depth: u8) {
    let (_, quoted) = text::take_while(message, |&byte| byte != b'{');
    if !read_json(facts, message, Place::Error, depth) {
        facts.add(Field::Message, message);
        if text::matches(r#"{"error"*|{"type":"error"*"#, quoted) {
            read_json(facts, quoted, Place::Error, depth);
        }
    }
}

fn read_events(facts: &mut Facts, stream: &str, outside: Place) {
    let mut place = outside;
    for line in text::parts(stream, b'\n') {
        match text::cut(line, ":").map(|(field, value)| (field, value.trim_ascii())) {
            Some(("event", "error")) => place = Place::Error,
            Some(("data", data)) => _ = read_json(facts, data, place, 0),
            Some(_) => {}
            None => place = outside,
        }
    }
}

/// Whether `json` is an object or an array. What precedes a fault counts, as a long body is cut.
fn read_json(facts: &mut Facts, json: &str, place: Place, depth: u8) -> bool {
    let mut lexer = SliceLexer::new(json.as_bytes());
    if !matches!(lexer.ws_peek(), Some(b'{' | b'[')) {
        return false;
    }
    let before = facts.len();
    read_value(facts, &mut lexer, "", place, depth).is_ok() || facts.len() > before
}

fn read_value(
    facts: &mut Facts,
    lexer: &mut SliceLexer,
    key: &str,
    place: Place,
    depth: u8,
) -> Result<(), Error> {
    let depth = Some(depth + 1).filter(|&depth| depth <= MAX_DEPTH).ok_or(Error::Depth)?;
    let place = match place {
        Place::Result if text::matches(ERROR_KEYS, key) => Place::Error,
        place => place,
    };
    match lexer.ws_peek().ok_or(Expect::Value)? {
        b'{' => lexer.discarded().seq(b'}', SliceLexer::ws_peek, |_, lexer| {
            lexer.expect(SliceLexer::ws_peek, b'"').ok_or(Expect::String)?;
            let inner_key = lexer.str_string()?;
            lexer.expect(SliceLexer::ws_peek, b':').ok_or(Expect::Colon)?;
            read_value(facts, lexer, &inner_key, place.inside(key), depth)
        })?,
        b'[' => lexer.discarded().seq(b']', SliceLexer::ws_peek, |_, lexer| {
            read_value(facts, lexer, key, place, depth)
        })?,
        b'"' => read_scalar(facts, key, &lexer.discarded().str_string()?, place, depth),
        b'-' | b'0'..=b'9' => {
            read_scalar(facts, key, lexer.num_string().validated()?.0, place, depth)
        }
        _ => _ = lexer.null_or_bool().ok_or(Expect::Value)?,
    }
    Ok(())
}

fn read_scalar(facts: &mut Facts, key: &str, value: &str, place: Place, depth: u8) {
    if place == Place::Headers {
        return facts.add_header(key, value);
    }
    if place == Place::Elsewhere {
        return;
    }
    for &(_, field) in BODY_FIELDS.iter().filter(|(keys, _)| text::matches(keys, key)) {
        match (place, field) {
            (Place::Error, Field::Message) => read_message(facts, value, depth),
            (Place::Error, _)
            | (Place::Result, Field::Delay | Field::Cost | Field::Available | Field::Refill) => {
                facts.add(field, value);
            }
            _ => {}
        }
    }
}

impl Place {
    /// The place of the members of the object under `key`.
    fn inside(self, key: &str) -> Self {
        match self {
            Self::Error if text::matches(HEADER_KEYS, key) => Self::Headers,
            Self::Error if text::matches(WAIT_KEYS, key) => Self::Result,
            Self::Result | Self::Error if key.is_empty() => self,
            Self::Result | Self::Error if text::matches(ERROR_KEYS, key) => self,
            Self::Result | Self::Error if text::matches(ENVELOPES, key) => self,
            _ => Self::Elsewhere,
        }
    }
}
