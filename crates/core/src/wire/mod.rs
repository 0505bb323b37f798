//! The surface that both bindings expose: numbers through one shared buffer, text beside it.

use std::collections::VecDeque;

/// The length of the shared buffer.
pub const WORDS: usize = 8192;

#[derive(Default)]
pub struct Engine {
    texts: VecDeque<String>,
}

impl Engine {
    /// Queues text for the next exchange.
    pub fn push_text(&mut self, text: String) {
        self.texts.push_back(text);
    }

    /// The next text of the last reply.
    pub fn take_text(&mut self) -> String {
        self.texts.pop_front().unwrap_or_default()
    }

    /// Reads a request from `words` and overwrites it with the reply.
    pub fn exchange(&mut self, words: &mut [f64; WORDS]) {
        words[0] = self.texts.len() as f64;
    }
}
