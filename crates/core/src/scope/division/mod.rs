//! The budgets within one origin.
//!
//! An origin is one scope until something shows that its requests draw on different budgets. Each
//! *part* then has a scope of its own. There are three ways to tell parts apart:
//! - by the [resource](resources) that the headers name;
//! - by model, and by credential, once the [headers](readings) or a [trial](trial) show the need.
//!
//! Parts that keep being refused at the same moments share a limit after all, and are joined again.

mod readings;
mod resources;
mod trial;

pub use readings::Reading;
pub use trial::{Outcome, Trial};

use crate::collections::scatter;
use crate::content::Labels;
use crate::ids::{ScopeId, ScopeKey};
use crate::time::{Instant, MINUTE, Millis, SECOND};
use resources::Resources;

/// A trial is looked into no more often than this, and after each that fails, so many times less.
const FIRST_REST: Millis = SECOND;
const REST_GROWTH: f64 = 4.0;
const LONGEST_REST: Millis = 10.0 * MINUTE;
/// A limit that is shut for this long certainly gains nothing while a trial's probes are on their way.
pub const LONG_WAIT: Millis = 2.0 * SECOND;
/// A call that is sent this soon after a refusal is heard of still belongs to its wave.
const SAME_WAVE: Millis = 150.0;
/// Parts are joined after this many more waves of refusals that hit several than waves that hit one.
/// A trial can be fooled by a window that happens to end, so after one the next wave decides.
const COINCIDENCES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Model,
    Credential,
}

/// A call that was turned away, and what that shows.
#[derive(Clone, Copy, Debug)]
pub struct Denial {
    pub labels: Labels,
    pub scope: ScopeId,
    pub sent_at: Instant,
    pub heard_at: Instant,
    /// Until when the same budget would certainly refuse any other call.
    pub shut_until: Instant,
}

#[derive(Debug)]
pub struct Division {
    /// For each [`Aspect`] that tells parts apart, the label of the part that has stayed in its
    /// scope, with all that was learned there.
    apart_from: [Option<u32>; 2],
    /// Replicas have to agree on each part's key, so with a store none stays.
    is_shared: bool,
    resources: Resources,
    pub trial: Option<Trial>,
    /// Of the latest answer.
    pub latest: Labels,
    /// Its requests have had more than one model or credential.
    is_varied: bool,
    reading: Option<Reading>,
    /// The first of the latest wave of refusals.
    pub denial: Option<Denial>,
    /// The wave before began with the same part, and this one has hit several.
    is_repeated: bool,
    is_widespread: bool,
    coincidences: u32,
    rest: Millis,
    rests_until: Instant,
    last_failed: Option<Aspect>,
}

impl Aspect {
    pub fn of(self, labels: &Labels) -> u32 {
        if self == Self::Model { labels.model } else { labels.credential }
    }
}

impl Division {
    pub fn new(first: Labels, is_shared: bool) -> Self {
        Self {
            apart_from: [None; 2],
            is_shared,
            resources: Resources::default(),
            trial: None,
            latest: first,
            is_varied: false,
            reading: None,
            denial: None,
            is_repeated: false,
            is_widespread: false,
            coincidences: 0,
            rest: FIRST_REST,
            rests_until: Instant::LONG_AGO,
            last_failed: None,
        }
    }

    /// The key of the request's scope, unless that is the `origin`'s own.
    #[inline]
    pub fn key_for(&self, origin: ScopeKey, labels: &Labels) -> Option<ScopeKey> {
        let [model, credential] = [Aspect::Model, Aspect::Credential]
            .map(|aspect| self.apart_from[aspect as usize].map_or(0, |it| it ^ aspect.of(labels)));
        let resource = self.resources.of(labels).unwrap_or(0);
        let resource =
            if self.is_shared || resource != self.resources.usual { resource } else { 0 };
        let part = scatter(u64::from(model) << 32 | u64::from(credential)) ^ u64::from(resource);
        (part != 0).then(|| ScopeKey::from_bits(scatter(origin.bits() ^ part)))
    }

    pub fn on_arrival(&mut self, Labels { model, credential, .. }: Labels) {
        self.is_varied |= (model, credential) != (self.latest.model, self.latest.credential);
    }

    pub fn is_by_model(&self) -> bool {
        self.apart_from[Aspect::Model as usize].is_some()
    }

