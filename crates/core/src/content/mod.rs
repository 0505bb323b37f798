//! What requests to model APIs, and their answers, say of tokens and of the budget that they draw
//! on. All that is particular to a provider is in `formats.rs`.

mod answer;
mod formats;
mod json;
mod labels;
mod request;
mod unknowns;
mod usage;

pub use answer::{Excerpt, Form, Showing, read_answer};
pub use labels::Labels;
pub use request::{RequestContent, RequestReading, read_request};
pub use usage::{BodyEnding, Receipt, Usage, UsageReading, count_output, read_usage};

use crate::wire::Wire;

/// What a request is likely to use, in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Wire)]
pub struct Estimate {
    pub input: f64,
    /// What a budget takes that to be until an answer has shown it.
    pub presumed_input: f64,
    /// If every byte of its text were a token, and every picture of the dearest kind.
    pub most_input: f64,
    /// The limit that it sets on its answer.
    pub max_output: Option<f64>,
    pub metering: Metering,
    pub prompt: Prompt,
    /// The text of its answer may be only a part of the output.
    pub may_reason: bool,
    /// The same for requests to one URL and model, which leave the same things unbounded.
    pub sort: u32,
}

/// How much a request shows of the input that it will be charged for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub enum Prompt {
    /// It asks nothing of a model.
    #[default]
    Absent,
    /// It is all text and settings that we know.
    Whole,
    /// The provider may add any amount, such as a video or the results of a search.
    Partial,
    /// It starts a job of any size, whose cost no answer will show.
    Deferred,
}

/// What a provider counts against its limit on tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Wire)]
pub enum Metering {
    /// As the request arrives, the larger of its input and its output limit.
    #[default]
    OutputLimit,
    /// The input that is not cached, and the output as it is produced.
    Produced,
    InputOnly,
}

impl Estimate {
    pub fn is_bounded(&self) -> bool {
        self.prompt == Prompt::Whole && self.max_output.is_some()
    }

    /// What the provider is likely to charge as the request arrives.
    pub fn size(&self) -> f64 {
        let charged = self.max_output.filter(|_| self.metering == Metering::OutputLimit);
        self.input.max(charged.unwrap_or(0.0))
    }
}
