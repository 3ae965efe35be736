//! Makes `madake FILE…` stand for `host`, and `madake LINK` for `open`. A desktop starts the program so.

use madake_kit::has_extension;
use std::ffi::OsString;
use std::path::Path;
use url::Url;

/// The options that may come before a command.
const GLOBAL_OPTIONS: [&str; 2] = ["--json", "--from-start-window"];

/// Puts the command into a command line that begins with a file or a link. `is_command` knows the commands.
pub(crate) fn expand(mut words: Vec<OsString>, is_command: impl Fn(&str) -> bool) -> Vec<OsString> {
    let is_global = |word: &&OsString| GLOBAL_OPTIONS.iter().any(|option| word == option);
    let start = 1 + words.iter().skip(1).take_while(is_global).count();
    let is_after_dashes = words.get(start).is_some_and(|word| word == "--");
    let first = start + usize::from(is_after_dashes);
    let Some(word) = words.get(first).map(|word| word.to_string_lossy().into_owned()) else {
        return words;
    };
    let is_operand = !word.starts_with('-')
        && !is_command(&word)
        && (word.contains(['.', '/', ':']) || Path::new(&word).exists());
    if !is_after_dashes && !is_operand {
        return words;
    }
    // A desktop may give a local file as a URL.
    for word in &mut words[first..] {
        let url = word.to_str().and_then(|word| Url::parse(word).ok());
        if let Some(path) = url
            .filter(|url| url.scheme() == "file" && url.fragment().is_none())
            .and_then(|url| url.to_file_path().ok())
        {
            *word = path.into();
        }
    }
    let word = words[first].to_string_lossy();
    let is_link = word.contains("://")
        || madake_registry::strip_desktop_scheme(&word).is_some()
        || word.contains(".bar#")
        || has_extension(&word, &[".bar"]);
    words.insert(start, if is_link { "open" } else { "host" }.into());
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn files_are_hosted_links_are_opened_and_commands_stay() {
        for (typed, meant) in [
            ("madake jaw.stl skull.stl --lan", "madake host jaw.stl skull.stl --lan"),
            #[cfg(unix)]
            ("madake --json -- file:///a%C3%A9/jaw.stl", "madake --json host -- /aé/jaw.stl"),
            #[cfg(windows)]
            ("madake -- file:///C:/a%C3%A9/jaw.stl", r"madake host -- C:\aé\jaw.stl"),
            ("madake -- --lan", "madake host -- --lan"),
            ("madake plan.bar", "madake open plan.bar"),
            ("madake PLAN.BAR", "madake open PLAN.BAR"),
            ("madake http://a/b.bar#key=1", "madake open http://a/b.bar#key=1"),
            ("madake -- MADAKE:x jaw.stl", "madake open -- MADAKE:x jaw.stl"),
            ("madake --", "madake --"),
            ("madake host jaw.stl", "madake host jaw.stl"),
            ("madake hots jaw.stl", "madake hots jaw.stl"),
        ] {
            let expanded =
                super::expand(typed.split(' ').map(Into::into).collect(), |word| word == "host");
            assert_eq!(expanded.join(" ".as_ref()), meant);
        }
    }
}
