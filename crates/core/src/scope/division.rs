//! The parts of one origin: its keys, models and resources, and its reads and writes.
//!
//! Until anything limits them, they all use the origin's scope, which costs nothing. From then on
//! they are apart, each in a scope of its own, and the part that met the limit keeps the origin's.
//! Calls of different parts that are turned away one after another show a limit that they share.
//! The parts that have been turned away are then joined in the origin's scope, for a term that grows while that recurs.

use super::resources::Resources;
use crate::attempt::precedes;
use crate::collections::{Table, scatter};
use crate::content::Labels;
use crate::ids::FlowId;
use crate::protocol::RequestFacts;
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// Other parts' calls that have to be turned away in one run, for the parts to be joined.
const COINCIDENCES: u32 = 3;
/// To be joined in a stop, or a wait longer than this, can cost a part dear. That takes more.
const LONG_WAIT: Millis = 2.0 * SECOND;
const COINCIDENCES_IF_LONG: u32 = 16;
/// A run goes on while this share of the origin's calls is turned away.
const DENSITY: f64 = 0.75;
/// Parts or credentials that are remembered. Beyond so many, it starts afresh.
const MOST_REMEMBERED: usize = 65_536;
const FIRST_TERM: Millis = 8.0 * SECOND;
/// Parts that get less than this many times as many calls through apart, over so long, are joined again,
/// and those that get so many times fewer through joined are parted.
const LEAST_GAIN: f64 = 1.2;
const PROBATION: Millis = 6.0 * SECOND;
const TERM_GROWTH: f64 = 8.0;
const LONGEST_TERM: Millis = 10.0 * MINUTE;

/// What tells one part from another. Each is a hash.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Part {
    model: u32,
    credential: u32,
    resource: u32,
    is_write: bool,
}

/// A call that was turned away.
#[derive(Clone, Copy, Debug)]
pub struct Denial {
    pub part: Part,
    /// Its place among the origin's sends.
    pub serial: u32,
    /// How long its part is shut for, as far as is known.
    pub wait: Millis,
    pub is_refusal: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Together,
    Apart,
    Joined,
}

#[derive(Debug, Default)]
pub struct Division {
    state: State,
    /// The part that has the origin's scope while they are apart, with all that was learned there.
    owner: Part,
    /// When they were last joined or parted, and for how long a joining holds.
    changed_at: Instant,
    term: Millis,
    /// The first denial of the latest run, how many it has, and how many of other parts.
    run: Option<(Denial, u32, u32)>,
    sends: u32,
    /// The sends since the last change that were not turned away.
    accepted: f64,
    /// The same for each millisecond before that change, while it has yet to prove itself.
    rate_before: Option<f64>,
    /// When each part was last turned away.
    denied_at: Table<FlowId, Instant>,
    /// Those that have been seen, until one comes back after another.
    credentials: Table<FlowId, ()>,
    /// The latest, and how many requests in a row have had it.
    credential: Option<u32>,
    uses: u32,
    /// Credentials follow one another here, as tokens do, so they make no part.
    has_tokens: bool,
    has_several_keys: bool,
    latest: Option<Part>,
    is_varied: bool,
    pub resources: Resources,
}

impl RequestFacts {
    pub fn is_write(&self) -> bool {
        !["GET", "HEAD", "OPTIONS"].iter().any(|method| method.eq_ignore_ascii_case(&self.method))
    }
}

impl Part {
    /// The same in every replica.
    pub fn bits(self) -> u64 {
        let place = u64::from(self.resource) << 1 | u64::from(self.is_write);
        scatter(scatter(u64::from(self.model) << 32 | u64::from(self.credential)) ^ !place)
    }
}

impl Division {
    #[inline]
    pub fn part(&self, labels: &Labels, is_write: bool) -> Part {
        let credential = if self.has_tokens { self.owner.credential } else { labels.credential };
        let resource = self.resources.of(labels).filter(|&it| it != self.resources.usual);
        Part { model: labels.model, credential, resource: resource.unwrap_or(0), is_write }
    }

    /// Whether `part` is in the origin's scope. Replicas would not agree on an owner, so with a store
    /// there is one only for as long as it is the only part.
    #[inline]
    pub fn is_at_home(&self, part: Part, has_store: bool) -> bool {
        let is_owner = part == self.owner && !(has_store && self.is_varied);
        let denied_at = || self.denied_at.find(part.bits()).map(|id| self.denied_at[id]);
        match self.state {
            State::Together => true,
            State::Apart => is_owner,
            State::Joined => {
                is_owner || denied_at().is_some_and(|at| at + LONGEST_TERM > self.changed_at)
            }
        }
    }

    pub fn is_divided(&self) -> bool {
        self.state != State::Together
    }

    pub fn has_own_model(&self, part: Part) -> bool {
        part.model != self.owner.model
    }

