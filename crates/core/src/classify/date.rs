//! Moments as providers write them, in milliseconds since the Unix epoch.

use super::text::{self, DAY, Decimal, HOUR, MINUTE, SECOND};
use crate::time::Millis;

const MONTHS: &str = "jan*,feb*,mar*,apr*,may,jun*,jul*,aug*,sep*,oct*,nov*,dec*";
const WEEKDAYS: &str = "mon*|tue*|wed*|thu*|fri*|sat*|sun*";
const AVERAGE_YEAR: Millis = 365.2425 * DAY;

#[derive(Clone, Copy)]
pub struct Moment {
    pub at: f64,
    /// What the last digit of the seconds is worth.
    pub step: Millis,
}

/// Reads the three HTTP date forms, RFC 3339 and JavaScript's `Date#toString`.
///
/// They differ only in the order of the parts before the clock, and in where the year goes. Strict
/// parsers of each would refuse a leap second, a wrong weekday or another letter case, and the
/// wait would be lost. `now` settles the century of a two-digit year.
pub fn parse(text: &str, now: f64) -> Option<Moment> {
    let (head, _) = text::cut(text, ":")?;
    let hour_digits = head.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (calendar, clock) = text.split_at_checked(head.len() - hour_digits)?;
    let (time, rest) = time_of_day(clock)?;
    let rest = rest.trim_ascii();

    let (numbers, month) = calendar_parts(calendar)?;
    let (date, zone) = match (numbers.as_slice(), month) {
        (&[year, month, day], None) => ((year, month, day), rest),
        (&[day, year @ 0..100], Some(month)) => ((full_year(year, now), month, day), rest),
        (&[day, year], Some(month)) => ((year, month, day), rest),
        (&[day], Some(month)) => ((digits(rest, 4)?, month, day), rest.get(4..)?),
        _ => return None,
    };
    Some(Moment { at: midnight(date)? + time.at - offset(zone)?, ..time })
}

/// The moment that `text` starts with. It must name its zone, as messages are often in local time.
pub fn parse_start(text: &str, now: f64) -> Option<Moment> {
    let (calendar, rest) = text::cut(text, ":")?;
    let (clock, rest) = text::take_while(rest, |byte| b"0123456789:.+- ".contains(byte));
    let (zone, _) = text::take_while(rest, u8::is_ascii_alphabetic);
    let length =
        if text::matches("z|gmt|utc", zone) && !text::matches("gmt+*|utc+*|gmt-*|utc-*", rest) {
            clock.len() + zone.len()
        } else if text::matches("*+*|*-*", clock) {
            clock.bytes().rposition(|byte| byte.is_ascii_digit())? + 1
        } else {
            return None;
        };
    parse(text.get(..calendar.len() + 1 + length)?, now)
}

/// The numbers of a date in their written order, and its month if that is a word.
fn calendar_parts(mut rest: &str) -> Option<(Vec<i32>, Option<i32>)> {
    let (mut numbers, mut month) = (Vec::new(), None);
    loop {
        (_, rest) = text::take_while(rest, |byte| b" ,-".contains(byte));
        let (number, after_number) = text::take_while(rest, u8::is_ascii_digit);
        let (word, after_word) = text::take_while(rest, u8::is_ascii_alphabetic);
        if rest.is_empty() {
            return Some((numbers, month));
        } else if (1..=4).contains(&number.len()) && numbers.len() < 3 {
            numbers.push(digits(number, number.len())?);
            rest = after_number;
        } else if text::matches(WEEKDAYS, word) || text::matches("t|at", word) {
            rest = after_word;
        } else {
            let index = text::parts(MONTHS, b',').position(|name| text::matches(name, word))?;
            month = Some(index as i32 + 1);
            rest = after_word;
        }
    }
}

fn time_of_day(clock: &str) -> Option<(Moment, &str)> {
    let (hour, rest) = text::cut(clock, ":")?;
    let (minute, rest) = text::take_while(rest, u8::is_ascii_digit);
    let (second, rest) = match rest.strip_prefix(':') {
        Some(seconds) => Decimal::parse_start(seconds)?,
        None => (Decimal::parse("0")?, rest),
    };
    let (hour, minute) = (text::scaled(hour, HOUR)?, text::scaled(minute, MINUTE)?);
    let is_valid = hour < DAY && minute < HOUR && second.times(1.0) < 61.0;
    let at = hour + minute + second.times(SECOND);
    is_valid.then_some((Moment { at, step: second.step(SECOND) }, rest))
}

/// How far ahead of UTC a zone is: nothing, `Z`, `GMT`, `+02:00` or `GMT+0100 (a name)`.
fn offset(zone: &str) -> Option<Millis> {
    let (zone, _) = text::take_while(zone, |&byte| byte != b'(');
    let (name, shift) = text::take_while(zone.trim_ascii(), u8::is_ascii_alphabetic);
    if !text::matches("|z|gmt|ut|utc", name) {
        return None;
    }
    let (sign, minutes_at) = match shift.as_bytes() {
        [] => return Some(0.0),
        [sign, _, _, b':', _, _] => (sign, 4),
        [sign, _, _, _, _] => (sign, 3),
        _ => return None,
    };
    let (hours, minutes) = (digits(shift.get(1..)?, 2)?, digits(shift.get(minutes_at..)?, 2)?);
    let span = f64::from(hours * 60 + minutes) * MINUTE;
    match sign {
        b'+' if span < DAY => Some(span),
        b'-' if span < DAY => Some(-span),
        _ => None,
    }
}

/// The latest year with these last two digits that is at most 50 years ahead, as RFC 9110 asks.
fn full_year(short: i32, now: f64) -> i32 {
    let latest = i32::from((now / AVERAGE_YEAR) as i16) + 1970 + 50;
    latest - (latest - short).rem_euclid(100)
}

fn midnight((year, month, day): (i32, i32, i32)) -> Option<f64> {
    let (month, day) = (u8::try_from(month).ok()?, u8::try_from(day).ok()?);
    let exists =
        (1..=12).contains(&month) && (1..=datealgo::days_in_month(year, month)).contains(&day);
    exists.then(|| f64::from(datealgo::date_to_rd((year, month, day))) * DAY)
}

/// The number in the first `count` bytes of `text`.
fn digits(text: &str, count: usize) -> Option<i32> {
    text::number(text.get(..count)?).map(|number| number as i32)
}
