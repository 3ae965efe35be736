//! The arguments and the output of `madake models`.

use crate::scan_surface::surface_of;
use clap::{Parser, Subcommand};
use madake_kit::{has_extension, is_scan};
use madake_module::Result;
use madake_scans::Image;
use madake_world::Axes;
use madake_world::models::{Mesh, Model};
use madake_world::scans::{ScanSource, Threshold};
use nalgebra::Vector3;
use serde_json::json;
use std::path::{Path, PathBuf};

/// Look into a model or a scan, which is a DICOM folder, zip or file, or a NIfTI or NRRD file
#[derive(Parser)]
#[command(name = "models", bin_name = "madake models")]
pub(crate) struct ModelsArguments {
    #[command(subcommand)]
    subcommand: ModelsSubcommand,
    /// Which series of a DICOM folder or zip, from 1 for the largest [default: 1]
    #[arg(long, global = true, value_name = "NUMBER")]
    series: Option<u32>,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum ModelsSubcommand {
    /// Count a model's triangles, lines and points, or a scan's voxels, and measure its bounds
    Info { file: PathBuf },
    /// Write the surface at which a scan has a value, in LPS millimetres
    Surface {
        scan: PathBuf,
        /// The value. In a CT, 300 gives bone and -300 skin
        #[arg(long, allow_negative_numbers = true, default_value_t = 300.0)]
        level: f64,
        /// The STL file to write
        #[arg(short, long, value_name = "FILE.stl", value_parser = stl_path)]
        output: PathBuf,
        /// Keep only the largest connected piece
        #[arg(long)]
        largest: bool,
    },
}

fn stl_path(path: &str) -> Result<PathBuf, &'static str> {
    if has_extension(path, &[".stl"]) { Ok(path.into()) } else { Err("its name must end in .stl") }
}

impl ModelsArguments {
    /// The scan that the command is about, unless it is about a model.
    pub(crate) fn scan(&self) -> Option<ScanSource> {
        let (ModelsSubcommand::Info { file } | ModelsSubcommand::Surface { scan: file, .. }) =
            &self.subcommand;
        let path = file.to_string_lossy();
        is_scan(&path)
            .then(|| ScanSource { paths: vec![path.into()].into(), series: self.series.into() })
    }

    pub(crate) fn model(&self) -> Result<&Path> {
        match &self.subcommand {
            ModelsSubcommand::Info { file } if self.series.is_none() => Ok(file),
            _ => {
                Err("that is a model; give a DICOM folder, zip or file, or a NIfTI or NRRD file"
                    .into())
            }
        }
    }

    pub(crate) fn run_on_scan(&self, image: &Image) -> Result<String> {
        let ModelsSubcommand::Surface { level, output, largest, .. } = &self.subcommand else {
            return Ok(self.describe_scan(image));
        };
        let surface =
            surface_of(image.scan(), Threshold { level: *level, keeps_largest_only: *largest })?;
        madake_results::write_patient_stl(output, &surface.positions, &surface.triangles)?;
        let triangles = surface.triangles.len();
        Ok(if self.json {
            json!({ "path": output.to_string_lossy(), "triangles": triangles }).to_string()
        } else {
            format!("Wrote {triangles} triangles to {}", output.display())
        })
    }

    fn describe_scan(&self, image: &Image) -> String {
        let scan = image.scan();
        let voxels @ [columns, rows, slices] = scan.geometry.size();
        let [min, max] = scan.geometry.bounds().map(<[f64; 3]>::from);
        let modality = (!image.is_label_map()).then_some(scan.intensity.modality.name());
        if self.json {
            return json!({ "voxels": voxels, "min": min, "max": max, "modality": modality, "space": "LPS" }).to_string();
        }
        let kind = modality.unwrap_or("Label map");
        format!(
            "{kind} of {columns} × {rows} × {slices} voxels, from {min:.2?} to {max:.2?} in LPS millimetres"
        )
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
            let report = json!({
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