    /// Says whether requests that wait may now belong elsewhere.
    #[inline]
    pub fn on_arrival(&mut self, labels: &Labels, is_write: bool) -> bool {
        let (had_tokens, key) = (self.has_tokens, scatter(labels.credential.into()));
        if !self.has_several_keys
            && self.credential.replace(labels.credential) != Some(labels.credential)
        {
            self.has_several_keys = self.credentials.find(key).is_some();
            self.has_tokens &= !self.has_several_keys;
            remember(&mut self.credentials, key);
            self.uses = 0;
        }
        self.uses = self.uses.saturating_add(1);
        let part = self.part(labels, is_write);
        self.is_varied |= self.latest.replace(part).is_some_and(|latest| latest != part);
        had_tokens != self.has_tokens
    }

    /// Returns the serial of the send.
    #[inline]
    pub fn on_start(&mut self) -> u32 {
        (self.sends, self.accepted) = (self.sends.wrapping_add(1), self.accepted + 1.0);
        self.sends
    }

    /// An answer has shown that `part` has a limit. Says whether that parts them.
    pub fn on_limit(&mut self, part: Part) -> bool {
        let is_first = self.state == State::Together;
        if is_first {
            (self.state, self.owner) = (State::Apart, part);
        }
        is_first
    }

    /// Says whether any requests now belong elsewhere.
    pub fn on_denial(&mut self, now: Instant, denial: Denial) -> bool {
        let (part, is_long) = (denial.part, denial.wait > LONG_WAIT);
        let needed = if is_long { COINCIDENCES_IF_LONG } else { COINCIDENCES };
        let is_shared = self.extend_run(denial) >= needed;
        *remember(&mut self.denied_at, part.bits()) = now;
        self.accepted -= 1.0;
        let (age, had_tokens) = (now - self.changed_at, self.has_tokens);
        let rate = self.accepted / age.max(1.0);
        let before = self.rate_before.filter(|_| age >= PROBATION && !is_long);
        self.has_tokens &= !is_long;
        match self.state {
            State::Together => return self.on_limit(part),
            State::Apart if self.succeeds_owner(part, is_shared) && !is_long => {
                self.has_tokens = true
            }
            State::Apart if is_shared => self.join(part, age < self.term, None),
            State::Apart if before.is_some_and(|it| rate < LEAST_GAIN * it) => {
                self.join(part, true, Some(rate))
            }
            // An outage that they all still meet needs only one of them to test it.
            State::Joined if is_shared && !denial.is_refusal => return false,
            State::Joined if before.is_some_and(|it| LEAST_GAIN * rate < it) => {
                self.part_at(denial, None)
            }
            State::Joined if is_long && !is_shared => self.part_at(denial, None),
            State::Joined if age >= self.term => self.part_at(denial, Some(rate)),
            _ if had_tokens && is_long => self.owner.credential = self.credential.unwrap_or(0),
            _ => {
                // Parting has gained, and need not show that again.
                self.rate_before.take_if(|_| before.is_some() && self.state == State::Apart);
                return false;
            }
        }
        (self.changed_at, self.accepted) = (now, 0.0);
        true
    }

    /// `part` becomes the owner, as the last may be one that has only ever published its limits.
    fn join(&mut self, part: Part, is_again: bool, rate_before: Option<f64>) {
        self.term = if is_again { (TERM_GROWTH * self.term).min(LONGEST_TERM) } else { FIRST_TERM };
        (self.state, self.owner, self.rate_before) = (State::Joined, part, rate_before);
    }

    /// It is done at a denial, as a limit that is spent soon shows whether it holds for the others.
    fn part_at(&mut self, denial: Denial, rate_before: Option<f64>) {
        (self.state, self.owner, self.rate_before) = (State::Apart, denial.part, rate_before);
        self.run = Some((denial, 1, 0));
    }

    /// Whether `part` has taken over the owner's work, with the next token. A credential that is
    /// used only once may be a signature or another customer's, so its limit has to be seen to be shared.
    fn succeeds_owner(&self, part: Part, is_shared: bool) -> bool {
        let is_in_use = self.credential == Some(part.credential) && self.uses > COINCIDENCES;
        (is_in_use || is_shared)
            && !self.has_several_keys
            && part != self.owner
            && Part { credential: self.owner.credential, ..part } == self.owner
    }

    /// Returns the run's denials that are not of its first part.
    fn extend_run(&mut self, denial: Denial) -> u32 {
        let goes_on = |&(first, count, _): &(Denial, u32, u32)| {
            precedes(denial.serial, first.serial)
                || f64::from(count) >= DENSITY * f64::from(denial.serial.wrapping_sub(first.serial))
        };
        let (first, count, others) = self.run.filter(goes_on).unwrap_or((denial, 0, 0));
        let others = others + u32::from(denial.part != first.part);
        self.run = Some((first, count + 1, others));
        others
    }
}

fn remember<T: Default>(table: &mut Table<FlowId, T>, key: u64) -> &mut T {
    if table.len() >= MOST_REMEMBERED {
        *table = Table::default();
    }
    let id = table.find_or_add(key);
    &mut table[id]
}
