use super::estimate::{Estimator, Opening};
use super::slots::Slots;
use super::steady::Steady;
use super::window::Window;
use super::*;

/// Calls that are answered the moment that they are sent.
#[derive(Default)]
struct Calls(History);

impl Calls {
    fn ticket(&self, at: Millis) -> Ticket {
        Ticket { sent_at: Instant(at), serial: self.0.next_serial(), ..Ticket::default() }
    }

    fn accept(&mut self, count: u32, from: Millis, gap: Millis) {
        (0..count).for_each(|n| self.0.push(&self.ticket(from + f64::from(n) * gap)));
    }

    fn refuse_in(&mut self, episode: &mut Episode, at: Millis, hint: Option<Millis>) {
        let ticket = self.ticket(at);
        self.0.push(&ticket);
        self.0.strike_out(ticket.serial);
        episode.add(&self.0, ticket.sent_at, ticket, hint);
    }

    fn refuse(&mut self, at: Millis, hint: Option<Millis>) -> Episode {
        let mut episode = Episode::default().next(self.ticket(at), 0.0, false);
        self.refuse_in(&mut episode, at, hint);
        episode
    }
}

#[test]
fn pauses_without_a_hint_double_from_60_ms() {
    let mut calls = Calls::default();
    calls.accept(50, 0.0, 0.0);
    let mut episode = calls.refuse(0.0, None);
    let pauses = [(); 3].map(|()| {
        let at = episode.paused_until.0;
        calls.refuse_in(&mut episode, at, None);
        episode.paused_until.0 - at
    });
    assert_eq!(pauses, [120.0, 240.0, 640.0], "the last ends with a window of a second");
}

#[test]
fn a_hint_in_whole_seconds_shows_a_provider_shut_for_one_second_less() {
    let shut_for = |hint| {
        let mut calls = Calls::default();
        calls.refuse(0.0, Some(hint)).shut_for(&calls.0)
    };
    assert_eq!([1000.0, 5000.0, 750.0].map(shut_for), [0.0, 4000.0, 749.0]);
}

#[test]
fn the_calls_between_two_episodes_give_the_rate_within_one_call() {
    let mut calls = Calls::default();
    calls.accept(20, 0.0, 0.0);
    let first = calls.refuse(0.0, None);
    let mut estimator = Estimator::new(&calls.0, &first, Opening::of(&calls.0, &first));
    calls.accept(100, 100.0, 100.0);
    let second = calls.refuse(10_050.0, None);
    let estimate = estimator.add(&calls.0, &second, false);
    assert!((9.9..=10.0).contains(&(estimate.rate * SECOND)), "{estimate:?}");
    assert_eq!(estimate.depth, 20.0);
}

#[test]
fn one_episode_cannot_cut_a_pace_below_60_percent_of_what_was_getting_through() {
    let mut calls = Calls::default();
    calls.accept(20, 0.0, 0.0);
    let opening = calls.refuse(0.0, None);
    let mut steady = Steady::guess(&calls.0, &opening, 100.0, Opening::of(&calls.0, &opening));
    calls.accept(100, 0.0, 100.0);
    let first = calls.refuse(10_000.0, None);
    steady.resume(&calls.0, &first);
    calls.accept(1, 11_000.0, 0.0);
    let second = calls.refuse(11_100.0, Some(900.0));
    steady.learn(&calls.0, &second);
    let achieved = calls.0.goodput(40, second.paused_until);
    assert!(1.0 / steady.gap >= 0.59 * achieved, "{steady:?}");
}

#[test]
fn a_window_holds_each_call_until_a_period_after_the_call_a_quota_before_it() {
    let mut calls = Calls::default();
    calls.accept(30, 0.0, 10.0);
    let episode = calls.refuse(300.0, Some(9700.5));
    let window = Window::fit(&calls.0, &episode, None).expect("a quota");
    calls.accept(5, 10_001.0, 0.0);
    assert_eq!((window.quota, window.opens_at(&calls.0, 0.0)), (30, Instant(10_050.5)));
}

#[test]
fn slots_that_are_never_refused_again_are_given_up_within_200_calls() {
    let mut calls = Calls::default();
    let mut episode = calls.refuse(0.0, None);
    episode.first.beside = 10;
    let mut slots = Slots::new(&episode, None);
    let sent = (1..200).find(|&n| !slots.on_start(&calls.0, Instant(f64::from(n) * 100.0)));
    assert!(sent.is_some(), "{slots:?}");
}

#[test]
fn two_refusals_within_12_calls_are_crowded_and_two_further_apart_are_not() {
    let is_crowded = |apart| {
        let mut noise = Noise::default();
        noise.on_refusal();
        (0..apart).for_each(|_| noise.on_start());
        noise.on_refusal();
        noise.is_crowded()
    };
    assert_eq!([1, 11, 13].map(is_crowded), [true, true, false]);
}

#[test]
fn refusals_are_noise_only_if_they_go_on_at_under_half_the_speed() {
    let verdict = |gaps: [Millis; 3], run| {
        let mut trial = Trial::default();
        gaps.iter().for_each(|&gap| trial.add(run, gap, false));
        trial.verdict(gaps[2], &Noise::default()).is_some()
    };
    assert!(verdict([100.0, 150.0, 220.0], 9));
    assert!(!verdict([100.0, 110.0, 120.0], 9), "the pace has hardly been cut");
    assert!(!verdict([100.0, 150.0, 220.0], 60), "the cuts have given relief");
}
