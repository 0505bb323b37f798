//! What one more header shows of a budget: how it refills, and what each call costs.

use super::*;

impl Published {
    pub fn read(
        &mut self,
        history: &History,
        ticket: Ticket,
        budget: PublishedLimit,
        refused: bool,
    ) {
        // A slow refusal shows this even though later calls have been answered.
        let is_early = budget.reset.is_some_and(|it| it <= budget.reset_error.max(JITTER));
        if refused && budget.remaining < 1.0 && is_early {
            self.lag = (2.0 * self.lag).min(16.0);
        }
        if !refused {
            self.count_served(ticket.sent_at, &budget);
        }
        if precedes(ticket.serial, self.uncounted) {
            return self.read_late(ticket.sent_at, &budget);
        }
        let (at, error) = (ticket.sent_at, budget.reset_error);
        let remaining = budget.remaining.min(self.most_left(history, &ticket, &budget));
        let uncounted = std::mem::replace(&mut self.uncounted, ticket.serial.wrapping_add(1));
        (self.budget, self.limit) =
            (budget, budget.limit.unwrap_or(self.limit.max(remaining + 1.0)));
        let Some(reset) = budget.reset.or(budget.window) else { return };
        let used = (self.limit - remaining).max(0.0);
        if budget.unit == Unit::Tokens && !refused {
            // It cannot have charged the call more than is used in all.
            let most = (used + TOKEN_ROUNDING) / self.size((ticket.size, ticket.input));
            self.likely_scale = self.likely_scale.min(most);
        }
        let size = (ticket.size, ticket.input);
        if refused && (self.price(size)..self.size(size)).contains(&remaining) {
            // Our own estimate did not fit, so the correction is wrong, as after calls that were free.
            self.least_scale = (self.least_scale.max(remaining / self.size(size)) + 1.0) / 2.0;
        }
        let noise = error + JITTER.min(reset / 4.0);
        let mut reading = Reading { at, remaining, reset_at: at + reset };
        self.is_coarse &= reset <= COARSE * error && budget.window.is_none();
        // With only the window's length to go by, nothing shows how it refills.
        if budget.reset.is_some() {
            self.tell_kind(reading, used, noise);
        }
        self.tell_rate(used, reset, refused);

        let last = self.latest;
        self.check_claim(history, ticket.serial, reading, refused);
        let is_same_window = self.kind != Refill::Bucket
            && at < last.reset_at
            && reading.reset_at < last.reset_at + noise;
        if is_same_window && remaining <= last.remaining && !refused {
            reading.reset_at = reading.reset_at.min(last.reset_at);
        }
        self.latest = reading;

        let counted = history.place_of(self.uncounted);
        self.calibrate(history, (last, uncounted), is_same_window, noise);
        if self.kind != Refill::Bucket {
            self.find_oldest(history, counted, used);
        }
        // If refusals count, this one has put the window in debt, which no header shows.
        let is_overdrawn = refused && remaining < 1.0 && self.kind != Refill::Bucket;
        (self.level, self.level_at) = (if is_overdrawn { -1.0 } else { remaining }, at);
        for (place, call) in history.between(counted, history.end()) {
            self.charge(history, place, call.at, (call.size, call.input));
        }
    }

    /// Only a bucket has room for a call well before its reset.
    pub fn on_hint(&mut self, budget: &PublishedLimit, hint: Millis) {
        let is_sooner = budget.reset.is_some_and(|reset| hint + budget.reset_error < reset / 2.0);
        if is_sooner && budget.remaining < 1.0 {
            self.kind = Refill::Bucket;
        }
    }

    /// No bucket or window serves more than twice its limit within the time to its reset.
    fn count_served(&mut self, at: Instant, budget: &PublishedLimit) {
        let (Some(limit), Some(reset), Unit::Requests) = (budget.limit, budget.reset, budget.unit)
        else {
            return;
        };
        let (since, served) = self.burst;
        let is_together = budget.limit == self.budget.limit
            && (at - since).abs() < (reset - budget.reset_error) / 2.0;
        self.burst = if is_together { (since, served + 1.0) } else { (at, 1.0) };
        if self.burst.1 > 2.0 * limit {
            self.trust = Trust::Disproven;
        }
    }

    /// A header older than the latest can still show that use has pushed the reset later since.
    fn read_late(&mut self, at: Instant, budget: &PublishedLimit) {
        let (Some(reset), Refill::Unknown) = (budget.reset, self.kind) else { return };
        self.pinned = Reading { at, remaining: budget.remaining, reset_at: at + reset };
        let Reading { at, remaining, reset_at } = self.latest;
        let noise = budget.reset_error + JITTER.min((reset_at - at) / 4.0);
        self.tell_kind(self.latest, (self.limit - remaining).max(0.0), noise);
    }

    /// A request may overtake those sent just before it, and then its header leaves them out.
    fn most_left(&self, history: &History, ticket: &Ticket, budget: &PublishedLimit) -> f64 {
        let age = self.longest_span - budget.reset.unwrap_or(0.0) - budget.reset_error;
        let later = (history.end() - history.place_of(ticket.serial.wrapping_add(1))) as f64;
        let ours = history.sent_since(ticket.sent_at - age.clamp(0.0, JITTER)) - later;
        let is_window = self.kind != Refill::Bucket && budget.unit == Unit::Requests;
        budget.limit.filter(|_| is_window).map_or(f64::INFINITY, |it| (it - ours).max(0.0))
    }

