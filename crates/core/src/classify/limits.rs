//! The limits that an answer's headers describe, whatever their family.

use super::date::{self, Moment};
use super::headers::{Headers, believable};
use super::name::{Name, Word};
use super::providers::{BUCKET_HEADERS, Family, HEADER_FAMILIES};
use super::structured::{self, Member};
use super::text::{self, Decimal, SECOND};
use super::{PublishedLimit, Unit};
use crate::time::Millis;

/// Anthropic sends the most, with eight. A bound keeps the work linear in the headers.
pub const MAX_LIMITS: usize = 16;

/// A reset has no fixed unit. These sizes are September 2001 as a timestamp and absurd as a delay.
const LEAST_EPOCH_SECONDS: f64 = 1e9;
const LEAST_EPOCH_MILLIS: f64 = 1e12;

/// What the headers say of one limit. Any part may be missing.
#[derive(Clone, Copy, Default)]
pub struct LimitHeaders {
    id: u32,
    /// `None` for a limit that should not set the pace.
    unit: Option<Unit>,
    limit: Option<f64>,
    remaining: Option<f64>,
    /// Whether a remainder was given at all, even an unusable one such as Azure's `-1`.
    states_remaining: bool,
    reset: Option<Reset>,
    window: Option<Millis>,
}

#[derive(Clone, Copy, Default)]
struct Reset {
    /// It was given as a time, and so runs from when the answer was written.
    is_dated: bool,
    after: Millis,
    error: Millis,
    /// Its header calls it a delay or gives it in milliseconds, so it is meant to be waited for.
    is_exact: bool,
    /// It is the time until a bucket is full again.
    is_to_full: bool,
}

pub fn read(headers: Headers, now: f64) -> Vec<LimitHeaders> {
    let mut reader = Reader::new(headers, now);
    for (name, value) in headers.iter() {
        if let Some((family, rest)) = family_of(name) {
            let (prefix, _) = name.split_at_checked(name.len() - rest.len()).unwrap_or_default();
            reader.on_header(family, prefix, rest, value);
        }
    }
    reader.finish()
}

/// The time until `reset`, which may be in any form that a header's may.
pub fn until(reset: &str, headers: Headers, now: f64) -> Option<Millis> {
    Some(Reader::new(headers, now).reset(reset, SECOND)?.after)
}

/// The family of a header, and what follows the family's part of its name.
fn family_of(name: &str) -> Option<(Family, &str)> {
    for &(prefix, family) in HEADER_FAMILIES {
        if let Some(rest) = name.strip_prefix(prefix) {
            return Some((family, rest));
        }
    }
    // Any provider may put its own name first, as in `x-hubspot-ratelimit-remaining`.
    let (_, rest) = text::take_while(name.strip_prefix("x-")?, |&byte| byte != b'-');
    Some((Family::Words, rest.strip_prefix("-ratelimit-").or(rest.strip_prefix("-rate-limit-"))?))
}

impl LimitHeaders {
    pub fn published(&self) -> Option<PublishedLimit> {
        Some(PublishedLimit {
            id: self.id,
            unit: self.unit?,
            limit: self.limit.filter(|&limit| limit > 0.0),
            remaining: self.remaining?,
            reset: self.reset.map(|reset| reset.after),
            reset_error: self.reset.map_or(0.0, |reset| reset.error),
            window: self.window,
            is_bucket: self.reset.is_some_and(|reset| reset.is_to_full),
            is_dated: self.reset.is_some_and(|reset| reset.is_dated),
        })
    }

    pub fn is_exhausted(&self) -> bool {
        self.remaining.is_some_and(|remaining| remaining < 1.0)
    }

    /// The time until the reset, unless the headers show that it is not the one to wait for.
    pub fn wait(&self) -> Option<Millis> {
        (self.is_exhausted() || !self.states_remaining).then_some(self.reset?.after)
    }

    pub fn has_exact_reset(&self) -> bool {
        self.reset.is_some_and(|reset| reset.is_exact)
    }
}

pub fn resource(headers: Headers) -> u32 {
    let named = headers.iter().filter(|(name, _)| BUCKET_HEADERS.contains(name));
    named.fold(0, |state, (_, value)| hash(state, value))
}

