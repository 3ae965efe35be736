//! The triangles of marching cubes for each of a cube's 256 cases, worked out when they are first needed.
//!
//! A corner's number has its X, Y and Z in bits 0, 1 and 2, and a case has a bit for each corner that is
//! inside. Each face is cut by a rule that looks at its own corners alone, so neighbouring cubes agree.

use std::sync::LazyLock;

/// The edge of a cube that leads from `corner` along `axis`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Edge {
    pub(crate) corner: u8,
    pub(crate) axis: u8,
}

/// For each case, the edges on which its triangles have their corners, anticlockwise from outside.
pub(crate) static TRIANGLES: LazyLock<Vec<Vec<[Edge; 3]>>> =
    LazyLock::new(|| (0..=u8::MAX).map(triangles_of).collect());

impl Edge {
    fn between(one: u8, other: u8) -> Self {
        Self { corner: one & other, axis: (one ^ other).trailing_zeros() as u8 }
    }

    fn shares_face_with(self, other: Self) -> bool {
        let is_on_same_side = |axis: u8| (self.corner ^ other.corner) >> axis & 1 == 0;
        (0..3).any(|axis| axis != self.axis && axis != other.axis && is_on_same_side(axis))
    }
}

/// Each face's corners, anticlockwise from outside the cube.
fn faces() -> impl Iterator<Item = [u8; 4]> {
    (0..3).flat_map(|axis| {
        let [far, u, v] = [0, 1, 2].map(|nth| 1 << ((axis + nth) % 3));
        [[0, v, u | v, u], [far, far | u, far | u | v, far | v]]
    })
}

/// The lines in which the surface meets the faces. Each cuts off one run of corners that are inside.
fn segments_of(case: u8) -> Vec<[Edge; 2]> {
    let mut segments = Vec::new();
    for face in faces() {
        let is_inside = |nth: usize| case >> face[nth % 4] & 1 == 1;
        let edge_after = |nth: usize| Edge::between(face[nth % 4], face[(nth + 1) % 4]);
        for entry in (0..4).filter(|nth| !is_inside(*nth) && is_inside(nth + 1)) {
            let exit = (entry + 1..entry + 4).find(|nth| !is_inside(nth + 1));
            segments.extend(exit.map(|exit| [edge_after(entry), edge_after(exit)]));
        }
    }
    segments
}

fn triangles_of(case: u8) -> Vec<[Edge; 3]> {
    let mut segments = segments_of(case);
    let mut triangles = Vec::new();
    while let Some([first, mut last]) = segments.pop() {
        let mut polygon = vec![first];
        while let Some(next) = segments.iter().position(|[from, _]| *from == last) {
            polygon.push(last);
            last = segments.swap_remove(next)[1];
        }
        triangles.extend(triangulate(&polygon).expect("each of the 256 cases can be triangulated"));
    }
    triangles
}

/// No diagonal may lie in a face, where the neighbouring cube could have the same one.
fn triangulate(polygon: &[Edge]) -> Option<Vec<[Edge; 3]>> {
    let last = polygon.len() - 1;
    if last < 2 {
        return Some(Vec::new());
    }
    let is_allowed =
        |from: usize, to: usize| to == from + 1 || !polygon[from].shares_face_with(polygon[to]);
    (1..last).filter(|apex| is_allowed(0, *apex) && is_allowed(*apex, last)).find_map(|apex| {
        let mut triangles = triangulate(&polygon[..=apex])?;
        triangles.extend(triangulate(&polygon[apex..])?);
        triangles.push([polygon[0], polygon[apex], polygon[last]]);
        Some(triangles)
    })
}
