//! The core as a Node addon.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use napi::bindgen_prelude::{Float64Array, Function, FunctionCallContext, Object, ToNapiValue};
use napi::{Env, Error, Result};
use napi_derive::napi;
use paceline_core::wire::{Engine, WORDS};

/// The length of the buffer that `open` takes.
#[napi]
pub fn word_count() -> u32 {
    WORDS as u32
}

struct Session {
    engine: Engine,
    words: Float64Array,
}

impl Session {
    fn exchange(&mut self) -> Result<()> {
        // SAFETY: the buffer is private to the driver, which never detaches it, and no JavaScript
        // runs while the borrow lasts.
        let words = unsafe { self.words.as_mut() };
        let words = words.try_into().map_err(|_| Error::from_reason("wrong buffer length"))?;
        self.engine.exchange(words);
        Ok(())
    }
}

/// Makes an engine that talks through `words`.
///
/// The state lives in the returned closures, not in a static: one loaded library serves every
/// worker thread, and every copy of the module that a test runner makes.
#[napi]
pub fn open(env: &Env, words: Float64Array) -> Result<Object<'_>> {
    let session = Rc::new(RefCell::new(Session { engine: Engine::default(), words }));
    let mut surface = Object::new(env)?;
    surface.set("exchange", method(env, &session, |session, _| session.exchange())?)?;
    surface.set("takeText", method(env, &session, |session, _| Ok(session.engine.take_text()))?)?;
    surface.set(
        "pushText",
        method(env, &session, |session, call| {
            session.engine.push_text(call.get(0)?);
            Ok(())
        })?,
    )?;
    Ok(surface)
}

fn method<'env, Return: ToNapiValue>(
    env: &'env Env,
    session: &Rc<RefCell<Session>>,
    body: impl Fn(&mut Session, FunctionCallContext) -> Result<Return> + 'static,
) -> Result<Function<'env, (), Return>> {
    let session = Rc::clone(session);
    env.create_function_from_closure("paceline", move |call| {
        // Unwinding into the host would abort the process.
        catch_unwind(AssertUnwindSafe(|| body(&mut session.borrow_mut(), call)))
            .unwrap_or_else(|_| Err(Error::from_reason("paceline's core panicked; this is a bug")))
    })
}
