//! Lists the sources of `plugin-api`, which `madake new` writes out for authors to build against.

use std::path::{Path, PathBuf};
use std::{env, error::Error, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=plugin-api");
    let list = PathBuf::from(env::var("OUT_DIR")?).join("interface.rs");
    Ok(fs::write(list, format!("{:?}", sources(Path::new("plugin-api"))?))?)
}

/// Every file below `path`, with its text, for `madake new` to write out.
fn sources(path: &Path) -> Result<Vec<(String, String)>> {
    if path.is_file() {
        return Ok(vec![(path.to_string_lossy().replace('\\', "/"), fs::read_to_string(path)?)]);
    }
    let mut all = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?.path();
        if entry.is_dir()
            || ["rs", "toml"].iter().any(|kind| entry.extension() == Some(kind.as_ref()))
        {
            all.extend(sources(&entry)?);
        }
    }
    all.sort();
    Ok(all)
}
