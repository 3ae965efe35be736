//! Decodes the `DataArray` elements of VTK's XML files: text, base64 or raw, and compressed or not.

use crate::decompression::DecompressionBudget;
use crate::errors::{catch_decoder_panic, damaged, ends_early};
use crate::scalar::{ByteOrder, Scalar};
use crate::text::ByteCursor;
use crate::xml::XmlTag;
use base64::Engine;
use lzma_rust2::XzReader;
use madake_module::Result;
use std::io::Read;

/// The memory that the LZMA decoder may take. The highest compression level needs 65 MiB.
const MAX_LZMA_KIBIBYTES: u32 = 100 << 10;

#[derive(Clone, Copy)]
enum Compressor {
    Zlib,
    Lz4,
    Lzma,
}

/// How a file stores its binary arrays.
#[derive(Clone, Copy)]
pub(super) struct BinaryFormat {
    pub(super) byte_order: ByteOrder,
    /// The type of the lengths that precede an array's bytes.
    length_type: Scalar,
    compressor: Option<Compressor>,
}

/// The bytes of an array and of whatever follows it.
pub(super) struct BinarySource<'a> {
    cursor: ByteCursor<'a>,
    is_base64: bool,
    /// Bytes that have been decoded from base64, and not yet taken.
    decoded: Vec<u8>,
}

impl<'a> BinarySource<'a> {
    pub(super) fn new(bytes: &'a [u8], is_base64: bool) -> Self {
        Self { cursor: ByteCursor { rest: bytes }, is_base64, decoded: Vec::new() }
    }

    /// An array's lengths and its data may be encoded separately, with padding between them, so
    /// only as much base64 is decoded as is asked for.
    fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        if !self.is_base64 {
            return self.cursor.take(length).map(<[u8]>::to_vec);
        }
        while let Some(missing @ 1..) = length.checked_sub(self.decoded.len()) {
            let mut text = Vec::new();
            while text.len() / 4 < missing.div_ceil(3)
                && !(text.ends_with(b"=") && text.len() % 4 == 0)
            {
                text.extend(self.cursor.take(1)?.iter().filter(|byte| !byte.is_ascii_whitespace()));
            }
            base64::prelude::BASE64_STANDARD
                .decode_vec(text, &mut self.decoded)
                .map_err(damaged)?;
        }
        let rest = self.decoded.split_off(length);
        Ok(std::mem::replace(&mut self.decoded, rest))
    }
}

impl BinaryFormat {
    pub(super) fn of(vtk_file: &XmlTag) -> Result<Self> {
        let is = |name, value: &str| vtk_file.text(name).is_some_and(|found| found == value);
        Ok(Self {
            byte_order: if is("byte_order", "BigEndian") {
                ByteOrder::Big
            } else {
                ByteOrder::Little
            },
            length_type: if is("header_type", "UInt64") { Scalar::U64 } else { Scalar::U32 },
            compressor: match vtk_file.text("compressor").as_deref() {
                None | Some("") => None,
                Some("vtkZLibDataCompressor") => Some(Compressor::Zlib),
                Some("vtkLZ4DataCompressor") => Some(Compressor::Lz4),
                Some("vtkLZMADataCompressor") => Some(Compressor::Lzma),
                Some(other) => {
                    return Err(
                        format!("it is compressed with {other:.40}; save it with zlib").into()
                    );
                }
            },
        })
    }

    pub(super) fn read(
        &self,
        mut source: BinarySource,
        budget: &mut DecompressionBudget,
    ) -> Result<Vec<u8>> {
        let Some(compressor) = self.compressor else {
            let length = self.lengths(&mut source, 1)?[0];
            // Arrays may share appended bytes, so even uncompressed ones count towards the budget.
            let bytes = source.take(length)?;
            return budget.spend(length).map(|()| bytes);
        };
        let [blocks, block_length, last_length] = self.lengths(&mut source, 3)?[..] else {
            return Err(ends_early());
        };
        let mut bytes = Vec::new();
        for (nth, compressed_length) in (1..).zip(self.lengths(&mut source, blocks)?) {
            let length = if nth == blocks && last_length > 0 { last_length } else { block_length };
            budget.spend(length)?;
            let compressed = source.take(compressed_length)?;
            let start = bytes.len();
            bytes.resize(start + length, 0);
            catch_decoder_panic(|| compressor.decompress(&compressed, &mut bytes[start..]))??;
        }
        Ok(bytes)
    }

    fn lengths(&self, source: &mut BinarySource, count: usize) -> Result<Vec<usize>> {
        let bytes = source.take(count.saturating_mul(self.length_type.size()))?;
        let lengths = self.length_type.decode_all(&bytes, self.byte_order);
        Ok(lengths.into_iter().map(|length| length as usize).collect())
    }
}

impl Compressor {
    fn decompress(self, compressed: &[u8], block: &mut [u8]) -> Result<()> {
        match self {
            Self::Zlib => {
                flate2::read::ZlibDecoder::new(compressed).read_exact(block).map_err(damaged)
            }
            Self::Lz4 => {
                lz4_flex::block::decompress_into(compressed, block).map(drop).map_err(damaged)
            }
            Self::Lzma => XzReader::new_mem_limit(compressed, false, MAX_LZMA_KIBIBYTES)
                .read_exact(block)
                .map_err(damaged),
        }
    }
}
