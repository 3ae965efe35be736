//! Reads glTF accessors of any component type as numbers.

use super::buffers::{Buffers, outside_buffer};
use super::document::{Accessor, Sparse, SparseArray, get};
use crate::errors::damaged;
use crate::resources::ModelResources;
use crate::scalar::{ByteOrder, Scalar};
use madake_module::Result;
use std::collections::HashMap;

/// The elements of an accessor.
pub(super) struct AccessorData {
    pub(super) numbers: Vec<f64>,
    /// How many numbers each element has. It is not 0.
    pub(super) components: usize,
}

impl AccessorData {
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

/// Which of an accessor's elements to read. Many small primitives may share one long accessor.
pub(super) enum ElementSelection {
    First(usize),
    Listed(Vec<u32>),
}

impl ElementSelection {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::First(count) => *count,
            Self::Listed(indices) => indices.len(),
        }
    }

    pub(super) fn is_within(&self, count: usize) -> bool {
        match self {
            Self::First(selected) => *selected <= count,
            Self::Listed(indices) => indices.iter().all(|index| (*index as usize) < count),
        }
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|nth| match self {
            Self::First(_) => nth,
            Self::Listed(indices) => indices[nth] as usize,
        })
    }
}

/// Where a run of elements lies in a buffer view.
struct Layout {
    view: usize,
    offset: usize,
    scalar: Scalar,
    components: usize,
}

impl Buffers<'_> {
    pub(super) fn count(&self, accessor: usize) -> Result<usize> {
        Ok(get(&self.document.accessors, accessor, "accessor")?.count)
    }

    /// Reads elements of an accessor. Fails if it lacks any of them.
    pub(super) fn accessor(
        &self,
        index: usize,
        selection: &ElementSelection,
        resources: &mut ModelResources,
    ) -> Result<AccessorData> {
        let accessor = get(&self.document.accessors, index, "accessor")?;
        let scalar = accessor.scalar()?;
        let components = accessor.components()?;
        let mut numbers = match accessor.buffer_view {
            Some(view) => {
                let layout = Layout { view, offset: accessor.byte_offset, scalar, components };
                self.numbers(layout, selection, resources)?
            }
            None => {
                resources
                    .decompression
                    .spend(selection.len().saturating_mul(components * size_of::<f64>()))?;
                vec![0.0; selection.len() * components]
            }
        };
        if !selection.is_within(accessor.count) {
            return Err(damaged("an accessor has too few elements"));
        }
        if let Some(Sparse { count, indices, values }) = &accessor.sparse {
            let mut read = |array: &SparseArray, scalar, components| {
                let layout = Layout {
                    view: array.buffer_view,
                    offset: array.byte_offset,
                    scalar,
                    components,
                };
                self.numbers(layout, &ElementSelection::First(*count), resources)
            };
            let places = read(indices, scalar_of(indices.component_type)?, 1)?;
            let values = read(values, scalar, components)?;
            // The whole list is read for each primitive that uses the accessor.
            resources.decompression.spend(values.len())?;
            let replacements: HashMap<_, _> =
                places.iter().map(|place| *place as usize).zip(values.chunks(components)).collect();
            for (element, index) in numbers.chunks_mut(components).zip(selection.indices()) {
                if let Some(value) = replacements.get(&index) {
                    element.copy_from_slice(value);
                }
            }
        }
        let mut values = AccessorData { numbers, components };
        if accessor.normalized {
            values.normalise(scalar);
        }
        Ok(values)
    }

    fn numbers(
        &self,
        layout: Layout,
        selection: &ElementSelection,
        resources: &mut ModelResources,
    ) -> Result<Vec<f64>> {
        let Layout { view, offset, scalar, components } = layout;
        let bytes = self.view(view, resources)?.get(offset..).ok_or_else(outside_buffer)?;
        let size = components * scalar.size();
        let stride = self.document.buffer_views[view].byte_stride.max(size);
        let mut numbers = Vec::with_capacity(selection.len().min(bytes.len() / size) * components);
        for index in selection.indices() {
            let element =
                bytes.get(index.saturating_mul(stride)..).and_then(|rest| rest.get(..size));
            let element = element.ok_or_else(outside_buffer)?.chunks(scalar.size());
            numbers.extend(element.map(|number| scalar.decode(number, ByteOrder::Little)));
        }
        Ok(numbers)
    }
}
