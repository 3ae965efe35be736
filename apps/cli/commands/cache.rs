//! `cache`: listing and emptying the cache of bundles.

use super::bundles::{describe, title};
use crate::terminal::Terminal;
use anyhow::Result;
use madake_runtime::Home;
use serde_json::json;

#[derive(clap::Subcommand)]
pub(crate) enum CacheCommand {
    /// Show the bundles that open without a download
    List,
    /// Empty the cache; your key, trust store and kept sessions stay
    Clean,
}

/// A size, rounded up so that only nothing shows as zero.
pub(super) fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes.div_ceil(100_000) as f64 / 10.0)
}

pub(super) fn run(command: &CacheCommand, home: &Home, terminal: &Terminal) -> Result<()> {
    let files = home.cache_for(None).list();
    let total: u64 = files.iter().map(|file| file.size).sum();
    if let CacheCommand::Clean = command {
        // Windows may not delete a folder that has an open file.
        drop(files);
        home.empty_cache()?;
        terminal
            .report(json!({ "bytes": total }), format!("removed {} of bundles", megabytes(total)));
        return Ok(());
    }
    let mut bundles = Vec::new();
    let mut lines = Vec::new();
    for file in &files {
        let signed = file.bundle.as_ref().map(|bundle| bundle.signed());
        let what = signed.map_or("sealed, or partly downloaded".into(), |signed| {
            format!("{:.12}  {}", signed.digest(), title(signed))
        });
        lines.push(format!("{:>10}  {what}", megabytes(file.size)));
        let mut entry = signed.map_or(json!({}), describe);
        entry["bytes"] = file.size.into();
        bundles.push(entry);
    }
    terminal.report_lines(json!({ "bundles": bundles, "bytes": total }), lines);
    Ok(())
}
