//! The arrays of a `madake/geometry` object, as scripts' changes, its frames and its saved state have them.

use madake_module::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most bytes of all the arrays together, which must fit in a saved state.
const MAX_BYTES: usize = 1_000_000;
const POSITION_BYTES: usize = 6;
const COLOUR_BYTES: usize = 3;
const STEPS: f32 = u16::MAX as f32;
const TOO_LARGE: &str = "geometry that can change has at most 65,536 indexed vertices and 1 MB, which is about 55,000 vertices of a mesh or 160,000 points; make it smaller, or add it as a model file";

/// Vertex positions, each as three little-endian `u16` that span the box around them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Positions {
    min: [f32; 3],
    max: [f32; 3],
    steps: ByteBuf,
}

impl Positions {
    /// Rounds `points`. Fails unless they are finite.
    pub fn of(points: &[[f32; 3]]) -> Result<Self> {
        let mut min = points.first().copied().unwrap_or_default();
        let mut max = min;
        let mut has_nan = false;
        for point in points {
            for axis in 0..3 {
                has_nan |= point[axis].is_nan();
                min[axis] = min[axis].min(point[axis]);
                max[axis] = max[axis].max(point[axis]);
            }
        }
        let scale = [0, 1, 2].map(|axis| STEPS / (max[axis] - min[axis]));
        let round = |point: &[f32; 3]| {
            [0, 1, 2]
                .map(|axis| (((point[axis] - min[axis]) * scale[axis] + 0.5) as u16).to_le_bytes())
        };
        let steps = Vec::from_iter(points.iter().map(round)).into_flattened().into_flattened();
        let positions = Self { min, max, steps: steps.into() };
        if has_nan || !positions.is_valid() {
            return Err("a vertex is not finite; leave it out".into());
        }
        Ok(positions)
    }

    /// The number of vertices.
    pub fn count(&self) -> usize {
        self.steps.len() / POSITION_BYTES
    }

    /// The positions, in metres.
    pub fn points(&self) -> Vec<[f32; 3]> {
        let step = [0, 1, 2].map(|axis| (self.max[axis] - self.min[axis]) / STEPS);
        let point = |steps: &[[u8; 2]; 3]| {
            [0, 1, 2].map(|axis| {
                self.min[axis] + f32::from(u16::from_le_bytes(steps[axis])) * step[axis]
            })
        };
        self.steps.as_chunks().0.as_chunks().0.iter().map(point).collect()
    }

    fn is_valid(&self) -> bool {
        self.steps.len().is_multiple_of(POSITION_BYTES)
            && (0..3).all(|axis| (2.0 * (self.max[axis].abs() + self.min[axis].abs())).is_finite())
    }
}

/// What the vertices form. Each index is a little-endian `u16`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Indices {
    /// A point at each vertex.
    Points,
    /// Line segments, of two indices each.
    Lines(ByteBuf),
    /// Triangles, of three indices each.
    Triangles(ByteBuf),
}

impl Indices {
    /// Encodes line segments.
    pub fn lines(segments: &[[u32; 2]]) -> Result<Self> {
        narrow(segments.as_flattened()).map(Self::Lines)
    }

    /// Encodes triangles.
    pub fn triangles(triangles: &[[u32; 3]]) -> Result<Self> {
        narrow(triangles.as_flattened()).map(Self::Triangles)
    }

    /// The indices, `N` for each element.
    pub fn elements<const N: usize>(&self) -> Vec<[u32; N]> {
        let widen = |element: &[[u8; 2]; N]| element.map(|index| u16::from_le_bytes(index).into());
        self.bytes().as_chunks().0.as_chunks().0.iter().map(widen).collect()
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Points => &[],
            Self::Lines(bytes) | Self::Triangles(bytes) => bytes,
        }
    }
}

fn narrow(indices: &[u32]) -> Result<ByteBuf> {
    let narrow = |index: &u32| u16::try_from(*index).map(u16::to_le_bytes).or(Err(TOO_LARGE));
    Ok(indices.iter().map(narrow).collect::<Result<Vec<_>, _>>()?.into_flattened().into())
}

/// Some or all of an object's arrays. One that is left out stays as it is.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GeometryArrays {
    /// Where the vertices are.
    pub positions: Option<Positions>,
    /// The red, green and blue of each vertex, or of none.
    pub colours: Option<ByteBuf>,
    /// What the vertices form.
    pub indices: Option<Indices>,
}

