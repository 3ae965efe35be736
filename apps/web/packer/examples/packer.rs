//! `packer MODULE NAME BINDINGS OUT` writes the JavaScript bindings of a WebAssembly module to the folder
//! `BINDINGS`, and compressed copies to `OUT`. It has wasm-bindgen as a library, so that there is no
//! tool to install, and no version of one to keep in step with the lock file.

use anyhow::{Result, bail};
use flate2::{Compression, write::GzEncoder};
use std::{fs::File, io, path::PathBuf};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let [module, name, bindings, out] = &paths[..] else {
        bail!("usage: packer MODULE NAME BINDINGS OUT")
    };
    let name = name.to_string_lossy();
    let mut bindgen = Bindgen::new();
    bindgen.input_path(module).out_name(&name).typescript(true).web(true)?;
    bindgen.remove_name_section(true).remove_producers_section(true).generate(bindings)?;
    for name in [format!("{name}.js"), format!("{name}_bg.wasm")] {
        let compressed = File::create(out.join(format!("{name}.gz")))?;
        let mut encoder = GzEncoder::new(compressed, Compression::best());
        io::copy(&mut File::open(bindings.join(name))?, &mut encoder)?;
        encoder.finish()?;
    }
    Ok(())
}
