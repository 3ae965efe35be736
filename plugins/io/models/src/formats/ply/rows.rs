//! Reads the rows of a PLY file's elements, from text or binary.

use super::header::Element;
use crate::errors::ends_early;
use crate::scalar::{ByteOrder, Scalar};
use crate::text::ByteCursor;
use madake_module::Result;

/// The values of one vertex, face or other element.
#[derive(Default)]
pub(super) struct Row {
    values: Vec<f64>,
    /// For each property, where its values start in `values`. The last entry is their end.
    starts: Vec<usize>,
}

impl Row {
    pub(super) fn list(&self, property: usize) -> &[f64] {
        &self.values[self.starts[property]..self.starts[property + 1]]
    }

    pub(super) fn number(&self, property: usize) -> f64 {
        self.list(property).first().copied().unwrap_or(f64::NAN)
    }
}

pub(super) struct RowReader<'a> {
    pub(super) cursor: ByteCursor<'a>,
    /// None for a text file.
    pub(super) byte_order: Option<ByteOrder>,
}

impl RowReader<'_> {
    /// Reads all the rows of `element`, and calls `visit` with each.
    pub(super) fn read(
        &mut self,
        element: &Element,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        // Rows with no properties occupy no bytes, so a small file could declare any number of them.
        if element.properties.is_empty() {
            return Ok(());
        } else if element.count > self.cursor.rest.len() {
            return Err(ends_early());
        }
        let mut row = Row::default();
        for _ in 0..element.count {
            row.values.clear();
            row.starts.clear();
            for property in &element.properties {
                row.starts.push(row.values.len());
                let length = property.list_length.map_or(Ok(1.0), |scalar| self.value(scalar))?;
                if length > self.cursor.rest.len() as f64 {
                    return Err(ends_early());
                }
                for _ in 0..length as usize {
                    row.values.push(self.value(property.scalar)?);
                }
            }
            row.starts.push(row.values.len());
            if self.byte_order.is_none() {
                // Some exporters end a row with values that the header does not declare.
                self.cursor.line();
            }
            visit(&row)?;
        }
        Ok(())
    }

    fn value(&mut self, scalar: Scalar) -> Result<f64> {
        match self.byte_order {
            Some(order) => Ok(scalar.decode(self.cursor.take(scalar.size())?, order)),
            None => {
                let number = self.cursor.number()?;
                Ok(if scalar == Scalar::F32 { (number as f32).into() } else { number })
            }
        }
    }
}
