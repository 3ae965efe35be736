//! Reads glTF accessors of any component type as numbers.

use super::buffers::{Buffers, outside_buffer};
use super::document::{Accessor, Sparse, SparseArray, get};
use crate::errors::damaged;
use crate::resources::ModelResources;
use crate::scalar::{ByteOrder, Scalar};
use madake_module::Result;

/// The elements of an accessor.
pub(super) struct Values {
    pub(super) numbers: Vec<f64>,
    /// How many numbers each element has. It is not 0.
    pub(super) components: usize,
}

impl Values {
    /// The first `N` components of each element. Missing ones are 1, which is an opaque alpha.
    pub(super) fn elements<const N: usize>(&self) -> impl Iterator<Item = [f64; N]> {
        let pad = |given: &[f64]| std::array::from_fn(|nth| given.get(nth).copied().unwrap_or(1.0));
        self.numbers.chunks_exact(self.components).map(pad)
    }

    pub(super) fn to_f32<const N: usize>(&self) -> Vec<[f32; N]> {
        self.elements().map(|element| element.map(|number| number as f32)).collect()
    }

    /// Scales integers of the type `scalar` to the range from 0 to 1, or from -1 to 1.
    pub(super) fn normalise(&mut self, scalar: Scalar) {
        let full_scale = match scalar {
            Scalar::I8 => 127.0,
            Scalar::U8 => 255.0,
            Scalar::I16 => 32_767.0,
            Scalar::U16 => 65_535.0,
            _ => return,
        };
        for number in &mut self.numbers {
            *number = (*number / full_scale).max(-1.0);
        }
    }
}

fn scalar_of(component_type: u32) -> Result<Scalar> {
    Ok(match component_type {
        5120 => Scalar::I8,
        5121 => Scalar::U8,
        5122 => Scalar::I16,
        5123 => Scalar::U16,
        5124 => Scalar::I32,
        5125 => Scalar::U32,
        5126 => Scalar::F32,
        other => return Err(damaged(format!("an accessor has the component type {other}"))),
    })
}

impl Accessor {
    pub(super) fn scalar(&self) -> Result<Scalar> {
        scalar_of(self.component_type)
    }

    pub(super) fn components(&self) -> Result<usize> {
        Ok(match self.shape.as_str() {
            "SCALAR" => 1,
            "VEC2" => 2,
            "VEC3" => 3,
            "VEC4" => 4,
            "MAT4" => 16,
            other => return Err(damaged(format!("an accessor has the type {other:?}"))),
        })
    }
}

/// Where a run of elements lies in a buffer view.
struct Layout {
    view: usize,
    offset: usize,
    count: usize,
    scalar: Scalar,
    components: usize,
}

impl Buffers<'_> {
    pub(super) fn accessor(&self, index: usize, resources: &mut ModelResources) -> Result<Values> {
        let accessor = get(&self.document.accessors, index, "accessor")?;
        let Accessor { byte_offset: offset, count, .. } = *accessor;
        let scalar = accessor.scalar()?;
        let components = accessor.components()?;
        let mut numbers = match accessor.buffer_view {
            Some(view) => {
                self.numbers(Layout { view, offset, count, scalar, components }, resources)?
            }
            None => {
                resources
                    .decompression
                    .spend(count.saturating_mul(components * size_of::<f64>()))?;
                vec![0.0; count * components]
            }
        };
        if let Some(Sparse { count, indices, values }) = &accessor.sparse {
            let layout = |array: &SparseArray, scalar, components| Layout {
                view: array.buffer_view,
                offset: array.byte_offset,
                count: *count,
                scalar,
                components,
            };
            let places =
                self.numbers(layout(indices, scalar_of(indices.component_type)?, 1), resources)?;
            let values = self.numbers(layout(values, scalar, components), resources)?;
            for (place, value) in places.into_iter().zip(values.chunks(components)) {
                let element = numbers.chunks_mut(components).nth(place as usize);
                element.ok_or_else(outside_buffer)?.copy_from_slice(value);
            }
        }
        let mut values = Values { numbers, components };
        if accessor.normalized {
            values.normalise(scalar);
        }
        Ok(values)
    }

    fn numbers(&self, layout: Layout, resources: &mut ModelResources) -> Result<Vec<f64>> {
        let Layout { view, offset, count, scalar, components } = layout;
        let bytes = self.view(view, resources)?.get(offset..).ok_or_else(outside_buffer)?;
        let size = components * scalar.size();
        let elements = bytes.chunks(self.document.buffer_views[view].byte_stride.max(size));
        if elements.len() < count {
            return Err(outside_buffer());
        }
        let mut numbers = Vec::with_capacity(count * components);
        for element in elements.take(count) {
            let element = element.get(..size).ok_or_else(outside_buffer)?.chunks(scalar.size());
            numbers.extend(element.map(|number| scalar.decode(number, ByteOrder::Little)));
        }
        Ok(numbers)
    }
}
