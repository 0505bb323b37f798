//! The rival explanations of a scope's answers, each weighed by how well it predicted them.
//!
//! An explanation is a [`Model`], a limit for it, and a state of health. Health is the share of
//! calls that fail whatever the pace, so noise and outages are rivals of every limit.

use super::log::{Log, Meter};
use super::models::{MEASURED, MODELS, Model, Quirk, Ruler};
use super::odds::{self, ByHealth, DOWN, OCTAVES, Odds, Side, octave, sum};
use super::prediction::{loads, refused, resemblance, served};
use super::spell::Spell;
use crate::classify::Signal;
use crate::time::{Instant, MINUTE, Millis, SECOND, before_rounding};
use std::array::from_fn;

/// The share of calls that fail in each state of health, and how common each state is.
const FAILING: ByHealth = [0.003, 0.04, 0.14, 0.3, 0.58, 0.99];
const HEALTH_PRIOR: ByHealth = [0.8, 0.07, 0.03, 0.025, 0.025, 0.05];
/// The chance that an outage has begun by the next call, or is over, however soon that is sent.
const ONSET: f32 = 0.0005;
const BLIP: f32 = 0.03;
/// Pressing on against a limit draws as many refusals as heavy noise would. So that such noise does
/// not prove itself, it gets only this share of its credit.
const HEAVY_REFUSALS: f32 = 0.92;
/// The chance that a call which is suspected of being a bad one fails wherever it goes.
const SUSPECT: f32 = 0.9;
/// Forecasts make less of a limit that leaks than it deserves, if its refusals draw a pause,
/// as calls sent together share that.
const LEAK_HOLDS: f32 = 0.1;
/// How likely a hint is beside one that fits: under a limit that would reopen at another time, and
/// under trouble that has no time of its own.
const WRONG_HINT: f32 = 0.1;
const ANY_HINT: f32 = 0.3;
/// The odds on a limit that the user has set as a ceiling, and on one that someone else has found.
const CEILING: f32 = 0.5;
const HEARSAY: f32 = 50.0;
/// The share of its prior that a measured window keeps when it is given another length.
const REFITTED: f32 = 0.001;

/// How long a state of health lasts, a model, and its limit.
const HEALTH_LASTS: Millis = 30.0 * SECOND;
const MODEL_LASTS: Millis = 10.0 * MINUTE;
const LIMIT_LASTS: Millis = 3.0 * MINUTE;
/// The same for the limit of a model that wanders, and the health of one that flaps.
const MOMENT: Millis = 2.0 * SECOND;
/// A limit that moves goes up to this many doublings either way, with these chances.
const MOVES: [(f32, f32); 3] = [(0.03, 0.4), (0.25, 0.35), (1.5, 0.25)];
/// Time is let pass in steps of at least this, which saves work where calls are many.
const LEAST_STEP: Millis = 200.0;

/// Models with less weight than this are left out of forecasts.
const NEGLIGIBLE: f32 = 0.002;
/// A limit is well above a load if it is so by this part of a doubling.
const ROOM: f32 = 0.3;
/// A call that would only just fit gains little by going now, as the next then has to wait. Its
/// wait counts for this share.
const CLOSE_FIT: f64 = 0.1;
/// A lockout costs more than it is known to have lasted, as its end is found late.
const LOCKOUT_COST: f64 = 2.0;

/// A call that was sent, or might be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    pub at: Instant,
    /// Its tokens, over those of a usual call.
    pub size: f64,
    /// The fewest and the most calls that it may find the provider working on.
    pub beside: (u32, u32),
    /// The fewest and the most of the log's unsettled calls that may have arrived before it.
    pub after: (usize, usize),
    /// Calls ahead of it that the log does not show yet.
    pub unseen: f64,
}

/// What would become of a call. Noise is left out, as waiting does not avoid it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forecast {
    /// The chance that the provider is up and has room for it.
    pub open: f64,
    /// The share of the time that it waits which is probably wasted.
    pub waste: f64,
    /// The time that it can expect to shut us out for.
    pub lockout: Millis,
}

/// So much on a meter in each period, or so many calls at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub amount: f64,
    pub meter: Meter,
    pub period: Option<Millis>,
}

