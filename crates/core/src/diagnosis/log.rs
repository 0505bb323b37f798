//! Running totals of the calls that a scope has sent, from which each model works out its load.

use crate::time::{Instant, Millis};

/// Past this many entries, old ones that are close together are merged.
const MOST_ENTRIES: usize = 512;
/// Entries are merged if they span less than this share of their age.
const BLUR: f64 = 1.0 / 16.0;
/// Calls this close together are merged at once, which keeps a healthy scope cheap.
const INSTANT: Millis = 10.0;

/// What a provider may count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meter {
    /// The calls that it accepted.
    Calls,
    /// Their estimated tokens.
    Tokens,
    /// Every call, refused ones too.
    Arrivals,
}

/// An amount on each [`Meter`].
pub type Totals = [f64; 3];

/// A time, and a meter's total just before it.
pub type Mark = (Instant, f64);

#[derive(Clone, Copy, Debug)]
struct Entry {
    at: Instant,
    /// Calls that were merged are spread evenly over this long, up to `at`.
    span: Millis,
    totals: Totals,
}

/// A call counts as accepted until it is known not to be. Those that have been weighed as evidence
/// are *settled*, and come first.
#[derive(Debug, Default)]
pub struct Log {
    entries: Vec<Entry>,
    settled: usize,
    /// The totals before the first entry.
    base: Totals,
    /// For each meter, the settled calls at which a rush may have begun: those on the lower convex
    /// hull of its totals over time. Any rush that is measured from another call is a slower one.
    rushes: [Vec<Mark>; 3],
    /// When the provider was last seen to have nothing left, and the totals then.
    emptied: Option<(Instant, Totals)>,
    begins_empty: bool,
    /// The soonest that calls which it does not show yet can have been sent.
    pub unseen_since: Instant,
}

impl Log {
    /// Adds a call at `index` among those that are unsettled.
    pub fn insert(&mut self, index: usize, at: Instant, size: f64) {
        let index = self.settled + index;
        self.entries.insert(index, Entry { at, span: 0.0, totals: self.totals(index) });
        self.add_from(index, [1.0, size, 1.0]);
    }

    /// Adds a call among those that are settled.
    pub fn insert_late(&mut self, at: Instant, size: f64) {
        let (index, amounts) =
            (self.entries.partition_point(|entry| entry.at <= at), [1.0, size, 1.0]);
        self.add_from(index, amounts);
        for (meter, hull) in self.rushes.iter_mut().enumerate() {
            hull.iter_mut().filter(|mark| mark.0 > at).for_each(|mark| mark.1 += amounts[meter]);
        }
        if let Some((_, totals)) = self.emptied.as_mut().filter(|it| it.0 > at) {
            *totals = std::array::from_fn(|meter| totals[meter] + amounts[meter]);
        }
    }

    /// When the latest call to be settled was sent.
    pub fn settled_until(&self) -> Instant {
        self.entries[..self.settled].last().map_or(Instant::LONG_AGO, |entry| entry.at)
    }

    /// Adds a call that is long settled, to a log that has no other kind.
    #[inline]
    pub fn push_settled(&mut self, at: Instant, size: f64) {
        match self.entries.last_mut().filter(|last| at - last.at + last.span < INSTANT) {
            Some(last) => {
                let [calls, tokens, arrivals] = last.totals;
                let totals = [calls + 1.0, tokens + size, arrivals + 1.0];
                *last = Entry { at, span: at - last.at + last.span, totals };
            }
            None => {
                self.insert(0, at, size);
                self.settle();
            }
        }
    }

    /// The provider did not accept the unsettled call at `index`.
    pub fn strike_out(&mut self, index: usize, size: f64) {
        self.add_from(self.settled + index, [-1.0, -size, 0.0]);
    }

    /// The same for a call that was settled as accepted.
    pub fn strike_out_late(&mut self, sent_at: Instant, size: f64) {
        let index = self.entries.partition_point(|entry| entry.at < sent_at);
        self.add_from(index, [-1.0, -size, 0.0]);
    }

    /// Settles the oldest call that is not.
    pub fn settle(&mut self) {
        let (entry, before) = (self.entries[self.settled], self.totals(self.settled));
        for (meter, hull) in self.rushes.iter_mut().enumerate() {
            if entry.totals[meter] > before[meter] {
                extend_hull(hull, (entry.at, before[meter]));
            }
        }
        self.settled += 1;
        if std::mem::take(&mut self.begins_empty) {
            self.mark_empty();
        }
        if self.settled > MOST_ENTRIES {
            self.thin_out(entry.at);
        }
    }

    /// The provider had nothing left after the latest call to be settled.
    pub fn mark_empty(&mut self) {
        let Some(&Entry { at, totals, .. }) = self.entries[..self.settled].last() else { return };
        // Refusals in a row all date from the first, or a slow refill would never show.
        if self.emptied.is_none_or(|(_, then)| then[0] != totals[0]) {
            self.emptied = Some((at, totals));
            self.rushes.iter_mut().for_each(Vec::clear);
        }
    }

