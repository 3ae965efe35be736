//! Has cargo build a module's library, and finds out what that needs of a system.

use anyhow::{Context, Result, ensure};
use madake_kernel_native::{LOADABLE_TARGETS, TARGET};
use madake_runtime::standard::describe_library;
use madake_signing::Library;
use object::read::elf::{ElfFile64, FileHeader};
use serde::Deserialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Clone, Default, clap::Args)]
pub(crate) struct BuildOptions {
    /// Build only native code, without optimisation
    #[arg(long)]
    debug: bool,
    /// Build for this target, whose Rust library and linker must be installed; may be repeated
    #[arg(long = "target", value_name = "TRIPLE")]
    targets: Vec<String>,
    /// Build only WebAssembly, which runs in the sandbox on any platform
    #[arg(long)]
    pub(crate) wasm: bool,
    /// Build only native code for this machine; with --wasm, build both or fail
    #[arg(long)]
    native: bool,
}

/// The part of cargo's `compiler-artifact` message that matters here.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: Crate,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Crate {
    name: String,
}

/// What has been built of a module.
pub(crate) struct BuiltLibraries {
    /// Each library's entry for the manifest, and its bytes.
    pub(crate) built: Vec<(Library, Vec<u8>)>,
    /// Why there is no sandboxed form, although the user did not ask to leave it out.
    pub(crate) sandbox_problem: Option<anyhow::Error>,
}

/// Builds the library for each target that `options` ask for. If they name no form, a module that
/// `fits_sandbox` also gets the sandboxed one, where that can be built.
pub(crate) fn libraries(
    manifest: &Path,
    options: &BuildOptions,
    fits_sandbox: bool,
) -> Result<BuiltLibraries> {
    let manifest = dunce::canonicalize(manifest)?;
    let native = native_target(&manifest)?;
    let is_native = options.native || options.targets.is_empty() && !options.wasm;
    let mut targets = BTreeSet::from_iter(options.targets.iter().map(String::as_str));
    targets.extend(options.wasm.then_some(Library::SANDBOX));
    targets.extend(is_native.then_some(native));
    targets.iter().try_for_each(|target| expect_installed(target, &manifest))?;
    let built = targets
        .iter()
        .map(|target| build(&manifest, target, native, options.debug))
        .collect::<Result<_>>()?;
    let mut libraries = BuiltLibraries { built, sandbox_problem: None };
    if fits_sandbox && !options.native && !options.debug && !targets.contains(Library::SANDBOX) {
        match expect_installed(Library::SANDBOX, &manifest)
            .and_then(|()| build(&manifest, Library::SANDBOX, native, false))
        {
            Ok(library) => libraries.built.push(library),
            Err(why) => libraries.sandbox_problem = Some(why),
        }
    }
    Ok(libraries)
}

/// The manifest's entry for a module's WebAssembly.
pub(crate) fn describe_sandboxed() -> Library {
    Library {
        entry: madake_world::sandbox::ENTRY.into(),
        ..describe_library("", Library::SANDBOX, "module.wasm")
    }
}

/// What the project's own rustc prints for these arguments.
fn ask_rustc(arguments: &[&str], manifest: &Path) -> Result<String> {
    let output =
        Command::new("rustc").args(arguments).current_dir(manifest.with_file_name("")).output();
    let output = output.context("cannot run rustc; install Rust to pack a module that has code")?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The target to build for this machine: the toolchain's own, if Madake loads that.
fn native_target(manifest: &Path) -> Result<&'static str> {
    let own = ask_rustc(&["--print", "host-tuple"], manifest)?;
    Ok(LOADABLE_TARGETS.iter().copied().find(|target| *target == own).unwrap_or(TARGET))
}

fn expect_installed(target: &str, manifest: &Path) -> Result<()> {
    let libraries = ask_rustc(&["--print", "target-libdir", "--target", target], manifest)?;
    ensure!(
        Path::new(&libraries).exists(),
        "Rust's target {target} is not installed; install it with: rustup target add {target}"
    );
    Ok(())
}

