use super::*;
use crate::gate::Down;
use crate::gate::testing::*;
use crate::protocol::FailureCode;
use crate::time::{MINUTE, SECOND};

const FRESH: Candidate = Candidate {
    input: 0.0,
    size: 0.0,
    tokens: 0.0,
    is_retry: false,
    slots_in_use: 0,
    is_for_verdict: false,
};
const RETRY: Candidate = Candidate { is_retry: true, ..FRESH };

/// The gate, with the clock and the counts that its scope would keep.
#[derive(Default)]
struct Scope {
    gate: Outage,
    now: Millis,
    serial: u32,
    in_flight: u32,
}

impl Scope {
    /// Has had a call served, and then `failures` first attempts fail.
    fn after(failures: u32, signal: Signal) -> Self {
        let mut scope = Self::default();
        scope.call(&FRESH, Signal::Served);
        (0..failures).for_each(|_| _ = scope.call(&FRESH, signal));
        scope
    }

    fn down() -> Self {
        Self::after(6, Signal::Failed)
    }

    fn view(&self) -> View {
        at(self.now, self.in_flight)
    }

    fn send(&mut self, &Candidate { is_retry, .. }: &Candidate) -> Ticket {
        let (sent_at, serial) = (Instant(self.now), self.serial);
        let sent = Ticket { sent_at, serial, is_retry, ..Ticket::default() };
        self.gate.on_start(&self.view(), &sent);
        (self.serial, self.in_flight) = (serial.wrapping_add(1), self.in_flight + 1);
        sent
    }

    fn answer(&mut self, sent: Ticket, signal: Signal) -> Option<Reaction> {
        let view = self.view();
        self.in_flight -= 1;
        self.gate.on_answer(&view, &seen(signal, sent, &view))
    }

    fn call(&mut self, next: &Candidate, signal: Signal) -> Option<Reaction> {
        let sent = self.send(next);
        self.answer(sent, signal)
    }

    fn wait_for(&mut self, next: &Candidate) -> Millis {
        match self.gate.admit(&self.view(), next) {
            Admission::Start => 0.0,
            Admission::Wait(wait) => wait.until.0 - self.now,
            Admission::Stop(failure) => panic!("stopped with {failure:?}"),
        }
    }

    /// Makes a call as soon as the gate allows.
    fn test(&mut self, next: &Candidate, signal: Signal) -> Option<Reaction> {
        self.now += self.wait_for(next);
        self.call(next, signal)
    }

    fn failed_test(&mut self) -> Down {
        match self.test(&FRESH, Signal::Failed) {
            Some(Reaction::Down(down)) => down,
            other => panic!("the test led to {other:?}"),
        }
    }

    fn test_until_stopped(&mut self, signal: Signal) -> Option<FailureCode> {
        (0..1000).find_map(|_| match self.test(&FRESH, signal) {
            Some(Reaction::Stop(failure)) => Some(failure.code),
            _ => None,
        })
    }

    /// Whether a retry and a fresh call would each have to wait.
    fn holds(&mut self) -> [bool; 2] {
        [RETRY, FRESH].map(|next| self.wait_for(&next) > 0.0)
    }
}

#[test]
fn three_failures_hold_retries_and_six_hold_every_call() {
    let held = |failures| Scope::after(failures, Signal::Failed).holds().map(u8::from);
    assert_eq!([1, 2, 3, 5, 6].map(held), [[0, 0], [0, 0], [1, 0], [1, 0], [1, 1]]);
}

#[test]
fn six_of_any_trouble_hold_the_scope_and_six_of_anything_else_do_not() {
    use Signal::*;
    let is_held = |signal| Scope::after(6, signal).holds()[1];
    assert_eq!([Failed, Overloaded, Unreachable, TimedOut, Unauthorized].map(is_held), [true; 5]);
    assert_eq!([Served, Refused, Exhausted, None].map(is_held), [false; 4]);
}

#[test]
fn before_any_success_five_failures_do_not_hold_a_retry() {
    let mut scope = Scope::default();
    (0..5).for_each(|_| _ = scope.call(&FRESH, Signal::Failed));
    assert_eq!(scope.wait_for(&RETRY), 0.0);
}

#[test]
fn twenty_failed_retries_of_one_call_are_no_outage() {
    let mut scope = Scope::after(1, Signal::Failed);
    assert!((0..20).all(|_| scope.call(&RETRY, Signal::Failed).is_none()));
}

#[test]
fn a_thousand_calls_of_which_every_other_fails_hold_nothing() {
    let mut scope = Scope::default();
    for signal in [Signal::Served, Signal::Failed].repeat(500) {
        scope.call(&FRESH, signal);
        assert_eq!(scope.holds(), [false; 2]);
    }
}

