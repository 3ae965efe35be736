//! Generates vertex normals for meshes that have none, keeping creases sharp.

use crate::raw_mesh::RawMesh;
use crate::welder::{vertex_key, weld};
use nalgebra::Vector3;

/// Just under a chamfer's 45°. Faces whose normals differ by more are not smoothed together.
const DEFAULT_CREASE_ANGLE: f32 = 44_f32.to_radians();
/// A crease with more corners at one position is shaded flat, because comparing them is quadratic.
const MAX_FAN_SIZE: usize = 200;

struct WeightedNormal {
    normal: Vector3<f32>,
    /// The face's area, as a multiple of the first face's.
    weight: f32,
}

/// Splits vertices along creases, and rewrites `triangles` to index the new vertices. Returns each
/// new vertex's index in `positions`, and its area-weighted normal.
pub(crate) fn generate(
    RawMesh { positions, crease_angle, is_welded, .. }: &RawMesh,
    triangles: &mut [[u32; 3]],
) -> (Vec<u32>, Vec<[f32; 3]>) {
    let crease_angle = crease_angle.unwrap_or(DEFAULT_CREASE_ANGLE);
    let crease_cosine = crease_angle.cos();
    let half_crease_cosine = (crease_angle / 2.0).cos();
    let faces = faces(positions, triangles);
    let indices = triangles.as_flattened_mut();
    let (corners, fan_ends) = if *is_welded {
        group_by_position(indices, positions.len(), |index| index)
    } else {
        let numbers = number_positions(positions);
        group_by_position(indices, positions.len(), |index| numbers[index as usize])
    };

    let mut originals = Vec::with_capacity(positions.len());
    let mut normals = Vec::with_capacity(positions.len());
    let mut fan_start = 0;
    for fan_end in fan_ends {
        let fan = &corners[fan_start..fan_end as usize];
        fan_start = fan_end as usize;
        let fan_faces = fan.iter().map(|corner| &faces[*corner as usize / 3]);
        // If all faces are within half the crease angle of their mean, there is no crease here.
        let common = mean_normal(fan_faces.clone()).filter(|mean| {
            fan_faces.clone().all(|face| face.normal.dot(mean) >= half_crease_cosine)
        });
        let original = |corner: &u32| indices[*corner as usize];
        // Most positions have one vertex and no crease.
        if let Some(normal) = common
            && fan.iter().all(|corner| original(corner) == original(&fan[0]))
        {
            originals.push(original(&fan[0]));
            for corner in fan {
                indices[*corner as usize] = normals.len() as u32;
            }
            normals.push(normal.into());
            continue;
        }
        let first_here = normals.len();
        for corner in fan {
            let own = faces[*corner as usize / 3].normal;
            let smoothed = || {
                let is_near = |face: &&WeightedNormal| face.normal.dot(&own) >= crease_cosine;
                (fan.len() <= MAX_FAN_SIZE)
                    .then(|| mean_normal(fan_faces.clone().filter(is_near)))?
            };
            let normal: [f32; 3] = common.or_else(smoothed).unwrap_or(own).into();
            let index = &mut indices[*corner as usize];
            let mut recent = (first_here..normals.len()).rev().take(MAX_FAN_SIZE);
            let known = recent.find(|nth| originals[*nth] == *index && normals[*nth] == normal);
            *index = known.unwrap_or_else(|| {
                originals.push(*index);
                normals.push(normal);
                normals.len() - 1
            }) as u32;
        }
    }
    (originals, normals)
}

#[inline]
fn mean_normal<'a>(faces: impl Iterator<Item = &'a WeightedNormal>) -> Option<Vector3<f32>> {
    let mut sum = Vector3::zeros();
    for face in faces {
        sum += face.normal * face.weight;
    }
    let squared_length = sum.norm_squared();
    squared_length.is_normal().then(|| sum * squared_length.sqrt().recip())
}

fn faces(positions: &[[f64; 3]], triangles: &[[u32; 3]]) -> Vec<WeightedNormal> {
    let mut faces = Vec::with_capacity(triangles.len());
    // An `f32` could not hold the areas themselves, for models of every size.
    let mut per_first_area = None;
    for triangle in triangles {
        let [a, b, c] = triangle.map(|index| Vector3::from(positions[index as usize]));
        let cross = (b - a).cross(&(c - a));
        let area = cross.norm();
        faces.push(if area > 1e-150 {
            let weight =
                (area * *per_first_area.get_or_insert_with(|| area.recip())).clamp(1e-15, 1e15);
            WeightedNormal { normal: (cross * area.recip()).cast(), weight: weight as f32 }
        } else {
            WeightedNormal { normal: Vector3::y(), weight: 0.0 }
        });
    }
    faces
}

/// Sorts the corners, which are offsets into `indices`, so that those at one position are adjacent.
/// Also returns where each position's run of corners ends. `position_of` numbers a vertex's
/// position, below `count`.
fn group_by_position(
    indices: &[u32],
    count: usize,
    position_of: impl Fn(u32) -> u32,
) -> (Vec<u32>, Vec<u32>) {
    let mut next_free = vec![0; count];
    for index in indices {
        next_free[position_of(*index) as usize] += 1;
    }
    let mut total = 0;
    for slot in &mut next_free {
        total += std::mem::replace(slot, total);
    }
    let mut corners = vec![0; indices.len()];
    for (corner, index) in (0..).zip(indices) {
        let slot = &mut next_free[position_of(*index) as usize];
        corners[*slot as usize] = corner;
        *slot += 1;
    }
    (corners, next_free)
}

/// For each position, a number that it shares with the positions that equal it.
fn number_positions(positions: &[[f64; 3]]) -> Vec<u32> {
    let origin = positions.iter().find(|position| position.iter().all(|x| x.is_finite()));
    let origin = origin.copied().unwrap_or_default();
    // Single precision also joins the sides of a seam that differ by rounding.
    let key = |position: &[f64; 3]| {
        [vertex_key(std::array::from_fn(|axis| (position[axis] - origin[axis]) as f32), [0; 4])]
    };
    weld(positions.len() / 2, positions.iter().map(key)).1.into_flattened()
}