#[derive(Debug)]
pub struct Belief {
    /// For each of [`MODELS`].
    odds: Vec<Odds>,
    /// The weight in each state of health, over all models.
    health: ByHealth,
    likely: Vec<usize>,
    aged_at: Instant,
    spell: Spell,
    ruler: Ruler,
    wall_clock: Millis,
}

impl Belief {
    pub fn new(since: Instant, wall_clock: Millis) -> Self {
        let mut belief = Self {
            odds: MODELS.iter().map(|model| Odds::even(prior(model, 1.0))).collect(),
            health: HEALTH_PRIOR,
            likely: Vec::new(),
            aged_at: since,
            spell: Spell::default(),
            ruler: Ruler::default(),
            wall_clock,
        };
        belief.add_up();
        belief
    }

    pub fn on_served(&mut self, log: &Log, call: &Call) {
        let is_in_spell = self.spell.is_on();
        self.weigh(log, call, |model, side, weight| {
            let let_in = served(model, side, is_in_spell);
            from_fn(|health| weight[health] * let_in * (1.0 - FAILING[health]))
        });
        if let Some(shut_at) = self.spell.refused_until() {
            self.measure_window(log, shut_at.min(call.at), call.at);
        }
        self.spell.on_served(call.at);
    }

    /// Each spell of refusals may be the rest of a window of some length that no model has.
    fn measure_window(&mut self, log: &Log, shut_at: Instant, open_at: Instant) {
        let is_measured = |index: &usize| MODELS[*index].shape.period() == Some(MEASURED);
        let best = self.best().filter(is_measured);
        let quota = best.map(|index| odds::amount(self.odds[index].median()).floor());
        let past = log.past(best.map_or(Meter::Calls, |index| MODELS[index].meter), 0, 0.0);
        let before = self.ruler.length;
        let calls = self.ruler.measure(&past, quota, shut_at, open_at);
        // Or a window that is fitted anew after each spell would seem to have foreseen them all.
        let is_other = self.ruler.differs_from(before);
        if is_other {
            for index in (0..MODELS.len()).filter(is_measured) {
                self.odds[index] = Odds::even(prior(&MODELS[index], REFITTED * sum(self.health)));
            }
            self.add_up();
        }
        if let Some(calls) = calls.filter(|_| is_other || best.is_none()) {
            for index in (0..MODELS.len()).filter(is_measured) {
                self.favour(index, calls, MODELS[index].prior * sum(self.health));
            }
        }
    }

    /// Returns the chance that waiting would have avoided the failure.
    pub fn on_failed(&mut self, log: &Log, call: &Call, signal: Signal, is_suspect: bool) -> f64 {
        let (is_in_spell, mut by_chance) = (self.spell.is_on(), 0.0);
        let is_refusal = matches!(signal, Signal::Refused | Signal::Overloaded);
        let excuse = if is_suspect { SUSPECT } else { 0.0 };
        self.weigh(log, call, |model, side, weight| {
            let refused = refused(model, side, is_in_spell) * resemblance(model, signal);
            let failing = |health: usize| {
                let is_heavy = is_refusal && health != DOWN && FAILING[health] > 0.25;
                excuse
                    + (1.0 - excuse) * FAILING[health] * if is_heavy { HEAVY_REFUSALS } else { 1.0 }
            };
            let mut new: ByHealth = from_fn(|it| weight[it] * (1.0 - refused) * failing(it));
            // Spells of 429s that come again and again are a limit's.
            if model.quirk == Quirk::Flaps && signal == Signal::Refused {
                new[DOWN] /= 2.0;
            }
            by_chance += sum(new) - new[DOWN];
            for (health, weight) in weight.into_iter().enumerate() {
                new[if model.quirk == Quirk::LocksOut { DOWN } else { health }] += weight * refused;
            }
            new
        });
        self.spell.on_failed(call.at, signal == Signal::Refused);
        f64::from(1.0 - by_chance / sum(self.health))
    }

