//! What one part keeps for the ids that another gives out.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A small number that is used again, and so can index an array.
pub trait Id: Copy + PartialEq {
    fn at(index: usize) -> Self;
    fn index(self) -> usize;
}

/// An id that nothing has been kept for has the default.
#[derive(Debug, Default)]
pub struct ById<I, T> {
    entries: Vec<T>,
    blank: T,
    id: PhantomData<I>,
}

impl<I: Id, T> Index<I> for ById<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        self.entries.get(id.index()).unwrap_or(&self.blank)
    }
}

impl<I: Id, T: Default> IndexMut<I> for ById<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        if self.entries.len() <= id.index() {
            self.grow(id);
        }
        &mut self.entries[id.index()]
    }
}

impl<I: Id, T: Default> ById<I, T> {
    #[cold]
    fn grow(&mut self, id: I) {
        // Most limiters only ever have one scope.
        self.entries.reserve_exact(usize::from(self.entries.is_empty()));
        self.entries.resize_with(id.index() + 1, T::default);
    }
}
