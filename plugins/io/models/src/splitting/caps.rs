//! Closes the openings that a plane has left in a surface.

use super::surface::{Triangle, edges_of, has_three_corners};
use nalgebra::{UnitQuaternion, Vector2, Vector3};
use std::collections::{BTreeMap, HashMap, HashSet};

type Edge = [u32; 2];

/// A closed chain of vertices, with their positions in the plane.
struct Contour {
    indices: Vec<u32>,
    points: Vec<Vector2<f64>>,
    /// Positive if the chain runs anticlockwise.
    area: f64,
    /// The corners of the bounding box.
    bounds: [Vector2<f64>; 2],
}

fn signed_area(points: &[Vector2<f64>]) -> f64 {
    let from_first = |[a, b]: &[Vector2<f64>; 2]| (a - points[0]).perp(&(b - points[0]));
    points.array_windows().map(from_first).sum::<f64>() / 2.0
}

impl Contour {
    fn new(indices: Vec<u32>, project: impl Fn(u32) -> Vector2<f64>) -> Self {
        let points = Vec::from_iter(indices.iter().copied().map(project));
        let mut bounds = [points[0]; 2];
        for point in &points {
            bounds = [bounds[0].inf(point), bounds[1].sup(point)];
        }
        Self { area: signed_area(&points), indices, points, bounds }
    }

    /// Counts the crossings of a ray from `point`.
    fn contains(&self, point: Vector2<f64>) -> bool {
        let is_crossed = |(a, b): &(&Vector2<f64>, &Vector2<f64>)| {
            (a.y > point.y) != (b.y > point.y)
                && point.x < a.x + (point.y - a.y) / (b.y - a.y) * (b.x - a.x)
        };
        let sides = self.points.iter().zip(self.points.iter().cycle().skip(1));
        self.bounds[0] <= point
            && point <= self.bounds[1]
            && sides.filter(is_crossed).count() % 2 == 1
    }
}

/// The triangles that close the openings whose `edges` lie in a plane. The edges run as they do in the
/// surface's triangles. An opening whose rim leaves the plane stays open.
pub(super) fn caps(
    mut edges: Vec<Edge>,
    positions: &[Vector3<f64>],
    normal: Vector3<f64>,
) -> Vec<Triangle> {
    let to_plane = UnitQuaternion::rotation_between(&normal, &Vector3::z()).unwrap_or_default();
    let project = |index: u32| (to_plane * positions[index as usize]).xy();
    let mut contours =
        Vec::from_iter(rims(&edges).into_iter().map(|rim| Contour::new(rim, project)));
    contours.sort_by(|a, b| a.area.abs().total_cmp(&b.area.abs()));

    // The largest contour is no hole. So it says which way outlines run, even in an inside-out model.
    let is_anticlockwise = contours.last().is_some_and(|largest| largest.area > 0.0);
    let (outlines, holes): (Vec<_>, Vec<_>) =
        contours.iter().partition(|contour| (contour.area > 0.0) == is_anticlockwise);
    let mut polygons = Vec::from_iter(outlines.iter().map(|outline| vec![*outline]));
    for hole in holes {
        let point = hole.points[0].lerp(&hole.points[1], 0.5);
        let is_around =
            |outline: &&Contour| outline.area.abs() > hole.area.abs() && outline.contains(point);
        match outlines.iter().position(is_around) {
            Some(smallest) => polygons[smallest].push(hole),
            None => polygons.push(vec![hole]),
        }
    }
    let mut triangles = Vec::from_iter(polygons.iter().flat_map(|polygon| triangulate(polygon)));

    // Ear clipping may skip a part of a contour that crosses itself.
    edges.extend(triangles.iter().copied().flat_map(edges_of));
    for rim in rims(&edges) {
        triangles.extend(rim[1..].array_windows().map(|[b, c]| [rim[0], *b, *c]));
    }
    triangles
}

/// Triangulates an outline, which comes first, around its holes. The triangles run as the outline does.
fn triangulate(polygon: &[&Contour]) -> Vec<Triangle> {
    let mut indices = Vec::<u32>::new();
    let mut points = Vec::<Vector2<f64>>::new();
    let mut starts = Vec::new();
    for contour in polygon {
        starts.push(indices.len());
        indices.extend(&contour.indices);
        points.extend(&contour.points);
    }
    let mut corners = Vec::new();
    earcut::Earcut::new().earcut(
        points.iter().map(|point| [point.x, point.y]),
        &starts[1..],
        &mut corners,
    );
    let ears = corners.as_chunks::<3>().0;
    let area: f64 = ears.iter().map(|ear| signed_area(&ear.map(|nth| points[nth]))).sum();
    let is_reversed = (area > 0.0) != (polygon[0].area > 0.0);
    let to_triangle = |&[a, b, c]: &[usize; 3]| {
        if is_reversed { [a, c, b] } else { [a, b, c] }.map(|nth| indices[nth])
    };
    restore_skipped_vertices(
        ears.iter().map(to_triangle).filter(has_three_corners).collect(),
        polygon,
    )
}

/// Ear clipping skips vertices on a straight side, which the surface's own triangles have. This divides
/// each triangle on such a side at those vertices.
fn restore_skipped_vertices(mut triangles: Vec<Triangle>, polygon: &[&Contour]) -> Vec<Triangle> {
    let used = HashSet::<u32>::from_iter(triangles.as_flattened().iter().copied());
    let mut sides = HashMap::<Edge, Vec<u32>>::new();
    for Contour { indices, .. } in polygon {
        let Some(first) = indices.iter().position(|vertex| used.contains(vertex)) else { continue };
        let mut side = vec![indices[first]];
        for &vertex in indices[first + 1..].iter().chain(&indices[..=first]) {
            side.push(vertex);
            if used.contains(&vertex) {
                let whole = std::mem::replace(&mut side, vec![vertex]);
                sides.extend((whole.len() > 2).then_some(([whole[0], vertex], whole)));
            }
        }
    }
    let mut finished = Vec::new();
    while let Some([a, b, c]) = triangles.pop() {
        let mut turns = [([a, b], c), ([b, c], a), ([c, a], b)].into_iter();
        match turns.find_map(|(edge, apex)| Some((sides.remove(&edge)?, apex))) {
            Some((side, apex)) => {
                triangles.extend(side.array_windows().map(|[from, to]| [*from, *to, apex]))
            }
            None => finished.push([a, b, c]),
        }
    }
    finished
}

/// The closed chains of the edges that have no opposite, each running against those edges.
fn rims(edges: &[Edge]) -> Vec<Vec<u32>> {
    let mut next = BTreeMap::<u32, Vec<u32>>::new();
    for &[from, to] in edges {
        let opposites = next.entry(from).or_default();
        match opposites.iter().position(|end| *end == to) {
            Some(nth) => _ = opposites.swap_remove(nth),
            None => next.entry(to).or_default().push(from),
        }
    }

    let mut rims = Vec::new();
    for start in Vec::from_iter(next.keys().copied()) {
        let mut path = vec![start];
        let mut places = HashMap::from([(start, 0)]);
        while let Some(vertex) = path.last().and_then(|last| next.get_mut(last)?.pop()) {
            let place = *places.entry(vertex).or_insert(path.len());
            if place < path.len() {
                let rim = path.split_off(place);
                for passed in &rim[1..] {
                    places.remove(passed);
                }
                rims.push(rim);
            }
            path.push(vertex);
        }
    }
    rims
}