/// FNV-1a, continued from `state`. It is the same on every platform, unlike the standard hasher.
pub fn hash(state: u32, text: &str) -> u32 {
    text.bytes().fold(state, |state, byte| (state ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

struct Reader<'a> {
    headers: Headers<'a>,
    now: f64,
    limits: Vec<LimitHeaders>,
    policies: Vec<Member>,
    sent_at: Option<Moment>,
}

impl<'a> Reader<'a> {
    fn new(headers: Headers<'a>, now: f64) -> Self {
        Self { headers, now, limits: Vec::new(), policies: Vec::new(), sent_at: None }
    }

    fn on_header(&mut self, family: Family, prefix: &str, rest: &str, value: &str) -> Option<()> {
        match family {
            Family::Words | Family::Buckets | Family::Overflowing | Family::PerMinute => {
                self.on_words(hash(0, prefix), rest, value, family)
            }
            Family::Policy if rest.is_empty() => self.on_policy(value),
            Family::State if rest.is_empty() => self.on_state(value),
            Family::UsedOfSize => self.on_used_of_size(hash(0, prefix), value),
            Family::Policy | Family::State => None,
        }
    }

    fn on_words(&mut self, id: u32, words: &str, value: &str, family: Family) -> Option<()> {
        let Name { id, figure, unit, window, scale, is_delay } = Name::read(id, words);
        let figure = figure?;
        let reset = if figure == Word::Reset { self.reset(value, scale) } else { None };
        let reset = reset.map(|it| Reset {
            is_exact: is_delay || scale < SECOND,
            is_to_full: it.is_to_full || matches!(family, Family::Buckets),
            ..it
        });
        let (first, more) = text::take_while(value, |byte| !b",;".contains(byte));
        if figure == Word::Limit && !more.is_empty() {
            self.on_policy(value);
        }

        let stated = self.stated(id)?;
        stated.unit = (!matches!(family, Family::Overflowing)).then_some(unit);
        let is_per_minute = matches!(family, Family::PerMinute) && unit != Unit::InFlight;
        stated.window = stated.window.or(window).or(is_per_minute.then_some(text::MINUTE));
        match figure {
            Word::Limit => stated.limit = text::number(first),
            Word::Remaining => {
                (stated.remaining, stated.states_remaining) = (text::number(first), true)
            }
            Word::Window => {
                let window = text::scaled(value, scale).or_else(|| text::duration(value));
                stated.window = window.and_then(believable).filter(|&window| window > 0.0);
            }
            // A delay needs no clock, so it outranks a time for the same reset.
            _ if is_delay => stated.reset = reset.or(stated.reset),
            _ => stated.reset = stated.reset.or(reset),
        }
        Some(())
    }

    fn on_policy(&mut self, value: &str) -> Option<()> {
        (self.policies.len() < MAX_LIMITS).then(|| self.policies.extend(structured::parse(value)))
    }

    fn on_state(&mut self, value: &str) -> Option<()> {
        for member in structured::parse(value) {
            let reset = member.reset.and_then(|it| self.reset_in(it * SECOND, SECOND));
            let Member { name: id, unit, limit, remaining, .. } = member;
            *self.stated(id)? = LimitHeaders {
                id,
                unit,
                limit,
                remaining,
                states_remaining: true,
                reset,
                window: None,
            };
        }
        Some(())
    }

    fn on_used_of_size(&mut self, id: u32, value: &str) -> Option<()> {
        let (used, size) = text::cut(value, "/")?;
        let (used, size) = (text::number(used)?, text::number(size)?);
        let stated = self.stated(id)?;
        stated.unit = Some(Unit::Requests);
        stated.limit = Some(size);
        stated.remaining = Some((size - used).max(0.0));
        Some(())
    }

    fn stated(&mut self, id: u32) -> Option<&mut LimitHeaders> {
        let known = self.limits.iter().position(|stated| stated.id == id);
        let index = known.unwrap_or(self.limits.len());
        if known.is_none() && index < MAX_LIMITS {
            self.limits.push(LimitHeaders { id, ..LimitHeaders::default() });
        }
        self.limits.get_mut(index)
    }

    /// `scale` is what one is worth, if `value` is a bare number.
    fn reset(&mut self, value: &str, scale: Millis) -> Option<Reset> {
        if let Some(number) = Decimal::parse(value) {
            self.reset_in(number.times(scale), number.step(scale))
        } else if let Some(after) = text::duration(value) {
            // OpenAI writes resets so, and they are the time until a limit is as it began.
            Some(Reset {
                after: believable(after)?,
                error: 1.0,
                is_to_full: true,
                ..Reset::default()
            })
        } else {
            self.reset_at(date::parse(value, self.now)?)
        }
    }

    /// `span` is a bare number read as a delay, which its size may show to be a timestamp.
    fn reset_in(&mut self, span: Millis, step: Millis) -> Option<Reset> {
        if span >= LEAST_EPOCH_MILLIS * SECOND {
            self.reset_at(Moment { at: span / SECOND, step: 1.0 })
        } else if span >= LEAST_EPOCH_SECONDS * SECOND {
            self.reset_at(Moment { at: span, step })
        } else {
            Some(Reset { after: believable(span)?, error: step, ..Reset::default() })
        }
    }

    fn reset_at(&mut self, moment: Moment) -> Option<Reset> {
        let sent = *self.sent_at.get_or_insert_with(|| self.headers.sent_at(self.now));
        Some(Reset {
            after: believable(moment.at - sent.at)?,
            error: moment.step + sent.step,
            is_dated: true,
            ..Reset::default()
        })
    }

    fn finish(mut self) -> Vec<LimitHeaders> {
        if self.limits.is_empty() {
            return self.limits;
        }
        // A cache replays the figures of some earlier request.
        let is_old = |(name, age)| name == "age" && text::number(age).is_some_and(|age| age > 0.0);
        if self.headers.iter().any(is_old) {
            return Vec::new();
        }
        let bucket = resource(self.headers);
        for stated in &mut self.limits {
            if let Some(policy) = self.policies.iter().find(|policy| describes(policy, stated)) {
                stated.unit = stated.unit.and(policy.unit);
                stated.limit = stated.limit.or(policy.limit);
                let window = policy.window.and_then(|window| believable(window * SECOND));
                stated.window = window.filter(|&window| window > 0.0);
            }
            stated.id ^= bucket;
        }
        self.limits
    }
}

/// Later drafts tie a policy to its state by name, and earlier ones by the size of the limit.
fn describes(policy: &Member, stated: &LimitHeaders) -> bool {
    match policy.name {
        0 => policy.window.is_some() && policy.limit == stated.limit && stated.unit == policy.unit,
        name => name == stated.id,
    }
}
