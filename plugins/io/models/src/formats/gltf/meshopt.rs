//! Decodes a buffer view that is compressed with `EXT_` or `KHR_meshopt_compression`.

use super::document::Meshopt;
use crate::errors::{catch_decoder_panic, damaged};
use bytemuck::cast_slice_mut;
use madake_module::Result;
use optimesh::indexcodec::{decode_index_buffer, decode_index_sequence};
use optimesh::vertexcodec::decode_vertex_buffer;
use optimesh::vertexfilter as filters;

/// The caller has checked that `count` elements of `byte_stride` bytes fit in memory.
pub(super) fn decode(view: &Meshopt, source: &[u8]) -> Result<Vec<u8>> {
    let Meshopt { count, byte_stride: stride, .. } = *view;
    let undecodable = || damaged("its meshopt data does not decode");
    let indices = |decode: fn(&mut [u32], &[u8]) -> bool| {
        let mut indices = vec![0; count];
        catch_decoder_panic(|| decode(&mut indices, source))?
            .then_some(())
            .ok_or_else(undecodable)?;
        let narrowed =
            indices.iter().flat_map(|index| index.to_le_bytes().into_iter().take(stride));
        Ok(narrowed.collect())
    };
    match (view.mode.as_str(), stride) {
        ("TRIANGLES", 2 | 4) if count.is_multiple_of(3) => {
            indices(|indices, source| decode_index_buffer(indices, source).is_ok())
        }
        ("INDICES", 2 | 4) => {
            indices(|indices, source| decode_index_sequence(indices, source).is_ok())
        }
        ("ATTRIBUTES", 4..=256) if stride.is_multiple_of(4) => {
            // The filters work on numbers, so the bytes must be aligned.
            let mut words = vec![0_u32; count * stride / 4];
            let decode = || decode_vertex_buffer(cast_slice_mut(&mut words), count, stride, source);
            catch_decoder_panic(decode)?.map_err(|_| undecodable())?;
            let filter = view.filter.as_deref().unwrap_or("NONE");
            catch_decoder_panic(|| apply_filter(filter, stride, &mut words))?
                .ok_or_else(undecodable)?;
            Ok(bytemuck::cast_slice(&words).to_vec())
        }
        _ => Err(undecodable()),
    }
}

fn apply_filter(filter: &str, stride: usize, words: &mut [u32]) -> Option<()> {
    match (filter, stride) {
        ("NONE", _) => {}
        ("OCTAHEDRAL", 4) => filters::decode_filter_oct8(cast_slice_mut(words)),
        ("OCTAHEDRAL", 8) => filters::decode_filter_oct16(cast_slice_mut(words)),
        ("QUATERNION", 8) => filters::decode_filter_quat(cast_slice_mut(words)),
        ("EXPONENTIAL", _) => filters::decode_filter_exp(words),
        ("COLOR", 4) => filters::decode_filter_color8(cast_slice_mut(words)),
        ("COLOR", 8) => filters::decode_filter_color16(cast_slice_mut(words)),
        _ => return None,
    }
    Some(())
}
