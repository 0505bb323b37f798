//! The latencies of a few answers.

use crate::time::Millis;

/// Enough for the lowest latencies to be steady, and few enough to act within one wave of calls.
pub const ANSWERS: u32 = 32;
/// The low latency is that of one answer in so many, so that a few from a cache do not hide a queue.
const ONE_IN: u32 = 8;
const KEPT: usize = (ANSWERS / ONE_IN) as usize;

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    lowest: [Millis; KEPT],
    count: u32,
    total_latency: Millis,
    total_in_flight: f64,
}

impl Default for Sample {
    fn default() -> Self {
        Self { lowest: [f64::INFINITY; KEPT], count: 0, total_latency: 0.0, total_in_flight: 0.0 }
    }
}

impl Sample {
    /// `in_flight` counts the call itself, at the time that it was sent.
    #[inline]
    pub fn add(&mut self, mut latency: Millis, in_flight: u32) {
        self.count += 1;
        self.total_latency += latency;
        self.total_in_flight += f64::from(in_flight);
        for kept in &mut self.lowest {
            if latency < *kept {
                std::mem::swap(kept, &mut latency);
            }
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.count >= ANSWERS
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn least(&self) -> Millis {
        self.lowest[0]
    }

    pub fn low(&self) -> Millis {
        self.lowest[(self.count.div_ceil(ONE_IN) as usize).clamp(1, KEPT) - 1]
    }

    pub fn mean(&self) -> Millis {
        self.total_latency / f64::from(self.count)
    }

    pub fn in_flight(&self) -> f64 {
        self.total_in_flight / f64::from(self.count)
    }
}
