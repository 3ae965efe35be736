//! Merges equal vertices, as fast as a mesh of millions of corners needs.
//!
//! The time goes on waiting for memory. So the hash table holds four bytes for each vertex, and the
//! slots of a whole batch are fetched before any is used, which a general table cannot do.

use foldhash::fast::RandomState;
use std::hash::BuildHasher;

/// How many elements are looked up together.
const BATCH: usize = 64;
/// A slot holds a vertex's number plus one in its low bits, and some of its hash in the others.
const NUMBER_BITS: u32 = 26;
const NUMBER_MASK: u32 = (1 << NUMBER_BITS) - 1;
const EMPTY: u32 = 0;

/// A vertex's coordinates and colour, as bits.
pub(crate) type VertexKey = [u32; 4];

pub(crate) fn vertex_key(position: [f32; 3], colour: [u8; 4]) -> VertexKey {
    // Adding 0.0 turns -0.0 into 0.0, so that equal numbers have equal bits.
    let [x, y, z] = position.map(|coordinate| (coordinate + 0.0).to_bits());
    [x, y, z, u32::from_le_bytes(colour)]
}

/// Numbers distinct vertices in the order of their first use. Returns them, and `elements` with each
/// vertex replaced by its number. There must be fewer than 2²⁶, which the limit on triangles ensures.
pub(crate) fn weld<const N: usize>(
    expected_vertices: usize,
    mut elements: impl ExactSizeIterator<Item = [VertexKey; N]>,
) -> (Vec<VertexKey>, Vec<[u32; N]>) {
    let mut table = VertexTable {
        vertices: Vec::with_capacity(expected_vertices),
        slots: vec![EMPTY; (expected_vertices * 3 / 2 + 2 * N * BATCH).next_power_of_two()],
        hasher: RandomState::default(),
    };
    let mut numbered = Vec::with_capacity(elements.len());
    let mut batch = Vec::with_capacity(BATCH);
    while elements.len() > 0 {
        if 4 * (table.vertices.len() + N * BATCH) > 3 * table.slots.len() {
            table.grow();
        }
        batch.clear();
        batch.extend(
            elements.by_ref().take(BATCH).map(|keys| keys.map(|key| (key, table.hash(&key)))),
        );
        let fetched =
            batch.as_flattened().iter().map(|(_, hash)| table.slots[table.first_slot(*hash)]);
        std::hint::black_box(fetched.fold(0, u32::wrapping_add));
        numbered.extend(
            batch.iter().map(|keys| keys.each_ref().map(|(key, hash)| table.add(key, *hash))),
        );
    }
    (table.vertices, numbered)
}

struct VertexTable {
    vertices: Vec<VertexKey>,
    /// A table with linear probing, whose length is a power of two.
    slots: Vec<u32>,
    hasher: RandomState,
}

impl VertexTable {
    fn hash(&self, key: &VertexKey) -> u64 {
        self.hasher.hash_one(bytemuck::cast::<_, u128>(*key))
    }

    fn first_slot(&self, hash: u64) -> usize {
        hash as usize & (self.slots.len() - 1)
    }

    fn add(&mut self, key: &VertexKey, hash: u64) -> u32 {
        let tag = (hash >> 32) as u32 & !NUMBER_MASK;
        let mut at = self.first_slot(hash);
        loop {
            let slot = self.slots[at];
            if slot == EMPTY {
                self.vertices.push(*key);
                self.slots[at] = tag | self.vertices.len() as u32;
                return self.vertices.len() as u32 - 1;
            }
            let number = (slot & NUMBER_MASK) - 1;
            if slot & !NUMBER_MASK == tag && self.vertices[number as usize] == *key {
                return number;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    fn grow(&mut self) {
        let known = std::mem::take(&mut self.vertices);
        self.slots = vec![EMPTY; 2 * self.slots.len()];
        for key in &known {
            self.add(key, self.hash(key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_vertices_get_one_number_while_the_table_grows() {
        let mut keys = Vec::from_iter(
            (0..30_000).map(|nth| vertex_key([(nth % 10_000) as f32, -0.0, 0.0], [0; 4])),
        );
        keys.extend([0, 1].map(|grey| vertex_key([7.0, 0.0, 0.0], [grey; 4])));
        let (vertices, numbers) = weld(0, keys.into_iter().map(|key| [key]));
        assert_eq!(vertices.len(), 10_001);
        assert!(
            numbers.concat().into_iter().eq((0..30_000).map(|nth| nth % 10_000).chain([7, 10_000]))
        );
    }
}
