//! How long the provider asks us to wait.

use super::date;
use super::facts::{Facts, Field};
use super::headers::believable;
use super::limits::LimitHeaders;
use super::providers::{MILLISECOND_HEADERS, RETRY_AFTER_HEADERS, WAIT_PHRASES};
use super::text::{self, SECOND};
use crate::time::Millis;

/// From the most exact source to the least. A reset comes last as it may mean "full again".
const SOURCES: [fn(&Facts) -> Option<Millis>; 6] =
    [in_milliseconds, in_retry_after, in_body, from_cost, in_message, until_reset];

pub fn hint(facts: &Facts) -> Option<Millis> {
    SOURCES.iter().find_map(|source| believable(source(facts)?)).map(f64::ceil)
}

/// Azure sends a zero here beside a true `Retry-After`.
fn in_milliseconds(facts: &Facts) -> Option<Millis> {
    let mut values = MILLISECOND_HEADERS.iter().filter_map(|name| facts.headers().get(name));
    values.find_map(|value| largest(value, 1.0).filter(|&wait| wait > 0.0))
}

fn in_retry_after(facts: &Facts) -> Option<Millis> {
    let headers = facts.headers();
    RETRY_AFTER_HEADERS.iter().filter_map(|name| headers.get(name)).find_map(|value| {
        let until_date = || Some(date::parse(value, facts.now)?.at - headers.sent_at(facts.now).at);
        largest(value, SECOND).or_else(|| text::duration(value)).or_else(until_date)
    })
}

/// A repeated header arrives as one, joined by commas.
fn largest(list: &str, unit: Millis) -> Option<Millis> {
    text::parts(list, b',').try_fold(0.0, |most, item| Some(text::scaled(item, unit)?.max(most)))
}

fn in_body(facts: &Facts) -> Option<Millis> {
    let delay = |value| text::scaled(value, SECOND).or_else(|| text::duration(value));
    let exact = facts.all(Field::DelayMillis).find_map(text::number);
    exact.or_else(|| facts.all(Field::Delay).find_map(delay))
}

fn from_cost(facts: &Facts) -> Option<Millis> {
    let figure = |field| facts.all(field).find_map(text::number);
    let lacking = figure(Field::Cost)? - figure(Field::Available)?;
    (lacking > 0.0).then_some(lacking * SECOND / figure(Field::Refill)?)
}

fn in_message(facts: &Facts) -> Option<Millis> {
    facts.all(Field::Message).find_map(|message| {
        let mut endings = WAIT_PHRASES.iter().filter_map(|phrase| text::cut(message, phrase));
        endings.find_map(|(_, ending)| Some(text::duration_at_start(ending)?.0))
    })
}

fn until_reset(facts: &Facts) -> Option<Millis> {
    facts.limits.iter().filter_map(LimitHeaders::wait).reduce(f64::max)
}
