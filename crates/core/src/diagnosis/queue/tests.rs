use super::*;
use crate::gate::testing::*;
use crate::time::SECOND;

/// The gate, before a client that always has more to send and a server that queues.
struct Bench {
    gate: Latency,
    now: Millis,
    cap: u32,
    timeout: Millis,
    /// When each worker is next free. Work that has timed out keeps it all the same.
    workers: Vec<Millis>,
    /// Each call in flight, with when and how it will end.
    open: Vec<(Millis, Signal, Ticket)>,
    sent: u32,
    served: u32,
    timeouts: u32,
}

impl Bench {
    fn new(workers: usize, cap: u32) -> Self {
        let (gate, workers, open) = (Latency::default(), vec![0.0; workers], Vec::new());
        let timeout = f64::INFINITY;
        Self { gate, now: 0.0, cap, timeout, workers, open, sent: 0, served: 0, timeouts: 0 }
    }

    fn view(&self) -> View {
        View { cap: self.cap, ..at(self.now, self.open.len() as u32) }
    }

    fn admits(&mut self) -> bool {
        self.gate.admit(&self.view(), &Candidate::default()) == Admission::Start
    }

    fn send(&mut self, work: Millis) {
        let view = self.view();
        let (serial, beside) = (self.sent, view.in_flight);
        let sent = Ticket { sent_at: view.now, serial, beside, ..Ticket::default() };
        self.gate.on_start(&view, &sent);
        self.sent += 1;
        let free = self.workers.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
        *free = free.max(self.now) + work;
        let deadline = self.now + self.timeout;
        let signal = if *free < deadline { Signal::Served } else { Signal::TimedOut };
        self.open.push((free.min(deadline), signal, sent));
    }

    fn answer_next(&mut self) {
        self.open.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (at, signal, sent) = self.open[0];
        self.now = at;
        self.gate.on_answer(&self.view(), &seen(signal, sent, &self.view()));
        self.open.remove(0);
        *(if signal == Signal::Served { &mut self.served } else { &mut self.timeouts }) += 1;
    }

    /// Sends calls that take `work(serial)` for `span`, and gives the number served each second.
    fn run(&mut self, span: Millis, work: impl Fn(u32) -> Millis) -> f64 {
        let (until, before) = (self.now + span, self.served);
        while self.now < until {
            while self.view().in_flight < self.cap && self.admits() {
                self.send(work(self.sent));
            }
            self.answer_next();
        }
        f64::from(self.served - before) / (span / SECOND)
    }
}

/// Evenly spread over `0..1`, in no order.
fn scattered(serial: u32) -> f64 {
    (f64::from(serial) * 0.618_033_988_75).fract()
}

fn about_a_second(serial: u32) -> Millis {
    750.0 + 500.0 * scattered(serial)
}

/// Has `calls` in flight, and answers the first `answers` of them after 5 s.
fn wave(calls: u32, answers: u32, signal: Signal, is_direct: bool) -> Option<u32> {
    let mut bench = Bench::new(1, 256);
    (0..calls).for_each(|_| bench.send(0.0));
    let view = at(5.0 * SECOND, calls);
    for &(_, _, sent) in &bench.open[..answers as usize] {
        bench.gate.on_answer(&view, &Observation { is_direct, ..seen(signal, sent, &view) });
    }
    bench.gate.limit
}

#[test]
fn ten_workers_under_a_cap_of_200_get_10_to_25_calls_and_stay_busy() {
    let mut bench = Bench::new(10, 200);
    bench.run(2.0 * MINUTE, about_a_second);
    assert!(bench.run(2.0 * MINUTE, about_a_second) > 9.8);
    assert!(matches!(bench.gate.limit, Some(10..=25)), "{:?}", bench.gate.limit);
}

#[test]
fn a_queue_of_under_100_ms_is_left_alone() {
    let mut bench = Bench::new(4, 64);
    bench.run(10.0 * SECOND, |_| 5.0);
    assert_eq!(bench.gate.limit, None);
}

#[test]
fn calls_that_vary_100_fold_with_no_queue_keep_95_percent_of_their_throughput() {
    let work = |serial| 100.0 + 9900.0 * scattered(serial).powi(4);
    let (mut bench, mean_seconds) = (Bench::new(64, 64), 0.1 + 9.9 / 5.0);
    assert!(bench.run(10.0 * MINUTE, work) > 0.95 * 64.0 / mean_seconds);
}

#[test]
fn a_cut_for_items_that_have_grown_5_times_as_long_is_undone() {
    let mut bench = Bench::new(64, 64);
    bench.run(MINUTE, about_a_second);
    bench.run(2.0 * MINUTE, |serial| 5.0 * about_a_second(serial));
    assert_eq!((bench.gate.wrong_cuts, bench.gate.limit), (1, None));
}

