//! Limits and orders for unit tests.

use crate::attempt::Cost;
use crate::protocol::{Limits, Order, Rates};

pub const LIMITS: Limits = Limits {
    concurrency: 4,
    rates: Rates { requests_per_second: None, requests_per_minute: None, tokens_per_minute: None },
    max_wait: 300_000.0,
    max_queue: u32::MAX,
    is_shared: true,
};

pub fn task(scope: &str) -> Order {
    Order {
        request: None,
        scope: scope.into(),
        host: String::new(),
        is_pooled: false,
        affinity: String::new(),
        tenant: String::new(),
        priority: 0.0,
        cost: Cost::Stated { tokens: 0.0 },
        batch: None,
        parent: None,
        timeout: f64::INFINITY,
        is_timeout_own: false,
        total_timeout: f64::INFINITY,
        idle_timeout: f64::INFINITY,
        max_attempts: None,
        idempotent: None,
        is_idempotent_own: false,
        drains: false,
        is_begun: false,
    }
}
