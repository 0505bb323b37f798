use super::*;
use crate::ids::CallId;
use crate::limiter::testing::{LIMITS, task};
use crate::protocol::Limits;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The driver's side, with no buffering of its own.
struct Driver {
    engine: Engine,
    words: Box<[f64; WORDS]>,
}

impl Driver {
    fn new() -> Self {
        Self { engine: Engine::default(), words: Box::new([0.0; WORDS]) }
    }

    fn send(&mut self, op: Op) {
        op.write(&mut Writer::new(&mut self.words[..HEAD], &mut self.engine.texts, Instant(0.0)));
        self.engine.exchange(&mut self.words);
    }

    fn step(&mut self, limiter: LimiterId, events: Vec<Event>) -> Vec<Command> {
        let mut all = vec![0.0; 8 * WORDS];
        let mut writer = Writer::new(&mut all, &mut self.engine.texts, Instant(0.0));
        events.into_iter().for_each(|event| event.write(&mut writer));
        let len = writer.written();
        for part in all[..len].chunks(WORDS - HEAD) {
            self.words[HEAD..][..part.len()].copy_from_slice(part);
            self.send(Op::Prepend { words: part.len() as u32 });
        }
        self.send(Op::Step { limiter, now: 0.0, words: 0 });

        let mut commands = Vec::new();
        loop {
            let texts = &mut self.engine.texts;
            let reply = StepReply::read(&mut Reader::new(&self.words[..], texts, Instant(0.0)));
            let body = &self.words[HEAD..][..reply.words as usize];
            let mut reader = Reader::new(body, texts, Instant(0.0));
            while !reader.is_empty() {
                commands.push(Command::read(&mut reader));
            }
            if !reply.has_more {
                return commands;
            }
            self.send(Op::Continue { limiter });
        }
    }
}

fn opening(concurrency: u32) -> Vec<Event> {
    let limits = Limits { concurrency, ..LIMITS };
    vec![Event::Configure { limits }, Event::Order { order: task("a").into() }]
}

#[test]
fn more_events_and_commands_than_the_buffer_holds_all_cross_in_order() {
    let calls = (0..10_000).map(CallId);
    let mut events = opening(u32::MAX);
    events.extend(calls.clone().map(|call| Event::Submit { call }));
    let starts: Vec<_> = calls.map(|call| Command::Start { call }).collect();
    assert_eq!(Driver::new().step(LimiterId(0), events), starts);
}

#[test]
fn a_panic_costs_only_the_limiter_that_was_being_stepped() {
    let (mut driver, [broken, sound], call) = (Driver::new(), [0, 1].map(LimiterId), CallId(0));
    for limiter in [broken, sound] {
        driver.step(limiter, [opening(1), vec![Event::Submit { call }]].concat());
    }
    let twice = vec![Event::Submit { call }, Event::Order { order: task("left over").into() }];
    assert!(catch_unwind(AssertUnwindSafe(|| driver.step(broken, twice))).is_err());
    driver.send(Op::Recover);
    assert!(driver.engine.texts.is_empty() && driver.engine.limiters[0].is_none());
    assert_eq!(driver.step(sound, vec![Event::Succeeded { call }]), [Command::Done { call }]);
}

#[test]
fn a_digest_never_changes() {
    assert_eq!(digest(r#"["invoices","42"]"#), "1fa45041e9b3d964c785c33dce8ab9aa");
}
