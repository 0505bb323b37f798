//! Commands and reports, as words. An absent number is NaN, and times are counted from now.

use super::codes::{command, fault, message};
use crate::classify::Verdict;
use crate::fleet::{Claim, Hold, Message};
use crate::limiter::{Command, Ending, Fault, Notice, Stats};
use crate::pace::Pace;
use crate::time::Instant;

const LONGEST_COMMAND: usize = 16;

pub struct Writer<'a> {
    words: &'a mut [f64],
    len: usize,
    now: Instant,
}

impl<'a> Writer<'a> {
    pub fn new(words: &'a mut [f64], now: Instant) -> Self {
        Self { words, len: 0, now }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn has_room(&self) -> bool {
        self.len + LONGEST_COMMAND <= self.words.len()
    }

    /// A code, an id, and for all but the two commonest, the number of words that follow.
    #[inline]
    pub fn command(&mut self, command: Command) {
        match command {
            Command::Start(call) => self.put(&[command::START.into(), call.into()]),
            Command::Done(call) => self.put(&[command::DONE.into(), call.into()]),
            Command::Expire(call, deadline) => {
                self.record(command::EXPIRE, call, &[(deadline as u8).into()])
            }
            Command::Judged { call, kind, wait, counted } => {
                self.record(
                    command::JUDGED,
                    call,
                    &[(kind as u8).into(), or_nan(wait), counted.into()],
                );
            }
            Command::Retry { call, delay } => self.record(command::RETRY, call, &[delay]),
            Command::Finish(call, Ending { kind, fault, keeps_result, relay }) => {
                let fields = [
                    (kind as u8).into(),
                    or_nan(fault.map(fault_code)),
                    or_nan(fault.and_then(Fault::retry_at).map(|at| at - self.now)),
                    keeps_result.into(),
                    relay.spent.into(),
                    relay.halts.into(),
                ];
                self.record(command::FINISH, call, &fields);
            }
            Command::Forget(call) => self.record(command::FORGET, call, &[]),
            Command::Lookahead { batch, items } => {
                self.record(command::LOOKAHEAD, batch, &[items.into()])
            }
            Command::Lapsed(lease) => self.record(command::LAPSED, lease, &[]),
            Command::Notice(call, notice) => match notice {
                Notice::Paused { until } => self.record(command::PAUSED, call, &[until - self.now]),
                Notice::Paced(new) => self.record(command::PACED, call, &pace(new)),
                Notice::Overruled { unit, per_minute } => {
                    self.record(command::OVERRULED, call, &[(unit as u8).into(), per_minute])
                }
                Notice::UnreadBody => self.record(command::UNREAD_BODY, call, &[]),
            },
        }
    }

    pub fn message(&mut self, message: Message) {
        match message {
            Message::Claim(pool, claim) => {
                let Claim { used, keep, want, owed, waited, ttl, is_active, is_outsized } = claim;
                let (is_active, is_outsized) = (is_active.into(), is_outsized.into());
                self.record(
                    message::CLAIM,
                    pool,
                    &[used, keep, want, owed, waited, ttl, is_active, is_outsized],
                );
            }
            Message::Hold(Hold { scope, is_quota, until }) => {
                let fields = [(scope as u32).into(), is_quota.into(), until - self.now];
                self.record(message::HOLD, (scope >> 32) as u32, &fields);
            }
            Message::Send { grace, is_known } => {
                self.record(message::SEND, 0, &[grace, is_known.into()])
            }
            Message::Unreachable => self.record(message::UNREACHABLE, 0, &[]),
            Message::Wake { at, keeps_alive } => {
                self.record(message::WAKE, 0, &[at - self.now, keeps_alive.into()]);
            }
        }
    }

    pub fn verdict(&mut self, verdict: &Verdict) {
        self.put(&[(verdict.kind as u8).into(), or_nan(verdict.wait)]);
    }

    pub fn stats(&mut self, stats: &Stats) {
        for lane in stats.lanes {
            self.put(&[lane.running.into(), lane.waiting.into()]);
            self.put(
                &[lane.succeeded, lane.failed, lane.retries, lane.throttled].map(|n| n as f64),
            );
        }
        self.put(&[
            or_nan(stats.obstacle.map(|(obstacle, _)| obstacle as u8)),
            or_nan(stats.obstacle.map(|(_, until)| until - self.now)),
        ]);
        self.put(&pace(stats.pace));
    }

    fn record(&mut self, code: u32, id: u32, fields: &[f64]) {
        self.put(&[code.into(), id.into(), fields.len() as f64]);
        self.put(fields);
    }

    #[inline]
    fn put(&mut self, words: &[f64]) {
        self.words[self.len..self.len + words.len()].copy_from_slice(words);
        self.len += words.len();
    }
}

fn or_nan(number: Option<impl Into<f64>>) -> f64 {
    number.map_or(f64::NAN, Into::into)
}

fn pace(pace: Pace) -> [f64; 4] {
    let source = pace.source.map(|source| f64::from(source as u8));
    [pace.requests_per_second, pace.tokens_per_minute, pace.concurrency, source].map(or_nan)
}

fn fault_code(fault: Fault) -> u32 {
    match fault {
        Fault::Cancelled => fault::CANCELLED,
        Fault::TotalTimeout => fault::TOTAL_TIMEOUT,
        Fault::Quota { .. } => fault::QUOTA,
        Fault::WaitTooLong { .. } => fault::WAIT_TOO_LONG,
        Fault::Stalled => fault::STALLED,
        Fault::QueueFull => fault::QUEUE_FULL,
        Fault::TooLarge => fault::TOO_LARGE,
        Fault::StoreUnavailable => fault::STORE_UNAVAILABLE,
    }
}
