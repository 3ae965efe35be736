//! Copies a glTF primitive's accessors out of their buffers.
//!
//! The `gltf` crate panics on an accessor whose type, count or stride does not suit its use. Each
//! method here therefore only collects what that crate yields, inside [`catch_parser_panic`].

use crate::errors::{catch_parser_panic, damaged};
use gltf::mesh::Reader;
use madake_module::{Error, Result};
use madake_world::MAX_WEIGHTS;

pub(super) fn outside_buffer() -> Error {
    damaged("a mesh lies outside its buffer")
}

/// The displacements of one morph target. Either list may be shorter than the list of vertices.
pub(super) struct MorphTarget {
    pub(super) positions: Vec<[f32; 3]>,
    pub(super) normals: Vec<[f32; 3]>,
}

/// Wraps the `gltf` crate's reader for one primitive. An absent optional attribute reads as empty.
pub(super) struct Accessors<'a, 's, F>(pub(super) Reader<'a, 's, F>)
where
    F: Clone + Fn(gltf::Buffer<'a>) -> Option<&'s [u8]>;

impl<'a, 's, F> Accessors<'a, 's, F>
where
    F: Clone + Fn(gltf::Buffer<'a>) -> Option<&'s [u8]>,
{
    pub(super) fn positions(&self) -> Result<Vec<[f32; 3]>> {
        catch_parser_panic(|| self.0.read_positions().map(Vec::from_iter))?
            .ok_or_else(outside_buffer)
    }

    pub(super) fn indices(&self) -> Result<Vec<u32>> {
        catch_parser_panic(|| Some(self.0.read_indices()?.into_u32().collect()))?
            .ok_or_else(outside_buffer)
    }

    pub(super) fn normals(&self) -> Result<Vec<[f32; 3]>> {
        catch_parser_panic(|| self.0.read_normals().into_iter().flatten().collect())
    }

    /// Reads the texture coordinates of the attribute `TEXCOORD_<set>`.
    pub(super) fn uvs(&self, set: u32) -> Result<Vec<[f32; 2]>> {
        catch_parser_panic(|| {
            self.0.read_tex_coords(set).into_iter().flat_map(|uvs| uvs.into_f32()).collect()
        })
    }

    /// Reads the vertex colours, `COLOR_0`, as linear RGBA.
    pub(super) fn colours(&self) -> Result<Vec<[f32; 4]>> {
        catch_parser_panic(|| {
            self.0.read_colors(0).into_iter().flat_map(|colours| colours.into_rgba_f32()).collect()
        })
    }

    /// Reads the first [`MAX_WEIGHTS`] morph targets, and at most `vertex_count` entries of each.
    pub(super) fn morph_targets(&'a self, vertex_count: usize) -> Result<Vec<MorphTarget>> {
        catch_parser_panic(|| {
            let targets = self.0.read_morph_targets().take(MAX_WEIGHTS);
            Vec::from_iter(targets.map(|(positions, normals, _)| MorphTarget {
                positions: positions.into_iter().flatten().take(vertex_count).collect(),
                normals: normals.into_iter().flatten().take(vertex_count).collect(),
            }))
        })
    }
}
