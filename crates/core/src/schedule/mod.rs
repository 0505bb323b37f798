//! The bookkeeping of calls: where each waits, who holds a slot, and who submitted whom.
//! Each type here owns its counts, and knows nothing of gates or providers.

mod batch;
mod call;
mod cohort;
mod commitment;
mod family;
mod lease;
mod list;
mod queue;
mod ready;
mod service;
mod slots;
mod stalls;
mod stop_search;
mod tenants;

pub use batch::Batches;
pub use call::{Call, Calls, Phase, Terms};
pub use cohort::Cohorts;
pub use commitment::{Commitment, Stage};
pub use family::{Family, Parent, SentRequest, Standing};
pub use lease::{HEARTBEAT, Leases};
pub use list::{Link, List};
pub use queue::Queue;
pub use ready::{Ready, Track};
pub use service::Service;
pub use slots::{Slot, SlotCount};
pub use stalls::{Reading, Stalls};
pub use stop_search::Move;
pub use tenants::Tenants;