    /// The same will hold after its first call, if it has none yet.
    pub fn begin_empty(&mut self) {
        self.begins_empty |= self.entries.is_empty();
    }

    /// Counts tokens in a larger unit from now on.
    pub fn divide_tokens(&mut self, unit: f64) {
        let tokens = Meter::Tokens as usize;
        self.base[tokens] /= unit;
        self.entries.iter_mut().for_each(|entry| entry.totals[tokens] /= unit);
        self.rushes[tokens].iter_mut().for_each(|(_, total)| *total /= unit);
    }

    /// How many of the unsettled calls had been sent by `time`.
    pub fn unsettled_by(&self, time: Instant) -> usize {
        self.entries[self.settled..].partition_point(|entry| entry.at <= time)
    }

    /// The settled calls, the first `unsettled` of the others, and some more of unknown time.
    pub fn past(&self, meter: Meter, unsettled: usize, unseen: f64) -> Past<'_> {
        Past { log: self, meter: meter as usize, end: self.settled + unsettled, unseen }
    }

    fn totals(&self, end: usize) -> Totals {
        end.checked_sub(1).map_or(self.base, |last| self.entries[last].totals)
    }

    fn add_from(&mut self, from: usize, amounts: Totals) {
        for entry in &mut self.entries[from..] {
            entry.totals = std::array::from_fn(|meter| entry.totals[meter] + amounts[meter]);
        }
    }

    /// Leaves half of the settled entries at most, so that this is seldom done.
    fn thin_out(&mut self, now: Instant) {
        let mut kept = 0;
        for index in 1..self.settled {
            let (last, next) = (self.entries[kept], self.entries[index]);
            let span = next.at - last.at + last.span;
            let is_close = span <= BLUR * (now - next.at);
            kept += usize::from(!is_close);
            self.entries[kept] = if is_close { Entry { span, ..next } } else { next };
        }
        self.entries.drain(kept + 1..self.settled);
        let surplus = (kept + 1).saturating_sub(MOST_ENTRIES / 2);
        self.base = self.totals(surplus);
        self.entries.drain(..surplus);
        self.settled = kept + 1 - surplus;
    }
}

fn extend_hull(hull: &mut Vec<Mark>, next: Mark) {
    while let [.., first, last] = hull[..]
        && (last.1 - first.1) * (next.0 - first.0) >= (next.1 - first.1) * (last.0 - first.0)
    {
        hull.pop();
    }
    hull.push(next);
}

/// The calls before some call, on one meter.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    log: &'a Log,
    meter: usize,
    end: usize,
    unseen: f64,
}

impl Past<'_> {
    pub fn total(&self) -> f64 {
        self.total_before(self.end) + self.unseen
    }

    /// What was sent after `time`.
    pub fn since(&self, time: Instant) -> f64 {
        let entries = &self.log.entries[..self.end];
        let next = entries.partition_point(|entry| entry.at <= time);
        let Some(entry) = entries.get(next) else { return self.unseen };
        let own = entry.totals[self.meter] - self.total_before(next);
        let share = ((entry.at - time) / entry.span).min(1.0);
        self.total() - entry.totals[self.meter] + (share * own).ceil()
    }

    /// When the first of the last `calls` was sent.
    pub fn time_of_last(&self, calls: f64) -> Option<Instant> {
        let (entries, before) = (&self.log.entries[..self.end], self.total() - calls);
        let first =
            entries.get(entries.partition_point(|entry| entry.totals[self.meter] <= before))?;
        (before >= self.log.base[self.meter]).then_some(first.at)
    }

    /// Where a rush may have begun, since the provider was last empty.
    pub fn rushes(&self) -> impl Iterator<Item = Mark> {
        let Self { log, meter, end, .. } = *self;
        let unsettled =
            (log.settled..end).map(move |it| (log.entries[it].at, log.totals(it)[meter]));
        let unseen = (self.unseen > 0.0).then(|| (log.unseen_since, log.totals(end)[meter]));
        log.rushes[meter].iter().copied().chain(unsettled).chain(unseen)
    }

    pub fn emptied(&self) -> Option<Mark> {
        self.log.emptied.map(|(at, totals)| (at, totals[self.meter]))
    }

    fn total_before(&self, end: usize) -> f64 {
        self.log.totals(end)[self.meter]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_calls_takes_few_entries_and_still_counts_a_minute_to_within_one() {
        let mut log = Log::default();
        (1..=180_000).for_each(|call| log.push_settled(Instant(f64::from(call) * 20.0), 1.0));
        let minute = log.past(Meter::Calls, 0, 0.0).since(Instant(3_540_000.0));
        assert!(
            log.entries.len() <= MOST_ENTRIES + 1 && (minute - 3000.0).abs() <= 1.0,
            "{minute}"
        );
    }
}
