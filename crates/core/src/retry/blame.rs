//! Whose fault a call's failures are, and so when to give up on it.
//!
//! A failure among other calls' successes counts against its call, as far as a good call would
//! seldom fail so often. A failure while nothing is being served costs only time, and the more
//! different calls have met that *silence*, the longer it is waited out.

use super::Setback;
use crate::attempt::Ticket;
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// No call is given up on after fewer tries, unless many others have failed in its place.
const FEWEST_TRIES: u32 = 3;
/// A call is at fault once a good one would have failed as often with less than this chance.
const DOUBT: f64 = 1e-6;
/// The weight of the belief that good calls sometimes fail, beside the calls that were seen.
const PRIOR_FAILURES: f64 = 0.2;
/// Finding a limit draws refusals, so a good call is never thought safer from one than this. A
/// refusal that names a wait is likelier still to be a limit's.
const LEAST_REFUSED: f64 = 0.05;
const LEAST_TOLD_TO_WAIT: f64 = 0.25;
/// How likely earlier retries can make it seem that a good call fails. A limit on tokens refuses a
/// large call far more often than the rest, so for refusals it is higher.
const MOST_FAILED: f64 = 0.25;
const MOST_REFUSED: f64 = 0.75;
/// How long one call alone waits out a failure that may be about the request, such as a plain 500,
/// and any other. Few limits have a window of more than a minute.
const SHORT_PATIENCE: Millis = 11.0 * SECOND;
const LONG_PATIENCE: Millis = 65.0 * SECOND;
/// A call that is suspected has this share of that patience.
const SUSPECTS_PATIENCE: f64 = 0.2;
/// Calls that are sent within this long of each other may arrive in any order.
const OVERTAKING: Millis = 60.0;
/// Each further call that meets a silence adds this share to the patience.
const PATIENCE_PER_CALL: f64 = 1.0 / 3.0;
/// A provider that names a wait is given this many of them, beyond the patience.
const HINTS: f64 = 4.0;
/// So many different calls that fail in a row are the provider's trouble, and not their own.
pub const MANY_CALLS: u32 = 6;
/// With so many, it is waited out for the whole of `max_wait`.
const CERTAIN_CALLS: u32 = 24;
/// The evidence is still growing until no further call has failed for this long.
const NEXT_WITNESS: Millis = 30.0 * SECOND;
/// A silence in which nothing has failed for this long is over.
const MEMORY: Millis = 2.0 * MINUTE;
/// The share of a silence's age that passes between two requests for another call to try.
const WITNESS_GAP: f64 = 0.125;

/// How the calls of one scope and lane are faring.
#[derive(Debug)]
pub struct Faring {
    served: Served,
    /// When the latest call to be served was sent, and the latest to fail.
    served_at: Instant,
    failed_at: Instant,
    /// When the silence began, and how many different calls have failed in it.
    silent_since: Instant,
    witnesses: u32,
    /// When the latest of them was sent, and when to ask for another.
    witnessed_at: Instant,
    witness_due: Instant,
    /// The calls found at fault since a retry was last served.
    bad_calls: u32,
    /// Since then, a call that was suspected has failed again.
    is_in_vain: bool,
}

/// Calls served at their first try, and at a later one. The counts wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Served {
    at_once: u32,
    on_retry: u32,
}

/// What is held against one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Blame {
    /// Its failures, less those that came with no other call served since the one before.
    strikes: u32,
    /// The scope's counts at its first failure.
    served_before: Served,
    /// When the first and the latest of its failed attempts were sent.
    first_at: Instant,
    latest_at: Instant,
    /// How long it would wait out its failures alone.
    patience: Millis,
    hint: Millis,
    /// The status of that failure, and when one first differed from the one before.
    status: Option<u16>,
    varied_at: Option<Instant>,
    is_refused: bool,
    is_at_fault: bool,
}

impl Default for Faring {
    fn default() -> Self {
        Self {
            served: Served::default(),
            served_at: Instant::LONG_AGO,
            failed_at: Instant::LONG_AGO,
            silent_since: Instant::LONG_AGO,
            witnesses: 0,
            witnessed_at: Instant::LONG_AGO,
            witness_due: Instant::LONG_AGO,
            bad_calls: 0,
            is_in_vain: false,
        }
    }
}

