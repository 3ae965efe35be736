//! Reads a model file with the parser that its extension selects.

mod gltf;
mod obj;
mod ply;
mod stl;
mod vrml;

use crate::errors::damaged;
use crate::patient_space;
use crate::raw_mesh;
use crate::resources::ModelResources;
use madake_kit::has_own_conventions;
use madake_module::{Error, Result, catch_panic};
use madake_world::{Axes, bundles::Files, models::Model};
use sha2::Digest;

const MILLIMETRE: f64 = 0.001;
const METRE: f64 = 1.0;
const EXTENSIONS: &str = ".stl, .obj, .ply, .gltf, .glb, .wrl or .wrz";

/// Runs [`read`] for the worker thread, which must outlive a panic in order to serve later jobs.
pub(crate) fn read_catching_panics(files: &Files, path: &str) -> Result<Model> {
    catch_panic(|| read(files, path)).unwrap_or_else(|panic| Err(cannot_read(path, damaged(panic))))
}

/// Reads the model at `path` and the files that it refers to. An error names `path`.
///
/// Tests call this function directly, so that a panic in our code fails them.
pub(crate) fn read(files: &Files, path: &str) -> Result<Model> {
    parse_model(files, path).map_err(|why| cannot_read(path, why))
}

fn cannot_read(path: &str, why: Error) -> Error {
    format!("cannot read the model {path}: {why}").into()
}

fn parse_model(files: &Files, path: &str) -> Result<Model> {
    let name = path.to_ascii_lowercase().replace(".wrl.gz", ".wrz");
    let extension = name.rsplit('.').next().unwrap_or_default();
    let parse: fn(_, &mut ModelResources) -> _ = match extension {
        "stl" => |bytes, _| stl::parse(bytes),
        "obj" => obj::parse,
        "ply" => ply::parse,
        "gltf" | "glb" => gltf::parse,
        "wrl" | "wrz" | "vrml" => vrml::parse,
        _ => {
            return Err(
                format!("its name must end in {EXTENSIONS}; export it as one of those").into()
            );
        }
    };
    let mut resources = ModelResources::of(files, path);
    let bytes = Vec::from(files.read(path)?);
    resources.hasher.update(&bytes);
    let (usual_scale, stated_axes) = if has_own_conventions(path) {
        (METRE, Some(Axes::YUp))
    } else {
        (MILLIMETRE, patient_space::declared_axes(&bytes))
    };
    let raw_meshes = parse(bytes, &mut resources)?;
    let (meshes, [min, max]) = raw_mesh::build_meshes(raw_meshes, &mut resources.warnings)?;
    let ModelResources { paths, warnings, inhabitants, hasher, .. } = resources;
    if meshes.is_empty() && inhabitants.is_empty() {
        let first_warnings =
            String::from_iter(warnings.iter().take(3).map(|warning| format!(" ({warning})")));
        let advice = "export it whole, as a surface and not as points";
        return Err(format!("it has no triangles{first_warnings}; {advice}").into());
    }
    let warnings = warnings.iter().map(|text| format!("{path}: {text}").into()).collect();
    let stated_axes = stated_axes.into();
    let digest = hasher.finalize().into();
    Ok(Model { meshes, inhabitants, min, max, usual_scale, stated_axes, digest, paths, warnings })
}
