//! Who counts against a cap.
//!
//! A chain of nested calls in one lane needs one slot, held by the innermost. So a lent slot can
//! only ever be in the hands of the lender's descendants.

/// Parked tasks beyond this many count against the cap again, which bounds their memory.
const MOST_PARKED: u32 = 8192;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Slot {
    #[default]
    None,
    Taken,
    /// Taken by an attempt that has ignored its signal for too long.
    Overdue,
    /// A child in the same lane is at work in its place.
    Lent,
    /// Given up by a task that has nothing to do until a held scope lets its child start.
    Parked,
}

impl Slot {
    #[inline]
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Taken | Self::Overdue)
    }

    #[inline]
    pub fn is_at_work(self) -> bool {
        self.is_counted() || self == Self::Lent
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotCount {
    in_use: u32,
    overdue: u32,
    parked: u32,
}

impl SlotCount {
    /// The only way in which the counts change.
    #[inline]
    pub fn change(&mut self, from: Slot, to: Slot) {
        let step = |count: &mut u32, was: bool, is: bool| {
            *count = *count + u32::from(is) - u32::from(was);
        };
        step(&mut self.in_use, from.is_counted(), to.is_counted());
        step(&mut self.overdue, from == Slot::Overdue, to == Slot::Overdue);
        step(&mut self.parked, from == Slot::Parked, to == Slot::Parked);
    }

    /// How many calls that have no claim to a slot may start.
    #[inline]
    pub fn free(&self, cap: u32) -> u32 {
        cap.saturating_sub(self.in_use + self.parked.saturating_sub(MOST_PARKED))
    }

    pub fn in_use(&self) -> u32 {
        self.in_use
    }

    pub fn overdue(&self) -> u32 {
        self.overdue
    }

    pub fn parked(&self) -> u32 {
        self.parked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parked_tasks_free_their_slots_only_up_to_the_bound() {
        let mut slots = SlotCount::default();
        (0..MOST_PARKED).for_each(|_| slots.change(Slot::None, Slot::Parked));
        assert_eq!(slots.free(4), 4);
        slots.change(Slot::None, Slot::Parked);
        slots.change(Slot::None, Slot::Overdue);
        assert_eq!(slots.free(4), 2);
    }
}
