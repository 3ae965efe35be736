//! `packer MODULE NAME BINDINGS OUT` writes the JavaScript bindings of a WebAssembly module to the folder
//! `BINDINGS`, and compressed copies to `OUT`. It has wasm-bindgen as a library, so that there is no
//! tool to install, and no version of one to keep in step with the lock file.

use anyhow::{Result, bail};
use libdeflater::{CompressionLvl, Compressor};
use std::{fs, path::PathBuf};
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
    // This makes the page 4% smaller than zlib's best level does.
    let mut compressor = Compressor::new(CompressionLvl::best());
    for name in [format!("{name}.js"), format!("{name}_bg.wasm")] {
        let bytes = fs::read(bindings.join(&name))?;
        let mut compressed = vec![0; compressor.gzip_compress_bound(bytes.len())];
        let length = compressor.gzip_compress(&bytes, &mut compressed)?;
        fs::write(out.join(format!("{name}.gz")), &compressed[..length])?;
    }
    Ok(())
}
