//! The core as a WebAssembly module. Each instance has its own memory, and so its own engine.
//!
//! Text crosses as UTF-16: `String` would need `TextDecoder`, which Jest's jsdom does not have.

use std::cell::{Cell, UnsafeCell};

use paceline_core::engine::Engine;
use paceline_core::wire::WORDS;
use wasm_bindgen::prelude::wasm_bindgen;

/// Smaller than the default, and browsers download this.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

thread_local! {
    /// Not a `RefCell`: a trap runs no destructor, and would leave it borrowed for ever.
    static STATE: UnsafeCell<(Engine, [f64; WORDS])> = UnsafeCell::new((Engine::default(), [0.0; WORDS]));
    static LAST_PANIC: Cell<String> = Cell::default();
}

fn with_state<T>(action: impl FnOnce(&mut Engine, &mut [f64; WORDS]) -> T) -> T {
    // SAFETY: the module has one thread and imports no function that the engine could call, so no
    // other reference is live. One that a trap has cut short is never used again.
    let (engine, words) = STATE.with(|state| unsafe { &mut *state.get() });
    action(engine, words)
}

/// A panic ends in a trap, which has no message of its own.
#[wasm_bindgen(start)]
pub fn keep_panics() {
    std::panic::set_hook(Box::new(|panic| LAST_PANIC.set(panic.to_string())));
}

#[wasm_bindgen(js_name = takePanic)]
pub fn take_panic() -> Vec<u16> {
    LAST_PANIC.take().encode_utf16().collect()
}

/// The length of the shared buffer.
#[wasm_bindgen(js_name = wordCount)]
pub fn word_count() -> usize {
    WORDS
}

/// Where the shared buffer starts in the instance's memory.
#[wasm_bindgen(js_name = wordsAddress)]
pub fn words_address() -> *mut f64 {
    with_state(|_, words| words.as_mut_ptr())
}

#[wasm_bindgen(js_name = pushText)]
pub fn push_text(units: &[u16]) {
    with_state(|engine, _| engine.push_text(String::from_utf16_lossy(units)));
}

/// For long texts, where the runtime has a `TextEncoder`.
#[wasm_bindgen(js_name = pushUtf8)]
pub fn push_utf8(bytes: Vec<u8>) {
    with_state(|engine, _| engine.push_text(String::from_utf8(bytes).unwrap_or_default()));
}

#[wasm_bindgen(js_name = takeText)]
pub fn take_text() -> Vec<u16> {
    with_state(|engine, _| engine.take_text()).encode_utf16().collect()
}

#[wasm_bindgen]
pub fn exchange() {
    with_state(Engine::exchange);
}
