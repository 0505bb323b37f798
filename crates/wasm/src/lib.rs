//! The core as a WebAssembly module. Each instance has its own memory, and so its own engine.
//!
//! Text crosses as UTF-16: `String` would need `TextDecoder`, which Jest's jsdom does not have.

use std::cell::RefCell;

use paceline_core::wire::{Engine, WORDS};
use wasm_bindgen::prelude::wasm_bindgen;

/// Smaller than the default, and browsers download this.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

thread_local! {
    static ENGINE: RefCell<Engine> = RefCell::default();
    static BUFFER: RefCell<[f64; WORDS]> = const { RefCell::new([0.0; WORDS]) };
}

/// The length of the shared buffer.
#[wasm_bindgen(js_name = wordCount)]
pub fn word_count() -> usize {
    WORDS
}

/// Where the shared buffer starts in the instance's memory.
#[wasm_bindgen(js_name = wordsAddress)]
pub fn words_address() -> *mut f64 {
    BUFFER.with(|words| words.as_ptr().cast())
}

#[wasm_bindgen(js_name = pushText)]
pub fn push_text(units: &[u16]) {
    ENGINE.with_borrow_mut(|engine| engine.push_text(String::from_utf16_lossy(units)));
}

#[wasm_bindgen(js_name = takeText)]
pub fn take_text() -> Vec<u16> {
    ENGINE.with_borrow_mut(Engine::take_text).encode_utf16().collect()
}

#[wasm_bindgen]
pub fn exchange() {
    ENGINE.with_borrow_mut(|engine| BUFFER.with_borrow_mut(|words| engine.exchange(words)));
}
