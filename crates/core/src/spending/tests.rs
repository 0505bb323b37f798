use super::*;
use crate::content::{Estimate, Prompt, Usage};
use crate::time::MINUTE;

const BUDGET: u32 = 1;
const START: Instant = Instant(0.0);

/// About 100 tokens in, and at most 500 out, at a price of one for each.
fn prompt(prompt: Prompt) -> (Quote, Cost) {
    let estimate = Estimate {
        input: 100.0,
        presumed_input: 125.0,
        most_input: 400.0,
        max_output: Some(500.0),
        prompt,
        sort: prompt as u32,
        ..Estimate::default()
    };
    let quote = Quote { is_priced: true, input: 400.0, output: 500.0, ..Quote::default() };
    (quote, Cost::Request { estimate })
}

fn task(cost: f64) -> (Quote, Cost) {
    (
        Quote { is_priced: cost > 0.0, output: cost, ..Quote::default() },
        Cost::Stated { tokens: cost },
    )
}

fn with_limit(limit: f64) -> Spending {
    let mut spending = Spending::default();
    spending.on_budget(BudgetTerms {
        number: BUDGET,
        limit,
        is_own: true,
        ..BudgetTerms::default()
    });
    spending
}

impl Spending {
    /// Submits the call `id`, and starts it if it may.
    fn submit(&mut self, id: u32, (quote, cost): (Quote, Cost), parent: Option<u32>) -> Room {
        let is_request = matches!(cost, Cost::Request { .. });
        let quote = Quote { budget: BUDGET, serial: id, parent, ..quote };
        self.on_quote(CallId(id), quote, Quoted { cost, is_request, scope: 0, series: 0 });
        self.try_start(id)
    }

    fn try_start(&mut self, id: u32) -> Room {
        let room = self.ask(CallId(id), 0.0, START);
        if room == Room::Now {
            self.open(CallId(id), START);
        }
        room
    }

    fn state(&mut self, id: u32, input_tokens: f64, output_tokens: f64) {
        let usage = Some(Usage { input_tokens, output_tokens, ..Usage::default() });
        let price = input_tokens + output_tokens;
        let charge = Charge {
            budget: BUDGET,
            price,
            guess: price,
            usage,
            is_known: true,
            ..Charge::default()
        };
        self.charge(Some(CallId(id)), charge);
    }

    fn succeed(&mut self, id: u32, input_tokens: f64, output_tokens: f64) {
        self.state(id, input_tokens, output_tokens);
        self.close(CallId(id), Close::Succeeded);
    }
}

#[test]
fn a_call_waits_for_reservations_and_fails_only_when_it_does_not_fit_alone() {
    let mut spending = with_limit(1000.0);
    let rooms = [0, 1, 2].map(|id| spending.submit(id, prompt(Prompt::Whole), None));
    assert_eq!(rooms, [Room::Now, Room::Later, Room::Later]);
    assert_eq!(spending.ready(START), []);
    spending.succeed(0, 100.0, 290.0);
    assert_eq!(spending.ready(START), [CallId(1)]);
    assert_eq!(spending.try_start(1), Room::Now);
    spending.succeed(1, 10.0, 0.0);
    assert_eq!(spending.ready(START), [CallId(2)]);
    assert_eq!(spending.try_start(2), Room::Never);
}

#[test]
fn calls_with_no_bound_widen_by_one_for_each_cost_seen_and_not_for_a_refusal() {
    let mut spending = with_limit(1e9);
    let mut submit = |id| spending.submit(id, prompt(Prompt::Partial), None);
    assert_eq!([0, 1, 2, 3].map(&mut submit), [Room::Now, Room::Later, Room::Later, Room::Later]);
    spending.close(CallId(0), Close::Refused);
    assert_eq!([1, 2].map(|id| spending.try_start(id)), [Room::Now, Room::Later]);
    spending.succeed(1, 9000.0, 10.0);
    assert_eq!([0, 2, 3].map(|id| spending.try_start(id)), [Room::Now, Room::Now, Room::Later]);
    assert_eq!(spending.submit(4, prompt(Prompt::Whole), None), Room::Now);
}

