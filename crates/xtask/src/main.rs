//! Writes `npm/generated`. It runs wasm-bindgen as a library, so that `Cargo.lock` keeps the
//! generator and the crate in step.

mod typescript;

use std::error::Error;
use std::path::Path;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [module, out_dir] = arguments.as_slice() else {
        return Err("usage: xtask <module.wasm> <output directory>".into());
    };
    let mut output = Bindgen::new()
        .input_path(module)
        .out_name("core")
        .web(true)?
        .omit_default_module_path(true)
        .typescript(true)
        .generate_output()?;

    // A trap does not unwind Rust's own stack, so the loader puts its pointer back.
    let wasm = output.wasm_mut();
    let stack = wasm.globals.iter().find(|it| it.name.as_deref() == Some("__stack_pointer"));
    let stack = stack.ok_or("the module has no stack pointer")?.id();
    wasm.exports.add("stackPointer", stack);

    output.emit(out_dir)?;
    std::fs::write(Path::new(out_dir).join("wire.ts"), typescript::wire())?;
    Ok(())
}
