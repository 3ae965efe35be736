//! `key`.

use crate::{home::Home, terminal::Terminal};
use anyhow::{Result, ensure};
use serde_json::json;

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
