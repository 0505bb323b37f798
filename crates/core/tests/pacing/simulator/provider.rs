//! A provider that meters calls in one or more ways, and tells more or less about it.

use paceline_core::classify::{PublishedLimit, Unit};
use paceline_core::time::{Millis, SECOND};
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// From `change.0` on, the rate is multiplied by `change.1`, until `change.2`.
    Bucket {
        per_second: f64,
        change: (Millis, f64, Millis),
    },
    Fixed {
        span: Millis,
    },
    Sliding {
        span: Millis,
        counts_refusals: bool,
    },
    /// HAProxy's counter: this period's calls, refused ones too, and a fading share of the last's.
    /// Periods are counted from the first call.
    Fading {
        span: Millis,
    },
    InFlight,
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub shape: Shape,
    /// A bucket's depth, a window's quota, or the number of slots.
    pub size: f64,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tells {
    Nothing,
    /// `Retry-After`, in whole seconds.
    Wait,
    /// The same `Retry-After`, whatever the real wait.
    Always(Millis),
    /// Budgets and waits to the millisecond.
    Exactly,
    /// Budgets that reset at a whole second of the provider's clock, and `Retry-After`.
    Roughly,
    /// The same budgets, and no `Retry-After`.
    RoughBudgets,
}

/// A limit and its state.
pub struct Gate {
    limit: Limit,
    used: f64,
    updated_at: Millis,
    first_call: Option<Millis>,
    charges: VecDeque<(Millis, f64)>,
}

pub struct Provider {
    gates: Vec<Gate>,
    tells: Tells,
    /// How long everything is refused after one call over a limit, and until when.
    lockout: Millis,
    locked_until: Millis,
}

#[derive(Default)]
pub struct Reply {
    /// The true time until the call would be accepted: zero if it was.
    pub shut_for: Millis,
    pub hint: Option<Millis>,
    pub budgets: Vec<PublishedLimit>,
}

impl Tells {
    pub const ALL: [Self; 4] = [Self::Nothing, Self::Wait, Self::Exactly, Self::Roughly];
}

impl Limit {
    pub fn bucket(per_second: f64, size: f64) -> Self {
        Self::of(Shape::Bucket { per_second, change: (0.0, 1.0, 0.0) }, size)
    }

    pub fn of(shape: Shape, size: f64) -> Self {
        Self { shape, size, unit: Unit::Requests }
    }
}

impl Provider {
    pub fn new(limits: &[Limit], tells: Tells, lockout: Millis) -> Self {
        let gate = |&limit| Gate {
            limit,
            used: 0.0,
            updated_at: 0.0,
            first_call: None,
            charges: VecDeque::new(),
        };
        Self { gates: limits.iter().map(gate).collect(), tells, lockout, locked_until: 0.0 }
    }

    /// How long until a call would be accepted. Asking costs nothing.
    pub fn shut_for(&mut self, now: Millis, tokens: f64) -> Millis {
        self.gates.iter_mut().map(|gate| gate.shut_for(now, tokens)).fold(0.0, f64::max)
    }

    pub fn receive(&mut self, now: Millis, tokens: f64, latency: Millis) -> Reply {
        if now < self.locked_until {
            return Reply { shut_for: self.locked_until - now, ..Reply::default() };
        }
        let shut_for = self.shut_for(now, tokens);
        self.locked_until = if shut_for > 0.0 { now + self.lockout } else { 0.0 };
        let is_busy = (self.gates.iter_mut()).any(|gate| {
            gate.limit.shape == Shape::InFlight && gate.shut_for(now, tokens) == shut_for
        });
        for gate in &mut self.gates {
            gate.charge(now, tokens, latency, shut_for == 0.0);
        }
        let hint = match self.tells {
            Tells::Nothing | Tells::RoughBudgets => None,
            Tells::Always(hint) => Some(hint),
            // A provider cannot know when one of its calls will end.
            _ if is_busy => Some(SECOND),
            Tells::Exactly => Some(shut_for.ceil()),
            Tells::Wait | Tells::Roughly => Some(whole_seconds(shut_for)),
        };
        let budgets =
            self.gates.iter().zip(0..).filter_map(|(g, id)| g.budget(id, now, self.tells));
        Reply { shut_for, hint: hint.filter(|_| shut_for > 0.0), budgets: budgets.collect() }
    }
}