impl Faring {
    #[inline]
    pub fn on_served(&mut self, sent_at: Instant, was_retry: bool) {
        let count = if was_retry { &mut self.served.on_retry } else { &mut self.served.at_once };
        *count = count.wrapping_add(1);
        self.served_at = self.served_at.max(sent_at);
        if was_retry {
            (self.bad_calls, self.is_in_vain) = (0, false);
        }
        if sent_at >= self.silent_since {
            self.witnesses = 0;
        }
    }

    /// Records a failed attempt, here and in its call's `blame`.
    pub fn on_failure(
        &mut self,
        now: Instant,
        blame: &mut Blame,
        sent: &Ticket,
        setback: &Setback,
    ) {
        let sent_at = sent.sent_at;
        self.is_in_vain |= self.suspects(blame);
        if blame.strikes > 0 && blame.status != setback.status {
            blame.varied_at.get_or_insert(sent_at);
        }
        (blame.status, blame.is_refused) = (setback.status, setback.is_refusal());
        let is_excused = sent.is_test && setback.is_refusal();
        let is_first = blame.strikes == 0;
        if is_first {
            // The calls that were already in flight may date from before the trouble.
            let at_once = self.served.at_once.wrapping_add(sent.beside);
            (blame.served_before, blame.first_at) = (Served { at_once, ..self.served }, sent_at);
        }
        let is_singled_out = is_first || self.has_served_since(blame);
        if sent_at >= self.served_at {
            // A retry comes so late if it was told to wait, if calls hang, or if the machine has slept.
            let is_prompt = now < sent_at + MEMORY / 2.0;
            let is_new = sent_at > self.failed_at + MEMORY + blame.hint && (is_first || is_prompt);
            if self.witnesses == 0 || is_new {
                (self.silent_since, self.witnesses) = (sent_at, 0);
            }
            let is_new_here = is_singled_out || blame.latest_at < self.silent_since;
            let is_witness = is_first || (is_new_here && !self.suspects(blame));
            if is_witness || self.witnesses == 0 {
                (self.witnesses, self.witnessed_at) = (self.witnesses + 1, sent_at);
            }
        }
        self.failed_at = self.failed_at.max(sent_at);
        blame.strikes += u32::from(is_singled_out && !is_excused);
        blame.latest_at = sent_at;
        let patience = if setback.may_be_own { SHORT_PATIENCE } else { LONG_PATIENCE };
        blame.patience = blame.patience.max(patience);
        blame.hint = setback.hint.unwrap_or(0.0);
        blame.is_at_fault = is_singled_out && !is_excused && self.is_surprising(blame, setback);
        self.bad_calls += u32::from(blame.is_at_fault);
    }

    /// Whether a call has been served that was sent no sooner than this one's latest failure.
    #[inline]
    pub fn has_served_since(&self, blame: &Blame) -> bool {
        self.served_at >= blame.latest_at
    }

    /// Whether a failure of this call would say little of the provider, as it or others may be bad.
    #[inline]
    pub fn doubts(&self, blame: &Blame) -> bool {
        let is_likely = self.suspects(blame)
            || blame.strikes >= FEWEST_TRIES
            || (self.is_in_vain && self.witnesses < CERTAIN_CALLS);
        is_likely && self.silence() < SHORT_PATIENCE
    }

    /// Whether later calls have been served while this one failed, and none of them needed a retry.
    #[inline]
    pub fn suspects(&self, blame: &Blame) -> bool {
        blame.strikes > 0
            && self.served_at > blame.first_at + OVERTAKING
            && self.served.on_retry == blame.served_before.on_retry
    }

    /// How long it is since a call failed with none served after it.
    pub fn silence(&self) -> Millis {
        if self.witnesses == 0 { 0.0 } else { self.failed_at - self.silent_since }
    }

    pub fn is_widespread(&self) -> bool {
        self.witnesses >= MANY_CALLS
    }

