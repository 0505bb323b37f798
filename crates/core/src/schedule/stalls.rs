//! Requests that hold slots while they wait for their own callers: for a full buffer to be read, for a
//! `verdict`, or, unseen, for the reply to a server that has called back. A caller may need another
//! request before it can go on. So if such requests have every slot, each may let one later request
//! start beyond the cap.

use super::{Calls, Phase};
use crate::ids::CallId;
use crate::time::{Instant, Millis, SECOND};

/// How long to wait before taking a request for the caller's, where ancestry cannot tell.
const GRACE: Millis = SECOND;

/// A request's answer, in the hands of its caller.
#[derive(Debug, Default)]
pub struct Reading {
    /// The turn at which the caller began. Only calls queued later can be what it is waiting for.
    began: Option<u64>,
    stalled_at: Option<Instant>,
    borrower: Option<CallId>,
    has_lent: bool,
}

#[derive(Debug, Default)]
pub struct Stalls {
    stalled: Vec<CallId>,
    readings: u32,
    /// Requests that were queued during some reading, with their turns.
    latecomers: Vec<(CallId, u64)>,
    /// Borrowers, each with its lender.
    loans: Vec<(CallId, CallId)>,
}

impl Stalls {
    #[inline]
    pub fn len(&self) -> u32 {
        self.stalled.len() as u32
    }

    pub fn on_begun(&mut self, calls: &mut Calls, id: CallId, turn: u64) {
        self.reading(calls, id).began.get_or_insert(turn);
    }

    pub fn on_stalled(&mut self, calls: &mut Calls, id: CallId, now: Instant) {
        if self.reading(calls, id).stalled_at.replace(now).is_none() {
            self.stalled.push(id);
        }
    }

    pub fn on_resumed(&mut self, calls: &mut Calls, id: CallId) {
        if calls[id].reading.as_mut().and_then(|reading| reading.stalled_at.take()).is_some() {
            self.stalled.retain(|&other| other != id);
        }
    }

    pub fn on_reading_ended(&mut self, calls: &mut Calls, id: CallId) {
        self.on_resumed(calls, id);
        self.readings -= u32::from(calls[id].reading.take().is_some());
        if self.readings == 0 {
            self.latecomers.clear();
        }
    }

    /// The request has given up its slot, or its claim to one.
    pub fn on_vacated(&mut self, calls: &mut Calls, id: CallId) {
        self.on_reading_ended(calls, id);
        let Some(index) = self.loans.iter().position(|&(borrower, _)| borrower == id) else {
            return;
        };
        let (_, lender) = self.loans.swap_remove(index);
        if calls.get(lender).is_some()
            && let Some(reading) = &mut calls[lender].reading
        {
            reading.borrower.take_if(|borrower| *borrower == id);
        }
    }

    /// `waiting` is the number of requests that wait.
    pub fn on_queued(&mut self, calls: &Calls, id: CallId, waiting: u32) {
        if self.readings == 0 {
            return;
        }
        if self.latecomers.len() > 2 * waiting as usize + 16 {
            self.latecomers.retain(|&(id, turn)| calls.is_queued_as(id, turn));
        }
        self.latecomers.push((id, calls[id].turn));
    }

    pub fn is_borrower(&self, id: CallId) -> bool {
        self.lender_of(id).is_some()
    }

    pub fn lender_of(&self, id: CallId) -> Option<CallId> {
        self.loans.iter().find(|&&(borrower, _)| borrower == id).map(|&(_, lender)| lender)
    }

    /// For when stalled requests have every slot. Chooses a borrower, or says when to ask again.
    pub fn lend(&mut self, calls: &mut Calls, now: Instant) -> Result<CallId, Instant> {
        let (mut loan, mut ask_at) = (None, Instant::NEVER);
        self.latecomers.retain(|&(id, turn)| {
            let mut has_hope = false;
            for &lender in self.stalled.iter().filter(|_| calls.is_queued_as(id, turn)) {
                let Some(at) = lends_at(calls, lender, id) else { continue };
                has_hope = true;
                // Servers that have called back are answered in turn, as each has its own timeout.
                if at <= now && (loan.is_none() || !calls[lender].terms.may_call_back) {
                    loan = Some((id, lender));
                }
                ask_at = ask_at.min(at);
            }
            has_hope
        });
        let (borrower, lender) = loan.ok_or(ask_at)?;
        let reading = self.reading(calls, lender);
        (reading.borrower, reading.has_lent) = (Some(borrower), true);
        self.loans.push((borrower, lender));
        Ok(borrower)
    }

    fn reading<'a>(&mut self, calls: &'a mut Calls, id: CallId) -> &'a mut Reading {
        self.readings += u32::from(calls[id].reading.is_none());
        calls[id].reading.get_or_insert_default()
    }
}

/// When `lender` may let `request` start, or `None` if its caller cannot be waiting for that one.
fn lends_at(calls: &Calls, lender: CallId, request: CallId) -> Option<Instant> {
    let reading = calls[lender].reading.as_ref()?;
    let lends_after = |grace: Millis| match reading.borrower {
        Some(_) => Some(Instant::NEVER),
        None => Some(reading.stalled_at? + grace),
    };
    if calls[lender].terms.may_call_back {
        // The question may come on any stream, so ancestry cannot tell which request is for it.
        return lends_after(GRACE).filter(|_| !calls[request].terms.may_call_back);
    }
    let owner = calls.parent_of(lender);
    let mut ancestors = std::iter::successors(calls.parent_of(request), |&id| calls.parent_of(id));
    if calls[request].turn <= reading.began?
        || owner.is_some_and(|it| !ancestors.any(|id| id == it))
    {
        return None;
    }
    let is_sure = reading.has_lent || (owner.is_some() && calls[lender].phase == Phase::Draining);
    lends_after(if is_sure { 0.0 } else { GRACE })
}