impl Gate {
    fn cost(&self, tokens: f64) -> f64 {
        if self.limit.unit == Unit::Tokens { tokens } else { 1.0 }
    }

    fn refill(&self, now: Millis) -> Option<f64> {
        let Shape::Bucket { per_second, change: (from, factor, until) } = self.limit.shape else {
            return None;
        };
        Some(per_second / SECOND * if (from..until).contains(&now) { factor } else { 1.0 })
    }

    fn shut_for(&mut self, now: Millis, tokens: f64) -> Millis {
        if let Shape::Fading { span } = self.limit.shape {
            let first = *self.first_call.get_or_insert(now);
            let began = first + ((now - first) / span).floor() * span;
            while self.charges.pop_front_if(|(until, _)| *until < began - span).is_some() {}
            let earlier = self.charges.partition_point(|(at, _)| *at < began) as f64;
            let count = self.charges.len() as f64 - earlier * (now - began) / span;
            return if count + 1.0 > self.limit.size { span / self.limit.size / 4.0 } else { 0.0 };
        }
        let refill = self.refill(now);
        self.used = (self.used - refill.unwrap_or(0.0) * (now - self.updated_at)).max(0.0);
        self.updated_at = now;
        while let Some((_, cost)) = self.charges.pop_front_if(|(until, _)| *until <= now) {
            self.used -= cost;
        }
        let mut excess = self.used + self.cost(tokens) - self.limit.size;
        if excess < 1e-6 {
            return 0.0;
        }
        let enough = self.charges.iter().find(|(_, cost)| {
            excess -= cost;
            excess < 1e-6
        });
        enough.map_or_else(|| excess / refill.expect("a call that fits"), |(until, _)| until - now)
    }

    fn charge(&mut self, now: Millis, tokens: f64, latency: Millis, accepted: bool) {
        let until = match self.limit.shape {
            Shape::Sliding { span, counts_refusals: true } => Some(now + span),
            Shape::Fading { .. } => Some(now),
            _ if !accepted => return,
            Shape::Sliding { span, .. } => Some(now + span),
            Shape::Fixed { span } => Some(((now / span).floor() + 1.0) * span),
            Shape::InFlight => Some(now + latency),
            Shape::Bucket { .. } => None,
        };
        let cost = self.cost(tokens);
        self.used += cost;
        if let Some(until) = until {
            self.charges.insert(self.charges.partition_point(|c| c.0 <= until), (until, cost));
        }
    }

    fn budget(&self, id: u32, now: Millis, tells: Tells) -> Option<PublishedLimit> {
        let reset = match self.limit.shape {
            Shape::InFlight | Shape::Fading { .. } => return None,
            Shape::Bucket { .. } => self.used / self.refill(now)?,
            _ => self.charges.front().map_or(0.0, |(until, _)| until - now),
        };
        let (reset, reset_error) = match tells {
            Tells::Nothing | Tells::Wait | Tells::Always(_) => return None,
            Tells::Exactly => (reset.ceil(), 1.0),
            Tells::Roughly | Tells::RoughBudgets => {
                (whole_seconds(now + reset) + whole_seconds(-now), 2.0 * SECOND)
            }
        };
        let Limit { size, unit, .. } = self.limit;
        let remaining = (size - self.used).floor().max(0.0);
        let (limit, reset) = (Some(size), Some(reset));
        Some(PublishedLimit {
            is_bucket: false,
            id,
            unit,
            limit,
            remaining,
            reset,
            reset_error,
            window: None,
            is_dated: false,
        })
    }
}

fn whole_seconds(span: Millis) -> Millis {
    (span / SECOND).ceil() * SECOND
}
