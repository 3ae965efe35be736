//! Reads a model file with the parser that its extension selects.

mod gltf;
mod obj;
mod ply;
mod stl;
mod threemf;
mod vrml;
mod vtk;

use crate::raw_mesh::RawModel;
use crate::resources::{ModelResources, Purpose};
use crate::{mesh_assembly, patient_space};
use madake_kit::{MODEL_EXTENSIONS, has_extension, has_own_conventions};
use madake_module::{Error, Result, catch_panic};
use madake_world::{Axes, bundles::Files, models::Model};
use sha2::Digest;

const MILLIMETRE: f64 = 0.001;
const METRE: f64 = 1.0;

type Parser = fn(&[u8], &mut ModelResources) -> Result<RawModel>;

/// Runs [`read`] for the worker thread, which must outlive a panic in order to serve later jobs.
pub(crate) fn read_catching_panics(files: &Files, path: &str, purpose: Purpose) -> Result<Model> {
    catch_panic(|| read(files, path, purpose)).unwrap_or_else(|panic| {
        let why = format!("Madake's reader has failed ({panic}); export it in another format");
        Err(cannot_read(path, why.into()))
    })
}

/// Reads the model at `path` and the files that it refers to. An error names `path`.
///
/// Tests call this function directly, so that a panic in our code fails them.
pub(crate) fn read(files: &Files, path: &str, purpose: Purpose) -> Result<Model> {
    parse_model(files, path, purpose).map_err(|why| cannot_read(path, why))
}

pub(crate) fn cannot_read(path: &str, why: Error) -> Error {
    format!("cannot read the model {path}: {why}").into()
}

fn parser_for(path: &str) -> Result<Parser> {
    let name = path.to_ascii_lowercase().replace(".wrl.gz", ".wrz");
    Ok(match name.rsplit('.').next().unwrap_or_default() {
        "stl" => stl::parse,
        "obj" => obj::parse,
        "ply" => ply::parse,
        "gltf" | "glb" => gltf::parse,
        "wrl" | "wrz" | "vrml" => vrml::parse,
        "vtk" | "vtp" | "vtu" => vtk::parse,
        "3mf" => threemf::parse,
        _ => {
            return Err(format!(
                "its name must end in {}; export it as one of those",
                MODEL_EXTENSIONS.join(", ")
            )
            .into());
        }
    })
}

/// How many times its size a file may take in memory while it is parsed.
fn parsing_factor(path: &str) -> usize {
    if has_extension(path, &[".stl"]) { 2 } else { 5 }
}

fn parse_model(files: &Files, path: &str, purpose: Purpose) -> Result<Model> {
    let parse = parser_for(path)?;
    let mut resources = ModelResources::of(files, path, purpose);
    let bytes = files.read(path)?;
    resources.hasher.update(&bytes);
    resources.decompression.allow_for(bytes.len());
    let (usual_scale, usual_axes) = if has_own_conventions(path) {
        (METRE, Some(Axes::YUp))
    } else {
        (MILLIMETRE, patient_space::declared_axes(&bytes))
    };
    madake_kit::check_room(bytes.len().saturating_mul(parsing_factor(path)))?;
    let raw_model = parse(&bytes, &mut resources)?;
    // Generating normals takes the most memory, so the file's bytes are freed before it.
    drop(bytes);
    let RawModel { unit, axes, .. } = raw_model;
    let model = mesh_assembly::assemble(raw_model, &mut resources)?;
    let warnings = resources.warnings();
    if model.meshes.is_empty() && resources.inhabitants.is_empty() {
        let first_warnings =
            String::from_iter(warnings.iter().take(3).map(|warning| format!(" ({warning})")));
        let advice = "export it again, as a mesh";
        return Err(
            format!("it has no triangles, lines or points{first_warnings}; {advice}").into()
        );
    }
    Ok(Model {
        inhabitants: resources.inhabitants,
        usual_scale: unit.unwrap_or(usual_scale),
        is_unit_stated: unit.is_some(),
        stated_axes: usual_axes.or(axes).into(),
        digest: resources.hasher.finalize().into(),
        paths: resources.paths,
        warnings: warnings.iter().map(|text| format!("{path}: {text}").into()).collect(),
        ..model
    })
}
