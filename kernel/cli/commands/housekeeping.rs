//! `cache` and `doctor`.

use super::bundles::{describe, title};
use crate::{desktop, home::Home, terminal::Terminal};
use anyhow::{Context, Result, anyhow, ensure};
use madake_signing::{Contents, SigningKey};
use serde_json::{Value, json};
use std::process::Command;

#[derive(clap::Subcommand)]
pub(crate) enum CacheCommand {
    /// Show the bundles that open without a download
    List,
    /// Empty the cache; your key and trust store stay
    Clean,
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

pub(super) fn cache(command: &CacheCommand, home: &Home, terminal: &Terminal) -> Result<()> {
    let files = home.cache_for(None).list();
    let total: u64 = files.iter().map(|file| file.size).sum();
    if let CacheCommand::Clean = command {
        home.empty_cache()?;
        terminal
            .report(json!({ "bytes": total }), format!("removed {} of bundles", megabytes(total)));
        return Ok(());
    }
    let (mut bundles, mut lines) = (Vec::new(), Vec::new());
    for file in &files {
        let signed = file.bundle.as_ref().map(|bundle| bundle.signed());
        let what = signed.map_or("sealed, or partly downloaded".into(), |it| {
            format!("{:.12}  {}", it.digest(), title(it))
        });
        lines.push(format!("{:>10}  {what}", megabytes(file.size)));
        let mut entry = signed.map_or(json!({}), describe);
        entry["bytes"] = file.size.into();
        bundles.push(entry);
    }
    terminal.report_lines(json!({ "bundles": bundles, "bytes": total }), lines);
    Ok(())
}

/// Fails if something is broken. What is only missing, and needed by some users, is a note.
pub(super) fn doctor(
    home: &Home,
    terminal: &Terminal,
    probe_session: impl FnOnce() -> Result<String>,
) -> Result<()> {
    let key = || match home.key_path() {
        path if path.exists() => Ok(SigningKey::read(&path)?.public().fingerprint()),
        _ => Ok("none yet; it is made on first use".into()),
    };
    let trust = || {
        let store = home.current_trust(terminal)?;
        let (keys, policy) = (
            &store.stored().trust,
            if store.stored().questions { "" } else { "; policy allows no questions" },
        );
        let native = keys.iter().filter(|it| it.allows == Contents::Native).count();
        Ok(format!("{} keys, {native} of them for native code{policy}", keys.len()))
    };
    let cargo = || {
        let output = Command::new("cargo")
            .arg("--version")
            .output()
            .context("install Rust to pack modules that have code")?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let glibc =
        madake_kernel::glibc_version().map(|[major, minor]| format!(", glibc {major}.{minor}"));
    let checks: [(_, _, Result<String>); 7] = [
        ("platform", true, Ok(format!("{}{}", madake_kernel::TARGET, glibc.unwrap_or_default()))),
        (
            "cache",
            true,
            home.scratch().map(|it| it.path().with_file_name("").display().to_string()),
        ),
        ("key", true, key()),
        ("trust", true, trust()),
        ("picture", false, probe_session()),
        (
            "links",
            false,
            desktop::is_registered()
                .then(|| "madake: links open here".into())
                .ok_or(anyhow!("run `madake register` to open links from a browser")),
        ),
        ("authoring", false, cargo()),
    ];
    let (mut report, mut lines) = (Vec::<Value>::new(), Vec::new());
    for (name, is_vital, outcome) in &checks {
        let (state, text) = match outcome {
            Ok(text) => ("ok", text.clone()),
            Err(error) => (if *is_vital { "broken" } else { "note" }, format!("{error:#}")),
        };
        lines.push(format!("{state:6} {name:10} {text}"));
        report.push(json!({ "check": name, "state": state, "text": text }));
    }
    terminal.report_lines(json!({ "checks": report }), lines);
    ensure!(
        checks.iter().all(|(_, is_vital, outcome)| !is_vital || outcome.is_ok()),
        "something is broken; see above"
    );
    Ok(())
}
