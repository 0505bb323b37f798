//! Runs wasm-bindgen as a library, so that `Cargo.lock` keeps the generator and the crate in step.

use std::error::Error;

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
    // A panic traps without showing its message, so the code that would write one can go.
    for function in output.wasm_mut().funcs.iter_mut() {
        if function.name.as_ref().is_some_and(|name| name.ends_with("panicking::panic_fmt")) {
            let mut body = function.kind.unwrap_local_mut().builder_mut().func_body();
            body.instrs_mut().clear();
            body.unreachable();
        }
    }
    output.emit(out_dir)?;
    Ok(())
}
