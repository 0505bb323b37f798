//! The name of a header about a limit, read word by word. One word says which figure it holds, and
//! the others which limit that is about.

use super::Unit;
use super::limits::hash;
use super::providers::{HEADER_ENDINGS, HEADER_WORDS};
use super::text::{self, SECOND};
use crate::time::Millis;

#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    Limit,
    Remaining,
    Reset,
    /// The figure is the length of the window.
    Window,
    /// The reset is a delay, as in `reset-after`.
    Delay,
    /// The figure is in units of so many milliseconds.
    Scale(u16),
    /// The limit is for a window of so many seconds.
    Per(u32),
    Counts(Unit),
    /// If the limit counts tokens, it counts these.
    Side(Unit),
}

pub struct Name {
    /// The same for all headers about one limit.
    pub id: u32,
    pub figure: Option<Word>,
    pub unit: Unit,
    pub window: Option<Millis>,
    pub scale: Millis,
    pub is_delay: bool,
}

impl Name {
    /// `id` is that of the header's family, and `words` the rest of its name.
    pub fn read(id: u32, words: &str) -> Self {
        let words = exactly(HEADER_ENDINGS, words).unwrap_or(words);
        let mut name = Self {
            id,
            figure: None,
            unit: Unit::Requests,
            window: None,
            scale: SECOND,
            is_delay: false,
        };
        let (mut tokens, mut previous) = (Unit::Tokens, "");
        for word in text::parts(words, b'-') {
            match exactly(HEADER_WORDS, word) {
                figure @ Some(Word::Limit | Word::Remaining | Word::Reset) => name.figure = figure,
                Some(Word::Window) if name.figure.is_none() => name.figure = Some(Word::Window),
                Some(Word::Delay) if name.figure == Some(Word::Reset) => name.is_delay = true,
                Some(Word::Scale(scale)) => name.scale = scale.into(),
                meaning => {
                    name.id = hash(name.id, word);
                    match meaning {
                        Some(Word::Counts(unit)) => name.unit = unit,
                        Some(Word::Side(side)) => tokens = side,
                        // A count may come first, as in `10-second`.
                        Some(Word::Per(seconds)) => {
                            let count = text::number(previous).unwrap_or(1.0).max(1.0);
                            name.window = Some(count * f64::from(seconds) * SECOND);
                        }
                        _ => {}
                    }
                }
            }
            previous = word;
        }
        if name.unit == Unit::Tokens {
            name.unit = tokens;
        }
        name
    }
}

/// Without patterns, as this runs on every answer.
fn exactly<T: Copy>(table: &[(&str, T)], wanted: &str) -> Option<T> {
    table.iter().find(|&&(key, _)| key == wanted).map(|&(_, value)| value)
}
