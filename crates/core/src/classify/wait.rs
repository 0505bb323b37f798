//! How long the provider asks us to wait.

use super::date;
use super::facts::{Facts, Field};
use super::headers::believable;
use super::limits::{self, LimitHeaders};
use super::providers::{MILLISECOND_HEADERS, WAIT_HEADERS, WAIT_LINKS, WAIT_PHRASES};
use super::text::{self, MINUTE, SECOND};
use crate::time::Millis;

type Source = fn(&Facts) -> Option<Millis>;

/// From the most trusted to the least. A reset comes last as it may mean "full again".
const SOURCES: [Source; 8] = [
    in_milliseconds,
    in_retry_after,
    in_other_headers,
    in_body,
    from_cost,
    in_message,
    until_exact_reset,
    until_reset,
];

/// The most bytes between a phrase and its figure, as in "retry this request in 30 seconds".
const LONGEST_LINK: usize = 24;

/// The most trusted wait or, if that is in whole seconds, the figure that it was rounded from.
pub fn hint(facts: &Facts) -> Option<Millis> {
    let is_round = |wait: Millis| (wait / SECOND).ceil() * SECOND == wait;
    let first = first_of(&SOURCES, facts, &|_| true)?;
    let is_finer = |wait: Millis| !is_round(wait) && (wait - first).abs() < SECOND;
    let [exact @ .., _] = &SOURCES;
    is_round(first).then(|| first_of(exact, facts, &is_finer)).flatten().or(Some(first))
}

/// When a spent quota is renewed. A wait of a minute or less is about some other limit, as Gemini's
/// is beside a daily cap.
pub fn until_renewed(facts: &Facts) -> Option<Millis> {
    first_of(&SOURCES, facts, &|wait| wait > MINUTE)
}

fn first_of(sources: &[Source], facts: &Facts, fits: &dyn Fn(Millis) -> bool) -> Option<Millis> {
    sources
        .iter()
        .find_map(|source| Some(believable(source(facts)?)?.ceil()).filter(|&it| fits(it)))
}

/// Azure sends a zero here beside a true `Retry-After`.
fn in_milliseconds(facts: &Facts) -> Option<Millis> {
    in_headers(facts, MILLISECOND_HEADERS).filter(|&wait| wait > 0.0)
}

fn in_retry_after(facts: &Facts) -> Option<Millis> {
    in_headers(facts, "retry-after")
}

fn in_other_headers(facts: &Facts) -> Option<Millis> {
    in_headers(facts, WAIT_HEADERS)
}

/// The longest wait in the headers that `names` match, as each may be for a limit of its own.
fn in_headers(facts: &Facts, names: &str) -> Option<Millis> {
    let mut longest = None;
    let mut sent_at = None;
    for (name, value) in facts.headers().iter() {
        let is_in_millis = || text::matches(MILLISECOND_HEADERS, name);
        if !text::matches(names, name) || is_in_millis() != (names == MILLISECOND_HEADERS) {
            continue;
        }
        let until_date = || {
            let at = date::parse(value, facts.now)?.at;
            Some(at - *sent_at.get_or_insert_with(|| facts.headers().sent_at(facts.now).at))
        };
        let wait = largest(value, if is_in_millis() { 1.0 } else { SECOND });
        let wait = wait.or_else(|| text::duration(value)).or_else(until_date).and_then(believable);
        if wait > longest {
            longest = wait;
        }
    }
    longest
}

/// A repeated header arrives as one, joined by commas.
fn largest(list: &str, unit: Millis) -> Option<Millis> {
    text::parts(list, b',').try_fold(0.0, |most, item| Some(text::scaled(item, unit)?.max(most)))
}

fn in_body(facts: &Facts) -> Option<Millis> {
    let until = |field| limits::until(facts.all(field).next()?, facts.headers(), facts.now);
    let exact = facts.all(Field::DelayMillis).find_map(text::number);
    exact.or_else(|| until(Field::Delay)).or_else(|| until(Field::Reset))
}

fn from_cost(facts: &Facts) -> Option<Millis> {
    let figure = |field| facts.all(field).find_map(text::number);
    let lacking = figure(Field::Cost)? - figure(Field::Available)?;
    (lacking > 0.0).then_some(lacking * SECOND / figure(Field::Refill)?)
}

fn in_message(facts: &Facts) -> Option<Millis> {
    for message in facts.all(Field::Message) {
        for (_, ending) in text::parts(WAIT_PHRASES, b'|').filter_map(|it| text::cut(message, it)) {
            let (link, figure) = text::take_while(ending, |byte| !b"0123456789.".contains(byte));
            if link.len() > LONGEST_LINK || !text::matches(WAIT_LINKS, link.trim_ascii()) {
                continue;
            }
            if let Some((wait, _)) = text::duration_at_start(figure) {
                return Some(wait);
            }
            if let Some(moment) = date::parse_start(figure, facts.now) {
                return Some(moment.at - facts.headers().sent_at(facts.now).at);
            }
        }
    }
    None
}

fn until_exact_reset(facts: &Facts) -> Option<Millis> {
    let wait = until_reset(facts);
    facts.limits.iter().find(|it| it.has_exact_reset() && it.wait() == wait).and(wait)
}

fn until_reset(facts: &Facts) -> Option<Millis> {
    facts.limits.iter().filter_map(LimitHeaders::wait).reduce(f64::max)
}
