//! `key`: making and showing the user's signing key.

use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use madake_files::read_text;
use madake_runtime::Home;
use madake_signing::PublicKey;
use serde_json::json;
use std::path::Path;

#[derive(clap::Subcommand)]
pub(crate) enum KeyCommand {
    /// Make your key and print its public line; an existing key is never replaced
    New,
    /// Print your key's public line, making the key if need be
    Show,
}

pub(super) fn run(command: &KeyCommand, home: &Home, terminal: &Terminal) -> Result<()> {
    let path = home.key_path();
    if let KeyCommand::New = command {
        ensure!(
            !path.exists(),
            "you have a key already; `madake key show` prints it, or move {} away to make another",
            path.display()
        );
    }
    let key = home.key()?.public();
    terminal.report(
        json!({ "key": key, "fingerprint": key.fingerprint(), "path": path.to_string_lossy() }),
        key,
    );
    Ok(())
}

/// Reads a public key from a `.pub` file.
pub(super) fn read_key(path: &Path) -> Result<PublicKey> {
    read_text(path)?.parse().with_context(|| path.display().to_string())
}
