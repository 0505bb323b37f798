//! Header lines, and the clock that their dates are measured from.

use super::date::{self, Moment};
use super::text::{self, DAY};
use crate::time::Millis;

/// The longest limits are yearly, so a longer wait is a mistake, such as a timestamp for a delay.
const LONGEST_WAIT: Millis = 366.0 * DAY;

/// One `name: value` per line, with names in lower case.
#[derive(Clone, Copy)]
pub struct Headers<'a>(pub &'a str);

impl<'a> Headers<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        text::parts(self.0, b'\n').filter_map(|line| {
            let (name, rest) = text::take_while(line, |&byte| byte != b':');
            Some((name, rest.get(1..)?.trim_ascii()))
        })
    }

    pub fn get(self, wanted: &str) -> Option<&'a str> {
        self.iter().find(|&(name, _)| name == wanted).map(|(_, value)| value)
    }

    /// The time of the answer by the provider's own clock, which ours may be far from.
    pub fn sent_at(self, now: f64) -> Moment {
        let stated = self.get("date").and_then(|value| date::parse(value, now));
        stated.unwrap_or(Moment { at: now, step: 0.0 })
    }
}

/// `span` as a wait: zero if it is over, and nothing if it is absurd.
pub fn believable(span: Millis) -> Option<Millis> {
    (span <= LONGEST_WAIT).then_some(span.max(0.0))
}
