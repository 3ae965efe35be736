//! Decodes the frames of a DICOM file.

use super::compressed_size::claimed_size;
use super::frames::{Frame, integer};
use super::run_length;
use super::structure::{self, Extent, Structure};
use crate::samples::{SampleFormat, SampleType};
use crate::scan_builder::ScanBuilder;
use dicom_dictionary_std::{tags, uids};
use dicom_encoding::adapters::{PixelDataObject, RawPixelData};
use dicom_encoding::{Codec, TransferSyntaxIndex};
use dicom_object::{DefaultDicomObject, OpenFileOptions, file::ReadPreamble};
use dicom_transfer_syntax_registry::TransferSyntaxRegistry;
use madake_kit::check_room;
use madake_module::{Result, catch_panic};
use std::{borrow::Cow, io::Read};

const BYTES_BETWEEN_CHECKS: u64 = 64 << 20;
const DAMAGED: &str = "is truncated or damaged; copy or export the series again";
const OTHER_COMPRESSIONS: &str = if cfg!(target_family = "wasm") {
    "export the series uncompressed, or open the link in Madake itself, which also reads JPEG 2000"
} else {
    "export the series uncompressed, or as JPEG lossless or JPEG 2000"
};

/// Reads a whole file, and fails as soon as there is no memory for a parsed copy beside it. A small
/// zip can hold gigabytes.
fn read_while_there_is_room(mut source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        match source.by_ref().take(BYTES_BETWEEN_CHECKS).read_to_end(&mut bytes) {
            Ok(0) => return Ok(bytes),
            Ok(_) => check_room(bytes.len()).map_err(|why| format!("cannot be read: {why}"))?,
            Err(why) => return Err(format!("cannot be read ({why}); copy it again").into()),
        }
    }
}

/// Reads `slices`, which are frames of one file with their places in the scan. An error is a sentence
/// that lacks its subject, which is the file.
pub(super) fn read(
    source: impl Read,
    slices: &[(usize, &Frame)],
    builder: &mut ScanBuilder,
) -> Result<()> {
    let bytes = read_while_there_is_room(source)?;
    let structure = catch_panic(|| structure::check(bytes.as_slice(), Extent::WholeFile));
    if !matches!(structure, Ok(Structure::Sound { .. })) {
        return Err(DAMAGED.into());
    }
    let options = OpenFileOptions::new().read_preamble(ReadPreamble::Always);
    let file = catch_panic(|| options.from_reader(bytes.as_slice()).ok());
    let file = file.ok().flatten().ok_or(DAMAGED)?;
    drop(bytes);
    let format = sample_format(&file)?;
    let syntax = TransferSyntaxRegistry.get(file.meta().transfer_syntax()).ok_or(DAMAGED)?;
    for (slice, frame) in slices {
        let encoded = file.frame_pixel_data(frame.index).ok_or(DAMAGED)?;
        let pixels = frame.size[0] * frame.size[1];
        if syntax.uid() == uids::RLE_LOSSLESS
            && !run_length::is_whole(&encoded, format.bytes(), pixels)
        {
            return Err(DAMAGED.into());
        }
        let mut bytes = match syntax.codec() {
            Codec::EncapsulatedPixelData(Some(decoder), _) => {
                // The decoder would allocate for any size, and lay a smaller image out in wrong rows.
                if claimed_size(&encoded).is_some_and(|size| size != frame.size) {
                    return Err(DAMAGED.into());
                }
                let mut bytes = Vec::new();
                let one_frame = SingleFrameImage { file: &file, encoded: &encoded };
                let decoded =
                    catch_panic(|| decoder.decode_frame(&one_frame, 0, &mut bytes).is_ok());
                if decoded != Ok(true) {
                    return Err(format!(
                        "is damaged, or in a form of {} that Madake lacks; export the series uncompressed",
                        syntax.name()
                    )
                    .into());
                }
                Cow::Owned(bytes)
            }
            Codec::EncapsulatedPixelData(None, _) => {
                return Err(format!(
                    "has a compression that Madake lacks ({}); {OTHER_COMPRESSIONS}",
                    syntax.name()
                )
                .into());
            }
            _ => encoded,
        };
        if bytes.len() < frame.size[0] * frame.size[1] * format.bytes() {
            return Err(DAMAGED.into());
        }
        clear_unused_bits(&file, format, &mut bytes);
        builder.set_slice(*slice, &bytes, format, frame.rescale);
    }
    Ok(())
}

fn sample_format(file: &DefaultDicomObject) -> Result<SampleFormat> {
    let is_signed = integer(file, tags::PIXEL_REPRESENTATION) == Some(1);
    let sample_type = match (integer(file, tags::BITS_ALLOCATED), is_signed) {
        (Some(8), true) => SampleType::I8,
        (Some(8), false) => SampleType::U8,
        (Some(16), true) => SampleType::I16,
        (Some(16), false) => SampleType::U16,
        (Some(32), true) => SampleType::I32,
        (Some(32), false) => SampleType::U32,
        _ => return Err("has voxels of neither 8, 16 nor 32 bits; export it with 16".into()),
    };
    // dicom-rs has put the samples in this machine's byte order.
    Ok(SampleFormat { sample_type, is_big_endian: cfg!(target_endian = "big") })
}

/// The bits above those that are stored may hold an overlay, or lack the sign.
fn clear_unused_bits(file: &DefaultDicomObject, format: SampleFormat, bytes: &mut Cow<[u8]>) {
    let Some(stored @ 1..16) = integer(file, tags::BITS_STORED).filter(|_| format.bytes() == 2)
    else {
        return;
    };
    let unused = 16 - stored;
    for sample in bytes.to_mut().as_chunks_mut().0 {
        let raised = u16::from_ne_bytes(*sample) << unused;
        *sample = if format.sample_type == SampleType::I16 {
            (raised.cast_signed() >> unused).to_ne_bytes()
        } else {
            (raised >> unused).to_ne_bytes()
        };
    }
}

/// One frame as an image of its own. Given the file, the JPEG decoder would copy all its frames for each.
struct SingleFrameImage<'a> {
    file: &'a DefaultDicomObject,
    encoded: &'a [u8],
}

impl PixelDataObject for SingleFrameImage<'_> {
    fn transfer_syntax_uid(&self) -> &str {
        self.file.transfer_syntax_uid()
    }

    fn rows(&self) -> Option<u16> {
        self.file.rows()
    }

    fn cols(&self) -> Option<u16> {
        self.file.cols()
    }

    fn samples_per_pixel(&self) -> Option<u16> {
        Some(1)
    }

    fn bits_allocated(&self) -> Option<u16> {
        self.file.bits_allocated()
    }

    fn bits_stored(&self) -> Option<u16> {
        self.file.bits_stored()
    }

    fn photometric_interpretation(&self) -> Option<&str> {
        self.file.photometric_interpretation()
    }

    fn number_of_frames(&self) -> Option<u32> {
        Some(1)
    }

    fn number_of_fragments(&self) -> Option<u32> {
        Some(1)
    }

    fn fragment(&self, _: usize) -> Option<Cow<'_, [u8]>> {
        Some(self.encoded.into())
    }

    fn offset_table(&self) -> Option<Cow<'_, [u32]>> {
        None
    }

    fn raw_pixel_data(&self) -> Option<RawPixelData> {
        let fragments = [self.encoded.to_vec()].into_iter().collect();
        Some(RawPixelData { fragments, offset_table: Default::default() })
    }
}
