//! The user's `settings.toml`: a table for each module, with what `--set` would give.

use anyhow::{Context, Result, bail};
use madake_files::read_text;
use madake_signing::Format;
use std::{collections::BTreeMap, path::Path};
use toml::{Table, Value};

const FORMAT: Format = Format::optional(1);

/// Reads the settings at `path`, by `MODULE.KEY`. A missing file sets nothing.
pub(crate) fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    match read_text(path) {
        Err(error) if error.is_missing() => Ok(BTreeMap::new()),
        text => parse(&text?).with_context(|| format!("cannot use {}", path.display())),
    }
}

fn parse(text: &str) -> Result<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    let mut modules = FORMAT.parse::<Table>(text)?;
    modules.remove("format");
    for (module, keys) in modules {
        let Value::Table(keys) = keys else {
            bail!("put {module} under its module's heading, such as [viewer]")
        };
        for (key, value) in keys {
            let key = format!("{module}.{key}");
            let value = as_typed(value).with_context(|| {
                format!("{key} must be a text, a number, true, false or a list")
            })?;
            settings.insert(key, value);
        }
    }
    Ok(settings)
}

/// A value as it would be typed after `--set`. `None` for a table.
fn as_typed(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Array(items) => {
            Some(items.into_iter().map(as_typed).collect::<Option<Vec<_>>>()?.join(","))
        }
        Value::Table(_) => None,
        plain => Some(plain.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: &str =
        "[viewer]\nsize = '640x400'\n['acme/nod']\naxis = [0, 1.5, 0]\non = true";

    #[test]
    fn the_format_may_be_left_out_and_a_later_one_says_who_must_upgrade() {
        let settings = parse(&format!("format = 1\n{SETTINGS}")).unwrap();
        assert_eq!(settings, parse(SETTINGS).unwrap());
        assert_eq!(settings["acme/nod.axis"], "0,1.5,0");
        assert_eq!(
            parse("unheard = 'of'\nformat = 2").unwrap_err().to_string(),
            "it has format 2, and this Madake reads format 1; upgrade Madake"
        );
    }

    #[test]
    fn damaged_settings_are_refused_or_each_belongs_to_a_module() {
        madake_fuzz::text(&[SETTINGS], 300, |text| {
            parse(text)
                .map(|settings| assert!(settings.keys().all(|key| key.contains('.'))))
                .is_ok()
        });
    }
}
