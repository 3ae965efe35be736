//! Rasterises one line of text.

use ab_glyph::{Font, FontRef, OutlinedGlyph, ScaleFont, point};
use image::{Rgba, RgbaImage};
use madake_world::models::Texture;

/// The line height, in texels, at which text shapes in the scene are rasterised.
pub(crate) const HEIGHT: f32 = 64.0;
/// The transparent border around a text shape, in texels. The sampler repeats, so without it
/// opposite edges would bleed into each other.
pub(crate) const MARGIN: f32 = 8.0;

pub(crate) struct TextLine {
    glyphs: Vec<OutlinedGlyph>,
    /// The X coordinate at which the line ends, in pixels.
    pub(crate) right: f32,
}

impl TextLine {
    pub(crate) fn new(text: &str, height: f32, [mut right, top]: [f32; 2]) -> Self {
        let font =
            FontRef::try_from_slice(epaint_default_fonts::UBUNTU_LIGHT).expect("it is a font");
        let font = font.into_scaled(height);
        let mut glyphs = Vec::new();
        for mut glyph in text.chars().map(|character| font.scaled_glyph(character)) {
            glyph.position = point(right, (top + font.ascent()).round());
            right += font.h_advance(glyph.id);
            glyphs.extend(font.outline_glyph(glyph));
        }
        Self { glyphs, right }
    }

    /// Calls `blend` with each pixel that a glyph touches, and the glyph's coverage of it from 0 to
    /// 1.
    pub(crate) fn draw(&self, image: &mut RgbaImage, blend: impl Fn(&mut [u8; 4], f32)) {
        for glyph in &self.glyphs {
            let corner = glyph.px_bounds().min;
            glyph.draw(|x, y, coverage| {
                if let Some(pixel) =
                    image.get_pixel_mut_checked(corner.x as u32 + x, corner.y as u32 + y)
                {
                    blend(&mut pixel.0, coverage);
                }
            });
        }
    }
}

/// Rasterises white text on a transparent background. The text is drawn at four offsets to embolden
/// it, because the font is too thin to read at a distance.
pub(crate) fn rasterise_white(text: &str) -> Texture {
    let shifted_line =
        |shift: [f32; 2]| TextLine::new(text, HEIGHT, shift.map(|offset| offset + MARGIN));
    let lines = [[-1.0, 0.0], [1.0, 0.0], [-1.0, -1.0], [1.0, -1.0]].map(shifted_line);
    let [width, height] = [lines[0].right + MARGIN, HEIGHT + 2.0 * MARGIN].map(|side| side as u32);
    let mut image = RgbaImage::from_pixel(width, height, Rgba([255, 255, 255, 0]));
    for line in lines {
        line.draw(&mut image, |[.., opacity], coverage| {
            *opacity = (*opacity).max((coverage * 255.0) as u8)
        });
    }
    Texture { width, height, pixels: image.into_raw().into(), has_alpha: true }
}