    /// A hint says that `call`, which was refused, would fit after so long and not much sooner.
    pub fn on_hint(&mut self, log: &Log, call: &Call, hint: Millis) {
        // The calls of one wave all bring the same hint.
        if !self.spell.on_hint(call.at, hint) {
            return;
        }
        let after = (call.after.1, call.after.1);
        let frame = (self.wall_clock, self.ruler.length);
        let [soonest, latest] =
            [before_rounding(hint), hint].map(|wait| Call { at: call.at + wait, after, ..*call });
        for (model, odds) in MODELS.iter().zip(&mut self.odds) {
            let low = loads(model, log, &latest, frame).0;
            // Where refusals count, a hint seldom allows for that.
            let low = if model.meter == Meter::Arrivals { 0.0 } else { low };
            let high = loads(model, log, &soonest, frame).1.max(low);
            let has_time = model.shape.period().is_some() && model.quirk != Quirk::LocksOut;
            odds.reweigh((low, high), |side, weight| {
                let fit = if side == Side::Between { 1.0 } else { WRONG_HINT };
                from_fn(|it| weight[it] * if has_time && it != DOWN { fit } else { ANY_HINT })
            });
        }
        self.add_up();
    }

    /// A spell of failures is taken to have lasted until `tested_at`, at least.
    pub fn forecast(&self, log: &Log, call: &Call, tested_at: Instant) -> Forecast {
        let frame = (self.wall_clock, self.ruler.length);
        let (mut all, mut open, mut roomy, mut locked, mut locking) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for &index in &self.likely {
            let (model, odds) = (&MODELS[index], &self.odds[index]);
            let back = self.spell.chance_of_end(tested_at, call.at, model.quirk);
            let up = |weight: ByHealth| sum(weight) - (1.0 - back) * weight[DOWN];
            let holds = if model.quirk == Quirk::Leaks && self.spell.has_hints() {
                LEAK_HOLDS
            } else {
                1.0
            };
            let shut_at = |load| holds * up(odds.under(load));
            let (low, high) = loads(model, log, call, frame);
            let (total, shut) = (odds.total(), (shut_at(low) + shut_at(high)) / 2.0);
            all += sum(total);
            open += up(total) - shut;
            roomy += up(total) - shut_at(high + ROOM);
            if model.quirk == Quirk::LocksOut {
                (locked, locking) = (locked + shut, locking + sum(total));
            }
        }
        let [open, roomy, locked, locking] =
            [open, roomy, locked, locking].map(|it| f64::from(it / all).clamp(0.0, 1.0));
        // Where one call too many shuts us out, the room that goes unused is the price of safety.
        // Once we are shut out, it is not.
        let unguarded = if self.spell.is_on() { 1.0 } else { 1.0 - locking };
        let waste = roomy.max(CLOSE_FIT * open) * unguarded * unguarded;
        Forecast { open, waste, lockout: locked * LOCKOUT_COST * self.spell.last_length() }
    }

    /// The share of calls that fail whatever the pace, while the provider is up.
    pub fn noise(&self) -> f32 {
        let failing: f32 = (0..DOWN).map(|it| self.health[it] * FAILING[it]).sum();
        failing / self.health[..DOWN].iter().sum::<f32>()
    }

    pub fn set_clock(&mut self, wall_clock: Millis) {
        self.wall_clock = wall_clock;
    }

    /// Whether calls are failing, and the latest was not a 429.
    pub fn is_failing_unrefused(&self) -> bool {
        self.spell.is_on() && self.spell.refused_until().is_none()
    }

    pub fn began_failing_after(&self, time: Instant) -> bool {
        self.spell.began_after(time)
    }

    /// The best model's limit, once that is fairly sure.
    pub fn limit(&self) -> Option<Limit> {
        let index = self.best()?;
        let (model, odds) = (&MODELS[index], &self.odds[index]);
        let amount = odds::amount(odds.median()).floor();
        let (low, high) = (octave(amount) - ROOM / 2.0, octave(amount + 1.0) + ROOM / 2.0);
        let is_sure = sum(odds.under(high)) - sum(odds.under(low)) > sum(odds.total()) * 0.75;
        let period =
            model.shape.period().map(|it| if it == MEASURED { self.ruler.length.1 } else { it });
        is_sure.then_some(Limit { amount, meter: model.meter, period })
    }

    /// The place in [`MODELS`] of the one with the most weight.
    pub fn best(&self) -> Option<usize> {
        let weight = |index: &usize| sum(self.odds[*index].total());
        self.likely.iter().copied().max_by(|a, b| weight(a).total_cmp(&weight(b)))
    }

