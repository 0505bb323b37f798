//! One limit, what has been spent of it, and what running calls have reserved.

use super::Balance;
use super::forecast::{Entry, Forecast};
use crate::collections::{Table, scatter};
use crate::ids::{HoldId, SortId};
use crate::time::{Instant, MINUTE, Millis};

/// A task may be waiting for the very call that waits for it, by way of a lock or a promise that
/// no limiter can see. After this long with no news, that is taken to be so.
const PATIENCE: Millis = MINUTE;
/// A sort is forgotten, and so starts slowly again, once this many calls of others have started.
const REMEMBERED_FOR: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    Now,
    /// Once running calls have settled.
    Later,
    Never,
    /// The user's `price` has failed, so what is spent is no longer known.
    Unknown,
}

#[derive(Debug, Default)]
pub struct Budget {
    limit: f64,
    is_price_bad: bool,
    /// What it is charged from now on would be lost, so nothing that may cost anything starts.
    is_closed: bool,
    spent: f64,
    /// The most that a call has cost beyond its quote: in any run of the job, and before this one.
    dearest: f64,
    dearest_before: f64,
    /// Over all holds: what is reserved and still unused, and what they usually cost.
    reserved: f64,
    expected: f64,
    /// The requests that have reserved anything. Unlike tasks, they end by themselves.
    requests: u32,
    holds: Table<HoldId, Hold>,
    sorts: Table<SortId, Sort>,
    starts: usize,
    /// When a reservation was last made or ended.
    changed_at: Instant,
}

/// The reservation of a running attempt. The calls inside it draw on that first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hold {
    parent: Option<u32>,
    sort: SortId,
    is_request: bool,
    most: f64,
    expected: f64,
    /// What it has been charged, and what the calls inside it have reserved or been charged.
    pub used: f64,
    pub has_priced_child: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sort {
    key: u64,
    forecast: Forecast,
    running: u32,
    /// Such a task has made a call with a price of its own.
    delegates: bool,
    /// Such a task has said what it has spent.
    reports: bool,
    last_start: usize,
    started_at: Instant,
}

impl Budget {
    pub fn new(spent: f64, dearest: f64) -> Self {
        Self { spent, dearest, dearest_before: dearest, ..Self::default() }
    }

    pub fn closed() -> Self {
        Self { is_closed: true, ..Self::default() }
    }

    pub fn close_for_good(&mut self) {
        self.is_closed = true;
    }

    pub fn set_limit(&mut self, limit: f64) {
        (self.limit, self.is_price_bad) = (limit, false);
    }

    pub fn spent(&self) -> f64 {
        self.spent
    }

    pub fn balance(&self, number: u32) -> Balance {
        let Self { spent, expected, dearest, .. } = *self;
        Balance { budget: number, spent, expected, dearest }
    }

    pub fn forecast(&self, entry: &Entry) -> Forecast {
        self.sort(entry).forecast
    }

    /// Takes note of a call that has been submitted, and gives the sort of its parent.
    pub fn on_child(&mut self, entry: &Entry) -> Option<u64> {
        let mut next = entry.quote.parent.filter(|_| entry.quote.is_priced);
        while let Some(id) = next.and_then(|it| self.find(it)) {
            let hold = &mut self.holds[id];
            (hold.has_priced_child, next) = (true, hold.parent);
            self.sorts[hold.sort].delegates = true;
        }
        self.ancestors(entry).next().map(|parent| self.sorts[parent.sort].key)
    }

