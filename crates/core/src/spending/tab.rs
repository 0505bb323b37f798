//! One call's account with one budget: what each of its attempts is charged, and when.

use super::forecast::Entry;
use super::{Balance, Charge, Room, Shared};
use crate::collections::scatter;
use crate::content::Usage;
use crate::time::Instant;

/// How an attempt has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Close {
    Succeeded,
    /// With an error that providers do not charge for, or before it reached one.
    Refused,
    Failed,
    /// It timed out or was aborted, and may still be at work.
    Interrupted,
}

#[derive(Debug)]
pub struct Tab {
    budget: Shared,
    entry: Entry,
    bill: Bill,
    /// The next attempt has had to wait for this budget.
    is_waiting: bool,
}

/// Of the latest attempt.
#[derive(Clone, Copy, Debug, Default)]
struct Bill {
    /// What its answer or its worker has stated. It is charged at once, and never refunded.
    stated: f64,
    /// With the parts that were missing. The difference is charged unless it is refused.
    guess: f64,
    /// What was charged beyond `stated` as it ended. Usage that comes late is set against this.
    presumed: f64,
    usage: Option<Usage>,
    is_known: bool,
}

impl Tab {
    pub fn new(budget: Shared, entry: Entry) -> Self {
        Self { budget, entry, bill: Bill::default(), is_waiting: false }
    }

    pub fn budget_number(&self) -> u32 {
        self.entry.quote.budget
    }

    pub fn is_with(&self, budget: &Shared) -> bool {
        Shared::ptr_eq(&self.budget, budget)
    }

    pub fn balance(&self) -> Balance {
        self.budget.borrow().balance(self.budget_number())
    }

    pub fn room(&self, now: Instant) -> Room {
        self.budget.borrow().room_for(&self.entry, now)
    }

    /// Gives the line that it waits in, and its turn there.
    pub fn wait(&mut self) -> (u64, u64) {
        self.set_waiting(true);
        (self.line(), self.entry.quote.serial.into())
    }

    pub fn waits_in(&self, line: u64) -> bool {
        self.is_waiting && self.line() == line
    }

    pub fn open(&mut self, now: Instant) {
        self.bill = Bill::default();
        self.set_waiting(false);
        self.budget.borrow_mut().open(&self.entry, now);
    }

    pub fn charge(&mut self, charge: Charge) {
        let Charge { price, guess, usage, is_known, is_uncountable, .. } = charge;
        if is_uncountable {
            self.budget.borrow_mut().on_uncountable(&self.entry);
        }
        let bill = &mut self.bill;
        let paid = bill.presumed.min(price);
        self.budget.borrow_mut().charge(Some(self.entry.quote.serial), price - paid);
        (bill.stated, bill.guess) = (bill.stated + price, bill.guess + guess);
        (bill.presumed, bill.usage, bill.is_known) = (bill.presumed - paid, usage, is_known);
    }

    pub fn close(&mut self, close: Close) {
        let (entry, bill, mut budget) = (&self.entry, &mut self.bill, self.budget.borrow_mut());
        let Some(hold) = budget.hold_of(entry) else { return };
        let presumed = budget.forecast(entry).presumed(entry);
        let cost = match close {
            Close::Refused => 0.0,
            _ if bill.is_known => bill.guess,
            _ if entry.is_request => bill.guess.max(presumed),
            Close::Interrupted if budget.expects_report(entry) => presumed - hold.used,
            // A task's `cost` stands for the calls inside it, and those have paid for themselves.
            _ if hold.has_priced_child || hold.used > 0.0 => 0.0,
            Close::Interrupted => presumed,
            Close::Succeeded | Close::Failed => entry.quote.output,
        };
        bill.presumed = (cost - bill.stated).max(0.0);
        budget.charge(Some(entry.quote.serial), bill.presumed);
        // An attempt that fails early says nothing of what a whole one costs.
        let has_shown = bill.is_known && (bill.usage.is_some() || !entry.is_request);
        if close == Close::Succeeded || has_shown {
            let whole = if bill.is_known { hold.used + bill.presumed } else { 0.0 };
            let own = bill.stated + bill.presumed;
            budget.learn(entry, bill.is_known, |it| it.learn(entry, own, whole, bill.usage));
        }
        budget.close(entry);
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        if std::mem::replace(&mut self.is_waiting, is_waiting) != is_waiting {
            self.budget.borrow_mut().on_waiting(&self.entry, is_waiting);
        }
    }

    fn line(&self) -> u64 {
        self.entry.sort ^ scatter(self.budget_number().into())
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.set_waiting(false);
    }
}