#[test]
fn when_4_workers_become_64_the_limit_is_gone_within_30_s() {
    let mut bench = Bench::new(4, 64);
    bench.run(2.0 * MINUTE, about_a_second);
    assert!(!bench.gate.is_transparent(Instant(bench.now)));
    bench.workers.resize(64, 0.0);
    bench.run(30.0 * SECOND, about_a_second);
    assert!(bench.gate.is_transparent(Instant(bench.now)));
}

#[test]
fn three_timeouts_beside_other_calls_cut_to_one_call_and_two_do_not() {
    // The first call of a wave has none beside it.
    assert_eq!([3, 4].map(|answers| wave(32, answers, Signal::TimedOut, true)), [None, Some(1)]);
}

#[test]
fn timeouts_of_tasks_that_waited_for_their_children_cut_nothing() {
    assert_eq!(wave(32, 32, Signal::TimedOut, false), None);
}

#[test]
fn ten_calls_that_hang_while_later_ones_are_served_cut_nothing() {
    let mut bench = Bench { timeout: 5.0 * SECOND, ..Bench::new(64, 32) };
    bench.run(MINUTE, |serial| if (100..110).contains(&serial) { MINUTE } else { SECOND });
    assert_eq!((bench.timeouts, bench.gate.limit), (10, None));
}

#[test]
fn a_503_or_a_504_is_a_timeout_if_it_took_over_100_ms_more_than_a_success() {
    let limit_after = |signal, latency: Millis| {
        let mut bench = Bench::new(8, 8);
        bench.run(10.0 * SECOND, |_| SECOND);
        bench.open.iter_mut().for_each(|it| it.0 = bench.now);
        (0..bench.open.len()).for_each(|_| bench.answer_next());
        (0..8).for_each(|_| bench.send(latency));
        bench.open.iter_mut().for_each(|it| it.1 = signal);
        (0..8).for_each(|_| bench.answer_next());
        bench.gate.limit
    };
    for signal in [Signal::Overloaded, Signal::TimedOut] {
        let limits = [10.0, 1050.0, 1200.0].map(|latency| limit_after(signal, latency));
        assert_eq!(limits, [None, None, Some(1)]);
    }
}

#[test]
fn the_climb_after_timeouts_does_not_overshoot_a_timeout_of_5_calls_length() {
    let mut bench = Bench { timeout: 5.0 * SECOND, ..Bench::new(1, 16) };
    bench.run(MINUTE, |_| SECOND);
    let first_wave = bench.timeouts;
    assert!(bench.run(10.0 * MINUTE, |_| SECOND) > 0.99);
    assert_eq!(bench.timeouts, first_wave);
}

#[test]
fn a_timeout_of_only_3_calls_length_costs_under_a_tenth_of_the_throughput() {
    let mut bench = Bench { timeout: 3.0 * SECOND, ..Bench::new(16, 96) };
    let throughput = bench.run(10.0 * MINUTE, |_| SECOND);
    assert!(throughput > 0.9 * 16.0, "{throughput}");
}

#[test]
fn a_limit_that_led_to_timeouts_is_kept_under_for_8_waves_and_the_next_time_for_16() {
    let mut ceiling = Ceiling::default();
    let answers = [(); 2].map(|()| {
        ceiling.on_timeouts(14);
        std::iter::from_fn(|| (ceiling.lower(14) == 10).then(|| ceiling.on_served())).count()
    });
    assert_eq!(answers, [8 * 10, 16 * 10]);
}

#[test]
fn calls_that_take_8_times_as_long_as_usual_let_another_by() {
    let mut bench = Bench::new(4, 64);
    bench.run(2.0 * MINUTE, about_a_second);
    while bench.admits() {
        bench.send(MINUTE);
    }
    let view = bench.view();
    let wait = opens_at(&mut bench.gate, view) - bench.now;
    assert_eq!(wait.round(), (8.0 * bench.gate.usual).round());
    bench.now += wait + 1.0;
    assert!(bench.admits());
}

#[test]
fn a_limit_is_forgotten_after_5_idle_minutes_but_not_after_4() {
    let is_limited_after = |minutes: f64| {
        let mut bench = Bench::new(4, 64);
        bench.run(2.0 * MINUTE, about_a_second);
        (0..bench.open.len()).for_each(|_| bench.answer_next());
        bench.now += minutes * MINUTE;
        bench.send(SECOND);
        bench.gate.limit.is_some()
    };
    assert_eq!([4.0, 5.1].map(is_limited_after), [true, false]);
}
