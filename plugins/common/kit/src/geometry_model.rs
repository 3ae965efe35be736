//! Turns the geometry that an object has generated into a model, for drawing and for export.

use madake_module::abi::{RArc, RVec};
use madake_world::models::{Displacement, Elements, Material, Mesh, Model, Vertex};
use madake_world::scene::Geometry;
use nalgebra::Vector3;

/// Builds a model from an object's own triangles, with smooth normals at shared vertices.
pub fn model_of_geometry(
    Geometry { positions, colours, elements, targets }: &Geometry,
) -> RArc<Model> {
    let triangles =
        if let Elements::Triangles(triangles) = &**elements { &triangles[..] } else { &[] };
    let normals_of = |position: &dyn Fn(usize) -> Vector3<f32>| {
        let mut sums = vec![Vector3::<f64>::zeros(); positions.len()];
        for triangle in triangles {
            let [a, b, c] = triangle.map(|index| position(index as usize).cast::<f64>());
            for index in triangle {
                sums[*index as usize] += (b - a).cross(&(c - a));
            }
        }
        Vec::from_iter(
            sums.iter().map(|sum| sum.try_normalize(0.0).unwrap_or(Vector3::y()).cast::<f32>()),
        )
    };
    let normals = normals_of(&|index| positions[index].into());
    let displace = |shifts: &RVec<[f32; 3]>| {
        let turned =
            normals_of(&|index| Vector3::from(positions[index]) + Vector3::from(shifts[index]));
        let turns = turned.into_iter().zip(&normals).map(|(new, old)| (new - old).into());
        shifts
            .iter()
            .zip(turns)
            .map(|(shift, normal)| Displacement { position: *shift, normal })
            .collect()
    };
    let (min, max) = bounds(positions);
    let centre = min.lerp(&max, 0.5);
    let vertex = |index: usize| {
        let [red, green, blue] = colours.get(index).copied().unwrap_or([255; 3]);
        Vertex {
            position: (Vector3::from(positions[index]) - centre).into(),
            normal: normals[index].into(),
            uv: [0.0; 2],
            colour: [red, green, blue, 255],
        }
    };
    let mesh = Mesh {
        vertices: (0..positions.len()).map(vertex).collect(),
        second_uvs: RVec::new(),
        elements: Elements::clone(elements),
        material: Material {
            // With no colour, the mesh would get the default one over its vertices' own.
            colour: (!colours.is_empty()).then_some([1.0; 4]).into(),
            is_unlit: !matches!(**elements, Elements::Triangles(_)),
            ..Material::default()
        },
        targets: targets.iter().map(displace).collect(),
    };
    let [min, max, centre] = [min, max, centre].map(|point| point.cast().into());
    let meshes = vec![mesh].into();
    RArc::new(Model { meshes, min, max, centre, usual_scale: 1.0, ..Model::default() })
}

fn bounds(points: &[[f32; 3]]) -> (Vector3<f32>, Vector3<f32>) {
    let first = Vector3::from(points.first().copied().unwrap_or_default());
    let points = points.iter().copied().map(Vector3::from);
    points.fold((first, first), |(min, max), point| (min.inf(&point), max.sup(&point)))
}
