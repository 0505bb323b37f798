//! Runs wasm-bindgen as a library, so that `Cargo.lock` keeps the generator and the crate in step.

use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [module, out_dir] = arguments.as_slice() else {
        return Err("usage: xtask <module.wasm> <output directory>".into());
    };
    Bindgen::new()
        .input_path(module)
        .out_name("core")
        .web(true)?
        .omit_default_module_path(true)
        .typescript(true)
        .generate(out_dir)?;
    Ok(())
}
