//! Builds the standard modules as shared libraries, for `standard.rs` to carry in the binary.
//!
//! Stable cargo cannot depend on a `cdylib`, so this runs a second cargo in a folder of its own.

use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::{env, error::Error, fs, process::Command};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What the demos pack and serve. They are no standard modules.
const EXAMPLES: [&str; 4] = ["breath", "drone", "handball", "lung"];

fn main() -> Result<()> {
    for input in [
        "plugins",
        "plugin-api",
        "kernel/core",
        "signing",
        "files",
        "examples",
        "Cargo.toml",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={input}");
    }
    let mut standard = Vec::new();
    for group in fs::read_dir("plugins")? {
        for folder in fs::read_dir(group?.path())? {
            let folder = folder?;
            // The others are libraries that several modules link.
            if folder.path().join("madake.toml").exists() {
                standard.push((format!("madake-{}", folder.file_name().display()), folder.path()));
            }
        }
    }
    // This also makes `auto` the first of the transports, and so the default.
    standard.sort();

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let packages = standard.iter().map(|(package, _)| package.as_str()).chain(EXAMPLES);
    let has_zenoh = env::var_os("CARGO_FEATURE_ZENOH").is_some();
    let (mut cargo, built) = nested_cargo(&out)?;
    // Clippy sees these by itself.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CLIPPY_ARGS");
    run(cargo.args(packages.flat_map(|package| ["--package", package])))?;
    if has_zenoh {
        // Apart, so that its dependencies' features do not have every other module built again. Under
        // clippy, this is also where it is linted, which saves checking Zenoh a second time.
        run(nested_cargo(&out)?.0.args(["--package", "madake-zenoh", "--features", "engine"]))?;
    }
    let carry = |package: &str, folder: &Path| carry(package, folder, &built, &out);
    let list = standard.iter().map(|(package, folder)| carry(package, folder));
    fs::write(
        out.join("standard.rs"),
        format!("[{}]", list.collect::<Result<Vec<_>>>()?.join(",")),
    )?;
    for example in EXAMPLES {
        let carried = carry(example, &Path::new("examples").join(example))?;
        fs::write(out.join(example).with_extension("rs"), carried)?;
    }
    fs::write(out.join("interface.rs"), format!("{:?}", sources("plugin-api".as_ref())?))?;
    Ok(())
}

/// Every file below `path`, with its text, for `madake new` to write out.
fn sources(path: &Path) -> Result<Vec<(String, String)>> {
    if path.is_file() {
        return Ok(vec![(path.to_string_lossy().replace('\\', "/"), fs::read_to_string(path)?)]);
    }
    let mut all = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?.path();
        if entry.is_dir() || ["rs", "toml"].iter().any(|it| entry.extension() == Some(it.as_ref()))
        {
            all.extend(sources(&entry)?);
        }
    }
    all.sort();
    Ok(all)
}

/// A build with no packages yet, and the folder that will hold its libraries.
fn nested_cargo(out: &Path) -> Result<(Command, PathBuf)> {
    // Above `OUT_DIR`, which differs between check, clippy and build: they share one nested build.
    let folder = out.ancestors().nth(3).ok_or("OUT_DIR is too shallow")?.join("modules");
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["build", "--locked", "--target", &target, "--target-dir"])
        .arg(&folder)
        .args((profile == "release").then_some("--release"))
        // Tests spend minutes in the simulator and the viewer. Our crates are quick to optimise.
        .args(["--config", "profile.dev.opt-level=1"])
        .args(["--config", r#"profile.dev.package."*".opt-level=0"#])
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_PROFILE_DEV_STRIP", "true");
    Ok((cargo, folder.join(target).join(profile)))
}

fn run(cargo: &mut Command) -> Result<()> {
    if cargo.status()?.success() { Ok(()) } else { Err("the standard modules do not build".into()) }
}

/// Copies a library to `out`, and returns the expression that carries it.
fn carry(package: &str, folder: &Path, built: &Path, out: &Path) -> Result<String> {
    let (prefix, suffix) = match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        "windows" => ("", "dll"),
        "macos" => ("lib", "dylib"),
        _ => ("lib", "so"),
    };
    let crate_name = package.replace('-', "_");
    let file = format!("{prefix}{crate_name}.{suffix}");
    let library = fs::read(built.join(&file))?;
    fs::write(out.join(&file), &library)?;
    Ok(format!(
        "Carried {{ project: {:?}, crate_name: {crate_name:?}, digest: {:?}, library: include_bytes!({:?}) }}",
        fs::read_to_string(folder.join("madake.toml"))?,
        Sha256::digest(&library).as_slice(),
        out.join(&file),
    ))
}
