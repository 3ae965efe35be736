//! Marching cubes. Each slice becomes a bit mask first, so that 64 empty cubes are passed over at once.

use crate::cube_cases::{Edge, TRIANGLES};
use crate::{Scan, Surface};
use madake_kit::check_room;
use madake_module::Result;

/// As many as a model may have.
const MAX_TRIANGLES: usize = 20_000_000;
/// A vertex keeps this share of its edge from the edge's ends, so that no two vertices coincide.
const END_MARGIN: f64 = 0.002;

/// What is known of one slice.
struct Layer {
    /// A bit for each voxel that is inside. Each row ends with a word of padding.
    inside: Vec<u64>,
    /// For each voxel, the vertices on its edges along X and Y, and on the edge to the next slice. Only
    /// those of edges that cross the surface are valid.
    vertices: Vec<[u32; 3]>,
}

struct MarchingCubes<'a> {
    scan: &'a Scan,
    /// The level, in the scan's stored numbers.
    level: f64,
    columns: usize,
    rows: usize,
    /// The words of each row of a layer's mask, without its padding.
    words: usize,
    surface: Surface,
}

/// The surface around the values of at least `level`. It is open where it meets the scan's edge.
pub fn isosurface(scan: &Scan, level: f64) -> Result<Surface> {
    let [columns, rows, slices] = scan.geometry.size();
    let words = columns.div_ceil(64);
    let level = (level - scan.intensity.intercept) / scan.intensity.slope;
    let mut marcher =
        MarchingCubes { scan, level, columns, rows, words, surface: Surface::default() };
    if !(f64::from(i16::MIN)..=f64::from(i16::MAX)).contains(&level) {
        return Ok(marcher.surface);
    }
    check_room(2 * columns * rows * size_of::<[u32; 3]>())?;
    let new_layer =
        || Layer { inside: vec![0; (words + 1) * rows], vertices: vec![[0; 3]; columns * rows] };
    let mut lower = new_layer();
    let mut upper = new_layer();
    marcher.begin_layer(0, &mut lower);
    for slice in 1..slices {
        marcher.begin_layer(slice, &mut upper);
        marcher.join_layers(slice - 1, &mut lower, &upper);
        marcher.add_triangles([&lower, &upper]);
        if marcher.surface.triangles.len() > MAX_TRIANGLES {
            return Err(
                "that surface has over 20 million triangles; choose a level further from the noise"
                    .into(),
            );
        }
        std::mem::swap(&mut lower, &mut upper);
    }
    if !scan.geometry.is_right_handed() {
        for triangle in &mut marcher.surface.triangles {
            triangle.swap(1, 2);
        }
    }
    Ok(marcher.surface)
}

/// A bit for each of up to 64 voxels, set for those of at least `lowest`.
fn mask_of(voxels: &[i16], lowest: i16) -> u64 {
    /// Multiplying by this gathers the lowest bits of a word's bytes in its highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0_u8; 64];
    for (flag, voxel) in flags.iter_mut().zip(voxels) {
        *flag = u8::from(*voxel >= lowest);
    }
    let mut mask = 0;
    for (nth, eight) in flags.as_chunks().0.iter().enumerate() {
        mask |= u64::from_le_bytes(*eight).wrapping_mul(GATHER) >> 56 << (8 * nth);
    }
    mask
}

/// The columns below `end` whose bits are set in the `word`th word of a row.
fn columns_of(mut bits: u64, word: usize, end: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let column = 64 * word + bits.trailing_zeros() as usize;
        (bits != 0 && column < end).then(|| {
            bits &= bits - 1;
            column
        })
    })
}

impl MarchingCubes<'_> {
    /// A word of a layer's mask, and the same for the voxels one column on.
    fn masks(&self, layer: &Layer, row: usize, word: usize) -> [u64; 2] {
        let index = row * (self.words + 1) + word;
        [layer.inside[index], layer.inside[index] >> 1 | layer.inside[index + 1] << 63]
    }

    /// Finds which voxels of a slice are inside, and adds the vertices on the edges within the slice.
    fn begin_layer(&mut self, slice: usize, layer: &mut Layer) {
        let lowest = self.level.ceil() as i16;
        let rows = self.scan.slice(slice).chunks(self.columns);
        for (masks, row) in layer.inside.chunks_mut(self.words + 1).zip(rows) {
            for (mask, voxels) in masks.iter_mut().zip(row.chunks(64)) {
                *mask = mask_of(voxels, lowest);
            }
        }
        for row in 0..self.rows {
            for word in 0..self.words {
                let [here, next_column] = self.masks(layer, row, word);
                let [next_row, _] = self.masks(layer, (row + 1).min(self.rows - 1), word);
                for column in columns_of(here ^ next_column, word, self.columns - 1) {
                    self.add_vertex(layer, [column, row, slice], 0);
                }
                for column in columns_of(here ^ next_row, word, self.columns) {
                    self.add_vertex(layer, [column, row, slice], 1);
                }
            }
        }
    }

    /// Adds the vertices on the edges from `slice` to the next.
    fn join_layers(&mut self, slice: usize, lower: &mut Layer, upper: &Layer) {
        for row in 0..self.rows {
            for word in 0..self.words {
                let crossing = self.masks(lower, row, word)[0] ^ self.masks(upper, row, word)[0];
                for column in columns_of(crossing, word, self.columns) {
                    self.add_vertex(lower, [column, row, slice], 2);
                }
            }
        }
    }

    fn add_vertex(&mut self, layer: &mut Layer, from: [usize; 3], axis: usize) {
        let mut to = from;
        to[axis] += 1;
        let [(first, start), (second, end)] = [from, to].map(|[column, row, slice]| {
            let voxel = self.scan.voxels[(slice * self.rows + row) * self.columns + column];
            (f64::from(voxel), self.scan.geometry.position([column as f64, row as f64], slice))
        });
        let share = ((self.level - first) / (second - first)).clamp(END_MARGIN, 1.0 - END_MARGIN);
        layer.vertices[from[1] * self.columns + from[0]][axis] =
            self.surface.positions.len() as u32;
        self.surface.positions.push(start.lerp(&end, share).cast());
    }

    fn add_triangles(&mut self, layers: [&Layer; 2]) {
        let cases = &*TRIANGLES;
        for row in 0..self.rows - 1 {
            // One noisy slice of the largest size could have ten times the limit.
            if self.surface.triangles.len() > MAX_TRIANGLES {
                return;
            }
            for word in 0..self.words {
                let corners =
                    [0, 1, 2, 3].map(|nth| self.masks(layers[nth / 2], row + nth % 2, word));
                let corners = corners.as_flattened();
                let mixed = corners.iter().fold(0, |mixed, corner| mixed | corner ^ corners[0]);
                for column in columns_of(mixed, word, self.columns - 1) {
                    let bits = corners.iter().map(|corner| corner >> (column % 64) & 1);
                    let case = bits.rev().fold(0, |case, bit| case << 1 | bit);
                    let vertex = |Edge { corner, axis }| {
                        let [x, y, z] = [0, 1, 2].map(|bit| usize::from(corner >> bit & 1));
                        layers[z].vertices[(row + y) * self.columns + column + x][usize::from(axis)]
                    };
                    let triangles = cases[case as usize].iter().map(|edges| edges.map(vertex));
                    self.surface.triangles.extend(triangles);
                }
            }
        }
    }
}
