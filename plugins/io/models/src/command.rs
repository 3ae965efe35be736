//! `madake models info`.

use madake_module::abi::RString;
use madake_world::models::Model;
use std::path::PathBuf;

pub(crate) const USAGE: &str = "Usage: madake models info FILE [--json]";

pub(crate) struct Info {
    pub(crate) file: PathBuf,
    json: bool,
}

impl Info {
    pub(crate) fn parse(arguments: &[RString]) -> Option<Self> {
        let (json, words): (Vec<_>, Vec<_>) =
            arguments.iter().map(RString::as_str).partition(|word| *word == "--json");
        match words[..] {
            [_, "info", file] if !file.starts_with('-') => {
                Some(Self { file: file.into(), json: !json.is_empty() })
            }
            _ => None,
        }
    }

    pub(crate) fn describe(&self, model: &Model) -> String {
        let triangles = model.triangles();
        if self.json {
            return serde_json::json!({ "triangles": triangles, "min": model.min, "max": model.max })
                .to_string();
        }
        let [min, max] = [model.min, model.max].map(|corner| corner.map(|number| number as f32));
        format!("{triangles} triangles, from {min:?} to {max:?} in the file's units")
    }
}
