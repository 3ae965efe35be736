//! A module's WebAssembly, for the sandbox.

use madake_bundle::Bundle;
use madake_module::kernel::ABI_VERSION;
use madake_module::{Error, Result, abi::RArc};
use madake_signing::{Contents, Library, Manifest};
use madake_world::sandbox::{MAX_CODE, Program};

/// The manifest's entry for the module's WebAssembly, if it has any.
pub fn sandboxed_library(manifest: &Manifest) -> Option<&Library> {
    manifest.library(Library::SANDBOX, ABI_VERSION)
}

/// Fails unless a module has no code, or has WebAssembly that the sandbox takes. A standard module
/// has no `bundle`.
pub fn check_fits_sandbox(manifest: &Manifest, bundle: Option<&Bundle>) -> Result<()> {
    let why = match sandboxed_library(manifest).zip(bundle) {
        None if manifest.contents() == Contents::Data => return Ok(()),
        None => "a sandboxed object calls only sandboxed libraries; ask its author to pack it with --wasm".into(),
        Some((library, _)) if library.abi != ABI_VERSION => {
            let remedy = if library.abi > ABI_VERSION { "upgrade Madake" } else { "its author must rebuild it" };
            format!("it is built for module interface {}, and this Madake has {ABI_VERSION}; {remedy}", library.abi)
        },
        Some((library, bundle)) if bundle.size_of(&library.file).map_err(Error::new)? > MAX_CODE => format!(
            "its WebAssembly passes the limit of {} MiB; its author must keep models in files of their own",
            MAX_CODE >> 20
        ),
        Some(_) => return Ok(()),
    };
    Err(format!("cannot load {}: {why}", manifest.module.name).into())
}

/// Reads a module's WebAssembly. `None` for a bundle that has none.
pub fn read_program(bundle: &Bundle) -> Option<Result<Program>> {
    let code = bundle.read(&sandboxed_library(bundle.signed().manifest())?.file);
    let name = bundle.signed().name().as_str().into();
    Some(code.map(|code| Program { name, code: RArc::new(code.into()) }).map_err(Error::new))
}
