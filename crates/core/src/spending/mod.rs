//! The `budget` of a limiter or of a batch: a cap on what its calls spend.
//!
//! A call reserves the most that it could cost, and is charged what it did. It starts only if its
//! reservation fits beside the others. Where nothing bounds its cost, calls of its sort start one
//! at a time, and widen as their costs are seen. If their costs cannot be seen, they are refused.
//!
//! A batch's budget covers the calls inside its items on any limiter. So the limiters of one engine
//! share their budgets, and a call has a [`Tab`] with each budget that covers it.

mod budget;
mod forecast;
mod protocol;
mod tab;
#[cfg(test)]
mod tests;
mod waiting;

pub use budget::Room;
pub use forecast::ASSUMED_OUTPUT;
pub use protocol::{Balance, BudgetTerms, Charge, Quote};
pub use tab::Close;

use crate::attempt::Cost;
use crate::collections::{Rank, Table, scatter};
use crate::ids::{BudgetId, CallId, Id};
use crate::time::{Instant, Millis};
use budget::Budget;
use forecast::Entry;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use tab::Tab;
use waiting::Waiting;

/// A limiter is not told when another frees room in a batch's budget, so it looks this often.
const LOOK_AGAIN: Millis = 20.0;

type Shared = Rc<RefCell<Budget>>;

/// The budgets of one engine, by the number that the driver has given each.
#[derive(Clone, Debug, Default)]
pub struct Budgets(Rc<RefCell<Table<BudgetId, Shared>>>);

/// One limiter's dealings with budgets.
#[derive(Debug, Default)]
pub struct Spending {
    budgets: Budgets,
    /// The numbers of those that end with this limiter, and the one that is its own.
    opened: Vec<u32>,
    own: Option<Shared>,
    /// By call.
    tabs: Vec<Vec<Tab>>,
    waiting: Waiting,
    news: VecDeque<News>,
}

/// What a limiter knows of a call that has been quoted for.
pub struct Quoted {
    pub cost: Cost,
    pub is_request: bool,
    /// Its scope, and for a task its batch, if that is long enough to be learned by itself.
    pub scope: u64,
    pub series: u64,
}

/// A call has changed the balance of a budget.
#[derive(Clone, Copy, Debug)]
pub struct News {
    pub call: CallId,
    pub balance: Balance,
    /// What it has been charged, if the budget is the limiter's own.
    pub own_charge: f64,
}

impl Spending {
    pub fn new(budgets: Budgets) -> Self {
        let (opened, tabs, waiting, news) = Default::default();
        Self { budgets, opened, own: None, tabs, waiting, news }
    }

    /// Of the limiter's own budget, if it has ever had one.
    pub fn spent(&self) -> Option<f64> {
        self.own.as_ref().map(|it| it.borrow().spent())
    }

    pub fn on_budget(
        &mut self,
        BudgetTerms { number, limit, spent, dearest, is_own }: BudgetTerms,
    ) {
        let budget = self.budgets.get(number).unwrap_or_else(|| {
            self.opened.push(number);
            self.budgets.add(number, Budget::new(spent, dearest))
        });
        budget.borrow_mut().set_limit(limit);
        if is_own {
            self.own = Some(budget);
        }
    }

    /// Calls that its batch has left waiting stay under it, unless it `is_recorded`.
    pub fn end_budget(&mut self, number: u32, is_recorded: bool) {
        if let Some(budget) = self.budgets.get(number).filter(|_| is_recorded) {
            budget.borrow_mut().close_for_good();
        }
        self.opened.retain(|&it| it != number);
        self.budgets.remove(number);
    }

    pub fn on_quote(&mut self, call: CallId, quote: Quote, quoted: Quoted) {
        // A worker that ignores its signal may go on after its batch has ended.
        let budget =
            self.budgets.get(quote.budget).unwrap_or_else(|| Rc::new(Budget::closed().into()));
        let Quoted { cost, is_request, scope, series } = quoted;
        let mut entry = Entry { quote, cost, is_request, sort: 0 };
        let parent = budget.borrow_mut().on_child(&entry);
        entry.sort = match cost {
            Cost::Request { estimate } => scatter(estimate.sort.into()),
            _ if is_request => scatter(scope),
            _ => scatter(!scope ^ scatter(parent.unwrap_or(series))),
        };
        if self.tabs.len() <= call.index() {
            self.tabs.resize_with(call.index() + 1, Vec::new);
        }
        self.tabs[call.index()].push(Tab::new(budget, entry));
    }

