//! Where each system keeps the machine's policy. Only an administrator may be able to write there.

use std::path::PathBuf;

#[cfg(unix)]
pub(crate) fn machine_policy() -> PathBuf {
    "/etc/madake/policy.toml".into()
}

/// Any user may create a folder in `ProgramData`, and may change the variable `ProgramFiles`. So this is in
/// the programs' folder that the machine's registry names.
#[cfg(windows)]
pub(crate) fn machine_policy() -> PathBuf {
    let programs = windows_registry::LOCAL_MACHINE
        .open(r"SOFTWARE\Microsoft\Windows\CurrentVersion")
        .and_then(|key| key.get_string("ProgramFilesDir"));
    PathBuf::from(programs.as_deref().unwrap_or(r"C:\Program Files")).join(r"Madake\policy.toml")
}
