//! The surface that both bindings expose: numbers through one shared buffer, text beside it.
//! It decides nothing. `npm/engine` is the other side.
//!
//! The first [`HEAD`] words hold an [`Op`] and then its reply. Events and commands use the rest,
//! so a worker can ask a question while the driver is still reading commands.

use crate::classify::{Verdict, classify};
use crate::content::{count_output, read_answer, read_request, read_usage};
use crate::ids::{Id, LimiterId};
use crate::limiter::{HEARTBEAT, Limiter};
use crate::protocol::{Classification, Command, Event, Op, ReportRow, Stats, StepReply};
use crate::review::review_retry;
use crate::spending::{ASSUMED_OUTPUT, Budgets};
use crate::time::Instant;
use crate::wire::{HEAD, Reader, WORDS, Wire, Writer};
use siphasher::sip128::SipHasher13;
use std::collections::VecDeque;

const _: () = assert!(Op::SHAPE.most_words() <= HEAD && Stats::SHAPE.most_words() <= HEAD);
const _: () = assert!(<Option<ReportRow>>::SHAPE.most_words() <= HEAD);

/// Every limiter of one JavaScript realm.
#[derive(Default)]
pub struct Engine {
    limiters: Vec<Option<Box<Limiter>>>,
    budgets: Budgets,
    texts: VecDeque<String>,
    prepended: Vec<f64>,
    /// The time of the last step, and of the next that it asked for.
    now: Instant,
    due: Instant,
}

impl Engine {
    /// Queues text for the next exchange.
    pub fn push_text(&mut self, text: String) {
        self.texts.push_back(text);
    }

    /// The next text of the last reply.
    pub fn take_text(&mut self) -> String {
        self.texts.pop_front().unwrap_or_default()
    }

    /// Reads an [`Op`] from `words` and overwrites it with the reply.
    ///
    /// A panic costs only the limiter that was being stepped, which is out of its place meanwhile.
    pub fn exchange(&mut self, words: &mut [f64; WORDS]) {
        let (head, body) = words.split_at_mut(HEAD);
        match Op::read(&mut Reader::new(head, &mut self.texts, self.now)) {
            Op::Step { limiter, now, words } => {
                self.now = Instant(now);
                self.step(limiter, &body[..words as usize]);
                self.write_commands(limiter, head, body);
            }
            Op::Prepend { words } => self.prepended.extend_from_slice(&body[..words as usize]),
            Op::Continue { limiter } => self.write_commands(limiter, head, body),
            Op::Free { limiter } => *self.place_of(limiter) = None,
            Op::Recover => (self.texts, self.prepended) = Default::default(),
            Op::Stats { limiter, now, scope } => {
                let (limiter, now) = (self.place_of(limiter).as_mut(), Instant(now));
                let stats = limiter.map(|it| it.stats(now, scope.as_deref())).unwrap_or_default();
                stats.write(&mut Writer::new(head, &mut self.texts, now));
            }
            Op::Report { limiter, now, passed, row } => {
                let limiter = self.place_of(limiter).as_mut();
                let row = limiter.and_then(|it| it.report(Instant(now), passed, row as usize));
                self.reply(head, row);
            }
            Op::Slice { limiter, row, index } => {
                let limiter = self.place_of(limiter).as_ref();
                let slice = limiter.and_then(|it| it.slice(row as usize, index as usize));
                self.reply(head, slice);
            }
            Op::IsBlank { limiter } => {
                let is_blank = self.place_of(limiter).as_ref().is_none_or(|it| it.is_blank());
                self.reply(head, is_blank);
            }
            Op::Classify { answer } => {
                let Verdict { kind, wait, reason, .. } =
                    classify(&answer.evidence(), answer.wall_clock);
                self.reply(head, Classification { kind, wait, reason: reason.into() });
            }
            Op::ReadRequest { content } => self.reply(head, read_request(&content)),
            Op::ReadUsage { receipt } => self.reply(head, read_usage(&receipt)),
            Op::CountOutput { lines } => self.reply(head, count_output(&lines)),
            Op::ReadAnswer { excerpt } => self.reply(head, read_answer(&excerpt)),
            Op::AssumedOutput => self.reply(head, ASSUMED_OUTPUT),
            Op::Digest { text } => self.reply(head, digest(&text)),
            Op::Heartbeat => self.reply(head, HEARTBEAT),
            Op::Review { policy } => self.reply(head, review_retry(&policy)),
        }
    }

    fn place_of(&mut self, id: LimiterId) -> &mut Option<Box<Limiter>> {
        if self.limiters.len() <= id.index() {
            self.limiters.resize_with(id.index() + 1, || None);
        }
        &mut self.limiters[id.index()]
    }

    fn step(&mut self, id: LimiterId, events: &[f64]) {
        let mut joined = std::mem::take(&mut self.prepended);
        if !joined.is_empty() {
            joined.extend_from_slice(events);
        }
        let events = if joined.is_empty() { events } else { &joined };
        let known = self.place_of(id).take();
        let mut reader = Reader::new(events, &mut self.texts, self.now);
        let mut limiter = known.unwrap_or_else(|| match Event::read(&mut reader) {
            Event::Configure { limits } => Box::new(Limiter::sharing(limits, self.budgets.clone())),
            _ => panic!("a limiter's first event must give its limits"),
        });
        limiter.begin(self.now);
        while !reader.is_empty() {
            limiter.handle(Event::read(&mut reader));
        }
        self.due = limiter.finish_step();
        if cfg!(debug_assertions) {
            limiter.check_invariants();
        }
        self.limiters[id.index()] = Some(limiter);
    }

    fn write_commands(&mut self, id: LimiterId, head: &mut [f64], body: &mut [f64]) {
        let limiter = self.limiters[id.index()].as_mut().expect("a limiter that has stepped");
        let mut writer = Writer::new(body, &mut self.texts, self.now);
        while writer.has_room_for::<Command>()
            && let Some(command) = limiter.poll_command()
        {
            command.write(&mut writer);
        }
        let reply = StepReply {
            words: writer.written() as u32,
            has_more: !writer.has_room_for::<Command>(),
            due: self.due.0,
            allowance: limiter.allowance().map_or(-1.0, f64::from),
            is_contested: limiter.is_contested(),
            is_idle: limiter.has_no_callers(),
        };
        self.reply(head, reply);
    }

    fn reply(&mut self, head: &mut [f64], value: impl Wire) {
        value.write(&mut Writer::new(head, &mut self.texts, self.now));
    }
}

/// 32 hex digits that are safe in any header. Providers keep these, so they must never change.
fn digest(text: &str) -> String {
    let bytes = SipHasher13::new().hash(text.as_bytes()).as_bytes();
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

#[cfg(test)]
mod tests;
