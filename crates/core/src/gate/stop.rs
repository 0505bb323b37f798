//! Trouble that waiting will not mend. The scope's calls fail until the stop's `retry_at`.

use super::{Admission, Candidate, Gate, Observation, Reaction, View};
use crate::classify::Signal;
use crate::protocol::{Failure, FailureCode};
use crate::time::{Instant, MINUTE, Millis, SECOND};

/// How long a stop with no known end lasts before one call checks it. Doubles up to the longest.
const FIRST_STOP: Millis = 5.0 * SECOND;
const LONGEST_STOP: Millis = MINUTE;

#[derive(Debug, Default)]
pub struct Stop {
    failure: Option<Failure>,
    /// The length of the last stop that one call has to check. Zero once a call has got through.
    length: Millis,
}

impl Stop {
    #[inline]
    pub fn in_force(&self, now: Instant) -> Option<Failure> {
        self.failure.filter(|failure| Some(now) < failure.retry_at)
    }

    /// Gives a stop with no known end a time at which one call will check on it. Answers of one
    /// wave share one.
    pub fn timed(&mut self, now: Instant, failure: Failure) -> Failure {
        if failure.retry_at.is_some() {
            return failure;
        }
        self.in_force(now).filter(|it| it.code == failure.code).unwrap_or_else(|| {
            self.length = (self.length * 2.0).clamp(FIRST_STOP, LONGEST_STOP);
            failure.code.until(now + self.length)
        })
    }

    pub fn is_lifted(&self) -> bool {
        self.failure.is_none()
    }

    /// A stop is never shortened.
    pub fn extend(&mut self, failure: Failure) {
        if self.failure.and_then(|it| it.retry_at) < failure.retry_at {
            self.failure = Some(failure);
        }
    }
}

impl Gate for Stop {
    #[inline]
    fn admit(&mut self, view: &View, _: &Candidate) -> Admission {
        match self.in_force(view.now) {
            Some(failure) => Admission::Stop(failure),
            None if self.length > 0.0 && view.in_flight > 0 => {
                let code = self.failure.map_or(FailureCode::Quota, |it| it.code);
                Admission::after_a_call(code.obstacle(), Instant::NEVER)
            }
            None => Admission::Start,
        }
    }

    #[inline]
    fn is_transparent(&self, _: Instant) -> bool {
        self.is_lifted()
    }

    #[inline]
    fn on_answer(&mut self, view: &View, seen: &Observation) -> Option<Reaction> {
        match seen.signal {
            Signal::Exhausted => {
                let Some(reset) = seen.wait.filter(|&wait| wait > 0.0) else {
                    return Some(Reaction::Stop(FailureCode::Quota.into()));
                };
                // A stated reset is checked by one call too.
                self.length = self.length.max(FIRST_STOP);
                return Some(Reaction::Stop(FailureCode::Quota.until(view.now + reset)));
            }
            // While the stop lasts, only calls sent before it can answer.
            Signal::Served if self.failure.is_some() && self.in_force(view.now).is_none() => {
                *self = Self::default();
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attempt::Ticket;
    use crate::gate::testing::*;

    /// The end of the stop that the answer leads to.
    fn answer(stop: &mut Stop, now: Millis, signal: Signal) -> Option<Millis> {
        let view = at(now, 1);
        let Reaction::Stop(failure) =
            stop.on_answer(&view, &seen(signal, Ticket::default(), &view))?
        else {
            return None;
        };
        let failure = stop.timed(view.now, failure);
        stop.extend(failure);
        failure.retry_at.map(|at| at.0)
    }

    #[test]
    fn a_wave_of_quota_answers_is_one_stop_and_a_failed_check_doubles_it() {
        let mut stop = Stop::default();
        let ends = [0.0, 900.0, 5000.0].map(|now| answer(&mut stop, now, Signal::Exhausted));
        assert_eq!(ends, [5000.0, 5000.0, 15_000.0].map(Some));
    }

    #[test]
    fn one_call_checks_and_only_its_success_lifts_the_stop() {
        let mut stop = Stop::default();
        answer(&mut stop, 0.0, Signal::Exhausted);
        answer(&mut stop, 100.0, Signal::Served);
        assert_eq!(opens_at(&mut stop, at(5000.0, 0)), 5000.0);
        assert_eq!(opens_at(&mut stop, at(5000.0, 1)), f64::INFINITY);
        answer(&mut stop, 5100.0, Signal::Served);
        assert!(stop.is_transparent(Instant(5100.0)));
    }
}
