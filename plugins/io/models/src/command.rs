//! The arguments and the output of `madake models info`.

use clap::{Parser, Subcommand};
use madake_world::{Axes, models::Model};
use std::path::{Path, PathBuf};

/// Look into a model file
#[derive(Parser)]
#[command(name = "models", bin_name = "madake models")]
pub(crate) struct ModelsArguments {
    #[command(subcommand)]
    subcommand: ModelsSubcommand,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum ModelsSubcommand {
    /// Count its triangles and measure its bounds, in its own units
    Info { file: PathBuf },
}

impl ModelsArguments {
    pub(crate) fn file(&self) -> &Path {
        let ModelsSubcommand::Info { file } = &self.subcommand;
        file
    }

    pub(crate) fn describe(&self, model: &Model) -> String {
        let triangles = model.triangles();
        let space = match model.stated_axes.into_option() {
            Some(Axes::Lps) => Some("LPS"),
            Some(Axes::Ras) => Some("RAS"),
            _ => None,
        };
        if self.json {
            return serde_json::json!({ "triangles": triangles, "min": model.min, "max": model.max, "space": space })
                .to_string();
        }
        let [min, max] = [model.min, model.max].map(|corner| corner.map(|number| number as f32));
        let space = space.map(|name| format!(", in {name} space")).unwrap_or_default();
        format!("{triangles} triangles, from {min:?} to {max:?} in the file's units{space}")
    }
}
