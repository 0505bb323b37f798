//! What a call has tried so far, and whether it may try again.

use super::{Blame, Faring, Setback};
use crate::attempt::Ticket;
use crate::classify::Kind;
use crate::time::{Instant, Millis, SECOND};

const FIRST_BACKOFF: Millis = 500.0;
/// What each try adds where failures are everyone's, and the diagnosis sets the pace.
const QUICK_BACKOFF: Millis = 170.0;
const LONGEST_BACKOFF: Millis = 30.0 * SECOND;
/// After so many, a call comes back just when it is told to, before smaller ones take its room.
const STARVED_TRIES: u32 = 8;
/// However blameless a call is.
const MOST_SENDS: u32 = 30;
/// A worker that rejects an answer it has paid for, as for its schema, gains nothing by waiting,
/// however many others do the same.
const MOST_REJECTIONS: u32 = 5;
/// Failing to connect is not a send. But under `max_attempts`, a call that few others fail with
/// gives up after this many such tries, or as many as it has attempts.
const CONNECTIONS: u32 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Attempts {
    sends: u32,
    /// Tries that never connected, and those of them that were not part of widespread trouble.
    unsent: u32,
    unsent_alone: u32,
    /// Attempts that had a request served, and then failed with no sign of any provider's trouble.
    rejections: u32,
    /// The user's `max_attempts`. Without one, blame decides.
    most: Option<u32>,
    pub blame: Blame,
    /// Of the last attempt that failed.
    pub kind: Kind,
    pub status: Option<u16>,
    pub was_unsent: bool,
}

impl Attempts {
    #[inline]
    pub fn at_most(most: Option<u32>) -> Self {
        Self { most, ..Self::default() }
    }

    pub fn sends(&self) -> u32 {
        self.sends
    }

    #[inline]
    pub fn tries(&self) -> u32 {
        self.sends + self.unsent
    }

    #[inline]
    pub fn on_start(&mut self) {
        self.sends += 1;
    }

    pub fn on_failure(
        &mut self,
        now: Instant,
        faring: &mut Faring,
        sent: &Ticket,
        setback: &Setback,
    ) {
        if setback.is_trouble() {
            faring.on_failure(now, &mut self.blame, sent, setback);
        }
        (self.kind, self.status) = (setback.kind, setback.status);
        self.was_unsent = setback.is_unsent;
        let is_own = setback.may_be_own && setback.status.is_none() && !setback.is_refusal();
        self.rejections += u32::from(setback.was_served && is_own);
        if setback.is_unsent {
            (self.sends, self.unsent) = (self.sends - 1, self.unsent + 1);
            self.unsent_alone += u32::from(!faring.is_widespread());
        }
    }

    /// It can turn false while the call waits, as others fail in its place.
    pub fn are_left(&self, faring: &Faring, max_wait: Millis) -> bool {
        match self.most {
            Some(most) => self.sends < most && self.unsent_alone < most.max(CONNECTIONS),
            None => {
                self.sends < MOST_SENDS
                    && self.rejections < MOST_REJECTIONS
                    && !faring.gives_up_on(&self.blame, self.tries(), max_wait)
            }
        }
    }

    /// Doubles with each try. A call that may have many comes back soon while others are being
    /// served, and at most a second a try later when they are not. Half of it
    /// is jitter, so that failures do not return together.
    pub fn backoff(&self, faring: &Faring, jitter: f64) -> Millis {
        let tries = self.tries();
        let doubled = FIRST_BACKOFF * f64::from(1u32 << tries.saturating_sub(1).min(16));
        let longest = self.most.map_or_else(
            || {
                let among_others = if faring.suspects(&self.blame) {
                    SECOND
                } else if tries >= STARVED_TRIES && self.blame.was_told_to_wait() {
                    0.0
                } else {
                    QUICK_BACKOFF * f64::from(tries)
                };
                (among_others + faring.silence()).min(SECOND * f64::from(tries))
            },
            |_| LONGEST_BACKOFF,
        );
        (doubled.min(longest).min(LONGEST_BACKOFF) * (1.0 + jitter) / 2.0).ceil()
    }
}
