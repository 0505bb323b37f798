//! The surface that both bindings expose: numbers through one shared buffer, text beside it.
//! `npm/driver` is the other side.
//!
//! The first [`HEAD`] words hold a request and then its reply. Events and commands use the rest,
//! so a worker can ask a question while the driver is still reading commands.

mod codes;
mod decode;
mod encode;

use crate::classify::classify;
use crate::limiter::{Event, HEARTBEAT, Limiter};
use crate::review::review_retry;
use crate::time::Instant;
use codes::ask;
use decode::{Reader, Scratch};
use encode::Writer;
use siphasher::sip128::SipHasher13;
use std::collections::VecDeque;

/// The length of the shared buffer.
pub const WORDS: usize = 8192;
const HEAD: usize = 32;

/// Every limiter of one JavaScript realm, by an id that the driver chooses.
#[derive(Default)]
pub struct Engine {
    limiters: Vec<Option<Box<Limiter>>>,
    texts: VecDeque<String>,
    prepended: Vec<f64>,
    scratch: Scratch,
    /// The time of the last step.
    now: Instant,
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

    /// Reads a request from `words` and overwrites it with the reply.
    pub fn exchange(&mut self, words: &mut [f64; WORDS]) {
        let (head, body) = words.split_at_mut(HEAD);
        let (id, count) = (head[1] as u32 as usize, head[3] as u32 as usize);
        match head[0] as u32 {
            ask::STEP => {
                self.now = Instant(head[2]);
                head[2] = self.step(id, &body[..count]).0;
                self.write_commands(id, head, body);
            }
            ask::PREPEND => self.prepended.extend_from_slice(&body[..count]),
            ask::CONTINUE => self.write_commands(id, head, body),
            ask::FREE => self.limiters.get_mut(id).into_iter().for_each(|slot| *slot = None),
            ask::STATS => {
                let (now, scope) = (Instant(head[2]), self.texts.pop_front());
                if let Some(Some(limiter)) = self.limiters.get(id) {
                    Writer::new(head, now).stats(&limiter.stats(now, scope.as_deref()));
                }
            }
            ask::IS_BLANK => {
                let limiter = self.limiters.get(id).and_then(Option::as_ref);
                head[0] = limiter.is_some_and(|limiter| limiter.is_blank()).into();
            }
            ask::CLASSIFY => {
                let mut reader = Reader::new(&head[1..], &mut self.texts);
                let (evidence, wall_clock) = reader.evidence(&mut self.scratch.texts);
                let verdict = classify(&evidence, wall_clock);
                Writer::new(head, self.now).verdict(&verdict);
                self.push_text(verdict.reason.into());
            }
            ask::DIGEST => {
                let text = self.take_text();
                self.push_text(digest(&text));
            }
            ask::HEARTBEAT => head[0] = HEARTBEAT,
            ask::REVIEW => {
                let case = Reader::new(&head[1..], &mut self.texts).retry_case();
                head[0] = f64::from(review_retry(&case) as u8);
            }
            _ => {}
        }
    }

    fn step(&mut self, id: usize, events: &[f64]) -> Instant {
        let mut joined = std::mem::take(&mut self.prepended);
        if !joined.is_empty() {
            joined.extend_from_slice(events);
        }
        let events = if joined.is_empty() { events } else { &joined };
        let mut reader = Reader::new(events, &mut self.texts);
        if self.limiters.len() <= id {
            self.limiters.resize_with(id + 1, || None);
        }
        let limiter = match &mut self.limiters[id] {
            Some(limiter) => limiter,
            vacant => match reader.event(&mut self.scratch) {
                Some(Event::Configure(limits)) => vacant.insert(Box::new(Limiter::new(limits))),
                _ => return Instant::NEVER,
            },
        };
        limiter.begin(self.now);
        while let Some(event) = reader.event(&mut self.scratch) {
            limiter.handle(event);
        }
        limiter.finish_step()
    }

    fn write_commands(&mut self, id: usize, head: &mut [f64], body: &mut [f64]) {
        let mut writer = Writer::new(body, self.now);
        if let Some(Some(limiter)) = self.limiters.get_mut(id) {
            while writer.has_room()
                && let Some(command) = limiter.poll_command()
            {
                writer.command(command);
            }
            while writer.has_room()
                && let Some(message) = limiter.poll_message()
            {
                writer.message(message);
            }
            head[3] = limiter.allowance().map_or(-1.0, f64::from);
        }
        (head[0], head[1]) = (writer.len() as u32 as f64, f64::from(!writer.has_room()));
    }
}

/// 32 hex digits that are safe in any header. Providers keep these, so they must never change.
fn digest(text: &str) -> String {
    let bytes = SipHasher13::new().hash(text.as_bytes()).as_bytes();
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
