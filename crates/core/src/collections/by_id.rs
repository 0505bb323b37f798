//! What one part keeps for the ids that another gives out.

use std::cell::OnceCell;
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
    /// Most limiters only ever have one scope, and then nothing is allocated.
    first: T,
    rest: Vec<T>,
    blank: OnceCell<Box<T>>,
    id: PhantomData<I>,
}

impl<I: Id, T: Default> Index<I> for ById<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        let Some(place) = id.index().checked_sub(1) else { return &self.first };
        self.rest.get(place).unwrap_or_else(|| self.blank.get_or_init(Box::default))
    }
}

impl<I: Id, T: Default> IndexMut<I> for ById<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        let Some(place) = id.index().checked_sub(1) else { return &mut self.first };
        if self.rest.len() <= place {
            self.rest.resize_with(place + 1, T::default);
        }
        &mut self.rest[place]
    }
}
