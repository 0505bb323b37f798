//! What an episode shows, and what episodes together say of a limit's period.

use crate::pace::history::Place;
use crate::time::{Instant, Millis};

/// The episodes that are remembered.
pub const MOST_EPISODES: usize = 12;
/// The episodes in a row that make an explanation firm.
pub const FIRM: usize = 4;
/// Timers and networks make two timings of one period differ by this share, up to this time.
const BLUR_SHARE: f64 = 0.02;
const MOST_BLUR: Millis = 100.0;

/// A refused call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Refusal {
    pub at: Instant,
    pub serial: u32,
    /// The provider was certainly shut until the first, and has promised to be open by the second.
    pub shut_until: Instant,
    pub open_by: Instant,
}

/// All that is kept of an episode.
#[derive(Clone, Copy, Debug, Default)]
pub struct EpisodeSummary {
    pub first: Refusal,
    pub last: Refusal,
    /// The place that the last refused call would have had.
    pub place: Place,
    /// No call has been accepted since.
    pub shut_from: Instant,
    pub paused_until: Instant,
    /// The calls that the provider was serving.
    pub busy: u32,
    /// The most that it has certainly served at once, since the episode before.
    pub served: u32,
}

/// Bounds on a period. Refused calls raise the first, and accepted calls lower the second.
#[derive(Clone, Copy, Debug)]
pub struct Bracket {
    pub too_short: Millis,
    pub enough: Millis,
}

/// How well one shape of limit accounts for the latest episodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    /// The episodes in a row, from the newest back, that one period explains.
    pub reach: usize,
    pub period: Bracket,
}

impl EpisodeSummary {
    pub fn is_hinted(&self) -> bool {
        self.last.open_by < Instant::NEVER
    }

    /// How long the provider is known to have been shut.
    pub fn shut_for(&self) -> Millis {
        self.last.shut_until - self.shut_from
    }

    /// How long the scope stood still after the last refusal.
    pub fn pause(&self) -> Millis {
        self.paused_until - self.last.at
    }

    /// How much longer than needed the hint may have been.
    pub fn rounding(&self) -> Millis {
        if self.is_hinted() { self.last.open_by - self.last.shut_until } else { 0.0 }
    }

    pub fn calls_since(&self, earlier: &Self) -> Place {
        self.place.saturating_sub(earlier.place)
    }
}

impl Default for Bracket {
    fn default() -> Self {
        Self { too_short: 0.0, enough: f64::INFINITY }
    }
}

impl Bracket {
    pub fn width(self) -> Millis {
        (self.enough - self.too_short).abs()
    }

    /// Whether a call has been refused at a period that had been enough.
    pub fn is_crossed(self) -> bool {
        self.too_short >= self.enough
    }

    /// The shortest period that is known to work, or else a step past the longest that has failed.
    pub fn safe(self) -> Millis {
        if self.is_crossed() { self.too_short + self.width() } else { self.enough }
    }

    fn is_possible(self) -> bool {
        self.too_short <= self.enough + (BLUR_SHARE * self.enough).min(MOST_BLUR)
    }
}

impl Fit {
    pub fn is_firm(&self) -> bool {
        self.reach >= FIRM
    }

    /// Takes brackets, newest first, until one contradicts the rest. The limit may have moved there.
    pub fn of(brackets: impl Iterator<Item = Bracket>) -> Self {
        let mut fit = Self::default();
        for Bracket { too_short, enough } in brackets {
            let period = Bracket {
                too_short: too_short.max(fit.period.too_short),
                enough: enough.min(fit.period.enough),
            };
            if !period.is_possible() {
                break;
            }
            fit = Self { reach: fit.reach + 1, period };
        }
        fit
    }
}
