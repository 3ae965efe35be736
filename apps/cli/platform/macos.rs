//! The user's folders, and `Madake.app`, which opens links and files.
//!
//! macOS hands an application a link as an Apple event, and not as an argument. So the application is a
//! small script that takes those events, and starts this program.

use anyhow::{Context, Result, ensure};
use etcetera::{BaseStrategy, base_strategy::Apple};
use madake_runtime::Home;
use std::path::PathBuf;
use std::process::Command;

const SCRIPT: &str = include_str!("../../../packaging/launcher.applescript");
const LSREGISTER: &str = "/System/Library/Frameworks/CoreServices.framework/Frameworks/LaunchServices.framework/Support/lsregister";
/// The keys of the application's `Info.plist`, with their values in JSON.
const PROPERTIES: [(&str, &str); 5] = [
    ("CFBundleIdentifier", r#""madake.launcher""#),
    ("CFBundleURLTypes", r#"[{"CFBundleURLName":"Madake","CFBundleURLSchemes":["madake"]}]"#),
    (
        "CFBundleDocumentTypes",
        r#"[{"CFBundleTypeRole":"Viewer","CFBundleTypeExtensions":["bar","stl","obj","ply","glb","gltf","3mf","wrl"]}]"#,
    ),
    ("NSMicrophoneUsageDescription", r#""The others in the session hear you.""#),
    ("NSLocalNetworkUsageDescription", r#""Madake reaches the others in the session.""#),
];

pub(crate) fn usual_home() -> Result<Home> {
    let system = Apple::new()?;
    let support = system.data_dir().join("Madake");
    Ok(Home::with_folders(&support, &support, &system.cache_dir().join("Madake")))
}

pub(crate) fn has_display() -> bool {
    std::env::var_os("SSH_CONNECTION").is_none()
}

fn application() -> Result<PathBuf> {
    Ok(etcetera::home_dir()?.join("Applications/Madake.app"))
}

pub(crate) fn is_registered() -> bool {
    application().is_ok_and(|path| path.exists())
}

fn run(command: &mut Command) -> Result<()> {
    let tool = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {tool}"))?;
    ensure!(
        output.status.success(),
        "{tool} has failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// Puts an application among the user's that starts this program. Returns its path, and the desktop's tools
/// that could not be run, of which there are none.
pub(crate) fn register() -> Result<(String, Vec<&'static str>)> {
    let application = application()?;
    let program = std::env::current_exe()?;
    let program = program.to_str().context("move this program to a path of plain text")?;
    let script = SCRIPT.replace("{program}", &program.replace('\\', r"\\").replace('"', r#"\""#));
    std::fs::create_dir_all(application.with_file_name(""))?;
    run(Command::new("osacompile").arg("-o").arg(&application).args(["-e", &script]))?;
    let properties = application.join("Contents/Info.plist");
    for (key, value) in PROPERTIES {
        run(Command::new("plutil").args(["-replace", key, "-json", value]).arg(&properties))?;
    }
    // The change to `Info.plist` has broken the signature that `osacompile` made.
    run(Command::new("codesign").args(["--force", "--sign", "-"]).arg(&application))?;
    run(Command::new(LSREGISTER).arg("-f").arg(&application))?;
    Ok((application.display().to_string(), Vec::new()))
}
