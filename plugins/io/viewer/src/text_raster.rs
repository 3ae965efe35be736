//! Rasterises one line of text, in any script.

use crate::fonts;
use egui::epaint::{TextOptions, text::Fonts};
use egui::{Color32, FontId};
use image::{Rgba, RgbaImage, imageops};
use madake_world::models::Texture;
use std::sync::{LazyLock, Mutex, PoisonError};

/// The line height, in texels, at which text shapes in the scene are rasterised.
pub(crate) const HEIGHT: f32 = 64.0;
/// The transparent border around a text shape, in texels. The sampler repeats, so without it
/// opposite edges would bleed into each other.
pub(crate) const MARGIN: f32 = 8.0;
/// The default font's size, and the height of its ascent, as fractions of its line height.
const FONT_SIZE: f32 = 0.892;
const ASCENT: f32 = 0.831;
/// A longer line is cut. An object's own texts are shorter, but a label may also quote a file's path.
const MAX_CHARACTERS: usize = 200;
const CLEAR: Rgba<u8> = Rgba([255, 255, 255, 0]);

static FONTS: LazyLock<Mutex<Fonts>> = LazyLock::new(|| fonts::standalone().into());

/// Draws white text of this line `height`, with `margin` above and below it, in pixels. The image is as
/// wide as the text.
pub(crate) fn draw_line(text: &str, height: f32, margin: f32) -> RgbaImage {
    let text = format!("{text:.MAX_CHARACTERS$}").replace(char::is_control, " ");
    let font = FontId::proportional(FONT_SIZE * height);
    let baseline = (margin + ASCENT * height).round();
    let image_height = (height + 2.0 * margin) as u32;
    let mut fonts = FONTS.lock().unwrap_or_else(PoisonError::into_inner);
    fonts.begin_pass(TextOptions::default(), Default::default());
    #[cfg(target_family = "wasm")]
    if !fonts.has_glyphs(&font, &text)
        && let Some(line) = fonts::canvas::draw_line(&text, font.size, baseline, image_height)
    {
        return line;
    }
    let ordered = fonts::visual_order(&text).into_owned();
    let galley = fonts.with_pixels_per_point(1.0).layout_no_wrap(ordered, font, Color32::WHITE);
    let atlas = fonts.texture_atlas().image();
    let mut line = RgbaImage::from_pixel(galley.size().x.ceil() as u32, image_height, CLEAR);
    for glyph in galley.rows.iter().flat_map(|row| &row.glyphs) {
        let [left, top] = glyph.uv_rect.min.map(usize::from);
        let [right, bottom] = glyph.uv_rect.max.map(usize::from);
        let bitmap = RgbaImage::from_fn((right - left) as u32, (bottom - top) as u32, |x, y| {
            let texel = atlas[(left + x as usize, top + y as usize)];
            Rgba(if glyph.is_color {
                texel.to_srgba_unmultiplied()
            } else {
                [255, 255, 255, texel.a()]
            })
        });
        let corner = (egui::pos2(glyph.pos.x, baseline) + glyph.uv_rect.offset).round();
        imageops::overlay(&mut line, &bitmap, corner.x as i64, corner.y as i64);
    }
    line
}

/// Rasterises white text on a transparent background. The text is drawn at four offsets to embolden
/// it, because the font is too thin to read at a distance.
pub(crate) fn rasterise_white(text: &str) -> Texture {
    let line = draw_line(text, HEIGHT, MARGIN - 2.0);
    let [width, height] = [line.width() as f32, HEIGHT].map(|side| (side + 2.0 * MARGIN) as u32);
    let mut image = RgbaImage::from_pixel(width, height, CLEAR);
    for [x, y] in [[-1, 2], [1, 2], [-1, 1], [1, 1]] {
        imageops::overlay(&mut image, &line, MARGIN as i64 + x, y);
    }
    Texture { width, height, pixels: image.into_raw().into(), has_alpha: true }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draw(text: &str) -> RgbaImage {
        draw_line(text, 40.0, 10.0)
    }

    #[test]
    fn a_very_long_line_is_cut() {
        let width = |count: usize| draw(&"m".repeat(count)).width();
        assert!(width(MAX_CHARACTERS - 1) < width(MAX_CHARACTERS));
        assert_eq!(width(10_000), width(MAX_CHARACTERS));
    }

    #[test]
    #[ignore = "needs fonts for Chinese, Korean, Arabic, Hebrew, Devanagari and emoji"]
    fn text_in_any_script_is_shaped_and_in_its_direction() {
        // Two characters that had no glyphs would be the same box.
        for [one, other] in
            [["下", "顎"], ["턱", "뼈"], ["ف", "ك"], ["ל", "ס"], ["ज", "ब"], ["🦷", "👍"]]
        {
            assert!(draw(one) != draw(other), "{one}");
        }
        assert!(draw("🦷").pixels().any(|Rgba([red, _, blue, _])| red != blue), "it is in colour");
        for letters in [["س", "س", "س"], ["क", "्", "ष"]] {
            let apart: u32 = letters.map(|letter| draw(letter).width()).iter().sum();
            assert!(draw(&letters.concat()).width() < apart * 9 / 10, "{letters:?} join");
        }
        let second_word = draw("תחתונה");
        let left_end = |line: &RgbaImage| {
            imageops::crop_imm(line, 0, 0, second_word.width() - 4, 60).to_image()
        };
        assert!(left_end(&draw("לסת תחתונה")) == left_end(&second_word));
    }
}