#[test]
fn a_dear_call_raises_the_reservations_of_those_that_are_running() {
    let mut spending = with_limit(20_000.0);
    assert!((0..8).all(|id| spending.submit(id, prompt(Prompt::Whole), None) == Room::Now));
    spending.succeed(0, 3000.0, 10.0);
    assert_eq!(spending.submit(8, prompt(Prompt::Whole), None), Room::Later);
}

#[test]
fn a_request_draws_on_its_task_and_gives_back_what_it_does_not_use() {
    let mut spending = with_limit(3000.0);
    assert_eq!([0, 1].map(|id| spending.submit(id, task(1000.0), None)), [Room::Now; 2]);
    assert_eq!(spending.submit(2, prompt(Prompt::Whole), Some(0)), Room::Now);
    assert_eq!(spending.submit(3, prompt(Prompt::Whole), Some(1)), Room::Now);
    spending.succeed(2, 50.0, 50.0);
    assert_eq!(spending.submit(4, task(900.0), None), Room::Later);
    spending.close(CallId(0), Close::Succeeded);
    assert_eq!((spending.try_start(4), spending.spent()), (Room::Now, Some(100.0)));
}

#[test]
fn tasks_leave_free_as_much_as_they_reserve() {
    let mut spending = with_limit(10_000.0);
    let started = (0..10).filter(|&id| spending.submit(id, task(1000.0), None) == Room::Now);
    assert_eq!(started.count(), 5);
}

#[test]
fn when_every_task_waits_for_the_room_of_the_others_one_call_fails_and_the_rest_go_on() {
    let mut spending = with_limit(900.0);
    assert_eq!([0, 1].map(|id| spending.submit(id, task(300.0), None)), [Room::Now; 2]);
    assert_eq!(spending.submit(2, prompt(Prompt::Whole), Some(0)), Room::Later);
    assert_eq!(spending.ready(START), []);
    assert_eq!(spending.submit(3, prompt(Prompt::Whole), Some(1)), Room::Later);
    assert_eq!(spending.ready(START), [CallId(2), CallId(3)]);
    assert_eq!(spending.try_start(2), Room::Never);
    spending.forget(CallId(2));
    assert_eq!(spending.try_start(3), Room::Later);
    spending.close(CallId(0), Close::Failed);
    assert_eq!(spending.try_start(3), Room::Now);
}

#[test]
fn a_request_gives_up_on_tasks_that_stand_still_for_a_minute_and_a_task_does_not() {
    let mut spending = with_limit(1000.0);
    spending.submit(0, task(1000.0), None);
    spending.submit(1, task(10.0), None);
    spending.submit(2, prompt(Prompt::Whole), None);
    assert_eq!(spending.ready(START + (MINUTE - 1.0)), []);
    assert_eq!(spending.ready(START + MINUTE), [CallId(2)]);
    assert_eq!(spending.ask(CallId(2), 0.0, START + MINUTE), Room::Never);
}

#[test]
fn usage_that_comes_late_adds_only_what_was_not_presumed() {
    for (stated, spent) in [(100.0, 625.0), (900.0, 900.0)] {
        let mut spending = with_limit(1e6);
        spending.submit(0, prompt(Prompt::Whole), None);
        spending.close(CallId(0), Close::Interrupted);
        spending.state(0, stated, 0.0);
        assert_eq!(spending.spent(), Some(spent));
    }
}

#[test]
fn a_price_that_is_no_number_ends_all_spending_and_lowers_nothing() {
    let mut spending = with_limit(1e6);
    spending.submit(0, task(0.0), None);
    spending.state(0, 0.0, 70.0);
    spending.succeed(0, 0.0, f64::NAN);
    assert_eq!(
        (spending.submit(1, task(1.0), None), spending.spent()),
        (Room::Unknown, Some(70.0))
    );
}

#[test]
fn a_limiter_that_goes_leaves_no_reservation_in_a_budget_that_it_shared() {
    let mut spending = with_limit(1600.0);
    let mut other = Spending::new(spending.budgets.clone());
    assert_eq!(other.submit(0, prompt(Prompt::Whole), None), Room::Now);
    assert_eq!(spending.submit(1, prompt(Prompt::Whole), None), Room::Later);
    drop(other);
    assert_eq!((spending.try_start(1), spending.spent()), (Room::Now, Some(625.0)));
}
