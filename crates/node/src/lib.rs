//! The core as a Node addon. A panic reaches JavaScript as an error, and the process lives on.

mod bare_function;

use std::cell::RefCell;
use std::rc::Rc;

use napi::bindgen_prelude::{Float64Array, Function, Object};
use napi::{Env, Result};
use napi_derive::napi;
use paceline_core::engine::Engine;
use paceline_core::wire::WORDS;

use crate::bare_function::bare_function;

/// The length of the buffer that `open` takes.
#[napi]
pub fn word_count() -> u32 {
    WORDS as u32
}

/// Makes an engine that talks through `words`.
///
/// The state lives in the returned functions, not in a static: one loaded library serves every
/// worker thread, and every copy of the module that a test runner makes.
#[napi(catch_unwind)]
pub fn open(env: &Env, mut words: Float64Array) -> Result<Object<'_>> {
    let shared = Rc::new(RefCell::new(Engine::default()));

    let engine = Rc::clone(&shared);
    let push_text: Function<String, ()> = env
        .create_function_from_closure("pushText", move |call| {
            call.get(0).map(|text| engine.borrow_mut().push_text(text))
        })?;

    let engine = Rc::clone(&shared);
    let take_text: Function<(), String> =
        env.create_function_from_closure("takeText", move |_| Ok(engine.borrow_mut().take_text()))?;

    let exchange = bare_function(env, c"exchange", move || {
        // SAFETY: the buffer is private to the driver, which never detaches it, and no JavaScript
        // runs while the borrow lasts.
        let words = unsafe { words.as_mut() };
        shared.borrow_mut().exchange(words.try_into().expect("a buffer of `word_count` words"));
    })?;

    let mut surface = Object::new(env)?;
    surface.set("pushText", push_text)?;
    surface.set("takeText", take_text)?;
    surface.set("exchange", exchange)?;
    Ok(surface)
}
