//! The ways in which providers limit calls, one to a file.
//!
//! A model says only what *load* a call puts on such a provider, which refuses the call if that is
//! over its limit. The limit, and whether the model is the right one, are learned elsewhere. To add
//! a model, implement [`Shape`] in a new file, and give it rows in [`MODELS`].

mod bucket;
mod clock_window;
mod fading_window;
mod in_flight;
mod measured_window;
mod sliding_window;

use super::log::{Meter, Past};
use crate::time::{Instant, MINUTE, Millis, SECOND};
use Meter::{Arrivals, Tokens};
use Quirk::{Flaps, Leaks, LocksOut, Wanders};
use bucket::Bucket;
use clock_window::ClockWindow;
use fading_window::FadingWindow;
use in_flight::InFlight;
use measured_window::MeasuredWindow;
pub use measured_window::{MEASURED, Ruler};
use sliding_window::SlidingWindow;

pub trait Shape: std::fmt::Debug + Sync {
    /// The least limit that would let the call in. No limit is under 1.
    fn load(&self, past: &Past, call: &Arrival) -> f64;

    /// The time that a limit is counted over. `None` if it is on calls at once.
    fn period(&self) -> Option<Millis>;

    /// Whether it stands for a range of providers, whose loads differ by more than a call.
    fn is_vague(&self) -> bool {
        false
    }
}

/// A call as it reaches the provider.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: Instant,
    /// How much later it may seem beside the calls before it, or how much earlier if negative.
    pub shift: Millis,
    /// What it counts for on the model's meter.
    pub amount: f64,
    /// The other calls that the provider is working on.
    pub beside: u32,
    /// What to add to an [`Instant`] to get the time of day.
    pub wall_clock: Millis,
    /// The length of a [`MeasuredWindow`].
    pub measured: (Millis, Millis),
}

#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub shape: &'static dyn Shape,
    /// How common it is, beside the others.
    pub prior: f32,
    pub meter: Meter,
    /// How unevenly calls reach the provider.
    pub jitter: Millis,
    pub quirk: Quirk,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    None,
    /// One call over the limit shuts us out for a while.
    LocksOut,
    /// The limit is always changing, as what others leave of a shared one is.
    Wanders,
    /// Most calls over the limit get in even so, as each node behind a balancer counts for itself.
    Leaks,
    /// It goes down again and again.
    Flaps,
}

/// A local network, a good link, and a poor one. Only limits of a second or so can tell them apart.
const STEADY: Millis = 2.0;
const USUAL: Millis = 16.0;
pub const UNEVEN: Millis = 56.0;

impl Model {
    const fn new(prior: f32, shape: &'static dyn Shape, jitter: Millis) -> Self {
        Self { shape, prior, meter: Meter::Calls, jitter, quirk: Quirk::None }
    }

    const fn of(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    const fn that(self, quirk: Quirk) -> Self {
        Self { quirk, ..self }
    }
}

/// No limit at all.
#[derive(Debug)]
struct Free;

impl Shape for Free {
    fn load(&self, _: &Past, _: &Arrival) -> f64 {
        0.0
    }

