//! The two lanes, and the rates that each can be held to.

use crate::time::{MINUTE, Millis, SECOND};
use crate::wire::Wire;
use std::ops::{Index, IndexMut};

/// Tasks and requests are each held to the cap, so a task can always make a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    #[default]
    Task,
    Request,
}

impl Lane {
    pub const BOTH: [Self; 2] = [Self::Task, Self::Request];
}

/// One for tasks and one for requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PerLane<T>(pub [T; 2]);

impl<T> Index<Lane> for PerLane<T> {
    type Output = T;

    #[inline]
    fn index(&self, lane: Lane) -> &T {
        &self.0[lane as usize]
    }
}

impl<T> IndexMut<Lane> for PerLane<T> {
    #[inline]
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        &mut self.0[lane as usize]
    }
}

/// Ceilings, which hold over every sliding window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Rates {
    pub requests_per_second: Option<f64>,
    pub requests_per_minute: Option<f64>,
    pub tokens_per_minute: Option<f64>,
}

impl Rates {
    /// The time per call that they allow in the long run. Zero if they do not count calls.
    #[inline]
    pub fn gap(&self) -> Millis {
        let per_second = self.requests_per_second.map_or(0.0, |rate| SECOND / rate);
        self.requests_per_minute.map_or(per_second, |rate| per_second.max(MINUTE / rate))
    }
}