    /// For a call that has been waiting `since` then.
    pub fn room_for(&self, entry: &Entry, since: Instant, now: Instant) -> Room {
        let (sort, left) = (self.sort(entry), self.limit - self.spent);
        let is_stuck = |news: Instant| now - since.max(news) >= PATIENCE;
        let likely = sort.forecast.likely(entry);
        let is_unseen = !entry.is_bounded() && sort.forecast.seen() == 0;
        // Or each rerun of a job that has stopped would send one call too many. A request that asks
        // no model may be what saves a result that has been paid for.
        let may_be_dear = is_unseen && (entry.quote.is_priced || !entry.is_request);
        let least = likely + if may_be_dear { self.dearest_before } else { 0.0 };
        // One more may run for each whose cost has been seen.
        let is_narrow =
            !entry.is_bounded() && !sort.delegates && sort.running > sort.forecast.seen();
        let parent = self.ancestors(entry).next();
        if self.is_price_bad {
            Room::Unknown
        } else if self.is_closed {
            if entry.is_request && !entry.quote.is_priced { Room::Now } else { Room::Never }
        } else if self.limit.is_infinite() {
            Room::Now
        } else if least > left || (is_unseen && left <= 0.0) {
            Room::Never
        } else if is_narrow && !is_stuck(sort.started_at) {
            Room::Later
        } else if self.fits(entry, sort.forecast.most(entry)) {
            Room::Now
        } else if self.requests > 0 && !parent.is_some_and(|it| it.is_request) {
            Room::Later
        } else if parent.is_none() && !entry.is_request {
            if self.fits(entry, likely) { Room::Now } else { Room::Later }
        } else if self.fits(entry, likely) || likely <= left - self.reserved_firmly(entry) {
            Room::Now
        } else if sort.running == 0 && is_stuck(self.changed_at) {
            Room::Never
        } else {
            Room::Later
        }
    }

    pub fn open(&mut self, entry: &Entry, now: Instant) {
        self.starts += 1;
        self.forget_old_sorts();
        let id = self.sorts.find_or_add(entry.sort);
        let sort = &mut self.sorts[id];
        (sort.key, sort.last_start, sort.started_at) = (entry.sort, self.starts, now);
        sort.running += 1;
        let (mut most, expected) = (sort.forecast.most(entry), sort.forecast.usual(entry));
        let is_unseen =
            entry.prompt().is_some() && !entry.is_bounded() && sort.forecast.seen() == 0;
        // It may cost anything, so the calls that start beside it must leave it a margin.
        if is_unseen && self.limit.is_finite() {
            most = most.max((self.limit - self.spent - self.reserved) / 2.0);
        }
        let (parent, is_request) = (entry.quote.parent, entry.is_request);
        let hold = Hold { parent, sort: id, is_request, most, expected, ..Hold::default() };
        let id = self.holds.find_or_add(scatter(entry.quote.serial.into()));
        self.holds[id] = hold;
        self.expected += expected;
        self.requests += u32::from(is_request && most > 0.0);
        self.reserved += self.draw(parent, most);
        if most > 0.0 {
            self.changed_at = now;
        }
    }

    /// `serial` is the call that has spent it, which may have ended.
    pub fn charge(&mut self, serial: Option<u32>, amount: f64) {
        self.is_price_bad |= amount.is_nan();
        let amount = amount.max(0.0);
        self.spent += amount;
        self.reserved += self.draw(serial, amount) - amount;
        if let Some(id) = serial.and_then(|it| self.find(it)) {
            self.expected -= std::mem::take(&mut self.holds[id].expected);
        }
    }

    pub fn hold_of(&self, entry: &Entry) -> Option<Hold> {
        self.find(entry.quote.serial).map(|id| self.holds[id])
    }

    /// Has the forecast of a running call's sort learn from it. `has_reported`: it is a task that has.
    pub fn learn(&mut self, entry: &Entry, has_reported: bool, learn: impl Fn(&mut Forecast)) {
        let id = self.sorts.find_or_add(entry.sort);
        let sort = &mut self.sorts[id];
        let before = sort.forecast.most(entry);
        learn(&mut sort.forecast);
        sort.reports |= has_reported;
        self.dearest = self.dearest.max(sort.forecast.excess());
        let more = sort.forecast.most(entry) - before;
        if more <= 0.0 {
            return;
        }
        // Those that started before this was known may cost as much.
        let alike: Vec<_> = self.holds.iter().filter(|it| it.1.sort == id).map(|it| it.0).collect();
        for id in alike {
            let hold = &mut self.holds[id];
            let (unused, parent) = (hold.unused(), hold.parent);
            self.requests += u32::from(hold.is_request && hold.most == 0.0);
            hold.most += more;
            let added = hold.unused() - unused;
            self.reserved += self.draw(parent, added);
        }
    }