fn build(manifest: &Path, target: &str, native: &str, debug: bool) -> Result<(Library, Vec<u8>)> {
    let mut cargo = Command::new("cargo");
    cargo.args(["rustc", "--lib", "--message-format=json-render-diagnostics"]);
    let is_sandboxed = target == Library::SANDBOX;
    // With a named target, flags do not reach the macros, which all targets then share. A debug build for
    // this machine shares all with the author's own `cargo build` instead.
    if !debug || target != native {
        cargo.args(["--target", target]);
    }
    // WebAssembly is always optimised, or it would exceed the sandbox's limits.
    if !debug || is_sandboxed {
        // The source folders to hide exist only once the crates are fetched. If fetching fails, the
        // build fails too, and reports it.
        let mut fetch = Command::new("cargo");
        let _ = fetch
            .args(["fetch", "--target", target])
            .current_dir(manifest.with_file_name(""))
            .status();
        let mut flags = flags_to_hide_own_folders();
        flags.extend(is_sandboxed.then(|| "-Cembed-bitcode=yes".into()));
        add_flags(cargo.arg("--release"), flags);
    }
    if is_sandboxed {
        // An interpreter pays for every call that is not inlined. LTO in the profile would have cargo
        // build the macros a second time.
        cargo.args(["--crate-type", "cdylib", "--", "-Clto", "-Ccodegen-units=1"]);
    }
    let output = cargo.current_dir(manifest.with_file_name("")).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo; install Rust to pack a module that has code")?;
    ensure!(
        output.status.success(),
        "{} does not build for {target}; see cargo's message above",
        manifest.display()
    );

    let messages = output.stdout.split(|byte| *byte == b'\n');
    let artifacts = messages.filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let is_library = |file: &PathBuf| {
        ["so", "dylib", "dll", "wasm"]
            .iter()
            .any(|extension| file.extension() == Some(extension.as_ref()))
    };
    let (name, file) = artifacts
        .filter(|artifact| artifact.manifest_path == manifest)
        .find_map(|artifact| {
            Some((
                artifact.target.name.replace('-', "_"),
                artifact.filenames.into_iter().find(is_library)?,
            ))
        })
        .with_context(|| {
            format!(
                r#"no shared library was built; put crate-type = ["cdylib"] under [lib] in {}"#,
                manifest.display()
            )
        })?;
    let bytes = std::fs::read(&file)?;
    if is_sandboxed {
        return Ok((describe_sandboxed(), bytes));
    }
    let described =
        describe_library(&name, target, &file.file_name().unwrap_or_default().to_string_lossy());
    Ok((Library { glibc: glibc_needed(&bytes), ..described }, bytes))
}

/// Keeps the author's home folder out of the source paths in panic messages, so that two authors build
/// the same bytes.
fn flags_to_hide_own_folders() -> Vec<String> {
    let home = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let sources = home
        .and_then(|home| home.join("registry/src").read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    sources
        .map(|folder| format!("--remap-path-prefix={}=crates", folder.path().display()))
        .collect()
}

/// Gives rustc `flags` for every crate, besides the author's own.
fn add_flags(cargo: &mut Command, flags: Vec<String>) {
    match std::env::var("RUSTFLAGS") {
        // With `RUSTFLAGS` set, cargo ignores the flags of its configuration.
        Ok(own) => {
            let all: Vec<_> =
                own.split_whitespace().chain(flags.iter().map(String::as_str)).collect();
            cargo.env("CARGO_ENCODED_RUSTFLAGS", all.join("\x1f"))
        }
        Err(_) => cargo.args([
            "--config",
            &format!(r#"target."cfg(all())".rustflags={}"#, toml::Value::from(flags)),
        ]),
    };
}

/// The newest version of glibc whose symbols a 64-bit ELF library requires.
fn glibc_needed(library: &[u8]) -> Option<[u32; 2]> {
    let elf = ElfFile64::<object::Endianness>::parse(library).ok()?;
    let endian = elf.elf_header().endian().ok()?;
    let sections = elf.elf_section_table();
    let (mut needs, link) = sections.gnu_verneed(endian, library).ok()??;
    let strings = sections.strings(endian, library, link).ok()?;
    let mut newest = None;
    while let Some((_, mut versions)) = needs.next().ok()? {
        while let Some(version) = versions.next().ok()? {
            let name = str::from_utf8(version.name(endian, strings).ok()?).ok()?;
            let mut numbers = name
                .strip_prefix("GLIBC_")
                .unwrap_or_default()
                .split('.')
                .map(|number| number.parse().ok());
            newest =
                newest.max(numbers.next().flatten().zip(numbers.next().flatten()).map(Into::into));
        }
    }
    newest
}
