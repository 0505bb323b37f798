//! One limit, what has been spent of it, and what running calls have reserved.
//!
//! A call may use what nobody has reserved, and the reservations of the calls that it runs inside.
//! It never uses another's, even if that is a task which is waiting for it. So tasks leave room for
//! the calls inside them, and a call that would wait for ever fails.

use super::Balance;
use super::forecast::{Entry, Forecast};
use crate::collections::{Table, scatter};
use crate::ids::{HoldId, SortId};
use crate::time::{Instant, MINUTE, Millis};

/// A task may be waiting for the very call that waits for it, by way of a lock or a promise that
/// no limiter can see. Once it has run for this long, that is taken to be so.
const PATIENCE: Millis = MINUTE;
/// A sort is forgotten, and so starts slowly again, once this many calls of others have started.
const REMEMBERED_FOR: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    Now,
    /// Once running calls have settled.
    Later,
    Never,
    /// Nothing bounds its cost, and nothing would show it.
    Uncountable,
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
}

/// The reservation of a running attempt. The calls inside it draw on that first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hold {
    parent: Option<u32>,
    sort: SortId,
    is_request: bool,
    /// From when it may be waiting for a call that waits for it.
    stuck_at: Instant,
    most: f64,
    expected: f64,
    /// What it has been charged, and what the calls inside it have reserved or been charged.
    pub used: f64,
    pub has_priced_child: bool,
    /// The calls inside it that are waiting for this budget.
    waiting: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Sort {
    key: u64,
    forecast: Forecast,
    running: u32,
    /// Such a task has ended, having made a call with a price of its own. Before its end nothing
    /// tells it from a task that also spends through another client, and has yet to report that.
    delegates: bool,
    /// Such a task has said what it has spent.
    reports: bool,
    /// Such a request has been answered in full, and its cost is still anyone's guess.
    is_uncountable: bool,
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

    pub fn expects_report(&self, entry: &Entry) -> bool {
        self.sort(entry).reports
    }

    /// Takes note of a call that has been submitted, and gives the sort of its parent.
    pub fn on_child(&mut self, entry: &Entry) -> Option<u64> {
        self.change_ancestors(entry, |hold| hold.has_priced_child |= entry.quote.is_priced);
        self.ancestors(entry).next().map(|parent| self.sorts[parent.sort].key)
    }

    /// Takes note that a call has begun to wait for room, or has stopped.
    pub fn on_waiting(&mut self, entry: &Entry, is_waiting: bool) {
        // The call may outlive its parent's attempt, and the next attempt has not counted it.
        let change = if is_waiting { 1 } else { -1 };
        self.change_ancestors(entry, |it| it.waiting = it.waiting.saturating_add_signed(change));
    }

    pub fn on_uncountable(&mut self, entry: &Entry) {
        if let Some(id) = self.sorts.find(entry.sort) {
            self.sorts[id].is_uncountable |= !entry.is_bounded();
        }
    }

    pub fn room_for(&self, entry: &Entry, now: Instant) -> Room {
        if self.is_price_bad {
            Room::Unknown
        } else if self.is_closed {
            if entry.may_cost() { Room::Never } else { Room::Now }
        } else if self.limit.is_infinite() {
            Room::Now
        } else if entry.is_deferred() || self.sort(entry).is_uncountable {
            Room::Uncountable
        } else if self.is_too_dear(entry) {
            Room::Never
        } else {
            self.room_beside_others(entry, now)
        }
    }

    pub fn open(&mut self, entry: &Entry, now: Instant) {
        self.starts += 1;
        self.forget_old_sorts();
        let id = self.sorts.find_or_add(entry.sort);
        let sort = &mut self.sorts[id];
        // A task that joins others which stand still is likely to stand with them.
        let stuck_at = if sort.stands_still(now) { now } else { now + PATIENCE };
        (sort.key, sort.last_start, sort.started_at) = (entry.sort, self.starts, now);
        sort.running += 1;
        let (mut most, expected) = (sort.forecast.most(entry), sort.forecast.usual(entry));
        let is_unseen = entry.prompt().is_some() && sort.is_unseen(entry);
        // It may cost anything, so the calls that start beside it must leave it a margin.
        if is_unseen && self.limit.is_finite() {
            most = most.max((self.limit - self.spent - self.reserved) / 2.0);
        }
        let (parent, is_request) = (entry.quote.parent, entry.is_request);
        let hold = Hold { parent, sort: id, is_request, most, expected, ..Hold::default() };
        let id = self.holds.find_or_add(scatter(entry.quote.serial.into()));
        self.holds[id] = Hold { stuck_at, ..hold };
        self.expected += expected;
        self.requests += u32::from(is_request && most > 0.0);
        self.reserved += self.draw(parent, most);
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
        let Some(Hold { sort: id, has_priced_child, .. }) = self.hold_of(entry) else { return };
        let sort = &mut self.sorts[id];
        let before = sort.forecast.most(entry);
        learn(&mut sort.forecast);
        sort.delegates |= has_priced_child;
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
    pub fn close(&mut self, entry: &Entry) {
        let Some(id) = self.find(entry.quote.serial) else { return };
        let hold = self.holds[id];
        self.holds.remove(id);
        self.sorts[hold.sort].running -= 1;
        self.expected -= hold.expected;
        self.requests -= u32::from(hold.is_request && hold.most > 0.0);
        self.reserved += self.draw(hold.parent, -hold.unused());
        // Sums of fractions do not come back to zero by themselves.
        if self.holds.len() == 0 {
            (self.reserved, self.expected) = (0.0, 0.0);
        }
    }

    /// It would not fit even if nothing else were running.
    fn is_too_dear(&self, entry: &Entry) -> bool {
        let (sort, left) = (self.sort(entry), self.limit - self.spent);
        let likely = sort.forecast.likely(entry);
        if !sort.is_unseen(entry) {
            return likely > left;
        }
        // Or each rerun of a job that has stopped would send one call too many.
        let learned_before = if entry.may_cost() { self.dearest_before } else { 0.0 };
        left <= 0.0 || likely + learned_before > left
    }

    fn room_beside_others(&self, entry: &Entry, now: Instant) -> Room {
        let sort = self.sort(entry);
        let is_its_turn = sort.running == 0 || sort.stands_still(now);
        if sort.is_full(entry) && !is_its_turn {
            return Room::Later;
        }
        if self.fits(entry, sort.room_wanted(entry)) {
            return Room::Now;
        }
        // Little is left, so calls go one at a time, and need only what they are likely to cost.
        let waits_for_request = self.requests > 0 && !self.ancestors(entry).any(|it| it.is_request);
        if waits_for_request || !is_its_turn {
            Room::Later
        } else if self.fits(entry, sort.forecast.likely(entry)) {
            Room::Now
        } else if sort.running == 0 && self.is_deadlock(entry, now) {
            Room::Never
        } else {
            Room::Later
        }
    }

    fn fits(&self, entry: &Entry, amount: f64) -> bool {
        let of_others = self.reserved - self.ancestors(entry).map(Hold::unused).sum::<f64>();
        // After a call that was dearer than foreseen, the reservations may be more than is left.
        amount <= 0.0 || of_others + amount <= self.limit - self.spent
    }

    /// The tasks that have the room may all be waiting for this call, or for one in its plight.
    fn is_deadlock(&self, entry: &Entry, now: Instant) -> bool {
        let may_be_awaited = entry.is_request || self.ancestors(entry).next().is_some();
        let is_stuck = |hold: &Hold| hold.waiting > 0 || now >= hold.stuck_at;
        may_be_awaited && self.holds.iter().all(|(_, it)| it.unused() == 0.0 || is_stuck(it))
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

    fn change_ancestors(&mut self, entry: &Entry, change: impl Fn(&mut Hold)) {
        let mut next = entry.quote.parent;
        while let Some(id) = next.and_then(|it| self.find(it)) {
            change(&mut self.holds[id]);
            next = self.holds[id].parent;
        }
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

impl Sort {
    /// Nothing bounds the call's cost, and none like it has shown one.
    fn is_unseen(&self, entry: &Entry) -> bool {
        !entry.is_bounded() && self.forecast.seen() == 0
    }

    /// Those that are running may be waiting for the next to start.
    fn stands_still(&self, now: Instant) -> bool {
        self.running > 0 && now - self.started_at >= PATIENCE
    }

    /// Of calls that nothing bounds, one more may run for each whose cost has been seen.
    fn is_full(&self, entry: &Entry) -> bool {
        // A task that spends only through its calls is held by them.
        let is_bounded = entry.is_bounded() || (self.delegates && !self.reports);
        !is_bounded && self.running > self.forecast.seen()
    }

    /// The tasks of a sort leave free about as much as they reserve, for calls that outgrow them.
    fn room_wanted(&self, entry: &Entry) -> f64 {
        let beside = if entry.is_request { 0 } else { self.running };
        self.forecast.most(entry) * f64::from(1 + beside)
    }
}

impl Hold {
    fn unused(&self) -> f64 {
        (self.most - self.used).max(0.0)
    }
}
