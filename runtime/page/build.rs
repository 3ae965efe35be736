//! Builds `apps/web` and the examples for WebAssembly with a nested cargo, if that target is installed.
//! `MADAKE_BUILD_PAGE=no` skips that, as if it were not.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, error::Error, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TARGET: &str = "wasm32-unknown-unknown";
/// The packages of the page's WebAssembly modules, each with the name of its files.
const PAGE_MODULES: [(&str, &str); 3] =
    [("madake-web", "madake"), ("madake-web-scans", "scans"), ("madake-web-sound", "sound")];
const EXAMPLES: [&str; 5] = ["acuity", "breath", "drone", "handball", "lung"];
const SCRIPT: &str = "text/javascript; charset=utf-8";
const HOW_TO_BUILD: &str = "This Madake was built without its page for browsers. To have it, run `rustup target add wasm32-unknown-unknown`, and build Madake again.";
const FAILED: &str = "the page did not build. Offline, first run `cargo fetch` in apps/web too. MADAKE_BUILD_PAGE=no leaves the page out";

struct Folders {
    repository: PathBuf,
    out: PathBuf,
    /// The nested build's target folder. It is beside those of the profiles and targets, which all share it.
    build: PathBuf,
}

fn main() -> Result<()> {
    let manifest_folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // A build for a named target is one folder deeper.
    let outer_target = env::var("TARGET")?;
    let target_folder = out.ancestors().skip(4).find(|folder| !folder.ends_with(&outer_target));
    let folders = Folders {
        repository: manifest_folder.ancestors().nth(2).ok_or("no repository")?.into(),
        build: target_folder.ok_or("no target folder")?.join("web"),
        out,
    };
    let sources = folders.repository.join("apps/web/page");
    watch(&sources);
    let mut files = vec![
        ("audio.js", SCRIPT, sources.join("audio.js")),
        ("capture.js", SCRIPT, sources.join("capture.js")),
        ("icon.svg", "image/svg+xml", sources.join("icon.svg")),
        ("page.css", "text/css; charset=utf-8", sources.join("page.css")),
        ("start.js", SCRIPT, sources.join("start.js")),
        ("worker.js", SCRIPT, sources.join("worker.js")),
    ];
    let mut examples = Vec::new();
    println!("cargo::rerun-if-env-changed=MADAKE_BUILD_PAGE");
    println!("cargo::rustc-check-cfg=cfg(page_is_built)");
    let is_built = is_target_installed()? && env::var("MADAKE_BUILD_PAGE").as_deref() != Ok("no");
    if is_built {
        println!("cargo::rustc-cfg=page_is_built");
        build_page(&folders)?;
        files.push(("madake.js", SCRIPT, folders.out.join("madake.js.gz")));
        files.push(("madake_bg.wasm", "application/wasm", folders.out.join("madake_bg.wasm.gz")));
        files.push(("scans.js", SCRIPT, folders.out.join("scans.js.gz")));
        files.push(("scans_bg.wasm", "application/wasm", folders.out.join("scans_bg.wasm.gz")));
        files.push(("sound.js", SCRIPT, folders.out.join("sound.js.gz")));
        files.push(("sound_bg.wasm", "application/wasm", folders.out.join("sound_bg.wasm.gz")));
        examples = build_examples(&folders)?;
    }

    let mut hasher = DefaultHasher::new();
    let mut list = String::new();
    for (name, media_type, path) in files {
        fs::read(&path)?.hash(&mut hasher);
        let is_gzipped = path.extension() == Some("gz".as_ref());
        list += &format!(
            "PageFile {{ name: {name:?}, media_type: {media_type:?}, is_gzipped: {is_gzipped}, bytes: include_bytes!({path:?}) }},"
        );
    }
    let version = format!("{:016x}", hasher.finish());
    let html = fs::read_to_string(sources.join("index.html"))?
        .replace("{version}", &version)
        .replace("{missing}", if is_built { "" } else { HOW_TO_BUILD });
    fs::write(folders.out.join("index.html"), html)?;
    fs::write(folders.out.join("files.rs"), format!("[{list}]"))?;
    fs::write(folders.out.join("examples.rs"), format!("[{}]", examples.concat()))?;
    println!("cargo::rustc-env=PAGE_VERSION={version}");
    println!("cargo::rustc-env=HOW_TO_BUILD={HOW_TO_BUILD}");
    Ok(())
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Watches the sources that cargo has listed beside a file that it has built.
fn watch_sources_of(built: &Path, folders: &Folders) -> Result<()> {
    let rule = fs::read_to_string(built.with_extension("d"))?;
    let (_, sources) = rule.split_once(": ").ok_or("cargo has listed no sources")?;
    // The list escapes a space in a path with a backslash.
    for source in sources.trim().replace("\\ ", "\0").split(' ') {
        let source = PathBuf::from(source.replace('\0', " "));
        if !source.starts_with(&folders.build) {
            watch(&source);
        }
    }
    Ok(())
}

fn is_target_installed() -> Result<bool> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    let output = rustc.args(["--print", "target-libdir", "--target", TARGET]).output()?;
    let libraries = PathBuf::from(String::from_utf8(output.stdout)?.trim());
    // Installing a target adds a folder to this one.
    if let Some(all_targets) = libraries.ancestors().nth(2).filter(|_| !libraries.is_dir()) {
        watch(all_targets);
    }
    Ok(libraries.is_dir())
}

