//! What the provider charges for what we estimate.

/// The calls that it is averaged over.
const MEMORY: f64 = 100.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Calibration {
    calls: f64,
    estimated: f64,
    charged: f64,
    squared_error: f64,
}

impl Calibration {
    pub fn add(&mut self, calls: f64, estimated: f64, charged: f64) {
        let keep = MEMORY / (MEMORY + calls);
        self.calls = self.calls * keep + calls;
        self.estimated = self.estimated * keep + estimated;
        self.charged = self.charged * keep + charged;
        let error = charged - estimated * self.charged / self.estimated.max(1.0);
        self.squared_error = self.squared_error * keep + error * error;
    }

    /// The charge for each unit estimated, once `calls` calls have shown it.
    pub fn scale(&self, calls: f64) -> Option<f64> {
        (self.calls >= calls && self.estimated > 0.0).then(|| self.charged / self.estimated)
    }

    /// How far off the scaled estimate of `calls` calls is likely to be.
    pub fn error(&self, calls: f64) -> f64 {
        (self.squared_error / self.calls.max(1.0) * calls).sqrt()
    }
}
