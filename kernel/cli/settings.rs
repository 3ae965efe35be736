//! The user's `settings.toml`: a table for each module, with what `--set` would give.

use anyhow::{Context, Result, anyhow, bail};
use madake_signing::{parse_toml, read_text};
use std::{collections::BTreeMap, path::Path};
use toml::{Table, Value};

/// A file that is not there sets nothing.
pub(crate) fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    match read_text(path) {
        Err(error) if error.is_missing() => Ok(BTreeMap::new()),
        text => parse(&text?).with_context(|| format!("cannot use {}", path.display())),
    }
}

fn parse(text: &str) -> Result<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    for (module, keys) in parse_toml::<Table>(text).map_err(|why| anyhow!(why))? {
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