#[test]
fn a_streak_is_found_across_the_wrap_of_serials() {
    let mut scope = Scope { serial: u32::MAX - 3, ..Scope::default() };
    (0..6).for_each(|_| _ = scope.call(&FRESH, Signal::Failed));
    assert_eq!(scope.holds(), [true; 2]);
}

#[test]
fn gaps_grow_by_a_fifth_from_100_ms_to_8_s() {
    let mut scope = Scope::down();
    let gaps = [(); 40].map(|()| {
        let before = scope.now;
        scope.failed_test();
        (scope.now - before).round()
    });
    assert_eq!(gaps[..3], [100.0, 120.0, 144.0]);
    assert!(gaps.is_sorted() && gaps[30..] == [8000.0; 10], "{gaps:?}");
}

#[test]
fn testers_come_from_far_ahead_and_from_the_retries_before_an_outage_is_confirmed() {
    let mut scope = Scope::down();
    let downs = [(); 3].map(|()| scope.failed_test());
    assert_eq!(downs.map(|it| it.is_confirmed), [false, false, true]);
}

#[test]
fn a_second_test_waits_until_the_first_has_taken_three_times_as_long_as_a_failure() {
    let mut scope = Scope::after(5, Signal::Failed);
    let sixth = scope.send(&FRESH);
    scope.now += SECOND;
    scope.answer(sixth, Signal::Failed);
    scope.now += scope.wait_for(&FRESH);
    scope.send(&FRESH);
    assert_eq!(scope.wait_for(&FRESH).round(), 3.0 * SECOND + GRACE);
}

#[test]
fn a_success_that_was_sent_before_the_failures_does_not_end_the_hold() {
    let mut scope = Scope::after(0, Signal::Failed);
    let earlier = scope.send(&FRESH);
    (0..6).for_each(|_| _ = scope.call(&FRESH, Signal::Failed));
    scope.answer(earlier, Signal::Served);
    assert_eq!(scope.holds(), [true; 2]);
    scope.test(&FRESH, Signal::Served);
    assert_eq!(scope.holds(), [false; 2]);
}

#[test]
fn after_a_false_alarm_at_3_failures_5_do_not_hold_a_retry() {
    let mut scope = Scope::after(3, Signal::Failed);
    scope.call(&FRESH, Signal::Served);
    (0..5).for_each(|_| _ = scope.call(&FRESH, Signal::Failed));
    assert_eq!(scope.wait_for(&RETRY), 0.0);
}

#[test]
fn after_an_outage_the_calls_in_flight_double_every_150_ms() {
    let mut scope = Scope::down();
    (0..5).for_each(|_| _ = scope.failed_test());
    scope.test(&FRESH, Signal::Served);
    let recovered = scope.now;
    let starts = [(); 16].map(|()| {
        scope.now += scope.wait_for(&FRESH);
        scope.send(&FRESH);
        (scope.now - recovered).round()
    });
    assert_eq!([1, 3, 7, 15].map(|n| starts[n]), [0.0, 150.0, 300.0, 450.0]);
    assert!(scope.gate.is_transparent(Instant(recovered + 3.0 * SECOND)));
}

#[test]
fn it_gives_up_when_a_test_fails_at_max_wait_and_no_sooner() {
    let mut scope = Scope::down();
    assert_eq!(scope.test_until_stopped(Signal::Failed), Some(FailureCode::Unavailable));
    assert_eq!(scope.now.round(), MAX_WAIT);
}

#[test]
fn a_test_that_is_still_unanswered_at_max_wait_does_not_put_off_the_stop() {
    let mut scope = Scope::down();
    scope.now += scope.wait_for(&FRESH);
    scope.send(&FRESH);
    let admission = scope.gate.admit(&at(MAX_WAIT, 1), &FRESH);
    assert_eq!(admission, Admission::Stop(FailureCode::Unavailable.into()));
}

#[test]
fn nothing_but_401s_for_2_s_is_a_bad_key() {
    let mut scope = Scope::after(6, Signal::Unauthorized);
    assert_eq!(scope.test_until_stopped(Signal::Unauthorized), Some(FailureCode::Unauthorized));
    assert_eq!(scope.now, 2.0 * SECOND);
}

#[test]
fn a_401_between_server_errors_is_part_of_the_outage() {
    let mut scope = Scope::down();
    for signal in [Signal::Unauthorized, Signal::Failed].repeat(15) {
        assert!(matches!(scope.test(&FRESH, signal), Some(Reaction::Down(_))));
    }
}

#[test]
fn an_outage_that_no_call_has_waited_on_for_2_minutes_is_forgotten() {
    let mut scope = Scope::down();
    assert!(!scope.gate.is_transparent(Instant(2.0 * MINUTE)));
    scope.now = 2.0 * MAX_WAIT;
    assert_eq!(scope.call(&FRESH, Signal::Failed), None);
    assert_eq!(scope.holds(), [false; 2]);
}
