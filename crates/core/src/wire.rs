//! Values as words. Text travels beside the buffer, in a queue.

use crate::time::Instant;
use std::collections::VecDeque;

pub use paceline_derive::Wire;

/// The length of the shared buffer, and of its head.
pub const WORDS: usize = 8192;
pub const HEAD: usize = 64;

/// A type that can cross. Derive it, and TypeScript gets the type and its codec at the next build.
pub trait Wire {
    const SHAPE: &'static Shape;
    fn read(reader: &mut Reader) -> Self;
    fn write(self, writer: &mut Writer);
}

/// The layout of a type, for the generator in `crates/xtask`.
#[derive(Debug)]
pub enum Shape {
    Number,
    Flag,
    /// A flag that says whether it is in the queue. Empty text is not.
    Text,
    /// A flag, then the value if there is one.
    Optional(&'static Shape),
    /// So many numbers.
    Numbers(usize),
    Record(&'static str, Fields),
    /// The number of a variant, then its fields.
    Choice(&'static str, &'static [(&'static str, Fields)]),
}

pub type Fields = &'static [(&'static str, &'static Shape)];

pub struct Reader<'a> {
    words: std::slice::Iter<'a, f64>,
    texts: &'a mut VecDeque<String>,
    now: Instant,
}

impl<'a> Reader<'a> {
    pub fn new(words: &'a [f64], texts: &'a mut VecDeque<String>, now: Instant) -> Self {
        Self { words: words.iter(), texts, now }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words.len() == 0
    }
}

pub struct Writer<'a> {
    words: &'a mut [f64],
    len: usize,
    texts: &'a mut VecDeque<String>,
    now: Instant,
}

impl<'a> Writer<'a> {
    pub fn new(words: &'a mut [f64], texts: &'a mut VecDeque<String>, now: Instant) -> Self {
        Self { words, len: 0, texts, now }
    }

    pub fn written(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn has_room_for<T: Wire>(&self) -> bool {
        self.len + const { T::SHAPE.most_words() } <= self.words.len()
    }
}

impl Shape {
    /// How many an enum has.
    pub const fn variants(&self) -> usize {
        if let Self::Choice(_, variants) = self { variants.len() } else { 0 }
    }

    pub const fn most_words(&self) -> usize {
        const fn sum(fields: Fields) -> usize {
            let [(_, first), rest @ ..] = fields else { return 0 };
            first.most_words() + sum(rest)
        }
        const fn longest(variants: &[(&str, Fields)]) -> usize {
            let [(_, first), rest @ ..] = variants else { return 0 };
            let (first, rest) = (sum(first), longest(rest));
            if first > rest { first } else { rest }
        }
        match self {
            Self::Number | Self::Flag | Self::Text => 1,
            Self::Optional(shape) => 1 + shape.most_words(),
            Self::Numbers(count) => *count,
            Self::Record(_, fields) => sum(fields),
            Self::Choice(_, variants) => 1 + longest(variants),
        }
    }
}

/// Whole numbers cross as floats, like everything else.
macro_rules! as_number {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            const SHAPE: &'static Shape = &Shape::Number;

            /// A number that is too large, such as `Infinity`, becomes the largest there is.
            #[inline]
            fn read(reader: &mut Reader) -> Self {
                f64::read(reader) as Self
            }

            #[inline]
            fn write(self, writer: &mut Writer) {
                (self as f64).write(writer);
            }
        }
    )*};
}

as_number!(u16, u32, u64);

impl Wire for f64 {
    const SHAPE: &'static Shape = &Shape::Number;

    #[inline]
    fn read(reader: &mut Reader) -> Self {
        *reader.words.next().expect("a whole message")
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        writer.words[writer.len] = self;
        writer.len += 1;
    }
}

impl<const COUNT: usize> Wire for [f64; COUNT] {
    const SHAPE: &'static Shape = &Shape::Numbers(COUNT);

    fn read(reader: &mut Reader) -> Self {
        std::array::from_fn(|_| f64::read(reader))
    }

    fn write(self, writer: &mut Writer) {
        self.iter().for_each(|number| number.write(writer));
    }
}

impl Wire for bool {
    const SHAPE: &'static Shape = &Shape::Flag;

    #[inline]
    fn read(reader: &mut Reader) -> Self {
        f64::read(reader) != 0.0
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        f64::from(self).write(writer);
    }
}

/// As a span from now, which means the same on the clock of any limiter.
impl Wire for Instant {
    const SHAPE: &'static Shape = &Shape::Number;

    fn read(reader: &mut Reader) -> Self {
        reader.now + f64::read(reader)
    }

    fn write(self, writer: &mut Writer) {
        (self - writer.now).write(writer);
    }
}

impl Wire for String {
    const SHAPE: &'static Shape = &Shape::Text;

    #[inline]
    fn read(reader: &mut Reader) -> Self {
        if bool::read(reader) { reader.texts.pop_front().expect("its text") } else { Self::new() }
    }

    fn write(self, writer: &mut Writer) {
        (!self.is_empty()).write(writer);
        if !self.is_empty() {
            writer.texts.push_back(self);
        }
    }
}

impl<T: Wire> Wire for Option<T> {
    const SHAPE: &'static Shape = &Shape::Optional(T::SHAPE);

    #[inline]
    fn read(reader: &mut Reader) -> Self {
        bool::read(reader).then(|| T::read(reader))
    }

    fn write(self, writer: &mut Writer) {
        self.is_some().write(writer);
        if let Some(value) = self {
            value.write(writer);
        }
    }
}

/// Keeps a large variant from slowing down the small ones.
impl<T: Wire> Wire for Box<T> {
    const SHAPE: &'static Shape = T::SHAPE;

    #[inline(never)]
    fn read(reader: &mut Reader) -> Self {
        Self::new(T::read(reader))
    }

    fn write(self, writer: &mut Writer) {
        (*self).write(writer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::CallId;
    use crate::protocol::{Command, Notice};

    fn cross<T: Wire>(value: T, sent_at: f64, read_at: f64) -> (T, usize) {
        let (mut words, mut texts) = ([f64::NAN; 64], VecDeque::new());
        let mut writer = Writer::new(&mut words, &mut texts, Instant(sent_at));
        value.write(&mut writer);
        let len = writer.written();
        assert!(len <= T::SHAPE.most_words());
        let mut reader = Reader::new(&words[..len], &mut texts, Instant(read_at));
        let read = T::read(&mut reader);
        assert!(reader.is_empty() && texts.is_empty());
        (read, len)
    }

    #[test]
    fn a_start_takes_two_words() {
        let start = Command::Start { call: CallId(7) };
        assert_eq!(cross(start, 0.0, 0.0), (start, 2));
    }

    #[test]
    fn a_time_keeps_its_distance_from_now_on_another_clock() {
        let paused = |until| Notice::Paused { until: Instant(until) };
        assert_eq!(cross(paused(1500.0), 1000.0, 20.0).0, paused(520.0));
    }

    #[test]
    fn absent_and_empty_text_stay_apart() {
        for text in [None, Some(String::new()), Some("é".to_owned())] {
            assert_eq!(cross(text.clone(), 0.0, 0.0).0, text);
        }
    }

    #[test]
    fn infinity_is_the_largest_count() {
        let mut texts = VecDeque::new();
        let mut reader = Reader::new(&[f64::INFINITY], &mut texts, Instant(0.0));
        assert_eq!(u32::read(&mut reader), u32::MAX);
    }
}
