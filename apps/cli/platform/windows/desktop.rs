//! The user's folders, and the registry's entries for links and `.bar` files.

use anyhow::Result;
use etcetera::{BaseStrategy, base_strategy::Windows};
use madake_runtime::Home;
use windows_registry::{CLASSES_ROOT, CURRENT_USER};

const CLASSES: &str = r"Software\Classes";
const SCHEME: &str = "madake";
const FILE_TYPE: &str = "Madake.Session";

/// Nothing is in the roaming profile, which would copy keys and patients' data to a server.
pub(crate) fn usual_home() -> Result<Home> {
    Ok(Home::at(Windows::new()?.cache_dir().join("Madake")))
}

pub(crate) fn has_display() -> bool {
    true
}

pub(crate) fn is_registered() -> bool {
    let classes = [CURRENT_USER.open(CLASSES), CLASSES_ROOT.open("")];
    classes.into_iter().flatten().any(|classes| classes.open(SCHEME).is_ok())
}

/// Has this program open `.bar` files and `madake:` links for this user. Returns where that is stored, and
/// the desktop's tools that could not be run, of which there are none.
pub(crate) fn register() -> Result<(String, Vec<&'static str>)> {
    let program = std::env::current_exe()?;
    let launcher = Some(program.with_file_name("madakew.exe")).filter(|path| path.exists());
    let program = launcher.unwrap_or(program);
    // After `--`, a link that has a quotation mark in it cannot add an option.
    let command = format!(r#""{}" -- "%1""#, program.display());
    let classes = CURRENT_USER.create(CLASSES)?;
    for (name, description) in [(SCHEME, "URL:Madake"), (FILE_TYPE, "Madake session")] {
        let class = classes.create(name)?;
        class.set_string("", description)?;
        class.create(r"shell\open\command")?.set_string("", &command)?;
    }
    classes.create(SCHEME)?.set_string("URL Protocol", "")?;
    classes.create(".bar")?.set_string("", FILE_TYPE)?;
    Ok((format!(r"HKEY_CURRENT_USER\{CLASSES}"), Vec::new()))
}