impl GeometryArrays {
    /// The number of vertices.
    pub fn count(&self) -> usize {
        self.positions.as_ref().map_or(0, Positions::count)
    }

    /// The colour of each vertex, or of none.
    pub fn vertex_colours(&self) -> &[[u8; 3]] {
        self.colours.as_ref().map_or(&[], |bytes| bytes.as_chunks().0)
    }

    /// Takes the arrays that `change` has, unless the result would not be valid. The old colours go if the
    /// number of vertices changes.
    pub fn apply(&mut self, change: Self) -> Result<()> {
        let count = change.positions.as_ref().map_or(self.count(), Positions::count);
        let keeps_colours = change.colours.is_none() && count == self.count();
        let colours = if keeps_colours { &self.colours } else { &change.colours };
        let colour_bytes = colours.as_ref().map_or(0, |bytes| bytes.len());
        let indices =
            change.indices.as_ref().or(self.indices.as_ref()).map_or(&[][..], Indices::bytes);
        if count * POSITION_BYTES + colour_bytes + indices.len() > MAX_BYTES {
            return Err(TOO_LARGE.into());
        } else if change.positions.as_ref().is_some_and(|positions| !positions.is_valid()) {
            return Err("its positions are damaged; send them again".into());
        } else if ![0, count * COLOUR_BYTES].contains(&colour_bytes) {
            return Err(
                format!("it has {count} vertices; give a colour for each, or for none").into()
            );
        }
        if change.indices.is_some() || count < self.count() {
            let highest = indices.as_chunks().0.iter().copied().map(u16::from_le_bytes).max();
            if let Some(index) = highest.filter(|index| usize::from(*index) >= count) {
                return Err(format!(
                    "it has {count} vertices, so none has the index {index}; count them from 0"
                )
                .into());
            }
        }
        if !keeps_colours {
            self.colours = change.colours;
        }
        self.positions = change.positions.or(self.positions.take());
        self.indices = change.indices.or(self.indices.take());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(points: &[[f32; 3]]) -> GeometryArrays {
        GeometryArrays { positions: Some(Positions::of(points).unwrap()), ..Default::default() }
    }

    #[test]
    fn positions_are_kept_to_a_step_of_their_box_even_if_it_is_flat() {
        let points = [[-1.0, 5.0, 0.0], [0.3, 5.0, 100.0], [1.0, 5.0, 33.3]];
        let kept = Positions::of(&points).unwrap().points();
        for (kept, point) in kept.iter().zip(points) {
            assert!((kept[0] - point[0]).abs() < 2e-5 && (kept[2] - point[2]).abs() < 1e-3);
            assert_eq!(kept[1], 5.0);
        }
        for number in [f32::NAN, f32::INFINITY, f32::MAX] {
            assert!(Positions::of(&[[0.0; 3], [number, 0.0, 0.0]]).is_err());
        }
    }

    #[test]
    fn a_change_that_does_not_fit_leaves_all_as_it_was() {
        let mut arrays = GeometryArrays::default();
        let indices = Some(Indices::triangles(&[[0, 1, 2]]).unwrap());
        arrays.apply(GeometryArrays { indices, ..at(&[[0.0; 3]; 3]) }).unwrap();
        let colours = GeometryArrays { colours: Some(vec![0; 6].into()), ..Default::default() };
        for (change, words) in [
            (at(&[[0.0; 3]; 2]), "none has the index 2"),
            (colours, "a colour for each"),
            (at(&vec![[0.0; 3]; 170_000]), "add it as a model file"),
        ] {
            assert!(arrays.apply(change).unwrap_err().to_string().contains(words));
            assert_eq!((arrays.count(), arrays.vertex_colours().len()), (3, 0));
        }
    }

    #[test]
    fn arrays_have_up_to_a_megabyte_and_65_536_indexed_vertices() {
        let mut arrays = GeometryArrays::default();
        assert!(arrays.apply(at(&vec![[0.0; 3]; 166_666])).is_ok());
        assert!(arrays.apply(at(&vec![[0.0; 3]; 166_667])).is_err());
        assert!(Indices::lines(&[[0, 65_535]]).is_ok());
        let error = Indices::lines(&[[0, 65_536]]).err().unwrap().to_string();
        assert!(error.contains("65,536 indexed vertices"), "{error}");
    }
}
