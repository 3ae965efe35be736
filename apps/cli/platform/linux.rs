//! The user's folders, and the menu's entry that also opens links and `.bar` files, by the freedesktop.org conventions.

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use madake_files::write_file;
use madake_runtime::Home;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const ENTRY: &str = "madake.desktop";
const TYPES: [&str; 2] = ["application/x-bamboo-archive", "x-scheme-handler/madake"];
const LAUNCHER: &str = include_str!("../../../packaging/madake.desktop");
const MIME_INFO: &str = include_str!("../../../packaging/madake.xml");
const ICON: &str = include_str!("../../web/page/icon.svg");

pub(crate) fn usual_home() -> Result<Home> {
    let system = etcetera::choose_base_strategy()?;
    let [config, data, cache] = [system.config_dir(), system.data_dir(), system.cache_dir()]
        .map(|folder| folder.join("madake"));
    Ok(Home::with_folders(&config, &data, &cache))
}

fn data_folder() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.data_dir())
}

pub(crate) fn has_display() -> bool {
    let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    ["DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"].into_iter().any(is_set)
}

pub(crate) fn is_registered() -> bool {
    let mut folders = data_folder().into_iter().chain(["/usr/share".into()]);
    folders.any(|data| data.join("applications").join(ENTRY).exists())
}

/// Puts this program in the menu, and has it open `.bar` files and `madake:` links. Returns the entry's path, and the
/// desktop's tools that could not be run.
pub(crate) fn register() -> Result<(String, Vec<&'static str>)> {
    let data = data_folder()?;
    let applications = data.join("applications");
    let mime = data.join("mime");
    let program = std::env::current_exe()?;
    let program = program.to_str().filter(|path| !path.contains(char::is_control));
    let program = quote(program.context("move this program to a path of plain text")?);
    let entry = LAUNCHER.replace(" madake --", &format!(" {program} --"));
    write_file(&applications.join(ENTRY), entry.as_bytes())?;
    write_file(&data.join("icons/hicolor/scalable/apps/madake.svg"), ICON.as_bytes())?;
    write_file(&mime.join("packages/madake.xml"), MIME_INFO.as_bytes())?;

    let mut tools = ["update-mime-database", "update-desktop-database", "xdg-mime"]
        .map(|name| (name, Command::new(name)));
    tools[0].1.arg(&mime);
    tools[1].1.arg(&applications);
    tools[2].1.args(["default", ENTRY]).args(TYPES);
    std::fs::create_dir_all(etcetera::choose_base_strategy()?.config_dir())?;
    let has_failed = |command: &mut Command| {
        !command.stderr(Stdio::null()).status().is_ok_and(|status| status.success())
    };
    let failed =
        tools.iter_mut().filter_map(|(name, command)| has_failed(command).then_some(*name));
    Ok((applications.join(ENTRY).display().to_string(), failed.collect()))
}

/// Quotes one argument of a desktop entry's `Exec` key. It is escaped once for its quotes, and again as the key's value.
fn quote(argument: &str) -> String {
    if argument.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c)) {
        return argument.to_owned();
    }
    let escape = |c: char| if r#""`$\"#.contains(c) { format!("\\{c}") } else { c.into() };
    format!(
        "\"{}\"",
        argument.chars().map(escape).collect::<String>().replace('\\', r"\\").replace('%', "%%")
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_one_argument() {
        assert_eq!(super::quote("/my apps/$5%/madake"), r#""/my apps/\\$5%%/madake""#);
    }
}