    /// Whether a call that has had so many `tries` should have no more.
    pub fn gives_up_on(&self, blame: &Blame, tries: u32, max_wait: Millis) -> bool {
        let is_barely_tried = tries < FEWEST_TRIES && !self.is_widespread();
        if blame.is_at_fault || self.witnesses == 0 || is_barely_tried {
            return blame.is_at_fault;
        }
        // A bad call fails the same way each time. Where retries have been served, good ones fail too.
        // And until a bad call has been found, a refusal is likelier to be a tight limit's.
        let may_be_limit = blame.is_refused && self.bad_calls == 0;
        let is_typical = blame.varied_at.is_none() && self.served.on_retry == 0 && !may_be_limit;
        let is_alone = is_typical && self.suspects(blame) && self.witnesses < FEWEST_TRIES;
        let patience = blame.patience * if is_alone { SUSPECTS_PATIENCE } else { self.leniency() };
        let shared = match self.witnesses {
            _ if tries >= FEWEST_TRIES && self.is_like_bad_calls(blame, FEWEST_TRIES - 1) => {
                return true;
            }
            CERTAIN_CALLS.. => f64::INFINITY,
            calls => patience * (1.0 + PATIENCE_PER_CALL * f64::from(calls - 1)),
        };
        let own_since = blame.first_at.max(self.silent_since);
        let mut until = (self.silent_since + shared).max(own_since + patience);
        if self.is_widespread() && self.witnessed_at > blame.first_at {
            until = until.max(self.witnessed_at + NEXT_WITNESS);
        }
        // Trouble of a new kind has not been waited out yet.
        until = blame.varied_at.map_or(until, |at| until.max(at + SHORT_PATIENCE));
        // Trouble that is widespread stops the whole scope at `max_wait`, which says more.
        let longest = max_wait + if self.is_widespread() { SHORT_PATIENCE } else { 0.0 };
        self.failed_at >= (until + HINTS * blame.hint).min(own_since + longest)
    }

    /// Multiplies a call's patience. Where good calls often fail, a run of failures says less.
    fn leniency(&self) -> f64 {
        let at_once = f64::from(self.served.at_once) + f64::from(MANY_CALLS);
        let tries = 1.0 + f64::from(self.served.on_retry) / at_once;
        tries * tries * tries
    }

    /// Whether another call should now be found to try, as these may all be bad. It is told once.
    pub fn wants_witness(&mut self, now: Instant, blame: &Blame) -> bool {
        let age = now - self.silent_since;
        let is_lasting = age >= WITNESS_GAP * blame.patience / 2.0 || self.is_widespread();
        let wants = self.witnesses > 0
            && !blame.was_told_to_wait()
            && is_lasting
            && now >= self.witness_due;
        if wants {
            self.witness_due = now + WITNESS_GAP * age.max(SECOND);
        }
        wants
    }

    /// The share of successes that needed a retry is how often a good call fails. Bad calls never
    /// add to it, however many there are. The fewer successes, the less sure that share is.
    fn is_surprising(&self, blame: &Blame, setback: &Setback) -> bool {
        let at_once = self.served.at_once.wrapping_sub(blame.served_before.at_once);
        let at_once = f64::from(at_once.cast_signed().max(0));
        let on_retry = f64::from(self.served.on_retry.wrapping_sub(blame.served_before.on_retry));
        let (least, most) = match setback.is_refusal() {
            true if blame.was_told_to_wait() => (LEAST_TOLD_TO_WAIT, MOST_REFUSED),
            true => (LEAST_REFUSED, MOST_REFUSED),
            false => (0.0, MOST_FAILED),
        };
        // A call may fail several times before any other's retry has had time to be served.
        let (ever, retried) = (f64::from(self.served.at_once), f64::from(self.served.on_retry));
        let least = (2.0 * retried / (retried + ever + 1.0)).clamp(least, most);
        let chance_of = |earlier: u32| {
            let failures = on_retry + PRIOR_FAILURES + f64::from(earlier);
            (failures / (failures + at_once)).max(least)
        };
        self.is_like_bad_calls(blame, FEWEST_TRIES)
            || (blame.strikes >= FEWEST_TRIES
                && (0..blame.strikes).map(chance_of).product::<f64>() < DOUBT)
    }

