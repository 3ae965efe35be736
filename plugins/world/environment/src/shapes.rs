//! Converts the shapes that an object sets to the scene's shapes, and resolves model paths to
//! files.

use madake_module::{Result, abi::RArc};
use madake_object::{Axes, Shape};
use madake_world::bundles::Archive;
use madake_world::scene::{self, ModelFile, Triangles};

/// The bundles in which an object's model files are looked up.
pub(crate) struct ObjectArchives {
    /// The bundle that brought the object, or else the session's. It is searched first.
    pub(crate) assets: Archive,
    /// The bundle of the object's module.
    pub(crate) module: Archive,
}

/// Converts `shape` for the scene. A model's path is looked up under `folder` in the object's
/// assets, and then at the root of its module's bundle. A shape of an unknown kind becomes a
/// placeholder.
pub(crate) fn to_scene_shape(
    shape: Shape,
    folder: &str,
    archives: &ObjectArchives,
) -> Result<scene::Shape> {
    Ok(match shape {
        Shape::Cuboid { size } => scene::Shape::Cuboid(size),
        Shape::Sphere { radius } => scene::Shape::Sphere(radius),
        Shape::Cylinder { radius, length } => scene::Shape::Cylinder(radius, length),
        Shape::Mesh { positions, triangles } => mesh(positions, triangles, Vec::new()),
        Shape::Morphing { positions, triangles, targets } => mesh(positions, triangles, targets),
        Shape::Pin => scene::Shape::Pin,
        Shape::Ruler { to } => scene::Shape::Ruler(to),
        Shape::Angle { vertex, to } => scene::Shape::Angle(vertex, to),
        Shape::Polyline { points } => scene::Shape::Polyline(RArc::new(points.into())),
        Shape::Cut => scene::Shape::Cut,
        Shape::Tint => scene::Shape::Tint,
        Shape::Text { text, height, align } => scene::Shape::Text(text.into(), height, align),
        Shape::Viewpoint { radius } => scene::Shape::Viewpoint(radius),
        Shape::File { path, scale, centred } => {
            let model = Shape::Model {
                path,
                scale,
                centred,
                axes: Axes::YUp,
                is_unit_stated: true,
                centre: None,
            };
            to_scene_shape(model, folder, archives)?
        }
        Shape::Model { path, scale, centred, axes, is_unit_stated, centre } => {
            let candidates = [
                (&archives.assets, format!("{folder}{path}").into()),
                (&archives.module, path.as_str().into()),
            ];
            let (archive, path) = candidates
                .into_iter()
                .find(|(archive, path)| archive.paths.binary_search(path).is_ok())
                .ok_or_else(|| format!("no bundle of it holds {path:?}; pack that file with it"))?;
            scene::Shape::File(RArc::new(ModelFile {
                bundle: archive.digest,
                files: archive.files.clone(),
                path,
                scale,
                centred,
                centre: centre.filter(|point| point.iter().all(|x| x.is_finite())).into(),
                axes,
                is_unit_stated,
            }))
        }
        _ => scene::Shape::Placeholder,
    })
}

fn mesh(
    positions: Vec<[f32; 3]>,
    triangles: Vec<[u32; 3]>,
    targets: Vec<Vec<[f32; 3]>>,
) -> scene::Shape {
    scene::Shape::Mesh(RArc::new(Triangles {
        positions: positions.into(),
        triangles: triangles.into(),
        targets: targets.into_iter().map(Into::into).collect(),
    }))
}
