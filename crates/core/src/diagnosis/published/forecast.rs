//! What a scope's requests are likely to use, going by what earlier ones have.

use super::calibration::Calibration;
use crate::attempt::Cost;
use crate::classify::Unit;
use crate::content::Estimate;
use crate::gate::Used;

#[derive(Debug, Default)]
pub struct Forecast {
    /// For each token of input that was estimated, and for each call.
    input: Calibration,
    output: Calibration,
    /// The caller reports usage, and may count otherwise than the answers do.
    is_reported: bool,
}

impl Forecast {
    pub fn add(&mut self, used: &Used) {
        let Cost::Request { estimate } = used.cost else { return };
        if used.is_reported && !self.is_reported {
            *self = Self { is_reported: true, ..Self::default() };
        }
        if used.is_reported == self.is_reported {
            self.input.add(1.0, estimate.input.max(1.0), used.input);
            self.output.add(1.0, 1.0, used.output);
        }
    }

    /// `None` until any usage is known.
    pub fn tokens(&self, estimate: &Estimate) -> Option<f64> {
        let output = self.output.scale(1.0)?.min(estimate.max_output.unwrap_or(f64::INFINITY));
        Some(estimate.input.max(1.0) * self.input.scale(1.0)? + output)
    }

    /// What a budget of input or of output is likely to charge, for each unit that we count.
    pub fn scale(&self, unit: Unit) -> Option<f64> {
        match unit {
            Unit::InputTokens => self.input.scale(1.0),
            Unit::OutputTokens => self.output.scale(1.0),
            _ => None,
        }
    }
}