    /// For a call whose turn has come. One that is told to wait comes back from `ready`.
    #[inline]
    pub fn ask(&mut self, call: CallId, priority: f64, now: Instant) -> Room {
        let Some(tabs) = self.tabs.get_mut(call.index()) else { return Room::Now };
        let rooms = tabs.iter().map(|tab| tab.room(now)).enumerate();
        let Some((index, room)) = rooms.max_by_key(|&(_, room)| room) else { return Room::Now };
        if room == Room::Later {
            let (line, turn) = tabs[index].wait();
            self.waiting.push(line, Rank(-priority, turn), call);
        }
        room
    }

    /// The calls that have waited, and should ask again.
    pub fn ready(&mut self, now: Instant) -> Vec<CallId> {
        let tabs = &self.tabs;
        self.waiting.ready(|line, call| {
            tabs[call.index()].iter().find(|tab| tab.waits_in(line)).map(|tab| tab.room(now))
        })
    }

    /// When to call `ready` again at the latest.
    #[inline]
    pub fn due(&self, now: Instant) -> Instant {
        if self.waiting.is_empty() { Instant::NEVER } else { now + LOOK_AGAIN }
    }

    #[inline]
    pub fn open(&mut self, call: CallId, now: Instant) {
        self.change(call, |tab| tab.open(now));
    }

    pub fn charge(&mut self, call: Option<CallId>, charge: Charge) {
        let is_its = |tab: &Tab| tab.budget_number() == charge.budget;
        let tabs = call.and_then(|call| self.tabs.get(call.index()));
        if let Some(call) = call.filter(|_| tabs.is_some_and(|it| it.iter().any(is_its))) {
            self.change(call, |tab| {
                if is_its(tab) {
                    tab.charge(charge);
                }
            });
        } else if let Some(budget) = self.budgets.get(charge.budget) {
            budget.borrow_mut().charge(None, charge.price);
        }
    }

    /// Only the first close of an attempt counts.
    #[inline]
    pub fn close(&mut self, call: CallId, close: Close) {
        self.change(call, |tab| tab.close(close));
    }

    /// For a call that the limiter is done with, and whose last attempt is closed.
    #[inline]
    pub fn forget(&mut self, call: CallId) {
        if let Some(tabs) = self.tabs.get_mut(call.index()) {
            tabs.clear();
        }
    }

    #[inline]
    pub fn poll_news(&mut self) -> Option<News> {
        self.news.pop_front()
    }

    #[inline]
    fn change(&mut self, call: CallId, action: impl Fn(&mut Tab)) {
        for tab in self.tabs.get_mut(call.index()).into_iter().flatten() {
            let before = tab.balance();
            action(tab);
            let balance = tab.balance();
            let is_own = self.own.as_ref().is_some_and(|own| tab.is_with(own));
            let own_charge = if is_own { balance.spent - before.spent } else { 0.0 };
            self.news.extend((balance != before).then_some(News { call, balance, own_charge }));
        }
    }
}

/// A batch's budget may outlive this limiter, and must not wait for its calls.
impl Drop for Spending {
    fn drop(&mut self) {
        self.tabs.iter_mut().flatten().for_each(|it| it.close(Close::Interrupted));
        self.opened.iter().for_each(|&number| self.budgets.remove(number));
    }
}

impl Budgets {
    fn get(&self, number: u32) -> Option<Shared> {
        let table = self.0.borrow();
        table.find(scatter(number.into())).map(|id| table[id].clone())
    }

    fn add(&self, number: u32, budget: Budget) -> Shared {
        let mut table = self.0.borrow_mut();
        let id = table.find_or_add(scatter(number.into()));
        table[id].replace(budget);
        table[id].clone()
    }

    fn remove(&self, number: u32) {
        let mut table = self.0.borrow_mut();
        if let Some(id) = table.find(scatter(number.into())) {
            table.remove(id);
        }
    }
}
