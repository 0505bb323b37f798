//! What a request has in it that we do not know to be plain text or a harmless setting. Any such
//! thing may bring in input of any size, so nothing is listed that does: only what does not.

use super::formats::{INERT_KEYS, PLAIN_KEYS, PLAIN_TYPES};
use super::json::Place;
use crate::classify::text;
use crate::collections::fingerprint;

#[derive(Default)]
pub struct Unknowns {
    /// A bit for each, by its hash, so that their order and number make no difference.
    pub bits: u64,
    /// The depth of the value whose inside is being passed over.
    passing: Option<u8>,
}

impl Unknowns {
    /// Takes each value of a body in turn, objects and arrays included.
    pub fn see(&mut self, place @ Place { key, depth, .. }: Place, value: &str) {
        if depth == 0 || self.passing.is_some_and(|outer| depth > outer) {
            return;
        }
        let unknown = match key {
            "type" if !text::matches(PLAIN_TYPES, value) => Some(value),
            // A list of prompts has an answer for each, and an object names a stored one.
            "prompt" if !place.is_scalar() => Some(key),
            // Further in, these are a tool's arguments and its schema.
            "input" | "parameters" if depth > 2 => None,
            _ if text::matches(PLAIN_KEYS, key) => return self.passing = None,
            _ if text::matches(INERT_KEYS, key) => None,
            _ => Some(key),
        };
        self.passing = Some(depth);
        // An empty value is `null`, `[]` or `""`, which brings in nothing.
        if let Some(name) = unknown.filter(|_| !value.is_empty()) {
            self.add(name);
        }
    }

    pub fn add(&mut self, name: &str) {
        self.bits |= 1 << (fingerprint(0, name) % 64);
    }
}
