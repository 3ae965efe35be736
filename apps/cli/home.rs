//! Finds the user's home for Madake, by the environment.

use crate::platform::desktop;
use anyhow::{Context, Result};
use madake_runtime::Home;
use std::path::PathBuf;

/// The home in `MADAKE_HOME`, or else in the system's usual folders. `MADAKE_POLICY` may name a policy
/// to try out.
pub(crate) fn find_home() -> Result<Home> {
    let home = match path_in("MADAKE_HOME") {
        Some(folder) => Home::at(folder),
        None => desktop::usual_home().context("set MADAKE_HOME to a folder for Madake's files")?,
    };
    Ok(match path_in("MADAKE_POLICY") {
        Some(policy) => home.with_trial_policy(policy, "MADAKE_POLICY"),
        None => home,
    })
}

fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}