    /// Says whether any requests now belong elsewhere.
    pub fn on_resource(&mut self, labels: &Labels, resource: u32) -> bool {
        self.resources.learn(labels, resource)
    }

    /// The same. Two parts of one scope that are shown different budgets are told apart.
    pub fn on_published(&mut self, new: Reading) -> bool {
        let old = self.reading.as_ref().filter(|it| it.scope == new.scope && self.trial.is_none());
        let staying = old.filter(|it| it.is_contradicted_by(&new)).map(|it| it.labels);
        let differs = |it: &Aspect| staying.is_some_and(|old| it.of(&old) != it.of(&new.labels));
        let aspect = [Aspect::Model, Aspect::Credential].into_iter().find(differs);
        if self.reading.as_ref().is_none_or(|old| old.is_older_than(&new)) {
            self.reading = Some(new);
        }
        aspect.zip(staying).map(|(aspect, staying)| self.divide(aspect, &staying)).is_some()
    }

    /// Says whether the parts have been joined again.
    pub fn on_refusal(&mut self, new: Denial) -> bool {
        let Some(first) = self.denial.as_mut().filter(|it| new.sent_at < it.heard_at + SAME_WAVE)
        else {
            let [old, new_part] = [self.denial, Some(new)]
                .map(|it| it.map(|it| (it.labels.model, it.labels.credential)));
            self.coincidences = self.coincidences.saturating_sub((!self.is_widespread).into());
            (self.denial, self.is_repeated, self.is_widespread) =
                (Some(new), old == new_part, false);
            return false;
        };
        let is_coincidence = first.scope != new.scope && new.sent_at <= first.heard_at;
        if !is_coincidence || std::mem::replace(&mut self.is_widespread, true) {
            return false;
        }
        self.coincidences += u32::from(self.trial.is_none());
        let joins = self.coincidences >= COINCIDENCES;
        if joins {
            (self.apart_from, self.coincidences) = ([None; 2], 0);
            self.rest_longer(new.heard_at);
        }
        joins
    }

    /// The aspects that a trial could be about, the likelier first. One refusal may be a stray, but
    /// a stop, or a wait that the provider names, is not.
    pub fn worth_trying(&mut self, now: Instant, is_stop: bool) -> Vec<Aspect> {
        let shut_for = self.denial.map_or(0.0, |it| it.shut_until - now);
        // Replicas that came to different verdicts could not share a pace, so they need proof.
        let is_telling =
            if self.is_shared { shut_for >= LONG_WAIT } else { self.is_repeated || shut_for > 0.0 };
        let is_free = self.is_varied && self.trial.is_none() && now >= self.rests_until;
        if !is_free || !(is_telling || is_stop) {
            return Vec::new();
        }
        let mut aspects = vec![Aspect::Model, Aspect::Credential];
        aspects.rotate_left(self.last_failed.map_or(is_stop, |it| it == Aspect::Model).into());
        aspects.retain(|&aspect| self.apart_from[aspect as usize].is_none());
        aspects
    }

    /// For when there were too few calls to try with.
    pub fn put_off(&mut self, now: Instant) {
        self.rests_until = now + FIRST_REST;
    }

    /// The parts are apart for as long as it lasts.
    pub fn begin(&mut self, trial: Trial) {
        self.divide(trial.aspect, &trial.refused);
        self.trial = Some(trial);
    }

    /// Ends the trial, if it has an outcome by now.
    pub fn conclude(&mut self, now: Instant) -> Option<Outcome> {
        let outcome = self.trial.as_ref()?.outcome(now)?;
        let aspect = self.trial.take()?.aspect;
        if outcome == Outcome::Shared {
            self.apart_from[aspect as usize] = None;
            self.last_failed = Some(aspect);
            self.rest_longer(now);
        } else {
            // So that the wave which led to the trial is not counted.
            (self.coincidences, self.is_widespread) = (COINCIDENCES - 1, true);
        }
        Some(outcome)
    }

    fn rest_longer(&mut self, now: Instant) {
        self.rest = (REST_GROWTH * self.rest).min(LONGEST_REST);
        self.rests_until = now + self.rest;
    }

    fn divide(&mut self, aspect: Aspect, staying: &Labels) {
        let label = if self.is_shared { 0 } else { aspect.of(staying) };
        self.apart_from[aspect as usize].get_or_insert(label);
    }
}
