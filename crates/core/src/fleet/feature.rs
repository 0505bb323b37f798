//! A box for state that only a fleet has. Without the `fleet` feature there can be no such box, so
//! the compiler leaves out all that works on one, which browsers then need not download.

#[cfg(feature = "fleet")]
pub type FleetBox<T> = Box<T>;

#[cfg(feature = "fleet")]
pub fn fleet_box<T>(make: impl FnOnce() -> T) -> Option<FleetBox<T>> {
    Some(Box::new(make()))
}

#[cfg(not(feature = "fleet"))]
pub use absent::{FleetBox, fleet_box};

#[cfg(not(feature = "fleet"))]
mod absent {
    use std::convert::Infallible;
    use std::marker::PhantomData;
    use std::ops::{Deref, DerefMut};

    #[derive(Debug)]
    pub struct FleetBox<T>(Infallible, PhantomData<T>);

    pub fn fleet_box<T>(_: impl FnOnce() -> T) -> Option<FleetBox<T>> {
        panic!("in a browser, a store has to be imported before paceline's first call")
    }

    impl<T> Deref for FleetBox<T> {
        type Target = T;

        fn deref(&self) -> &T {
            match self.0 {}
        }
    }

    impl<T> DerefMut for FleetBox<T> {
        fn deref_mut(&mut self) -> &mut T {
            match self.0 {}
        }
    }
}
