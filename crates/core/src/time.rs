//! Time on the driver's monotonic clock.

use std::ops::{Add, Sub};

/// A span of time in milliseconds.
pub type Millis = f64;

pub const SECOND: Millis = 1000.0;
pub const MINUTE: Millis = 60.0 * SECOND;
pub const DAY: Millis = 1440.0 * MINUTE;

/// A moment, in milliseconds from an arbitrary origin. Never NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Instant(pub f64);

impl Instant {
    /// Before everything.
    pub const LONG_AGO: Self = Self(f64::NEG_INFINITY);
    /// After everything.
    pub const NEVER: Self = Self(f64::INFINITY);

    pub fn min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    pub fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

impl Add<Millis> for Instant {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0 + span)
    }
}

impl Sub<Millis> for Instant {
    type Output = Self;

    fn sub(self, span: Millis) -> Self {
        Self(self.0 - span)
    }
}

impl Sub for Instant {
    type Output = Millis;

    fn sub(self, earlier: Self) -> Millis {
        self.0 - earlier.0
    }
}

/// The least that a hint can stand for, as it has been rounded up.
pub fn before_rounding(hint: Millis) -> Millis {
    hint - if (hint / SECOND).floor() * SECOND == hint { SECOND } else { hint.min(1.0) }
}
