//! Converts the shapes that an object sets to the scene's shapes, and resolves model paths to
//! files.

use crate::object_archives::ObjectArchives;
use madake_module::{Result, abi::RArc};
use madake_object::{Axes, Shape};
use madake_world::models::Elements;
use madake_world::scene::{self, Geometry, ModelFile};

/// Converts `shape` for the scene. A shape of an unknown kind becomes a placeholder.
pub(crate) fn to_scene_shape(
    shape: Shape,
    folder: &str,
    archives: &ObjectArchives,
) -> Result<scene::Shape> {
    Ok(match shape {
        Shape::Cuboid { size } => scene::Shape::Cuboid(size),
        Shape::Sphere { radius } => scene::Shape::Sphere(radius),
        Shape::Cylinder { radius, length } => scene::Shape::Cylinder(radius, length),
        Shape::Mesh { positions, triangles } => {
            geometry(positions, Elements::Triangles(triangles.into()), Vec::new())
        }
        Shape::Morphing { positions, triangles, targets } => {
            geometry(positions, Elements::Triangles(triangles.into()), targets)
        }
        Shape::Lines { positions, segments } => {
            geometry(positions, Elements::Lines(segments.into()), Vec::new())
        }
        Shape::Points { positions } => geometry(positions, Elements::Points, Vec::new()),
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
            let file = patient_file(&path, centre, folder, archives)?;
            scene::Shape::File(RArc::new(ModelFile {
                scale,
                centred,
                axes,
                is_unit_stated,
                ..file
            }))
        }
        Shape::Scan { path, centre, view } => scene::Shape::Scan(
            RArc::new(patient_file(&path, Some(centre), folder, archives)?),
            view,
        ),
        Shape::Voxels { path } => {
            scene::Shape::Voxels(RArc::new(patient_file(&path, None, folder, archives)?))
        }
        _ => scene::Shape::Placeholder,
    })
}

/// Finds the file at `path`, and takes it to be in LPS millimetres.
fn patient_file(
    path: &str,
    centre: Option<[f64; 3]>,
    folder: &str,
    archives: &ObjectArchives,
) -> Result<ModelFile> {
    let (archive, path) = archives.find(folder, path)?;
    Ok(ModelFile {
        bundle: archive.digest,
        files: archive.files.clone(),
        path,
        scale: 0.001,
        centred: true,
        centre: centre.filter(|point| point.iter().all(|x| x.is_finite())).into(),
        axes: Axes::Lps,
        is_unit_stated: true,
    })
}

fn geometry(
    positions: Vec<[f32; 3]>,
    elements: Elements,
    targets: Vec<Vec<[f32; 3]>>,
) -> scene::Shape {
    let targets = RArc::new(targets.into_iter().map(Into::into).collect());
    scene::Shape::Geometry(RArc::new(Geometry {
        targets,
        ..Geometry::new(positions.into(), elements)
    }))
}
