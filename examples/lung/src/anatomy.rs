//! Procedural meshes of the lungs, the airways and the breathing tube. They have a generic adult's
//! size, in metres, and come from no real patient.

use crate::airway::{END_OF_BRONCHUS, Side, THROAT, Tip, VOCAL_CORDS};
use crate::mesh::{MeshBuilder, Point, linspace};
use madake_object::Shape;
use std::f64::consts::{FRAC_PI_2, TAU};

/// The Y coordinate of the top of each lung.
const APEX: f64 = 0.07;
const LUNG_HEIGHT: f64 = 0.215;
const TRACHEA_RADIUS: f64 = 0.0105;
const BRONCHUS_RADIUS: f64 = 0.0072;
const TUBE_RADIUS: f64 = 0.004;
const TUBE_LENGTH: f64 = 0.24;

fn gaussian(distance: f64, width: f64) -> f64 {
    (-(distance / width).powi(2)).exp()
}

/// The morph target of the lungs: how far `point` moves in the deepest breath. The ribs swing out
/// and the diaphragm sinks, while the root of each lung stays in place.
fn expansion(point: Point) -> Point {
    let free = 1.0 - gaussian((point.norm() + END_OF_BRONCHUS).max(0.0), 0.03);
    let outward = (point.x.abs() - 0.03).max(0.0).copysign(point.x);
    Point::new(0.2 * outward, 0.17 * (point.y - APEX), 0.2 * point.z) * free
}

/// Returns a point of a lung. `depth` runs from 0 at the apex to 1 at the base, `angle` goes around
/// the lung's axis, and `reach` runs from 0 at the axis to 1 at the surface.
fn in_lung(side: Side, depth: f64, angle: f64, reach: f64) -> Point {
    let girth = (1.0 - (1.0 - depth).powf(2.0)).powf(0.56);
    let (front, out) = angle.sin_cos();
    let front = front * reach;
    let out = out * reach;
    let heart = if side == Side::Left { 0.042 } else { 0.012 };
    let hollow = heart * gaussian(depth - 0.8, 0.3) * (0.5 - out / 2.0) * (0.7 + 0.3 * front);
    let across = 0.046 + girth * (0.027 + out * (0.05 + 0.007 * out)) + hollow;
    let diaphragm = depth.powi(4) * (0.035 * (1.0 - reach * reach) - 0.02 * out + 0.012 * front);
    Point::new(side.sign() * across, APEX - LUNG_HEIGHT * depth + diaphragm, 0.068 * girth * front)
}

/// The relative depth, from 0 to 1, of the grooves between the lobes at `point`. The left lung has
/// two lobes, and the right lung three.
fn fissures(side: Side, point: Point) -> f64 {
    let above_oblique = point.y + 0.055 + 1.0 * point.z - 0.35 * (point.x.abs() - 0.09);
    let has_middle_lobe = side == Side::Right && above_oblique > 0.0;
    let level = if has_middle_lobe { gaussian(point.y + 0.04, 0.004) } else { 0.0 };
    gaussian(above_oblique, 0.006).max(level)
}

pub(crate) fn lung(side: Side) -> Shape {
    const WALL: u32 = 90;
    const BASE: u32 = 12;
    let mut mesh = MeshBuilder::default();
    mesh.add(WALL + BASE + 1, 96, |ring, angle| {
        let depth = 1.0 - (f64::from(ring.min(WALL)) / f64::from(WALL) * FRAC_PI_2).cos();
        let reach = 1.0 - f64::from(ring.saturating_sub(WALL)) / f64::from(BASE);
        let at = |reach| in_lung(side, depth, side.sign() * angle, reach);
        at(reach * (1.0 - 0.07 * fissures(side, at(reach))))
    });
    mesh.morphing(expansion)
}

/// Builds the airways within a lung. Each branch grows halfway to the centroid of the tissue that
/// it serves, and then forks to serve the two halves of that tissue.
pub(crate) fn bronchial_tree(side: Side) -> Shape {
    fn grow(tree: &mut MeshBuilder, from: Point, radius: f64, tissue: &mut [Point]) {
        let spread = |axis: usize| {
            let along = || tissue.iter().map(|point| point[axis]);
            along().fold(f64::MIN, f64::max) - along().fold(f64::MAX, f64::min)
        };
        let longest = (0..3).max_by(|a, b| spread(*a).total_cmp(&spread(*b))).unwrap_or(0);
        tissue.sort_by(|a, b| a[longest].total_cmp(&b[longest]));
        for half in tissue.chunks_mut(tissue.len().div_ceil(2)) {
            let to = from.lerp(&(half.iter().sum::<Point>() / half.len() as f64), 0.5);
            let thinner = radius * 0.7;
            tree.add_pipe(
                &[
                    (from.lerp(&to, -0.06), 0.0),
                    (from, radius * 0.9),
                    (to, thinner),
                    (from.lerp(&to, 1.06), 0.0),
                ],
                10,
            );
            if half.len() > 4 {
                grow(tree, to, thinner, half);
            }
        }
    }
    let mut tissue = Vec::new();
    for depth in linspace(0.08, 0.92, 15) {
        tissue.extend(
            linspace(depth * 9.0, depth * 9.0 + TAU * 15.0 / 16.0, 15)
                .map(|angle| in_lung(side, depth, angle, 0.85)),
        );
    }
    let mut tree = MeshBuilder::default();
    grow(&mut tree, side.airway(END_OF_BRONCHUS), BRONCHUS_RADIUS, &mut tissue);
    tree.morphing(expansion)
}

/// Builds the trachea, with its rings of cartilage, the larynx above and the two main bronchi
/// below. The mesh's morph target widens it with each breath.
pub(crate) fn trachea() -> Shape {
    let rings = |height: f64| 1.0 + 0.07 * (height * TAU / 0.0075).cos();
    let radius = |height: f64| {
        let larynx =
            0.007 * gaussian(height - 0.132, 0.012) - 0.003 * gaussian(height - VOCAL_CORDS, 0.004);
        TRACHEA_RADIUS * rings(height.min(0.105)) + larynx
    };
    let mut mesh = MeshBuilder::default();
    let windpipe = linspace(0.0, THROAT, 140).map(|height| (Point::y() * height, radius(height)));
    mesh.add_pipe(&Vec::from_iter(windpipe), 32);
    for side in Side::BOTH {
        let bronchus = linspace(END_OF_BRONCHUS, 0.006, 50).map(|height| {
            let flare = (TRACHEA_RADIUS - BRONCHUS_RADIUS) * gaussian(height - 0.006, 0.012);
            (side.airway(height), BRONCHUS_RADIUS * rings(height) + flare)
        });
        mesh.add_pipe(&Vec::from_iter(bronchus), 24);
    }
    mesh.morphing(|point| {
        let axis = if point.x < 0.0 { Side::Right } else { Side::Left }.airway(point.y.min(THROAT));
        (point - axis).cap_magnitude(TRACHEA_RADIUS) * 0.14
    })
}

/// Builds the endotracheal tube along the airway, with its cuff near `tip` and its connector at the
/// other end.
pub(crate) fn tube(tip: Tip) -> Shape {
    let ring = |length: f64| {
        let cuff = 0.0028 * gaussian(length - 0.022, 0.009);
        let connector = if length > TUBE_LENGTH - 0.022 { 0.003 } else { 0.0 };
        (tip.side.airway(tip.height + length), TUBE_RADIUS + cuff + connector)
    };
    let mut mesh = MeshBuilder::default();
    mesh.add_pipe(&Vec::from_iter(linspace(0.0, TUBE_LENGTH, 96).map(ring)), 14);
    mesh.rigid()
}
