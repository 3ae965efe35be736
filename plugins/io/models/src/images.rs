//! Decodes a model's texture images, within a limit on their pixels.

use crate::errors::catch_decoder_panic;
use basisu::{DecodeFlags, TargetFormat, Transcoder};
use image::{ImageError, ImageFormat, ImageReader};
use madake_module::{Result, abi::RArc};
use madake_world::models::Texture;
use std::io::Cursor;

/// The most pixels in all of a model's textures together, equal to eight 8,192 × 8,192 textures.
const MAX_TEXTURE_PIXELS: u64 = 1 << 29;
/// What a pixel takes while it is decoded, and then converted to four bytes.
const BYTES_PER_PIXEL: u64 = 8;
const KTX2_MAGIC: &[u8] = b"\xabKTX 20\xbb";

pub(crate) struct ImageDecoder {
    pub(crate) pixel_budget: u64,
}

impl Default for ImageDecoder {
    fn default() -> Self {
        Self { pixel_budget: MAX_TEXTURE_PIXELS }
    }
}

/// Makes a texture of four bytes for each pixel.
pub(crate) fn texture(width: u32, height: u32, pixels: Vec<u8>) -> RArc<Texture> {
    let has_alpha = pixels.as_chunks::<4>().0.iter().any(|[.., alpha]| *alpha < 255);
    RArc::new(Texture { width, height, pixels: pixels.into(), has_alpha })
}

fn undecodable(name: &str, why: impl std::fmt::Display) -> String {
    format!("{name:?} does not decode ({why}); save it as PNG")
}

impl ImageDecoder {
    pub(crate) fn decode(&mut self, name: &str, bytes: &[u8]) -> Result<RArc<Texture>> {
        if bytes.starts_with(KTX2_MAGIC) {
            return self.decode_ktx2(name, bytes);
        }
        let broken = |why: ImageError| undecodable(name, why);
        // TGA has no magic number, so fall back on the file's extension.
        let format =
            image::guess_format(bytes).or_else(|_| ImageFormat::from_path(name)).map_err(broken)?;
        let reader = || ImageReader::with_format(Cursor::new(bytes), format);
        let (width, height) = reader().into_dimensions().map_err(broken)?;
        self.spend(name, width, height)?;
        let mut reader = reader();
        // The crate's own limit would refuse a scan's texture of 16,384² pixels.
        let mut limits = image::Limits::default();
        limits.max_alloc = Some(16 * u64::from(width) * u64::from(height) + (64 << 20));
        reader.limits(limits);
        Ok(texture(width, height, reader.decode().map_err(broken)?.into_rgba8().into_raw()))
    }

    fn decode_ktx2(&mut self, name: &str, bytes: &[u8]) -> Result<RArc<Texture>> {
        let broken = |why: basisu::Error| undecodable(name, format!("{why:?}"));
        let transcoder = catch_decoder_panic(|| Transcoder::new(bytes))?.map_err(broken)?;
        let (width, height) = transcoder.base_dimensions();
        self.spend(name, width, height)?;
        let transcode = || transcoder.transcode(0, TargetFormat::Rgba32, DecodeFlags::NONE);
        Ok(texture(width, height, catch_decoder_panic(transcode)?.map_err(broken)?))
    }

    fn spend(&mut self, name: &str, width: u32, height: u32) -> Result<()> {
        let pixels = u64::from(width) * u64::from(height);
        let spare = self.pixel_budget.checked_sub(pixels);
        self.pixel_budget = spare.ok_or_else(|| {
            format!("with {name:?}, the textures have over {MAX_TEXTURE_PIXELS} pixels; make them smaller")
        })?;
        madake_kit::check_room(usize::try_from(pixels * BYTES_PER_PIXEL).unwrap_or(usize::MAX))
    }
}
