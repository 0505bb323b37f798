//! What all the scopes of a limiter share, for tasks or for requests.

use crate::gate::{Ceilings, Wait};
use crate::schedule::SlotCount;

#[derive(Debug, Default)]
pub struct LaneState {
    pub slots: SlotCount,
    pub ceilings: Ceilings,
    /// The ceiling or the store that held the whole lane back in the last admission.
    pub wait: Option<Wait>,
    /// That was only for want of a leased slot, which an heir does not need.
    pub lets_heirs_by: bool,
    pub totals: Totals,
}

#[derive(Debug, Default)]
pub struct Totals {
    pub succeeded: u64,
    pub failed: u64,
    pub retries: u64,
    pub throttled: u64,
}
