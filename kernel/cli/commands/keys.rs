//! `key` and `trust`.

use crate::{arguments::KeyCommand, home::Home, terminal::Terminal};
use anyhow::{Context, Result, ensure};
use madake_signing::{Contents, PublicKey, Scope, Trust, TrustStore, read_text};
use serde_json::json;
use std::path::Path;

pub(super) fn key(command: &KeyCommand, home: &Home, terminal: &Terminal) -> Result<()> {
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

pub(super) fn trust(path: &Path, scope: Option<Scope>, terminal: &Terminal) -> Result<()> {
    let key: PublicKey = read_text(path)?.parse().with_context(|| path.display().to_string())?;
    let (scope, fingerprint) = (scope.unwrap_or(Scope::Everyone), key.fingerprint());
    let trust = Trust { key, scope: scope.clone(), allows: Contents::Native };
    TrustStore::add(&Home::find()?.trust_path(), trust)?;
    let json = json!({ "key": key, "fingerprint": fingerprint, "scope": scope });
    terminal
        .report(json, format!("trusted {fingerprint} to sign data and native code for {scope}"));
    Ok(())
}
