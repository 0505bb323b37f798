//! The cheapest call that Node-API allows.
//!
//! napi's own closures allocate a list of arguments on every call, which more than doubles the cost
//! of a crossing that may happen once per item.

use std::any::Any;
use std::ffi::{CStr, CString, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use napi::bindgen_prelude::{FromNapiValue, Function};
use napi::{Env, Result, check_status, sys};

/// A JavaScript function that ignores its arguments and runs `body`, which must not call JavaScript.
pub fn bare_function<'env, F: FnMut() + 'static>(
    env: &'env Env,
    name: &CStr,
    body: F,
) -> Result<Function<'env, (), ()>> {
    let (env, length) = (env.raw(), name.count_bytes().cast_signed());
    let body = Box::into_raw(Box::new(body)).cast();
    let mut function = null_mut();
    // SAFETY: `body` points to an `F`, as `call` and `release` expect, and the finalizer frees it
    // only once the function can no longer be called.
    unsafe {
        let (call, release) = (Some(call::<F> as _), Some(release::<F> as _));
        let name = name.as_ptr();
        check_status!(sys::napi_create_function(env, name, length, call, body, &mut function))?;
        check_status!(sys::napi_add_finalizer(
            env,
            function,
            body,
            release,
            null_mut(),
            null_mut()
        ))?;
        Function::from_napi_value(env, function)
    }
}

unsafe extern "C" fn call<F: FnMut()>(
    env: sys::napi_env,
    info: sys::napi_callback_info,
) -> sys::napi_value {
    let mut body = null_mut();
    // SAFETY: the data is the `F` given above. The function belongs to one thread and cannot be
    // re-entered, so this is the only reference to it.
    unsafe {
        sys::napi_get_cb_info(env, info, null_mut(), null_mut(), null_mut(), &mut body);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (*body.cast::<F>())())) {
            sys::napi_throw_error(env, null(), message_of(&*panic).as_ptr());
        }
    }
    null_mut()
}

unsafe extern "C" fn release<F>(_: sys::napi_env, body: *mut c_void, _: *mut c_void) {
    // SAFETY: `body` came from `Box::into_raw`, and a finalizer runs once.
    drop(unsafe { Box::from_raw(body.cast::<F>()) });
}

fn message_of(panic: &dyn Any) -> CString {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
    CString::new(format!("panicked: {text}")).unwrap_or_default()
}
