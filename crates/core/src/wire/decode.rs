//! Events, from words and texts. An absent number is NaN.

use super::codes::tell;
use crate::classify::{Evidence, Kind, PublishedLimit, classify, classify_as, published_limits};
use crate::fleet::{Grant, Report};
use crate::limiter::{Answer, Event, Limits, Order, Relay, RequestFacts};
use crate::pace::Cost;
use crate::review::RetryCase;
use std::collections::VecDeque;

const KINDS: [Kind; 5] = [Kind::Ok, Kind::Throttled, Kind::Quota, Kind::Transient, Kind::Permanent];

/// What the event that was read last borrows from.
#[derive(Default)]
pub struct Scratch {
    pub texts: [String; 3],
    budgets: Vec<PublishedLimit>,
}

pub struct Reader<'a> {
    words: std::slice::Iter<'a, f64>,
    texts: &'a mut VecDeque<String>,
}

impl<'a> Reader<'a> {
    pub fn new(words: &'a [f64], texts: &'a mut VecDeque<String>) -> Self {
        Self { words: words.iter(), texts }
    }

    #[inline]
    pub fn event<'s>(&mut self, scratch: &'s mut Scratch) -> Option<Event<'s>> {
        let code = *self.words.next()? as u32;
        let id = self.whole();
        Some(match code {
            tell::SUBMIT => Event::Submit(id),
            tell::SUCCEEDED => Event::Succeeded(id),
            tell::ORDER => Event::Order(self.order(&mut scratch.texts)),
            tell::ANSWERED => Event::Answered(id, self.answer(scratch)),
            tell::GLIMPSED => {
                let (evidence, wall_clock) = self.evidence(&mut scratch.texts);
                Event::Glimpsed(id, classify(&evidence, wall_clock).kind)
            }
            tell::RELEASE => Event::Release { call: id, jitter: self.number() },
            tell::WITHDRAW => Event::Withdraw(id),
            tell::ABORT => Event::Abort(id),
            tell::DROP => Event::Drop(id),
            tell::USAGE => Event::Usage { call: id, tokens: self.number() },
            tell::PROGRESS => Event::Progress(id),
            tell::FULL => Event::Full { call: id, is_unread: self.flag() },
            tell::CONFIGURE => Event::Configure(self.limits()),
            tell::SET_PAUSED => Event::SetPaused(self.flag()),
            tell::OPEN_BATCH => {
                Event::OpenBatch { batch: id, endless: self.flag(), varied: self.flag() }
            }
            tell::DRAINED => Event::Drained(id),
            tell::RENEW => Event::Renew(id),
            tell::END_LEASE => Event::EndLease(id),
            tell::STARTED => Event::Started(id),
            tell::PASSED => Event::Passed(id),
            tell::JOIN..=tell::STORE_FAILED => Event::Store(self.report(code, id)),
            _ => return None,
        })
    }

    /// With the wall clock at the time.
    pub fn evidence<'s>(&mut self, texts: &'s mut [String; 3]) -> (Evidence<'s>, f64) {
        let status = Some(self.number() as u16).filter(|&status| status != 0);
        let wall_clock = self.number();
        let [headers, body, error] = self.texts(texts);
        (Evidence { status, headers, body, error }, wall_clock)
    }

    pub fn retry_case(&mut self) -> RetryCase {
        RetryCase {
            status: Some(self.whole() as u16).filter(|&status| status != 0),
            attempt: self.number(),
            max_attempts: self.number(),
            idempotent: self.flag(),
            writes_side_effect: self.flag(),
            honors_retry_after: self.flag(),
        }
    }

    fn report(&mut self, code: u32, id: u32) -> Report {
        match code {
            tell::JOIN => Report::Join { term: self.number() },
            tell::GRANT => {
                let (granted, members, shortfall) = (self.number(), self.number(), self.number());
                let (is_outsized, is_first) = (self.flag(), self.flag());
                Report::Grant(id, Grant { granted, members, shortfall, is_outsized, is_first })
            }
            tell::HOLD => Report::Hold {
                scope: u64::from(id) << 32 | u64::from(self.whole()),
                is_quota: self.flag(),
                ttl: self.number(),
            },
            tell::REPLIED => Report::Replied(std::array::from_fn(|_| self.number())),
            _ => Report::Failed,
        }
    }

    fn limits(&mut self) -> Limits {
        Limits {
            concurrency: self.whole(),
            requests_per_second: self.optional(),
            requests_per_minute: self.optional(),
            tokens_per_minute: self.optional(),
            max_wait: self.number(),
            max_queue: self.whole(),
        }
    }

    fn order<'s>(&mut self, texts: &'s mut [String; 3]) -> Order<'s> {
        let [scope, tenant, method] = self.texts(texts);
        let request = RequestFacts {
            method,
            has_idempotency_key: self.flag(),
            has_one_shot_body: self.flag(),
        };
        let estimate = Cost::Request { bytes: self.number(), max_output: self.number() };
        let request = (!method.is_empty()).then_some(request);
        let unstated = if request.is_some() { estimate } else { Cost::Tokens(0.0) };
        Order {
            request,
            scope,
            tenant,
            cost: self.optional().map_or(unstated, Cost::Tokens),
            priority: self.number(),
            batch: self.optional().map(|id| id as u32),
            parent: self.optional().map(|id| id as u32),
            timeout: self.number(),
            total_timeout: self.number(),
            idle_timeout: self.number(),
            max_attempts: self.whole(),
            idempotent: self.optional().map(|flag| flag != 0.0),
            lingers: self.flag(),
        }
    }

    fn answer<'s>(&mut self, scratch: &'s mut Scratch) -> Answer<'s> {
        let (evidence, wall_clock) = self.evidence(&mut scratch.texts);
        scratch.budgets = published_limits(&evidence, wall_clock);
        let mut verdict = match self.optional().and_then(|code| KINDS.get(code as usize)) {
            Some(&kind) => classify_as(kind, &evidence, wall_clock),
            None => classify(&evidence, wall_clock),
        };
        verdict.wait = self.optional().or(verdict.wait);
        let (is_relayed, relay) = (self.flag(), Relay { spent: self.flag(), halts: self.flag() });
        Answer {
            verdict,
            budgets: &scratch.budgets,
            relay: is_relayed.then_some(relay),
            is_news: self.flag(),
            redirected: self.flag(),
            jitter: self.number(),
        }
    }

    /// One word says which of three texts were sent. The others are empty.
    fn texts<'s>(&mut self, texts: &'s mut [String; 3]) -> [&'s str; 3] {
        let sent = self.whole();
        for (bit, text) in texts.iter_mut().enumerate() {
            let next = if sent >> bit & 1 == 1 { self.texts.pop_front() } else { None };
            *text = next.unwrap_or_default();
        }
        texts.each_ref().map(String::as_str)
    }

    #[inline]
    fn number(&mut self) -> f64 {
        self.words.next().copied().unwrap_or_default()
    }

    fn optional(&mut self) -> Option<f64> {
        Some(self.number()).filter(|number| !number.is_nan())
    }

    #[inline]
    fn whole(&mut self) -> u32 {
        self.number() as u32
    }

    fn flag(&mut self) -> bool {
        self.number() != 0.0
    }
}
