//! The arguments and the output of `madake models info`.

use clap::{Parser, Subcommand};
use madake_world::Axes;
use madake_world::models::{Mesh, Model};
use nalgebra::Vector3;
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
    /// Count its triangles, lines and points, and measure its area and bounds, in its own units
    Info { file: PathBuf },
}

impl ModelsArguments {
    pub(crate) fn file(&self) -> &Path {
        let ModelsSubcommand::Info { file } = &self.subcommand;
        file
    }

    pub(crate) fn describe(&self, model: &Model) -> String {
        let triangles = model.triangles();
        let lines = model.lines();
        let points = model.points();
        let area: f64 = model.meshes.iter().map(area).sum();
        let space = match model.stated_axes.into_option() {
            Some(Axes::Lps) => Some("LPS"),
            Some(Axes::Ras) => Some("RAS"),
            _ => None,
        };
        if self.json {
            let report = serde_json::json!({
                "triangles": triangles,
                "min": model.min,
                "max": model.max,
                "area": area,
                "points": points,
                "lines": lines,
                "space": space,
            });
            return report.to_string();
        }
        let mut counts = Vec::new();
        if triangles > 0 || lines + points == 0 {
            counts.push(format!("{triangles} triangles with an area of {}", area as f32));
        }
        for (count, kind) in [(lines, "lines"), (points, "points")] {
            if count > 0 {
                counts.push(format!("{count} {kind}"));
            }
        }
        let [min, max] = [model.min, model.max].map(|corner| corner.map(|number| number as f32));
        let space = space.map(|name| format!(", in {name} space")).unwrap_or_default();
        format!("{}, from {min:?} to {max:?} in the file's units{space}", counts.join(", "))
    }
}

pub(crate) fn area(mesh: &Mesh) -> f64 {
    let point = |index: u32| Vector3::from(mesh.vertices[index as usize].position).cast::<f64>();
    let mut sum = 0.0;
    for [a, b, c] in mesh.triangles().iter().map(|triangle| triangle.map(point)) {
        sum += (b - a).cross(&(c - a)).norm() / 2.0;
    }
    sum
}
