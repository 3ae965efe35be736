//! Limits how far a model's compressed data may expand, which stops decompression bombs.

use crate::errors::damaged;
use madake_module::Result;
use std::io::Read;

/// Compressed data may expand to this many times its size, plus [`EXTRA_BYTES`] for the whole model.
const MAX_RATIO: usize = 100;
const EXTRA_BYTES: usize = 64 << 20;

pub(crate) struct DecompressionBudget {
    spare_bytes: usize,
}

impl Default for DecompressionBudget {
    fn default() -> Self {
        Self { spare_bytes: EXTRA_BYTES }
    }
}

impl DecompressionBudget {
    /// Raises the budget for a file of this many bytes. Call it once for each file.
    pub(crate) fn allow_for(&mut self, file_length: usize) {
        self.spare_bytes = self.spare_bytes.saturating_add(file_length.saturating_mul(MAX_RATIO));
    }

    /// Takes `length` bytes from the budget. A failure empties the budget, or else each of many bad
    /// files could use all of it.
    pub(crate) fn spend(&mut self, length: usize) -> Result<()> {
        let left = self.spare_bytes.checked_sub(length);
        self.spare_bytes = left.unwrap_or(0);
        let refusal = || {
            format!("it unpacks to over {MAX_RATIO} times its size; save it uncompressed").into()
        };
        left.map(|_| ()).ok_or_else(refusal)
    }

    pub(crate) fn read_to_end(&mut self, decompressor: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let outcome =
            decompressor.take((self.spare_bytes as u64).saturating_add(1)).read_to_end(&mut bytes);
        self.spend(bytes.len())?;
        // Parsing takes some more, and a failure for want of memory is no damage.
        madake_kit::check_room(bytes.len().saturating_mul(3))?;
        outcome.map_err(damaged)?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decompression_is_limited_by_the_ratio_and_the_budget() {
        for (spare_bytes, fits) in [(300, true), (299, false)] {
            let mut budget = DecompressionBudget { spare_bytes };
            budget.allow_for(7);
            let outcome = budget.read_to_end(&[0; 1000][..]);
            assert_eq!((outcome.is_ok(), budget.spare_bytes), (fits, 0));
        }
    }
}
