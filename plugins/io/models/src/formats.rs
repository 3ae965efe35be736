//! From a file to a model, by its extension.

mod gltf;
mod obj;
mod ply;
mod stl;

use crate::{folder::Folder, surface};
use madake_module::{Result, catch_panic};
use madake_world::{bundles::Files, models::Model};

const MILLIMETRE: f64 = 0.001;
const METRE: f64 = 1.0;

pub(crate) fn read(files: &Files, path: &str) -> Result<Model> {
    // The parsers are others' code, and not all of them check what they index.
    let model = catch_panic(|| read_unguarded(files, path)).unwrap_or_else(|why| Err(damaged(why)));
    model.map_err(|why| format!("cannot read the model {path}: {why}").into())
}

fn read_unguarded(files: &Files, path: &str) -> Result<Model> {
    let extension = path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let (parse, usual_scale): (fn(_, &mut Folder) -> _, _) =
        match extension.as_str() {
            "stl" => (|bytes, _| stl::parse(bytes), MILLIMETRE),
            "obj" => (obj::parse, MILLIMETRE),
            "ply" => (ply::parse, MILLIMETRE),
            "gltf" | "glb" => (gltf::parse, METRE),
            _ => return Err(
                "its name must end in .stl, .obj, .ply, .gltf or .glb; export it as one of those"
                    .into(),
            ),
        };
    let mut folder = Folder::of(files, path);
    let surfaces = parse(Vec::from(files.read(path)?), &mut folder)?;
    let (meshes, [min, max]) = surface::finish(surfaces, &mut folder.warnings)?;
    let warnings = folder.warnings.iter().map(|text| format!("{path}: {text}").into()).collect();
    Ok(Model { meshes, min, max, usual_scale, paths: folder.paths, warnings })
}

/// The error for a file that breaks its format.
pub(crate) fn damaged(cause: impl std::fmt::Display) -> madake_module::Error {
    let cause: String =
        cause.to_string().lines().next().unwrap_or_default().chars().take(200).collect();
    format!("it is damaged or truncated ({cause}); copy or export it again").into()
}

/// A file's text. Names and comments come in any encoding, and only the ASCII matters.
fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(without_mark(bytes))
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// A colour channel from 0 to 1 as a byte.
fn to_byte(channel: f64) -> u8 {
    (channel * 255.0).round() as u8
}
