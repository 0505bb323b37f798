//! So many calls at once, whatever their rate: a pool of workers, connections or sockets.

use super::{Arrival, Past, Shape};
use crate::time::Millis;

#[derive(Debug)]
pub struct InFlight;

impl Shape for InFlight {
    fn load(&self, _: &Past, call: &Arrival) -> f64 {
        f64::from(call.beside) + 1.0
    }

    fn period(&self) -> Option<Millis> {
        None
    }
}
