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
    /// The outermost key.
    pub root: &'a str,
    /// The objects and arrays around it.
    pub depth: u8,
    sort: Sort,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Sort {
    /// A whole string or a number.
    #[default]
    Scalar,
    Other,
    /// Of an object, or of an array that has something in it.
    Opening,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// The text ends before its value does.
    Cut,
    Malformed,
}

impl Place<'_> {
    pub fn is_scalar(&self) -> bool {
        self.sort == Sort::Scalar
    }
}

/// Reads the value that `json` begins with, and gives its length. What precedes a fault counts, as
/// a text may be cut.
pub fn scalars(json: &str, visit: &mut dyn FnMut(Place, &str)) -> usize {
    let (_, length) = values(json, &mut |place, value| {
        if place.is_scalar() {
            visit(place, value);
        }
    });
    length
}

/// The same, with `true` and `false` too. A string that is cut is `...`, and `null` or `[]` is empty.
pub fn leaves(json: &str, visit: &mut dyn FnMut(Place, &str)) -> Extent {
    let (extent, _) = values(json, &mut |place, value| {
        if place.sort != Sort::Opening {
            visit(place, value);
        }
    });
    extent
}

/// The same, with each `{` and `[` too.
pub fn values(json: &str, visit: &mut dyn FnMut(Place, &str)) -> (Extent, usize) {
    let mut lexer = SliceLexer::new(json.as_bytes());
    let extent = match read(&mut lexer, Place::default(), visit) {
        Ok(()) => Extent::Whole,
        // The lexer stops after the first letter of a word such as `false` that it cannot finish.
        Err(_) if lexer.as_slice().len() < "alse".len() => Extent::Cut,
        Err(_) => Extent::Malformed,
    };
    (extent, json.len() - lexer.as_slice().len())
}

fn read(
    lexer: &mut SliceLexer,
    place: Place,
    visit: &mut dyn FnMut(Place, &str),
) -> Result<(), Error> {
    let depth = Some(place.depth + 1).filter(|&depth| depth <= MAX_DEPTH).ok_or(Error::Depth)?;
    let [other, opening] = [Sort::Other, Sort::Opening].map(|sort| Place { sort, ..place });
    match lexer.ws_peek().ok_or(Expect::Value)? {
        b'{' => {
            visit(opening, "{");
            lexer.discarded().seq(b'}', SliceLexer::ws_peek, |_, lexer| {
                lexer.expect(SliceLexer::ws_peek, b'"').ok_or(Expect::String)?;
                let key = lexer.str_string()?;
                lexer.expect(SliceLexer::ws_peek, b':').ok_or(Expect::Colon)?;
                let root = if place.root.is_empty() { &key } else { place.root };
                read(lexer, Place { key: &key, within: place.key, root, depth, ..place }, visit)
            })?
        }
        b'[' => {
            if lexer.discarded().ws_peek() == Some(b']') {
                visit(other, "");
            } else {
                visit(opening, "[");
            }
            lexer.seq(b']', SliceLexer::ws_peek, |_, lexer| {
                read(lexer, Place { depth, ..place }, visit)
            })?
        }
        b'"' => {
            let string = lexer.discarded().str_string().inspect_err(|_| visit(other, "..."))?;
            visit(place, &string)
        }
        b'-' | b'0'..=b'9' => visit(place, lexer.num_string().validated()?.0),
        _ => match lexer.null_or_bool().ok_or(Expect::Value)? {
            Some(flag) => visit(other, if flag { "true" } else { "false" }),
            None => visit(other, ""),
        },
    }
    Ok(())
}
