//! The strings and numbers of a JSON text, with where each stands.

use hifijson::num::LexWrite as _;
use hifijson::str::LexAlloc as _;
use hifijson::token::Lex as _;
use hifijson::{Error, Expect, SliceLexer};

/// Deeper than any tool's schema, and far too shallow to exhaust the stack.
const MAX_DEPTH: u8 = 64;

#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    /// The key of the value, or of the array that it is in, and the key of the object around that.
    pub key: &'a str,
    pub within: &'a str,
    /// The objects and arrays around it.
    pub depth: u8,
}

/// Reads the value that `json` begins with. What precedes a fault counts, as a text may be cut.
pub fn scalars(json: &str, visit: &mut dyn FnMut(Place, &str)) {
    _ = read(&mut SliceLexer::new(json.as_bytes()), Place::default(), visit);
}

fn read(
    lexer: &mut SliceLexer,
    place: Place,
    visit: &mut dyn FnMut(Place, &str),
) -> Result<(), Error> {
    let depth = Some(place.depth + 1).filter(|&depth| depth <= MAX_DEPTH).ok_or(Error::Depth)?;
    match lexer.ws_peek().ok_or(Expect::Value)? {
        b'{' => lexer.discarded().seq(b'}', SliceLexer::ws_peek, |_, lexer| {
            lexer.expect(SliceLexer::ws_peek, b'"').ok_or(Expect::String)?;
            let key = lexer.str_string()?;
            lexer.expect(SliceLexer::ws_peek, b':').ok_or(Expect::Colon)?;
            read(lexer, Place { key: &key, within: place.key, depth }, visit)
        })?,
        b'[' => lexer.discarded().seq(b']', SliceLexer::ws_peek, |_, lexer| {
            read(lexer, Place { depth, ..place }, visit)
        })?,
        b'"' => visit(place, &lexer.discarded().str_string()?),
        b'-' | b'0'..=b'9' => visit(place, lexer.num_string().validated()?.0),
        _ => _ = lexer.null_or_bool().ok_or(Expect::Value)?,
    }
    Ok(())
}