    /// Gives back what is left of a reservation.
    pub fn close(&mut self, entry: &Entry, now: Instant) {
        let Some(id) = self.find(entry.quote.serial) else { return };
        let hold = self.holds[id];
        self.holds.remove(id);
        self.sorts[hold.sort].running -= 1;
        self.expected -= hold.expected;
        self.requests -= u32::from(hold.is_request && hold.most > 0.0);
        self.reserved += self.draw(hold.parent, -hold.unused());
        if hold.most > 0.0 {
            self.changed_at = self.changed_at.max(now);
        }
        // Sums of fractions do not come back to zero by themselves.
        if self.holds.len() == 0 {
            (self.reserved, self.expected) = (0.0, 0.0);
        }
    }

    fn fits(&self, entry: &Entry, amount: f64) -> bool {
        let beyond = self.ancestors(entry).fold(amount, |rest, it| rest - it.unused());
        // After a call that was dearer than foreseen, the reservations may be more than is left.
        amount <= 0.0 || self.reserved + beyond.max(0.0) <= self.limit - self.spent
    }

    /// What tasks have reserved, less those that may be waiting for this call. Tasks like its own
    /// ancestors may be. If those hold a reservation, so may any that spend only through children.
    fn reserved_firmly(&self, entry: &Entry) -> f64 {
        let is_in_their_way = self.ancestors(entry).any(|it| it.unused() > 0.0);
        let is_firm = |hold: &&Hold| {
            let Sort { key, delegates, reports, .. } = self.sorts[hold.sort];
            let may_wait = is_in_their_way && delegates && !reports && key != entry.sort;
            !may_wait && self.ancestors(entry).all(|it| it.sort != hold.sort)
        };
        self.holds.iter().map(|(_, hold)| hold).filter(is_firm).map(Hold::unused).sum()
    }

    /// Adds to what a call has used, and gives the part that no reservation covers.
    fn draw(&mut self, mut serial: Option<u32>, mut amount: f64) -> f64 {
        while let Some(id) = serial.and_then(|it| self.find(it)) {
            let hold = &mut self.holds[id];
            let before = hold.used.max(hold.most);
            hold.used += amount;
            (serial, amount) = (hold.parent, hold.used.max(hold.most) - before);
        }
        amount
    }

    fn ancestors(&self, entry: &Entry) -> impl Iterator<Item = &Hold> {
        let hold_of = |serial: Option<u32>| Some(&self.holds[self.find(serial?)?]);
        std::iter::successors(hold_of(entry.quote.parent), move |it| hold_of(it.parent))
    }

    fn find(&self, serial: u32) -> Option<HoldId> {
        self.holds.find(scatter(serial.into()))
    }

    fn sort(&self, entry: &Entry) -> Sort {
        self.sorts.find(entry.sort).map(|id| self.sorts[id]).unwrap_or_default()
    }

    fn forget_old_sorts(&mut self) {
        if !self.starts.is_multiple_of(REMEMBERED_FOR) || self.sorts.len() < REMEMBERED_FOR {
            return;
        }
        let is_old =
            |sort: &Sort| sort.running == 0 && sort.last_start + REMEMBERED_FOR < self.starts;
        let old: Vec<_> = self.sorts.iter().filter(|it| is_old(it.1)).map(|it| it.0).collect();
        old.into_iter().for_each(|id| self.sorts.remove(id));
    }
}

impl Hold {
    fn unused(&self) -> f64 {
        (self.most - self.used).max(0.0)
    }
}
