//! Embeds the shared library of a dependency, so that one cargo build makes a program and its modules.
//!
//! Stable cargo cannot depend on a `cdylib`. But it builds every crate type of an ordinary dependency,
//! side by side, and tells rustc where the `rlib` is. This macro reads that from rustc's arguments.

use proc_macro::TokenStream;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};

/// `shared_library!(some_crate)` is a `(&str, [u8; 32], &[u8])`: the crate's name, and the SHA-256
/// digest and bytes of its shared library.
///
/// The crate must be a dependency with `crate-type = ["cdylib", "rlib"]`. Under `cargo check`, clippy
/// and rustdoc no library is built, and the bytes are empty.
#[proc_macro]
pub fn shared_library(input: TokenStream) -> TokenStream {
    let expansion = expand(&input.to_string());
    let source = expansion.unwrap_or_else(|message| format!("compile_error!({message:?})"));
    source.parse().expect("the expansion is valid Rust")
}

fn expand(crate_name: &str) -> Result<String, String> {
    let arguments = rustc_arguments()?;
    let mut outputs = arguments.iter().filter_map(|argument| argument.strip_prefix("--emit="));
    if !outputs.any(|kinds| kinds.split(',').any(|kind| kind == "link")) {
        return Ok(format!(r#"({crate_name:?}, [0; 32], b"")"#));
    }
    let prefix = format!("{crate_name}=");
    let rlib = arguments.iter().find_map(|argument| argument.strip_prefix(&prefix));
    let rlib = rlib.ok_or(format!("{crate_name} is no dependency of this crate"))?;
    let path = library_beside(Path::new(rlib))
        .ok_or(format!(r#"{crate_name} needs crate-type = ["cdylib", "rlib"]"#))?;
    let bytes = std::fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let digest = Sha256::digest(bytes);
    Ok(format!("({crate_name:?}, {:?}, include_bytes!({path:?}))", digest.as_slice()))
}

/// Cargo moves the arguments to an `@file` where they are too long for the system.
fn rustc_arguments() -> Result<Vec<String>, String> {
    let mut arguments = Vec::new();
    for argument in std::env::args() {
        if let Some(file) = argument.strip_prefix('@') {
            let text = std::fs::read_to_string(file).map_err(|error| format!("{file}: {error}"))?;
            arguments.extend(text.lines().map(String::from));
        } else {
            arguments.push(argument);
        }
    }
    Ok(arguments)
}

/// A procedural macro does not know the target, so this tries the file name of each system.
fn library_beside(rlib: &Path) -> Option<PathBuf> {
    let stem = rlib.file_stem()?.to_str()?.strip_prefix("lib")?;
    let names = [format!("lib{stem}.so"), format!("lib{stem}.dylib"), format!("{stem}.dll")];
    names.into_iter().map(|name| rlib.with_file_name(name)).find(|path| path.exists())
}
