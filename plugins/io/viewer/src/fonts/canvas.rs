//! Has the browser draw text, since a page cannot read the system's fonts.

use egui::epaint::text::FontPriority;
use egui::{ColorImage, GlyphBitmap, GlyphRasterizer, GlyphRasterizerRequest, RasterizedGlyph};
use image::RgbaImage;
use unicode_bidi::{BidiClass, bidi_class};
use wasm_bindgen::JsCast;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement};

/// Draws a line in white, on an image of this `height` that is as wide as the line. All sizes are in pixels.
pub(crate) fn draw_line(
    text: &str,
    font_size: f32,
    baseline: f32,
    height: u32,
) -> Option<RgbaImage> {
    let canvas: HtmlCanvasElement =
        web_sys::window()?.document()?.create_element("canvas").ok()?.dyn_into().ok()?;
    let context: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.dyn_into().ok()?;
    let font = format!("{font_size}px sans-serif");
    // A first strong isolate lets the text's first letter decide its direction.
    let text = format!("\u{2068}{text}\u{2069}");
    context.set_font(&font);
    let width = (context.measure_text(&text).ok()?.width().ceil() as u32).max(1);
    canvas.set_width(width);
    canvas.set_height(height);
    // Resizing has reset the context.
    context.set_font(&font);
    context.set_fill_style_str("white");
    context.fill_text(&text, 0.0, baseline.into()).ok()?;
    let pixels = context.get_image_data(0.0, 0.0, width.into(), height.into()).ok()?.data().0;
    RgbaImage::from_raw(width, height, pixels)
}

/// These draw the characters that egui's own font lacks, one at a time. Right-to-left letters are kept
/// from egui's shaper, which would reverse a line that is in visual order already.
pub(super) fn glyph_rasterizers() -> [GlyphRasterizer; 2] {
    let is_right_to_left =
        |letter| matches!(bidi_class(letter), BidiClass::R | BidiClass::AL | BidiClass::AN);
    let right_to_left =
        GlyphRasterizer::new("right to left", move |request: &GlyphRasterizerRequest<'_>| {
            if request.cluster.starts_with(is_right_to_left) { draw_glyph(request) } else { None }
        });
    [right_to_left.with_priority(FontPriority::Highest), GlyphRasterizer::new("canvas", draw_glyph)]
}

fn draw_glyph(request: &GlyphRasterizerRequest<'_>) -> Option<RasterizedGlyph> {
    let size = request.font_size_px;
    let baseline = (1.2 * size).round();
    let line = draw_line(request.cluster, size, baseline, (1.7 * size) as u32)?;
    let image =
        ColorImage::from_rgba_unmultiplied([line.width() as usize, line.height() as usize], &line);
    let is_color = line.pixels().any(|pixel| pixel[0] != pixel[2]);
    let bitmap = GlyphBitmap { image, offset_px: egui::vec2(0.0, -baseline), is_color };
    Some(RasterizedGlyph { bitmap, advance_px: line.width() as f32 })
}
