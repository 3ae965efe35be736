use crate::{
    Downsampler, Geometry, Intensity, Scan, StoredScan, Surface, VoxelBudget, check_size,
    isosurface, store,
};
use madake_world::bundles::Files;
use madake_world::scans::{Modality, SCAN_HEADER, StoredFile};
use nalgebra::{Point3, Vector3};
use std::collections::HashSet;
use std::f64::consts::PI;

const HOUNSFIELD: Intensity =
    Intensity { modality: Modality::Ct, slope: 1.0, intercept: 0.0, range: [-1000.0, 1000.0] };

/// Tilted slices whose gaps alternate, with `value` at each voxel. A `direction` of -1 mirrors them.
fn scan_of(direction: f64, mut value: impl FnMut(Point3<f64>, [usize; 3]) -> f64) -> Scan {
    let steps = [Vector3::new(0.8, 0.0, 0.0), Vector3::new(0.0, 0.96, -0.28)];
    let height = |slice: u32| direction * (f64::from(slice + slice / 2) - 36.0);
    let origins = (0..48).map(|slice| Point3::new(-28.0, -24.0, height(slice) + 7.0));
    let geometry = Geometry::new([70, 50], steps, origins.collect()).unwrap();
    let mut voxels = Vec::new();
    for index in 0..70 * 50 * 48 {
        let [column, row, slice] = [index % 70, index / 70 % 50, index / 3500];
        let position = geometry.position([column as f64, row as f64], slice);
        voxels.push(value(position, [column, row, slice]).round() as i16);
    }
    Scan { geometry, intensity: HOUNSFIELD, voxels }
}

fn ball(centre: [f64; 3], radius: f64) -> impl Fn(Point3<f64>, [usize; 3]) -> f64 {
    move |point, _| 100.0 * (radius - (point - Point3::from(centre)).norm())
}

fn volume(surface: &Surface) -> f64 {
    let corners =
        |triangle: &[u32; 3]| triangle.map(|v| surface.positions[v as usize].coords.cast::<f64>());
    surface.triangles.iter().map(corners).map(|[a, b, c]| a.cross(&b).dot(&c) / 6.0_f64).sum()
}

fn assert_is_closed(surface: &Surface) {
    let mut edges = HashSet::new();
    for &[a, b, c] in &surface.triangles {
        assert!([[a, b], [b, c], [c, a]].into_iter().all(|edge| edges.insert(edge)));
    }
    assert!(edges.iter().all(|&[from, to]| edges.contains(&[to, from])));
}

#[test]
fn a_ball_in_tilted_and_uneven_slices_is_round_and_faces_outwards() {
    for direction in [1.0, -1.0] {
        let surface = isosurface(&scan_of(direction, ball([5.0, 0.0, 0.0], 20.0)), 0.0).unwrap();
        assert_is_closed(&surface);
        let radii =
            surface.positions.iter().map(|point| (point - Point3::new(5.0, 0.0, 0.0)).norm());
        assert!(radii.into_iter().all(|radius| (radius - 20.0).abs() < 0.05));
        assert!((volume(&surface) / (4.0 / 3.0 * PI * 8000.0) - 1.0).abs() < 0.01);
    }
}

#[test]
fn noise_gives_a_closed_surface_whatever_its_cubes() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = |_, [column, row, slice]: [usize; 3]| {
        let is_on_edge = column % 69 == 0 || row % 49 == 0 || slice % 47 == 0;
        if is_on_edge { -1.0 } else { random.i8(-2..2).into() }
    };
    assert_is_closed(&isosurface(&scan_of(1.0, noise), 0.0).unwrap());
}

#[test]
fn the_largest_piece_is_kept_and_smoothing_keeps_its_volume() {
    let balls = |point, at| {
        ball([-12.0, 0.0, 0.0], 6.0)(point, at).max(ball([12.0, 0.0, 0.0], 10.0)(point, at))
    };
    let mut piece = isosurface(&scan_of(1.0, balls), 0.0).unwrap().largest_piece();
    piece.smooth();
    assert_is_closed(&piece);
    assert!((volume(&piece) / (4.0 / 3.0 * PI * 1000.0) - 1.0).abs() < 0.03);
}

#[test]
fn a_reduced_scan_fits_its_budget_and_keeps_its_values_in_place() {
    let ramp = |point: Point3<f64>, _| point.coords.dot(&Vector3::new(100.0, 50.0, -70.0));
    let reduced =
        Downsampler::reduce(&scan_of(1.0, ramp), VoxelBudget { voxels: 5000, side: 16 }).unwrap();
    assert!(reduced.voxels.len() <= 5000 && reduced.geometry.size().iter().all(|side| *side <= 16));
    let point = Point3::new(3.0, -4.0, 5.0);
    assert!((reduced.interpolate(point).unwrap() - ramp(point, [0; 3])).abs() < 2.0);
    assert_eq!(reduced.interpolate(Point3::new(40.0, 0.0, 0.0)), None);
}

#[test]
fn a_stored_scan_comes_back_whole() {
    let mut random = fastrand::Rng::with_seed(2);
    let scan = scan_of(1.0, |_, _| random.i16(..).into());
    let files = StoredFile::files_of(store(&scan).unwrap().into());
    let stored = StoredScan::open(&files, SCAN_HEADER).unwrap();
    let point = scan.geometry.position([12.2, 30.6], 37);
    assert_eq!(stored.value_at(point).unwrap(), Some(scan.slice(37)[31 * 70 + 12].into()));
    assert_eq!(stored.read().unwrap().voxels, scan.voxels);
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_scan() {
    let small = Downsampler::reduce(
        &scan_of(1.0, ball([0.0; 3], 9.0)),
        VoxelBudget { voxels: 99, side: 9 },
    );
    let stored = store(&small.unwrap()).unwrap();
    for nth in 0..2 {
        madake_fuzz::bytes(&[stored[nth].contents.to_vec()], 2000, |bytes| {
            let mut damaged = stored.clone();
            damaged[nth].contents = bytes.into();
            let files: Files = StoredFile::files_of(damaged.into());
            let scan = StoredScan::open(&files, SCAN_HEADER).and_then(StoredScan::read);
            scan.is_ok_and(|scan| isosurface(&scan, -900.0).is_ok())
        });
    }
}

#[test]
fn a_scan_has_a_limit_on_its_voxels_and_on_each_side() {
    for (largest, too_large) in [([512, 512, 4096], [512, 512, 4097]), ([2, 8192, 2], [2, 8193, 2])]
    {
        assert!(check_size(largest).is_ok());
        assert!(check_size(too_large).unwrap_err().to_string().contains("crop or resample it"));
    }
}