    /// Where every retry has lately been in vain, a call with so many `strikes` is one more bad one.
    fn is_like_bad_calls(&self, blame: &Blame, strikes: u32) -> bool {
        // A good call can be refused several times in a row where any retry has been served.
        let may_be_limit =
            blame.was_told_to_wait() || (blame.is_refused && self.served.on_retry > 0);
        self.bad_calls >= FEWEST_TRIES && blame.strikes >= strikes && !may_be_limit
    }
}

impl Blame {
    pub fn was_told_to_wait(&self) -> bool {
        self.hint > 0.0
    }

    pub fn is_at_fault(&self) -> bool {
        self.is_at_fault
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify::Kind;

    /// The tries that a call gets, one a second, if between them so many others are served.
    fn tries(setback: Setback, at_once: u32, on_retry: u32, other_failures: u32) -> u32 {
        let (mut faring, mut blame) = (Faring::default(), Blame::default());
        for _ in 0..other_failures {
            faring.on_failure(Instant(0.0), &mut Blame::default(), &Ticket::default(), &setback);
        }
        let is_last = |&tries: &u32| {
            let now = Instant(f64::from(tries - 1) * SECOND);
            faring.on_failure(
                now,
                &mut blame,
                &Ticket { sent_at: now, ..Ticket::default() },
                &setback,
            );
            let is_last = faring.gives_up_on(&blame, tries, 5.0 * MINUTE);
            (0..at_once + on_retry).for_each(|n| faring.on_served(now + 1.0, n < on_retry));
            is_last
        };
        (1..1000).find(is_last).unwrap_or(u32::MAX)
    }

    fn failure(may_be_own: bool) -> Setback {
        Setback { kind: Kind::Transient, may_be_own, ..Setback::default() }
    }

    #[test]
    fn a_call_that_fails_among_successes_gets_three_to_five_tries() {
        assert_eq!([500, 20, 6].map(|served| tries(failure(false), served, 0, 0)), [3, 4, 5]);
        let refusal = Setback { kind: Kind::Throttled, ..Setback::default() };
        assert_eq!(tries(refusal, 500, 0, 0), 5);
    }

    #[test]
    fn where_half_of_all_sends_fail_a_call_gets_twenty_tries() {
        assert!((20..23).contains(&tries(failure(true), 50, 50, 0)));
    }

    #[test]
    fn a_silence_is_waited_out_for_longer_the_more_calls_have_met_it() {
        let seconds = |may_be_own, others| tries(failure(may_be_own), 0, 0, others) - 1;
        assert_eq!([0, 3, 30].map(|others| seconds(true, others)), [11, 22, 311]);
        assert_eq!([0, 3, 30].map(|others| seconds(false, others)), [65, 130, 311]);
    }

    /// The second at which a call that fails each second, with no other beside it, is given up on.
    fn last_second(mut faring: Faring, setback_at: impl Fn(u32) -> Setback) -> Option<u32> {
        let mut blame = Blame::default();
        (0..400).find(|&second| {
            let sent = Ticket { sent_at: Instant(f64::from(second) * SECOND), ..Ticket::default() };
            faring.on_failure(sent.sent_at, &mut blame, &sent, &setback_at(second));
            faring.gives_up_on(&blame, second + 1, 5.0 * MINUTE)
        })
    }

    #[test]
    fn a_call_that_has_waited_out_one_trouble_has_time_for_the_next() {
        let gateway = Setback { status: Some(502), ..failure(false) };
        let plain = Setback { status: Some(500), ..failure(true) };
        let gives_up_at = |change| {
            last_second(Faring::default(), |second| if second < change { gateway } else { plain })
        };
        assert_eq!([0, 15, 60].map(gives_up_at), [11, 65, 71].map(Some));
    }

    #[test]
    fn a_last_call_is_waited_for_longer_where_many_good_calls_needed_a_retry() {
        let seconds = |on_retry| {
            let served = Served { at_once: 994, on_retry };
            last_second(Faring { served, ..Faring::default() }, |_| failure(true))
        };
        assert_eq!([0, 20, 1000, 9000].map(seconds), [11, 12, 88, 300].map(Some));
    }
}
