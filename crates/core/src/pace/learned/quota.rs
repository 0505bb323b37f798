//! Which windows would have answered as the provider did.

use super::evidence::{Bracket, EpisodeSummary, Fit};
use crate::pace::history::{History, Place};
use crate::time::{Instant, Millis};

/// With no more calls than this in a window, one miscounted call matters.
pub const FEW: Place = 8;
/// Providers count in seconds. A little is left for them to be early.
const SHORTEST_FIXED: Millis = 990.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowKind {
    Sliding,
    /// Sliding, and refused calls use up the quota too.
    Counting,
    Fixed,
}

/// So many calls per window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    pub kind: WindowKind,
    pub calls: Place,
}

impl Quota {
    /// Quotas worth trying: `known` counts, and the count from the start of each burst to `summary`.
    pub fn candidates(
        history: &History,
        from: Place,
        summary: &EpisodeSummary,
        known: [Place; 2],
    ) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |accepted, sent| {
            let kinds = [
                WindowKind::Sliding,
                WindowKind::Counting,
                WindowKind::Counting,
                WindowKind::Fixed,
            ];
            for (kind, calls) in kinds.into_iter().zip([accepted, sent, accepted, accepted]) {
                let quota = Self { kind, calls };
                if calls > 0 && !all.contains(&quota) {
                    all.push(quota);
                }
            }
        };
        known.iter().for_each(|&calls| add(calls, calls));
        let mut longest = 0.0;
        for (place, call) in history.between(from, summary.place).rev() {
            let silence = call.at - history.time(place.wrapping_sub(1));
            if silence > 1.5 * longest {
                add(summary.place - place, summary.last.serial.wrapping_sub(call.serial).into());
                longest = silence;
            }
        }
        all
    }

    /// `from` is the first call that counts as evidence.
    pub fn fit(self, history: &History, from: Place, summaries: &[EpisodeSummary]) -> Fit {
        Fit::of((0..summaries.len()).rev().map_while(|index| {
            self.bracket(history, from, summaries[..index].last(), &summaries[index])
        }))
    }

    /// When the window that the refused call fell into had its first call.
    pub fn first_call(self, history: &History, summary: &EpisodeSummary) -> Instant {
        self.before(history, summary.place, summary.last.serial)
    }

    /// When the call a quota before this one was sent.
    pub fn before(self, history: &History, place: Place, serial: u32) -> Instant {
        match self.kind {
            WindowKind::Counting => history.time_of(serial.wrapping_sub(self.calls as u32)),
            WindowKind::Sliding | WindowKind::Fixed => history.time(place.wrapping_sub(self.calls)),
        }
    }

    /// The periods that would have let in the calls since `earlier`, and then run out.
    fn bracket(
        self,
        history: &History,
        from: Place,
        earlier: Option<&EpisodeSummary>,
        summary: &EpisodeSummary,
    ) -> Option<Bracket> {
        let from = earlier.map_or(from, |it| it.place);
        let first = Some(self.first_call(history, summary)).filter(|&at| at > Instant::LONG_AGO)?;
        let mut too_short = summary.last.shut_until - first;
        let mut enough = summary.last.open_by - first;
        let mut most_in_a_period = self;
        match self.kind {
            WindowKind::Sliding => {}
            WindowKind::Counting => {
                let first = self.before(history, summary.place, summary.first.serial);
                if first > Instant::LONG_AGO {
                    too_short = too_short.max(summary.first.shut_until - first);
                }
            }
            WindowKind::Fixed => {
                enough = self.longest_fixed(history, from, earlier, summary)?;
                too_short = too_short.max(SHORTEST_FIXED);
                most_in_a_period.calls *= 2;
            }
        }
        for (place, call) in history.between(from, summary.place) {
            enough = enough.min(call.at - most_in_a_period.before(history, place, call.serial));
        }
        Some(Bracket { too_short, enough })
    }

    /// A fixed window opens with its whole quota, and each quota needs a window of its own.
    fn longest_fixed(
        self,
        history: &History,
        from: Place,
        earlier: Option<&EpisodeSummary>,
        summary: &EpisodeSummary,
    ) -> Option<Millis> {
        let others = summary.place.checked_sub(from + self.calls)? / self.calls;
        let longest =
            summary.last.open_by - history.time((summary.place - self.calls).wrapping_sub(1));
        let Some(began) = earlier.map(|it| it.last.shut_until) else { return Some(longest) };
        let last_began = history.time(from + others * self.calls);
        let longest = longest.min((summary.last.open_by - began) / (others + 1) as f64);
        Some(if others > 0 { longest.min((last_began - began) / others as f64) } else { longest })
    }
}
