//! How fast one line of calls is being served, as measured.

use crate::time::{Instant, Millis};

/// A change in the provider's speed shows within about this many calls.
const MEMORY: f64 = 16.0;
/// As in TCP's timeout: few samples are further above the mean than this many deviations.
const DEVIATIONS: f64 = 4.0;
/// Starts come in bursts, as when a window opens, so their pace is taken over at least this many,
/// and over at least this many deadlines.
const FEWEST_STARTS: f64 = 64.0;
const FEWEST_DEADLINES: f64 = 4.0;

/// A running mean, and the mean distance from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Average {
    pub mean: f64,
    pub deviation: f64,
    count: f64,
}

impl Average {
    /// What few samples exceed.
    pub fn high(&self) -> f64 {
        self.mean + DEVIATIONS * self.deviation
    }

    /// Work that was cut short shows only that work can take that much.
    #[inline]
    fn add(&mut self, sample: f64, is_whole: bool) {
        let error = sample - self.mean;
        if !is_whole && error <= 0.0 {
            return;
        }
        self.count = (self.count + 1.0).min(MEMORY);
        self.mean += error / self.count;
        if self.count > 1.0 {
            self.deviation += (error.abs() - self.deviation) / self.count;
        }
    }
}

#[derive(Debug, Default)]
pub struct Service {
    /// How long calls keep their slots.
    pub slot_time: Average,
    /// No running call began before this.
    pub busy_since: Instant,
    /// How long whole commitments take, by the magnitude of their `totalTimeout`. That is all that
    /// tells a chat reply from an agent in the same scope.
    work_times: Vec<Average>,
    /// The time for which new work has been waiting, and how many of its calls started in it.
    backlog_time: Millis,
    backlog_starts: f64,
    last_start: Instant,
    /// The `totalTimeout` of the latest commitment.
    pub horizon: Millis,
    overloaded_until: Instant,
    /// The tasks that have made their first request here and not ended, the requests that they have
    /// made, and how many such a task makes in all.
    open_tasks: u32,
    their_requests: u32,
    requests_each: Average,
}

impl Service {
    #[inline]
    pub fn on_slot_freed(&mut self, time: Millis) {
        self.slot_time.add(time, true);
    }

    pub fn on_work_ended(&mut self, timeout: Millis, time: Millis, is_whole: bool) {
        let class = class_of(timeout);
        if self.work_times.len() <= class {
            self.work_times.resize(class + 1, Average::default());
        }
        self.work_times[class].add(time, is_whole);
    }

    /// Until such work has been seen, it is taken to be like the rest, if that would fit at all.
    pub fn work_time(&self, timeout: Millis) -> Average {
        let seen = self.work_times.get(class_of(timeout)).filter(|it| it.count > 0.0);
        *seen.unwrap_or(match self.slot_time.mean < timeout {
            true => &self.slot_time,
            false => &Average { mean: 0.0, deviation: 0.0, count: 0.0 },
        })
    }

    pub fn on_task_request(&mut self, is_first: bool) {
        self.open_tasks += u32::from(is_first);
        self.their_requests += 1;
    }

    /// The scope may have been forgotten and made again since the task's requests.
    pub fn on_task_ended(&mut self, requests: u32, is_whole: bool) {
        self.open_tasks = self.open_tasks.saturating_sub(1);
        self.their_requests = self.their_requests.saturating_sub(requests);
        self.requests_each.add(requests.into(), is_whole);
    }

    /// The requests that begun tasks have yet to make, with those of one more. `None` if they have
    /// none left.
    pub fn requests_to_come(&self) -> Option<f64> {
        let each = self.requests_each.mean;
        let owed = f64::from(self.open_tasks) * each - f64::from(self.their_requests);
        (owed >= 1.0).then_some(owed + each)
    }

    /// A call of new work starts, after waiting from `since`.
    #[inline]
    pub fn on_waited(&mut self, since: Instant, now: Instant) {
        self.backlog_time += (now - since.max(self.last_start)).min(self.horizon);
        (self.backlog_starts, self.last_start) = (self.backlog_starts + 1.0, now);
        if self.backlog_starts > FEWEST_STARTS
            && self.backlog_time > FEWEST_DEADLINES * self.horizon
        {
            self.backlog_time /= 2.0;
            self.backlog_starts /= 2.0;
        }
    }

    /// Such a call was refused after all, at its first request, so the backlog made no progress.
    pub fn on_false_start(&mut self) {
        self.backlog_starts = (self.backlog_starts - 1.0).max(0.0);
    }

    /// The time from one such start to the next, whatever it is that holds them back.
    pub fn gap(&self) -> Millis {
        self.backlog_time / self.backlog_starts.max(1.0)
    }

    /// Work with this `totalTimeout` has been turned away, or has run out of time in the queue.
    pub fn on_overload(&mut self, now: Instant, timeout: Millis) {
        self.overloaded_until = now + timeout;
    }

    /// While it is, whatever is refused leaves its place to other work, so doubt costs nothing.
    pub fn is_overloaded(&self, now: Instant) -> bool {
        now < self.overloaded_until
    }
}

fn class_of(timeout: Millis) -> usize {
    (timeout as u32 | 1).ilog2() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_with_a_short_deadline_is_not_taken_for_the_long_work_beside_it() {
        let mut service = Service::default();
        service.on_slot_freed(60_000.0);
        service.on_work_ended(600_000.0, 60_000.0, true);
        assert_eq!(service.work_time(2000.0).mean, 0.0);
        service.on_work_ended(2000.0, 300.0, true);
        service.on_work_ended(2000.0, 5.0, false);
        assert_eq!(service.work_time(1900.0).mean, 300.0);
    }
}