/// Runs cargo in a workspace of the repository. Whatever flags the outer build has are not for this one.
fn cargo(folders: &Folders, workspace: &str, action: &str, arguments: &[&str]) -> Result<()> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(folders.repository.join(workspace));
    cargo.args([action, "--locked", "--target-dir"]).arg(&folders.build).args(arguments);
    for name in ["RUSTC_WORKSPACE_WRAPPER", "CLIPPY_ARGS", "CARGO_BUILD_TARGET", "OPT_LEVEL"] {
        cargo.env_remove(name);
    }
    // These describe the outer target, and would mislead the build scripts of the nested one.
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("CARGO_CFG_") {
            cargo.env_remove(name);
        }
    }
    cargo.env("CARGO_BUILD_BUILD_DIR", &folders.build);
    // Strangers get the page, so its panic messages must not name this machine's folders.
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let private = [&folders.repository].into_iter().chain(&cargo_home);
    let flags =
        Vec::from_iter(private.map(|folder| format!("--remap-path-prefix={}=", folder.display())));
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    if cargo.status()?.success() { Ok(()) } else { Err(FAILED.into()) }
}

fn build_page(folders: &Folders) -> Result<()> {
    let mut arguments = vec!["--profile", "page", "--target", TARGET];
    arguments.extend(PAGE_MODULES.iter().flat_map(|(package, _)| ["--package", package]));
    cargo(folders, "apps/web", "build", &arguments)?;
    for (package, name) in PAGE_MODULES {
        let file = package.replace('-', "_") + ".wasm";
        let module = folders.build.join(TARGET).join("page").join(file);
        let paths = [&module, &folders.build.join("bindings"), &folders.out]
            .map(|path| path.to_string_lossy().into_owned());
        let arguments = [
            "--package",
            "packer",
            "--example",
            "packer",
            "--",
            &paths[0],
            name,
            &paths[1],
            &paths[2],
        ];
        cargo(folders, "apps/web", "run", &arguments)?;
        watch_sources_of(&module, folders)?;
    }
    for path in ["Cargo.toml", "apps/web/Cargo.toml", "apps/web/Cargo.lock", "apps/web/packer"] {
        watch(&folders.repository.join(path));
    }
    Ok(())
}

/// Returns the entries of `examples.rs`.
fn build_examples(folders: &Folders) -> Result<Vec<String>> {
    let mut arguments = vec!["--profile", "sandboxed", "--target", TARGET];
    arguments.extend(EXAMPLES.iter().flat_map(|name| ["--package", name]));
    cargo(folders, ".", "build", &arguments)?;
    let mut entries = Vec::new();
    for name in EXAMPLES {
        let built = folders.build.join(TARGET).join("sandboxed").join(name).with_extension("wasm");
        watch_sources_of(&built, folders)?;
        let copy = folders.out.join(name).with_extension("wasm");
        fs::copy(built, &copy)?;
        entries.push(format!("({name:?}, include_bytes!({copy:?})),"));
    }
    Ok(entries)
}