    /// A budget that is still spent after its reset, and not by our calls, is put to the test.
    fn check_claim(&mut self, history: &History, serial: u32, reading: Reading, refused: bool) {
        let Reading { at, remaining, reset_at } = reading;
        let later = (history.end() - history.place_of(serial)) as f64;
        let ours = history.sent_since(at - (reset_at - at).max(self.longest_span) / 2.0) - later;
        let was_due = self.latest.at > Instant::LONG_AGO && at >= self.latest.reset_at;
        let is_empty = self.limit <= 1.0 && self.budget.limit != Some(1.0);
        let is_stuck = is_empty || (was_due && ours < self.limit / 2.0);
        self.trust = match self.trust {
            Trust::None | Trust::Plausible if refused => Trust::Proven,
            Trust::None if remaining >= 1.0 => Trust::Plausible,
            Trust::Plausible if remaining < 1.0 && is_stuck => Trust::None,
            unchanged => unchanged,
        };
    }

    /// Use pushes a bucket's reset later. A window's stands still.
    fn tell_kind(&mut self, reading: Reading, used: f64, noise: Millis) {
        let arrived_by = reading.at + self.budget.reset_error + JITTER.min(self.longest_span / 8.0);
        if arrived_by < self.pinned.reset_at {
            let time_per_unit = (reading.reset_at - reading.at) / used.max(1.0);
            let would_move = (self.pinned.remaining - reading.remaining) * time_per_unit;
            self.kind = match reading.reset_at - self.pinned.reset_at {
                moved if moved > noise => Refill::Bucket,
                _ if would_move > 2.0 * noise => Refill::Window,
                _ => return,
            };
        }
        self.pinned = reading;
    }

    /// A bucket gains what is used by its reset.
    fn tell_rate(&mut self, used: f64, reset: Millis, refused: bool) {
        let error = self.budget.reset_error;
        // What is left is rounded down, and the reset up.
        let least = (used - 1.0).max(if refused { 0.0 } else { used.min(1.0) }) / reset.max(1.0);
        let most = used / (reset - error).max(0.001);
        if self.kind == Refill::Bucket && (least > 3.0 * self.most || 3.0 * most < self.rate) {
            // No bucket changes so suddenly.
            self.kind = Refill::Unknown;
        }
        self.most = most;
        let likely = (used - 0.5) / (reset - error / 2.0).max(1.0);
        if refused && self.kind == Refill::Bucket && self.rate > 0.0 {
            self.rate *= 0.95;
            self.too_fast = self.rate;
        }
        self.rate += (likely.min(self.too_fast) - self.rate).max(0.0) / 8.0;
        self.rate = self.rate.min(most).max(least);
    }

    /// Compares what was charged since the `last` reading with the calls that it left `uncounted`.
    fn calibrate(
        &mut self,
        history: &History,
        (last, uncounted): (Reading, u32),
        is_same_window: bool,
        noise: Millis,
    ) {
        let (Reading { at, remaining, .. }, unit) = (self.latest, self.budget.unit);
        let counted = history.place_of(self.uncounted);
        let had = last.remaining + if is_same_window { 0.0 } else { self.rate * (at - last.at) };
        let is_comparable = is_same_window
            && at + noise < last.reset_at
            && (self.kind == Refill::Window || remaining <= last.remaining);
        let from = history.place_of(uncounted);
        let is_refilling = self.kind == Refill::Bucket
            && (had <= self.limit || (counted == from + 1 && unit.is_tokens()));
        // The opening calls arrive in any order, so their readings say nothing of each other.
        if (is_comparable || is_refilling) && last.at >= self.first_heard {
            let size: f64 = history
                .between(from, counted)
                .map(|(_, call)| self.size((call.size, call.input)))
                .sum();
            // Some windows count refusals, which are no sign of other users.
            let sent = f64::from(self.uncounted.wrapping_sub(uncounted));
            let size = if is_comparable && unit == Unit::Requests { sent } else { size };
            self.cost.add((counted - from) as f64, size, had.min(self.limit) - remaining);
        }
        let ours = match self.kind {
            Refill::Bucket => 1.0,
            _ => history.sent_since(at - self.longest_span) - (history.end() - counted) as f64,
        };
        if unit == Unit::Requests && self.limit - remaining == ours {
            // Whoever else was using it has gone.
            self.cost = Calibration::default();
        }
    }

    /// The window holds our latest calls, as far back as it takes to add up to what is used.
    fn find_oldest(&mut self, history: &History, counted: Place, mut used: f64) {
        let Reading { at, reset_at, .. } = self.latest;
        let mut sent_at = at;
        let sent_soon_after = (history.end() - counted) as f64 - history.sent_since(at + JITTER);
        let mut serial = history.get(counted.wrapping_sub(1)).map_or(0, |call| call.serial);
        let mut has_refusals = false;
        self.oldest = counted;
        for (place, call) in history.between(0, counted).rev() {
            let price = self.price((call.size, call.input));
            has_refusals |= serial.wrapping_sub(call.serial) > 1;
            // Rather than a call from before the window, what is left to account for may be later
            // calls that arrived first, or refusals that count.
            let is_too_old = self.longest_span > 0.0
                && reset_at - call.at > self.longest_span + JITTER.max(self.budget.reset_error);
            if used < price * (0.5 + if is_too_old { sent_soon_after } else { 0.0 }) {
                break;
            } else if is_too_old
                && (has_refusals
                    || reset_at - call.at > MINUTE.max(self.longest_span) + 2.0 * SECOND)
            {
                sent_at = sent_at.min(reset_at - self.longest_span);
                break;
            }
            (used, self.oldest, sent_at, serial) = (used - price, place, call.at, call.serial);
        }
        let window = self.budget.window;
        self.span = (reset_at - sent_at).min(window.unwrap_or(f64::INFINITY));
        self.longest_span = window.unwrap_or(self.span.max(self.longest_span));
    }
}