    /// The chance that calls are counted over this period.
    pub fn chance_of(&self, period: Option<Millis>) -> f32 {
        let alike = MODELS.iter().zip(&self.odds).filter(|it| it.0.shape.period() == period);
        alike.map(|(_, odds)| sum(odds.total())).sum::<f32>() / sum(self.health)
    }

    /// Gives most of the weight to a limit that someone else has found.
    pub fn presuming(mut self, model: usize, amount: f64) -> Self {
        self.favour(model, amount, HEARSAY);
        self
    }

    /// The user has set a ceiling of so many calls a second, which is likely to be the provider's limit.
    pub fn on_ceiling(&mut self, calls: f64) {
        for (index, model) in MODELS.iter().enumerate() {
            if model.shape.period() == Some(SECOND) && model.meter == Meter::Calls {
                self.favour(index, calls.round(), model.prior * CEILING);
            }
        }
    }

    fn favour(&mut self, model: usize, amount: f64, odds: f32) {
        let weight = from_fn(|health| f32::from(health == 0) * odds);
        self.odds[model].add((octave(amount), octave(amount + 1.0)), weight);
        self.add_up();
    }

    /// Multiplies each weight by the chance that it gave to what happened.
    fn weigh(
        &mut self,
        log: &Log,
        call: &Call,
        mut by: impl FnMut(&Model, Side, ByHealth) -> ByHealth,
    ) {
        if call.at >= self.aged_at + LEAST_STEP {
            self.age(call.at);
        }
        let scale = 1.0 / sum(self.health);
        let frame = (self.wall_clock, self.ruler.length);
        for (model, odds) in MODELS.iter().zip(&mut self.odds) {
            let back = self.spell.chance_of_end(Instant::LONG_AGO, call.at, model.quirk);
            let back = back.max(BLIP);
            odds.reweigh(loads(model, log, call, frame), |side, mut weight| {
                let recovering = back * weight[DOWN] - ONSET * weight[0];
                (weight[0], weight[DOWN]) = (weight[0] + recovering, weight[DOWN] - recovering);
                by(model, side, weight.map(|it| it * scale))
            });
        }
        self.add_up();
    }

    /// Lets time pass, in which health changes, limits move, and one model gives way to another.
    fn age(&mut self, now: Instant) {
        let elapsed = now - std::mem::replace(&mut self.aged_at, now);
        let chance = |lasts: Millis| (elapsed / (elapsed + lasts)) as f32;
        let replaced = chance(MODEL_LASTS);
        let scale = (1.0 - replaced) / sum(self.health);
        for (model, odds) in MODELS.iter().zip(&mut self.odds) {
            let moved = match model.quirk {
                Quirk::Wanders => chance(MOMENT),
                Quirk::LocksOut => 0.0,
                _ => chance(LIMIT_LASTS),
            };
            let (ailed, ailments) = match model.quirk {
                Quirk::Flaps => (chance(MOMENT), from_fn(|health| f32::from(health == DOWN))),
                _ => (chance(HEALTH_LASTS), HEALTH_PRIOR),
            };
            let (total, median) = (odds.total(), odds.median());
            odds.reweigh((0.0, 0.0), |_, weight| {
                // How long an outage lasts is the spell's to say.
                let stays = |health| if health == DOWN { 1.0 } else { 1.0 - ailed };
                let ailing = ailed * (sum(weight) - weight[DOWN]);
                from_fn(|it| {
                    (stays(it) * weight[it] + ailing * ailments[it]) * scale * (1.0 - moved)
                })
            });
            for (reach, share) in MOVES {
                let range = ((median - reach).max(0.0), (median + reach).min(OCTAVES));
                odds.add(range, total.map(|it| it * scale * moved * share));
            }
            odds.add((0.0, OCTAVES), prior(model, replaced));
        }
        self.add_up();
    }

    fn add_up(&mut self) {
        let totals: Vec<ByHealth> = self.odds.iter().map(Odds::total).collect();
        self.health = from_fn(|health| totals.iter().map(|total| total[health]).sum());
        let least = NEGLIGIBLE * sum(self.health);
        self.likely.clear();
        self.likely.extend((0..totals.len()).filter(|&index| sum(totals[index]) >= least));
    }
}

fn prior(model: &Model, share: f32) -> ByHealth {
    HEALTH_PRIOR.map(|health| health * share * model.prior / 100.0)
}
