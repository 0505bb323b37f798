//! What one model says of one call: the load that it brings, and how it would be refused.

use super::belief::Call;
use super::log::{Log, Meter};
use super::models::{Arrival, Model, Quirk};
use super::odds::{Side, octave};
use crate::classify::Signal;
use crate::time::Millis;

/// The chance that a call over the limit gets in, and where the limit leaks.
const SLIP: f32 = 0.03;
const LEAK: f32 = 0.7;
/// The chance that a call too close to the limit to say is refused, and just after another was.
const CLOSE_CALL: [f32; 2] = [0.07, 0.6];
/// What such a call counts against a vague shape if it is served. A long run of them is one piece of
/// news, that the shape is at its roomy end, and must not outweigh the refusal that follows.
const VAGUE_CALL: f32 = 0.025;

/// What to add to get the time of day, and the length of the measured window.
pub type Frame = (Millis, (Millis, Millis));

/// The chance that a limit on this side of a call's load refuses it.
pub fn refused(model: &Model, side: Side, is_in_spell: bool) -> f32 {
    match side {
        Side::Below => 1.0 - if model.quirk == Quirk::Leaks { LEAK } else { SLIP },
        Side::Between => CLOSE_CALL[usize::from(is_in_spell)],
        Side::Above => 0.0,
    }
}

/// The chance that it lets the call in.
pub fn served(model: &Model, side: Side, is_in_spell: bool) -> f32 {
    let is_vague = side == Side::Between && !is_in_spell && model.shape.is_vague();
    1.0 - if is_vague { VAGUE_CALL } else { refused(model, side, is_in_spell) }
}

/// How like such a limit it is to fail in this way. One on calls in flight may show as anything.
pub fn resemblance(model: &Model, signal: Signal) -> f32 {
    match signal {
        Signal::TimedOut | Signal::Unauthorized => 0.0,
        Signal::Refused => 1.0,
        _ if model.shape.period().is_none() => 1.0,
        _ if model.quirk == Quirk::LocksOut => 0.0,
        Signal::Overloaded => 0.8,
        _ => 0.1,
    }
}

/// The least and the most load that the call may put on such a provider.
pub fn loads(model: &Model, log: &Log, call: &Call, (wall_clock, measured): Frame) -> (f32, f32) {
    let amount = if model.meter == Meter::Tokens { call.size } else { 1.0 };
    let load = |shift, beside, after| {
        let arrival = Arrival { at: call.at, shift, amount, beside, wall_clock, measured };
        model.shape.load(&log.past(model.meter, after, call.unseen), &arrival)
    };
    // Where refused calls count, it may have overtaken those that were sent with it.
    let beside = |meter| log.past(meter, call.after.0, 0.0).since(call.at - model.jitter);
    let passed = if model.meter == Meter::Arrivals {
        beside(Meter::Arrivals) - beside(Meter::Calls)
    } else {
        0.0
    };
    let late = octave(load(model.jitter, call.beside.0, call.after.0) - passed);
    let early = load(-model.jitter, call.beside.1, call.after.0);
    let rivals =
        if call.after.1 > call.after.0 { log.unsettled_by(call.at + model.jitter) } else { 0 };
    let overtaken = if rivals > 1 {
        load(model.jitter, call.beside.0 + rivals as u32 - 1, rivals)
    } else {
        0.0
    };
    (late, late.max(octave(early.max(overtaken))))
}
