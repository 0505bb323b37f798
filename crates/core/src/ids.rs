//! The names of things, each a type of its own so that one cannot stand in for another.

pub use crate::collections::Id;
use crate::collections::fingerprint;
use crate::wire::{Reader, Shape, Wire, Writer};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl Id for $name {
            fn at(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Wire for $name {
            const SHAPE: &'static Shape = &Shape::Number;

            #[inline]
            fn read(reader: &mut Reader) -> Self {
                Self(u32::read(reader))
            }

            #[inline]
            fn write(self, writer: &mut Writer) {
                self.0.write(writer);
            }
        }
    )*};
}

ids! {
    /// Chosen by the driver.
    LimiterId,
    /// Chosen by the driver, and not used again until the limiter lets go of it.
    CallId,
    /// Chosen by the driver, and not used again until the batch's calls have finished.
    BatchId,
    /// Stands for a host context, such as a Workers request, that may end without notice.
    LeaseId,
    /// Chosen by the driver, and the same for as long as the member's name is in the pool.
    MemberId,
    ScopeId,
    CohortId,
    BudgetId,
    HoldId,
    SortId,
    FlowId,
}

/// A scope's name, hashed. It is the same in every limiter and process, and gives no name away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub struct ScopeKey {
    pub high: u32,
    pub low: u32,
}

impl ScopeKey {
    /// Stores keep these, with the last bit clear.
    pub fn of(name: &str) -> Self {
        Self::from_bits(fingerprint(0, name))
    }

    pub fn from_bits(hash: u64) -> Self {
        Self { high: (hash >> 32) as u32, low: hash as u32 & !1 }
    }

    pub fn bits(self) -> u64 {
        u64::from(self.high) << 32 | u64::from(self.low)
    }
}