    fn period(&self) -> Option<Millis> {
        None
    }
}

static EVERY_MODEL: &[Model] = &[
    Model::new(40.0, &Free, 0.0),
    Model::new(3.0, &Free, 0.0).that(Flaps),
    Model::new(8.0, &InFlight, USUAL),
    Model::new(1.0, &InFlight, USUAL).that(Wanders),
    Model::new(1.0, &Bucket(0.0..0.0), STEADY),
    Model::new(1.0, &Bucket(0.0..0.0), USUAL),
    Model::new(1.0, &Bucket(0.0..0.0), UNEVEN),
    Model::new(0.7, &Bucket(0.0..0.12), USUAL),
    Model::new(1.0, &Bucket(0.12..0.24), USUAL),
    Model::new(1.5, &Bucket(0.24..0.48), USUAL),
    Model::new(0.7, &Bucket(0.2..0.4), UNEVEN),
    Model::new(1.5, &Bucket(0.5..0.95), USUAL),
    Model::new(4.0, &Bucket(1.0..1.9), USUAL),
    Model::new(2.0, &Bucket(2.0..4.8), USUAL),
    Model::new(1.0, &Bucket(5.0..9.5), USUAL),
    Model::new(2.0, &Bucket(10.0..24.0), USUAL),
    Model::new(0.5, &Bucket(25.0..57.0), USUAL),
    Model::new(3.0, &Bucket(60.0..120.0), USUAL),
    Model::new(1.0, &Bucket(0.8..1.5), USUAL).that(Wanders),
    Model::new(0.5, &Bucket(8.0..20.0), USUAL).that(Wanders),
    Model::new(0.3, &FadingWindow(10.0 * SECOND), UNEVEN).of(Arrivals),
    Model::new(0.3, &FadingWindow(MINUTE), UNEVEN).of(Arrivals),
    Model::new(0.5, &Bucket(1.0..1.9), USUAL).of(Tokens),
    Model::new(0.5, &Bucket(10.0..24.0), USUAL).of(Tokens),
    Model::new(1.0, &Bucket(60.0..120.0), USUAL).of(Tokens),
    Model::new(0.3, &Bucket(0.0..0.0), UNEVEN).that(LocksOut),
    Model::new(0.5, &Bucket(1.0..1.9), UNEVEN).that(LocksOut),
    Model::new(1.0, &SlidingWindow(SECOND), STEADY),
    Model::new(1.0, &SlidingWindow(SECOND), USUAL),
    Model::new(1.0, &SlidingWindow(SECOND), UNEVEN),
    Model::new(0.3, &SlidingWindow(2.0 * SECOND), UNEVEN),
    Model::new(0.2, &SlidingWindow(3.0 * SECOND), UNEVEN),
    Model::new(0.5, &SlidingWindow(5.0 * SECOND), UNEVEN),
    Model::new(2.0, &SlidingWindow(10.0 * SECOND), UNEVEN),
    Model::new(0.2, &SlidingWindow(15.0 * SECOND), UNEVEN),
    Model::new(0.2, &SlidingWindow(20.0 * SECOND), UNEVEN),
    Model::new(0.3, &SlidingWindow(30.0 * SECOND), UNEVEN),
    Model::new(3.0, &SlidingWindow(MINUTE), UNEVEN),
    Model::new(0.1, &SlidingWindow(2.0 * MINUTE), UNEVEN),
    Model::new(0.1, &SlidingWindow(5.0 * MINUTE), UNEVEN),
    Model::new(0.3, &SlidingWindow(SECOND), UNEVEN).of(Arrivals),
    Model::new(0.3, &SlidingWindow(10.0 * SECOND), UNEVEN).of(Arrivals),
    Model::new(0.5, &SlidingWindow(MINUTE), UNEVEN).of(Arrivals),
    Model::new(0.5, &SlidingWindow(MINUTE), UNEVEN).of(Tokens),
    Model::new(1.0, &SlidingWindow(SECOND), UNEVEN).that(LocksOut),
    Model::new(0.3, &SlidingWindow(10.0 * SECOND), UNEVEN).that(LocksOut),
    Model::new(0.05, &SlidingWindow(MINUTE), UNEVEN).that(LocksOut),
    Model::new(0.5, &SlidingWindow(SECOND), UNEVEN).that(Leaks),
    Model::new(0.3, &SlidingWindow(10.0 * SECOND), UNEVEN).that(Leaks),
    Model::new(0.5, &Bucket(1.0..1.9), USUAL).that(Leaks),
    Model::new(2.0, &ClockWindow(SECOND), UNEVEN),
    Model::new(1.0, &ClockWindow(10.0 * SECOND), UNEVEN),
    Model::new(0.2, &ClockWindow(20.0 * SECOND), UNEVEN),
    Model::new(0.3, &ClockWindow(30.0 * SECOND), UNEVEN),
    Model::new(2.0, &ClockWindow(MINUTE), UNEVEN),
    Model::new(0.5, &ClockWindow(MINUTE), UNEVEN).of(Tokens),
    Model::new(0.01, &MeasuredWindow, USUAL),
    Model::new(0.003, &MeasuredWindow, USUAL).of(Arrivals),
];

#[cfg(not(feature = "ablation"))]
pub static MODELS: &[Model] = EVERY_MODEL;

/// Less those whose description has the word that `benches/ablation.rs` has put in `WITHOUT`.
#[cfg(feature = "ablation")]
pub static MODELS: std::sync::LazyLock<Vec<Model>> = std::sync::LazyLock::new(|| {
    let word = std::env::var("WITHOUT");
    let is_kept = |model: &&Model| !word.as_ref().is_ok_and(|it| format!("{model:?}").contains(it));
    EVERY_MODEL.iter().filter(is_kept).copied().collect()
});
