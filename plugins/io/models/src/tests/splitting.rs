use crate::{formats, resources::Purpose, splitting::split};
use madake_module::abi::RSome;
use madake_world::bundles::Files;
use madake_world::models::{Model, SplitModel, SplitPlane};
use nalgebra::Vector3;
use std::collections::HashMap;

fn read(path: &str, bytes: Vec<u8>) -> Model {
    formats::read(&Files::new(move |_| Ok(bytes.clone())), path, Purpose::Display).unwrap()
}

/// The surface of the unit cubes in a 5 × 5 × 5 grid for which `is_filled` holds, less `holes` faces.
fn cubes(is_filled: impl Fn([i32; 3]) -> bool, holes: usize) -> Model {
    let is_filled = |cell: [i32; 3]| cell.iter().all(|x| (0..5).contains(x)) && is_filled(cell);
    let mut faces = Vec::new();
    for cell in (0..125).map(|nth| [nth % 5, nth / 5 % 5, nth / 25]).filter(|cell| is_filled(*cell))
    {
        for (axis, side) in (0..3).flat_map(|axis| [(axis, 0), (axis, 1)]) {
            let mut neighbour = cell;
            neighbour[axis] += 2 * side - 1;
            let corner = |[u, v]: [i32; 2]| {
                let mut point = cell;
                point[axis] += side;
                point[(axis + 2 - side as usize) % 3] += u;
                point[(axis + 1 + side as usize) % 3] += v;
                format!("v {} {} {}\n", point[0], point[1], point[2])
            };
            if !is_filled(neighbour) {
                faces.push(
                    [[0, 0], [1, 0], [1, 1], [0, 1]].map(corner).concat() + "f -4 -3 -2 -1\n",
                );
            }
        }
    }
    read("cubes.obj", faces[holes..].concat().into())
}

fn corners(model: &Model) -> Vec<[[f32; 3]; 3]> {
    let mesh = &model.meshes[0];
    mesh.triangles()
        .iter()
        .map(|triangle| triangle.map(|nth| mesh.vertices[nth as usize].position))
        .collect()
}

/// The volume and the area of a surface, after checking that it is closed.
fn measure(model: &Model) -> [f64; 2] {
    let mut edges = HashMap::<_, i32>::new();
    let mut sums = [0.0; 2];
    for triangle in corners(model) {
        let keys = triangle.map(|point| point.map(f32::to_bits));
        for nth in 0..3 {
            *edges.entry([keys[nth], keys[(nth + 1) % 3]]).or_default() += 1;
            *edges.entry([keys[(nth + 1) % 3], keys[nth]]).or_default() -= 1;
        }
        let [a, b, c] = triangle.map(|point| Vector3::from(point).cast::<f64>());
        sums[0] += a.dot(&b.cross(&c)) / 6.0;
        sums[1] += (b - a).cross(&(c - a)).norm() / 2.0;
    }
    assert!(edges.values().all(|count| *count == 0), "it is not closed");
    sums.map(|sum| (sum * 1e6).round() / 1e6)
}

fn split_at(model: &Model, point: [f64; 3], normal: [f64; 3]) -> madake_module::Result<SplitModel> {
    split(
        model,
        SplitPlane {
            origin: RSome([0.0; 3]),
            point,
            normal: Vector3::from(normal).normalize().into(),
        },
    )
}

fn measure_pieces(split: SplitModel) -> [[f64; 2]; 2] {
    split.pieces.map(|piece| measure(&read("piece.ply", piece.file.into())))
}

#[test]
fn a_cut_face_has_holes_and_islands_where_the_solid_does() {
    // A box with a cavity, in which one cube floats.
    let model = cubes(|cell| cell.iter().map(|x| (x - 2).abs()).max() != Some(1), 0);
    for piece in measure_pieces(split_at(&model, [2.5; 3], [0.0, 0.0, 1.0]).unwrap()) {
        assert_eq!(piece, [99.0 / 2.0, (150.0 + 54.0 + 6.0) / 2.0 + (25.0 - 9.0 + 1.0)]);
    }
}

#[test]
fn a_face_that_lies_in_the_plane_stays_with_its_solid() {
    let step = cubes(|[x, y, _]| y < 2 || x < 1, 0);
    let pieces = measure_pieces(split_at(&step, [0.0, 2.0, 0.0], [0.0, 1.0, 0.0]).unwrap());
    assert_eq!(pieces, [[50.0, 90.0], [15.0, 46.0]]);
}

#[test]
fn random_solids_split_into_closed_pieces_even_through_their_vertices() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let filled = Vec::from_iter((0..125).map(|_| random.f32() < 0.7));
        let model = cubes(|[x, y, z]| filled[(x + 5 * y + 25 * z) as usize], 0);
        let normal = [1.0, f64::from(random.i8(-2..=2)), f64::from(random.i8(-2..=2))];
        let point = [2.0 + if random.bool() { random.f64() } else { 0.0 }, 2.0, 3.0];
        let split = split_at(&model, point, normal).unwrap();
        assert!(split.is_closed);
        let [below, above] = measure_pieces(split);
        assert!(below[0] > 0.0 && above[0] > 0.0, "seed {seed}");
        assert!((below[0] + above[0] - measure(&model)[0]).abs() < 1e-4, "seed {seed}");
    }
}

#[test]
fn an_open_model_is_split_too_and_a_plane_that_misses_is_refused() {
    let model = cubes(|_| true, 1);
    assert!(!split_at(&model, [0.5; 3], [0.0, 1.0, 0.0]).unwrap().is_closed);
    assert!(
        split_at(&model, [5.0; 3], [0.0, 1.0, 0.0])
            .unwrap_err()
            .to_string()
            .contains("move the plane")
    );
}
